import errno
import itertools
import logging
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import run_problems
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from run_problems import DATA, likelihood, logged, numbers, same_bits, stop_after
from run_problems import infer_compiled as infer
from stored_samples import STORED

import nifty_cl as ift
from nifty_cl.inference.driver import fingerprint
from nifty_cl.inference.storage import DamagedFileError, load_state

EXPORTS = {"sky": ift.Variable(ift.RGSpace(len(DATA)), "a").exp()}


@pytest.fixture(autouse=True)
def quick_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def files(root):
    found = (path.relative_to(root).as_posix() for path in Path(root).rglob("*") if path.is_file())
    return sorted(name for name in found if name != ".lock")


def indices(path):
    return [int(line[16:]) for line in path.read_text().splitlines() if line.startswith("Finished")]


def test_the_directory_holds_what_scripts_read(tmp_path):
    plots = {"plot_energy_history": True, "plot_minisanity_history": True}
    options = {"output_directory": tmp_path, "export_operator_outputs": EXPORTS}
    infer(iterations=1, **options)
    samples, mean = result = infer(iterations=2, resume=True, **options, **plots)
    assert files(tmp_path) == [
        "counting_report.txt",
        "energy_history/energy_change_history_latest.png",
        "energy_history/energy_history_latest.png",
        "last_finished_iteration",
        "minisanity.txt",
        "minisanity_history/minisanity_history_latest.png",
        "pickle/latest.samples.h5",
        "sky/latest.hdf5",
    ]
    assert (tmp_path / "last_finished_iteration").read_text() == "1"
    assert (
        indices(tmp_path / "minisanity.txt") == indices(tmp_path / "counting_report.txt") == [0, 1]
    )
    assert (
        ift.extra.minisanity(likelihood(), samples, False)
        in (tmp_path / "minisanity.txt").read_text()
    )
    assert same_bits(result, (ift.ResidualSampleList.load(tmp_path / "pickle/latest"), mean))
    skies = [np.exp(sample["a"].asnumpy()) for sample in samples.iterator()]
    with h5py.File(tmp_path / "sky/latest.hdf5") as file:
        assert_allclose(file["samples/1"], skies[1])
        assert_allclose(file["stats/standard deviation"], np.std(skies, axis=0, ddof=1))


@settings(max_examples=6)
@given(
    stop=st.integers(0, 2),
    pairs=st.lists(st.integers(0, 1), min_size=3, max_size=3),
    strategies=st.tuples(*[st.sampled_from(["latest", "all", "last"])] * 2),
    dtype=st.sampled_from([None, np.float32]),
)
def test_a_resumed_run_ends_in_the_same_bits(tmp_path_factory, stop, pairs, strategies, dtype):
    options = {
        "energy": lambda i: likelihood(keys="abc"[: i + 1]),
        "pairs": pairs.__getitem__,
        "transitions": lambda i: (lambda samples: 0.9 * samples.average()) if i else None,
        "fresh_stochasticity": lambda i: i != 2,
        "dtype": dtype,
    }
    whole = infer(**options)
    options["output_directory"] = tmp_path_factory.mktemp("run")
    infer(terminate_callback=stop_after(stop), save_strategy=strategies[0], **options)
    resumed = infer(resume=True, seed=99, save_strategy=strategies[1], **options)
    assert same_bits(whole, resumed) and type(whole[0]) is type(resumed[0])
    energies = [[r.energy for r in result[0].verdict.history] for result in (whole, resumed)]
    assert energies[0] == energies[1]
    assert same_bits(whole, infer(resume=True, **options))


def exported_mean(path):
    with h5py.File(path) as file:
        return file["stats/mean"][()]


