import os
import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from stored_samples import STORED

import nifty_cl as ift
from nifty_cl.inference import storage


class Baselines(ift.Domain):
    _needed_for_hash = ("_count",)
    shape = property(lambda self: (self._count,))


@pytest.mark.parametrize("dtype", [">f8", "f4", "c8", "i2", "?"])
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_any_memory_layout_that_the_incumbent_saves(tmp_path, incumbent, dtype, axes):
    values = np.arange(24).reshape(2, 3, 4).astype(dtype).transpose(axes)
    field = incumbent.makeField(incumbent.RGSpace(values.shape, 0.3, harmonic=True), values)
    incumbent.SampleList([field]).save(str(tmp_path / "a"))
    loaded = ift.SampleList.load(tmp_path / "a").local_item(0)
    assert loaded.domain[0] == ift.RGSpace(values.shape, 0.3, harmonic=True)
    assert_array_equal(loaded.asnumpy(), values)


def test_a_users_domain_is_found_among_the_defined_classes(tmp_path):
    text = b"\x80\x02" + b"".join(
        [
            b"cnifty8.field\nField\n)\x81}(X\x07\0\0\0_domain",
            b"cnifty8.domain_tuple\n_unpickleDomainTuple\n",
            b"c__main__\nBaselines\n)\x81}X\x06\0\0\0_countK\x02sb\x85\x85R",
            b"X\x04\0\0\0_val",
            pickle.dumps(np.array([3.0, 4.0]), 3)[2:-1],
            b"ub.",
        ]
    )
    (tmp_path / "a.0.pickle").write_bytes(text)
    sample = ift.SampleList.load(tmp_path / "a").local_item(0)
    assert type(sample.domain[0]) is Baselines and sample.asnumpy().tolist() == [3, 4]


def test_nothing_that_a_pickle_names_is_run(tmp_path):
    class MakesDirectory:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "a.0.pickle").write_bytes(pickle.dumps(MakesDirectory()))
    with pytest.raises(storage.UnsupportedFileError, match=r"a.0.pickle.*\.mkdir"):
        ift.SampleList.load(tmp_path / "a")
    assert not (tmp_path / "made").exists()


def nested(depth, width):
    value = ()
    for _ in range(depth):
        value = (value,) * width
    return value


def loop():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (loop(), "contains itself"),
        (nested(40, 1), "nested more than 32"),
        (nested(20, 10), "repeats"),
        (np.array([None]), "dtype"),
        ("text", "no sample"),
    ],
    ids=["cycle", "depth", "repeats", "objects", "text"],
)
def test_limits(tmp_path, value, words):
    (tmp_path / "a.0.pickle").write_bytes(pickle.dumps(value))
    with pytest.raises(storage.DamagedFileError, match=f"a.0.pickle is damaged.*{words}"):
        ift.SampleList.load(tmp_path / "a")


def test_missing_and_stale_files(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(ift.logger, "propagate", True)
    shutil.copytree(STORED / "nifty9", tmp_path, dirs_exist_ok=True)
    (tmp_path / "residual.mean.pickle").rename(tmp_path / "plain.mean.pickle")
    with pytest.raises(FileNotFoundError, match="residual.mean.pickle"):
        ift.ResidualSampleList.load(tmp_path / "residual")
    (tmp_path / "plain.1.pickle").unlink()
    assert_array_equal(ift.ResidualSampleList.load_mean(tmp_path / "plain").asnumpy(), [0, 1, 2])
    assert "plain.1.pickle is missing" in caplog.text
    with pytest.raises(FileExistsError, match="plain.0.pickle"):
        ift.SampleList.load(tmp_path / "plain").save(tmp_path / "plain")


@settings(max_examples=150)
@given(st.sampled_from(["nifty8", "nifty9"]), st.randoms(use_true_random=True))
def test_any_bytes_give_a_mean_or_an_error_with_the_name(tmp_path_factory, writer, random):
    data = bytearray((STORED / writer / "residual.mean.pickle").read_bytes())
    start = random.randrange(len(data))
    data[start : start + random.choice([0, 1, 1, 1, 9, 9999])] = random.randbytes(1)
    base = tmp_path_factory.getbasetemp() / "fuzzed"
    base.with_suffix(".mean.pickle").write_bytes(data)
    try:
        assert len(ift.ResidualSampleList.load_mean(base).keys()) == 10
    except (storage.DamagedFileError, storage.UnsupportedFileError, MemoryError) as error:
        assert "fuzzed.mean.pickle" in str(error)
