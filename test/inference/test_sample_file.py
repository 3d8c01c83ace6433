import errno
import hashlib
import itertools
import json
import os
import signal

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from stored_samples import STORED, plain_list, residual_list

import nifty_cl as ift
from nifty_cl.inference import storage
from nifty_cl.inference.samples import load_with_state

LINE = ift.RGSpace(3)


def constant(value, domain=LINE):
    return ift.SampleList([ift.full(domain, value)])


class Antennas(ift.Domain):
    _needed_for_hash = ("_names", "_positions", "_band")

    def __init__(self, names, extra=None):
        self._names, self._positions = names, np.arange(2.0 * len(names)).reshape(-1, 2)
        self._band, self.extra = ift.RGSpace(4, 0.1), extra

    @property
    def shape(self):
        return (len(self._names),)


class Pitches(ift.PowerSpace):
    pass


def reseal(path):
    body = path.read_bytes()[512:]
    digest = hashlib.sha256(body).hexdigest()
    head = f"nifty_cl samples\nversion 1\nbytes {512 + len(body)}\nsha256 {digest}\n"
    path.write_bytes(head.encode().ljust(512, b"\0") + body)


def rewrite_manifest(path, change):
    with h5py.File(path, "r+") as file:
        text = change(file.pop("manifest")[()].tobytes().decode())
        file["manifest"] = np.frombuffer(text.encode(), np.uint8)
    reseal(path)


@pytest.mark.parametrize("writer", ["version1", "nifty9", "nifty8"])
def test_stored_files_stay_readable(writer, device_id):
    base = STORED / writer / "residual"
    samples = ift.ResidualSampleList.load(base, device_id=device_id)
    assert samples.deep_eq(residual_list(ift)) and samples.neg == (False, True)
    assert samples.residuals[0] is samples.residuals[1]
    assert samples.mean["hp"].device_id == samples.residuals[0]["grid"].device_id == device_id
    assert (ift.ResidualSampleList.load_mean(str(base)) == residual_list(ift).mean).s_all()
    assert ift.SampleList.load(base).deep_eq(residual_list(ift))
    plain = ift.SampleList.load(STORED / writer / "plain")
    assert plain.deep_eq(plain_list(ift))
    assert [sample.dtype for sample in plain.iterator()] == [np.float32, complex, float]


def test_samples_and_state_come_back_on_the_host(tmp_path, device_id):
    original, state = residual_list(ift), {"energies": [0.1, np.inf], "seed": 2**100, "ok": True}
    residuals = [residual.at(device_id) for residual in original.residuals]
    samples = ift.ResidualSampleList(original.mean.at(device_id), residuals, original.neg)
    samples.save(tmp_path / "new" / "J1234+56.7[*]", state=state | {"count": np.int64(3)})
    loaded, found = load_with_state(tmp_path / "new" / "J1234+56.7[*]")
    assert type(loaded) is ift.ResidualSampleList and loaded.deep_eq(original)
    assert found == state | {"count": 3} and loaded.mean["grid"].device_id == -1
    (path,) = (tmp_path / "new").iterdir()
    assert storage.load_state(path) == found
    with h5py.File(path) as file:
        assert list(file["fields"]) == ["0"]
        assert_array_equal(file["mean/grid"], original.mean["grid"].asnumpy())


@settings(max_examples=15)
@given(
    st.dictionaries(
        st.sampled_from(["", ".", "%", "%2E", "a/b", "a", "\0", "ü"]),
        st.tuples(st.lists(st.integers(0, 2), max_size=2), st.sampled_from("?bqefdFD")),
        max_size=4,
    )
)
def test_any_keys_shapes_and_dtypes_keep_their_bits(tmp_path_factory, layout):
    base, fields = tmp_path_factory.getbasetemp() / "layout", {}
    for key, (shape, code) in layout.items():
        values = np.resize([-0.0, np.nan, np.inf] if code in "efdFD" else [1, 0], shape)
        fields[key] = ift.makeField([*map(ift.UnstructuredDomain, shape)], values.astype(code))
    ift.SampleList([ift.MultiField.from_dict(fields)]).save(base, overwrite=True)
    loaded = ift.SampleList.load(base).local_item(0)
    assert loaded.keys() == tuple(sorted(fields))
    for key, field in fields.items():
        assert (loaded[key].domain, loaded[key].dtype) == (field.domain, field.dtype)
        assert loaded[key].asnumpy().tobytes() == field.asnumpy().tobytes()