@pytest.mark.parametrize("first, second", [("last", "latest"), ("latest", "last")])
@pytest.mark.parametrize("going_on", [{"resume": True}, {"initial_index": 1}])
def test_both_names_follow_a_run_that_goes_on_under_the_other(tmp_path, first, second, going_on):
    options = {"output_directory": tmp_path, "export_operator_outputs": EXPORTS}
    infer(iterations=1, save_strategy=first, **options)
    infer(iterations=2, save_strategy=second, **options, **going_on)
    samples, _ = infer(iterations=3, resume=True, **options)
    assert [name for name in files(tmp_path) if "/" in name] == [
        f"pickle/{first}.samples.h5",
        "sky/last.hdf5",
        "sky/latest.hdf5",
    ]
    for name in (first, second):
        assert ift.ResidualSampleList.load(tmp_path / "pickle" / name).deep_eq(samples)
        found = exported_mean(tmp_path / f"sky/{name}.hdf5")
        assert_allclose(found, samples.average(EXPORTS["sky"]).asnumpy())
    infer(iterations=1, save_strategy="all", **options)
    assert os.listdir(tmp_path / "sky") == ["iteration_0.hdf5"]


def test_the_pickles_of_nifty8_open_by_both_names_and_resume_as_last(tmp_path):
    (tmp_path / "pickle").mkdir()
    (tmp_path / "last_finished_iteration").write_text("0")
    for path in (STORED / "nifty8").glob("residual.*"):
        shutil.copy(path, tmp_path / "pickle" / path.name.replace("residual", "last"))
    mean = ift.ResidualSampleList.load_mean(tmp_path / "pickle/latest")
    samples, _ = run_problems.infer(
        ift.GaussianEnergy(mean), 2, output_directory=tmp_path, resume=True
    )
    assert os.listdir(tmp_path / "pickle") == ["last.samples.h5"]
    samples.save(tmp_path / "last")
    with pytest.raises(RuntimeError, match="no samples are saved"):
        ift.ResidualSampleList.load(tmp_path / "latest")


def test_a_disk_without_links_gives_a_warning(tmp_path, monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError(errno.EPERM, "no links here")

    warnings = []
    monkeypatch.setattr(ift.logger, "warning", warnings.append)
    monkeypatch.setattr(os, "symlink", refuse)
    options = {"output_directory": tmp_path, "export_operator_outputs": EXPORTS}
    infer(iterations=1, save_strategy="last", **options)
    assert any("cannot also be named latest.hdf5: no links here" in text for text in warnings)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("strategy, failure", [("latest", OSError), ("all", Killed)])
def test_a_failure_of_any_write_leaves_one_run_that_resumes(
    tmp_path, monkeypatch, strategy, failure
):
    """A fresh run takes over a used directory, and fails at each system call in turn."""
    options = {
        "energy": likelihood(keys="a"),
        "pairs": 0,
        "save_strategy": strategy,
        "sanity_checks": False,
    }
    old = infer(iterations=2, seed=1, output_directory=tmp_path / "used", **options)
    new = infer(iterations=2, **options)
    calls, winners = [], []

    def failing(name, call):
        def function(*args, **kwargs):
            calls.append(name)
            if len(calls) == fatal or (len(calls) > fatal and failure is Killed):
                raise failure(errno.ENOSPC, "No space left on device")
            return call(*args, **kwargs)

        return function

    for fatal in itertools.count(1):
        root = shutil.copytree(tmp_path / "used", tmp_path / str(fatal))
        calls.clear()
        with monkeypatch.context() as patch:
            for name in ("write", "ftruncate", "fsync", "replace", "unlink"):
                patch.setattr(os, name, failing(name, getattr(os, name)))
            try:
                infer(iterations=1, output_directory=root, **options)
            except failure:
                pass
            else:
                assert len(calls) < fatal, f"a failed {calls[fatal - 1]} went unnoticed"
                break
        resumed = infer(iterations=2, seed=7, output_directory=root, resume=True, **options)
        winners.append(
            "old" if same_bits(resumed, old) else "new" if same_bits(resumed, new) else ""
        )
        assert indices(root / "minisanity.txt") == [0, 1]
        assert [n for n in files(root) if "superseded" not in n] == files(tmp_path / "used")
    assert set(calls) >= {"write", "fsync", "replace"}
    assert [name for name, _ in itertools.groupby(winners)] == ["old", "new"]


SCRIPT = """
import os, sys, time
from run_problems import infer_compiled as infer

def wait(samples):
    if os.fork() == 0:  # A worker that outlives the run.
        print("saved", flush=True)  # By now it has let go of the inherited lock.
        sys.stdin.read()
        os._exit(0)
    time.sleep(60)

infer(output_directory=sys.argv[1], inspect_callback=wait)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs fork and flock")
def test_a_live_run_keeps_its_directory_and_a_dead_one_does_not(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parents[1]}
    with subprocess.Popen([sys.executable, "-c", SCRIPT, tmp_path], **pipes) as other:
        try:
            assert other.stdout.readline() == b"saved\n"
            with pytest.raises(RuntimeError, match="in use by another run"):
                infer(output_directory=tmp_path)
        finally:
            other.send_signal(signal.SIGTERM)
        other.wait()
        assert same_bits(infer(output_directory=tmp_path, resume=True), infer())


def test_ctrl_c_leaves_no_lock_and_no_seed(tmp_path):
    def interrupt(index):
        raise KeyboardInterrupt

    before = ift.random.current_rng()
    with pytest.raises(KeyboardInterrupt):
        ift.optimize_kl(
            likelihood(),
            2,
            0,
            output_directory=tmp_path,
            terminate_callback=interrupt,
            plot_energy_history=False,
            plot_minisanity_history=False,
        )
    assert ift.random.current_rng() is before
    assert len(infer(iterations=2, output_directory=tmp_path, resume=True)[0].verdict.history) == 2


def test_a_fresh_run_sets_the_old_files_aside(tmp_path):
    options = {"output_directory": tmp_path, "save_strategy": "all", "pairs": 0}
    infer(iterations=2, export_operator_outputs=EXPORTS, **options)
    (tmp_path / "sky/notes.txt").write_text("mine")
    infer(iterations=1, seed=2, **options)
    assert [name for name in files(tmp_path) if "/" in name] == [
        "pickle/iteration_0.samples.h5",
        "sky/notes.txt",
        "superseded/pickle/iteration_1.samples.h5",
        "superseded/sky/iteration_0.hdf5",
        "superseded/sky/iteration_1.hdf5",
    ]
    assert indices(tmp_path / "minisanity.txt") == [0]


def test_a_later_call_keeps_earlier_iterations_and_the_counter_rolls_back(tmp_path):
    options = {"output_directory": tmp_path, "save_strategy": "all"}
    _, mean = infer(iterations=1, **options)
    whole = infer(initial_index=1, initial_position=mean, **options)
    assert same_bits(whole, infer()) and len(whole[0].verdict.history) == 3
    (tmp_path / "last_finished_iteration").write_text("0\n")
    seen = []
    infer(resume=True, inspect_callback=lambda samples, index: seen.append(index), **options)
    assert seen == [1, 2] and indices(tmp_path / "minisanity.txt") == [0, 1, 2]


def test_a_run_moves_between_devices(tmp_path, device_id):
    infer(iterations=1, output_directory=tmp_path, device_id=device_id)
    infer(iterations=2, output_directory=tmp_path, resume=True)
    with logged(logging.WARNING) as warnings:
        for _ in range(2):
            result = infer(output_directory=tmp_path, resume=True, device_id=device_id)
            assert result[0].local_item(0).device_id["a"] == device_id
    assert_allclose(numbers(result), numbers(infer()), atol=1e-10)
    assert not warnings


@pytest.mark.parametrize("change", [{"data": DATA[::-1]}, {"data": DATA + 1e-6}, {"slope": 0.31}])
def test_a_changed_likelihood_warns_unless_it_would_never_be_used(tmp_path, change):
    options = {"output_directory": tmp_path, "resume": True}
    infer(iterations=1, **options)
    with pytest.raises(ValueError, match=r"differs?\b.*no iteration is left"):
        infer(likelihood(**change), 1, **options)
    with logged(logging.WARNING) as warnings:
        infer(likelihood(**change), 2, **options)
        infer(likelihood(**change), 2, **options)
    assert len(warnings) == 1 and "goes on with the new one" in warnings[0]


def test_a_script_of_two_stages_can_run_again(tmp_path):
    def script(first):
        infer(first, 1, output_directory=tmp_path, resume=True)
        return infer(likelihood(data=2 * DATA), 2, output_directory=tmp_path, resume=True)

    assert same_bits(script(likelihood()), script(likelihood()))
    with pytest.raises(ValueError, match="data or noise differ"):
        script(likelihood(data=-DATA))


def test_another_domain_needs_a_transition(tmp_path):
    options = {"output_directory": tmp_path, "resume": True, "iterations": 2}
    infer(output_directory=tmp_path, iterations=1)
    for other in ({"data": DATA[:4]}, {"keys": "a"}, {"keys": "abc"}):
        with pytest.raises(ValueError, match="only resume on the domain of its checkpoint"):
            infer(likelihood(**other), **options)
    keep_a = lambda index: lambda samples: samples.mean.extract_by_keys(["a"])  # noqa: E731
    assert infer(likelihood(keys="ac"), transitions=keep_a, **options)[1].keys() == ("a", "c")


def test_a_damaged_or_lost_checkpoint_is_named_and_never_a_silent_restart(tmp_path):
    samples, _ = infer(iterations=1, output_directory=tmp_path)
    path = tmp_path / "pickle/latest.samples.h5"
    damages = (
        lambda state=load_state(path): samples.save(path, True, state=state | {"history": [3]}),  # noqa: B008
        lambda: os.truncate(path, 900),
        path.unlink,
    )
    for damage, message in zip(damages, [*["latest.samples.h5 is damaged"] * 2, "no checkpoint"]):
        damage()
        with pytest.raises(DamagedFileError, match=message):
            infer(output_directory=tmp_path, resume=True)
    assert same_bits(infer(output_directory=tmp_path), infer())


def test_a_run_of_the_incumbent_can_be_taken_over(tmp_path, incumbent):
    run_problems.infer(iterations=1, ift=incumbent, output_directory=str(tmp_path))
    result = infer(iterations=2, output_directory=tmp_path, resume=True)
    assert_allclose(numbers(result), numbers(infer(iterations=2)), atol=1e-10)
    assert "superseded/pickle/latest.0.pickle" in files(tmp_path)
    assert indices(tmp_path / "minisanity.txt") == [0, 1]


@given(st.integers(2, 100_000), st.integers(0, 2**32 - 1))
def test_a_fingerprint_ignores_rounding_and_sees_one_changed_datum(size, seed):
    def marks(values):
        data = ift.makeField(ift.UnstructuredDomain(size), values)
        return fingerprint.data_marks(ift.GaussianEnergy(data))

    rng = np.random.default_rng(seed)
    values = rng.normal(size=size)
    changed = values + 1e-6 * (np.arange(size) == rng.integers(size))
    assert fingerprint.same_data(marks(values), marks(np.nextafter(values, np.inf)))
    assert not fingerprint.same_data(marks(values), marks(changed))


def test_a_finished_run_warns_of_sampling_arguments_that_it_cannot_use(tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr(ift.logger, "warning", warnings.append)
    energy = ift.GaussianEnergy(ift.full(EXPORTS["sky"].target, 1.0)) @ EXPORTS["sky"]
    options = {"plot_energy_history": False, "plot_minisanity_history": False, "resume": True}
    options["accelerate"] = False  # "auto" allows either method.
    newton = ift.NewtonCG(ift.GradientNormController(iteration_limit=1))
    for pairs, bending in ((1, None), (1, None), (5, None), (1, newton)):
        ift.optimize_kl(energy, 1, pairs, None, None, bending, output_directory=tmp_path, **options)
    assert [text.rpartition("to get ")[2] for text in warnings] == [
        "MGVI with n_samples=5.",
        "geoVI with n_samples=1.",
    ]