def test_a_single_sample_is_its_own_mean(tmp_path):
    constant(2.0).save(tmp_path / "map")
    assert ift.ResidualSampleList.load(tmp_path / "map").deep_eq(constant(2.0))
    assert_array_equal(ift.ResidualSampleList.load_mean(tmp_path / "map").asnumpy(), 2)
    with pytest.raises(ValueError, match="3 samples without a mean; use SampleList.load"):
        ift.ResidualSampleList.load(STORED / "version1" / "plain")


def test_users_domains_survive_without_their_constructor(tmp_path, monkeypatch):
    extra = {"gain": 1j, 3: [b"x", np.float32(2), {"a"}], "keys": ift.makeDomain({"a": LINE})}
    pitches = Pitches(ift.RGSpace(8, harmonic=True))
    constant(1.0, (Antennas(("A", "B"), extra), pitches)).save(tmp_path / "own")
    monkeypatch.setattr(Antennas, "__init__", None)
    antennas, bins = ift.SampleList.load(tmp_path / "own").domain
    assert (type(antennas), antennas.shape, antennas.extra) == (Antennas, (2,), extra)
    assert_array_equal(antennas._positions, [[0, 1], [2, 3]])
    assert bins == pitches and bins.dvol.tolist() == pitches.dvol.tolist()
    rewrite_manifest(tmp_path / "own.samples.h5", lambda text: text.replace("Antennas", "Popen"))
    with pytest.raises(storage.UnsupportedFileError, match=r"own.samples.h5.*Popen.*import"):
        ift.SampleList.load(tmp_path / "own")


def test_what_cannot_be_stored_is_named(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(ift.logger, "propagate", True)
    constant(1.0, Antennas(("C",), print)).save(tmp_path / "a")
    assert "Antennas.extra is left out" in caplog.text
    with pytest.raises(TypeError, match="Antennas._names cannot be saved"):
        constant(1.0, Antennas((print,))).save(tmp_path / "b")
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="refer to itself"):
        constant(1.0, Antennas(("D",), loop)).save(tmp_path / "b")
    with pytest.raises(ValueError, match="refer to itself"):
        constant(1.0).save(tmp_path / "b", state=loop)
    with pytest.raises(TypeError, match=r"state\['a'\]\[0\] must be a JSON value"):
        constant(1.0).save(tmp_path / "b", state={"a": [LINE]})
    with pytest.raises(RuntimeError, match="a.samples.h5 already exists"):
        constant(1.0).save(tmp_path / "a")
    with pytest.raises(FileNotFoundError, match="b.samples.h5"):
        ift.SampleList.load(tmp_path / "b")
    with pytest.raises(ValueError, match="file's name"):
        constant(1.0).save(f"{tmp_path}/")


def disk_full():
    raise OSError(errno.ENOSPC, "No space left on device")


def interrupt():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(("fault", "kind"), [(disk_full, OSError), (interrupt, KeyboardInterrupt)])
def test_a_fault_at_any_system_call_leaves_the_old_or_the_new_file(
    tmp_path, monkeypatch, fault, kind
):
    base, handler = tmp_path / "run", signal.signal(signal.SIGINT, signal.default_int_handler)
    constant(-1.0).save(base, state=-1)
    for fatal in itertools.count():
        calls = []

        def failing(name, original, calls=calls, fatal=fatal):
            def call(*args):
                calls.append(name)
                return fault() if len(calls) == fatal + 1 and fault() else original(*args)

            return call

        with monkeypatch.context() as patch:
            for name in ("write", "ftruncate", "fsync", "replace"):
                patch.setattr(os, name, failing(name, getattr(os, name)))
            try:
                constant(float(fatal)).save(base, overwrite=True, state=fatal)
                break
            except kind as error:
                assert kind is not OSError or "run.samples.h5" in str(error)
        samples, state = load_with_state(base)
        assert state == (fatal if "replace" in calls[:-1] else -1)
        assert samples.deep_eq(constant(float(state))) and len(os.listdir(tmp_path)) == 1
    assert fatal == len(calls) > 6 and calls[-3:] == ["fsync", "replace", "fsync"]
    assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler


def test_partial_writes_are_completed(tmp_path, monkeypatch):
    write = os.write
    monkeypatch.setattr(os, "write", lambda descriptor, data: write(descriptor, data[:7]))
    plain_list(ift).save(tmp_path / "a")
    assert ift.SampleList.load(tmp_path / "a").deep_eq(plain_list(ift))


def test_leftovers_of_killed_writers_are_removed(tmp_path):
    old, recent = (tmp_path / f".nifty_cl-{name}.unfinished" for name in "ab")
    old.touch(), recent.touch(), os.utime(old, (0, 0))
    storage.write_atomically(tmp_path / "index", b"3")
    assert recent.exists() and not old.exists()
    storage.remove_unfinished(tmp_path)
    assert os.listdir(tmp_path) == ["index"]


@settings(max_examples=60)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 8))
def test_every_changed_bit_and_every_cut_is_noticed(tmp_path_factory, place, bit):
    path = tmp_path_factory.getbasetemp() / "hurt.samples.h5"
    data = bytearray((STORED / "version1" / "plain.samples.h5").read_bytes())
    index = int(place**3 * len(data))
    data[index:] = b"" if bit == 8 else bytes([data[index] ^ 1 << bit]) + data[index + 1 :]
    path.write_bytes(data)
    with pytest.raises(RuntimeError, match="hurt.samples.h5 (is damaged|cannot.*version)"):
        ift.SampleList.load(path)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@settings(max_examples=60)
@given(
    st.randoms(use_true_random=True),
    st.sampled_from([None, True, -1, 10**12, 0.5, np.nan, "", "../x", [], {}, {"type": "eval"}]),
)
def test_any_manifest_gives_samples_or_an_error_with_the_name(tmp_path_factory, random, value):
    path = tmp_path_factory.getbasetemp() / "odd.samples.h5"
    path.write_bytes((STORED / "version1" / "residual.samples.h5").read_bytes())

    def change(text):
        manifest = json.loads(text)
        parent, key = random.choice(list(places(manifest)))
        parent[key] = value
        return json.dumps(manifest)

    rewrite_manifest(path, change)
    try:
        assert ift.SampleList.load(path).n_samples in (0, 2)
    except (storage.DamagedFileError, MemoryError) as error:
        assert "odd.samples.h5" in str(error)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (lambda file, name: file.__setitem__(name, h5py.ExternalLink("other.h5", "/")), "link"),
        (lambda file, name: file.create_dataset(name, (3,), "f8", compression="gzip"), "plain"),
        (lambda file, name: file.create_dataset(name, (3,), "f8", external="other"), "plain"),
        (lambda file, name: file.create_dataset(name, (10**10,), "f8"), "more data than"),
        (lambda file, name: file.create_dataset(name, data=[1.0]), "shape"),
    ],
)
def test_only_plain_datasets_are_read(tmp_path, entry, words):
    path = tmp_path / "a.samples.h5"
    constant(1.0).save(path)
    with h5py.File(path, "r+") as file:
        del file["fields/0"]
        entry(file, "fields/0")
    reseal(path)
    with pytest.raises(storage.DamagedFileError, match=words):
        ift.SampleList.load(path)


@pytest.mark.parametrize("depth", [40, 100_000])
def test_nesting_is_limited(tmp_path, depth):
    constant(1.0).save(tmp_path / "a")
    deep = '"state": ' + "[" * depth + "]" * depth
    rewrite_manifest(tmp_path / "a.samples.h5", lambda text: text.replace('"state": null', deep))
    with pytest.raises(storage.DamagedFileError, match="a.samples.h5"):
        storage.load_state(tmp_path / "a")
