"""The same bits after a resume and on threads or ranks; thinning; bad input."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from exact_problems import one_count, series, table
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift
from nifty_cl.inference.exact import chains, checkpoint, particles

STORED = Path(__file__).parent / "stored" / "chains_version_1"


def run(n_samples=12, likelihood=None, seed=5, **options):
    options = {"n_chains": 2, "n_warmup": 30, "thin": 2, "statistics": {"x": None}} | options
    with ift.random.Context(seed):
        return ift.sample_posterior(likelihood or series(), n_samples, **options)


def numbers(samples):
    moments = [own.asnumpy().ravel() for field in samples.statistics["x"] for own in field.values()]
    return np.hstack([table(samples).ravel(), *moments, *samples.verdict.r_hat.values()])


@pytest.fixture(scope="module")
def whole():
    return run()


def test_thinning_keeps_some_transitions_and_statistics_see_all(whole):
    dense = run(24, thin=1)
    assert_array_equal(table(dense)[1::2], table(whole))
    for found, wanted in zip(whole.statistics["x"], dense.sample_stat()):
        ift.extra.assert_allclose(found, wanted, atol=1e-13)


def test_threads_change_no_bit(whole, monkeypatch):
    monkeypatch.setattr(particles, "worth_threads", lambda packing: True)
    assert_array_equal(numbers(run()), numbers(whole))


def test_interrupted_and_extended_runs_have_the_same_bits(whole, tmp_path, monkeypatch):
    stops, advance = [36, 20], chains.Chains.advance

    def interrupted(self):
        if stops and self.index == stops[-1]:
            raise KeyboardInterrupt(stops.pop())
        advance(self)
        interrupted.index = self.index

    monkeypatch.setattr(chains.Chains, "advance", interrupted)
    monkeypatch.setattr(checkpoint.Checkpoints, "is_due", lambda _: interrupted.index in (18, 33))
    options = {"output_directory": tmp_path, "resume": True}
    for seed in (5, 6):
        with pytest.raises(KeyboardInterrupt):
            run(8, seed=seed, **options)
    assert run(8, **options).n_samples == 8
    for _ in range(2):
        assert_array_equal(numbers(run(**options)), numbers(whole))
    for message, changes in [
        ("thin must be 2", {"thin": 3}),
        ("n_samples must be at least 12", {"n_samples": 8}),
        (r"statistics\['x'\] must be that", {"statistics": {"x": lambda x: 2 * x}}),
        (r"statistics\['x'\] must be that", {"statistics": {"x": lambda x: x["xi"]}}),
        ("the data and the model", {"likelihood": series(0.01)}),
    ]:
        with pytest.raises(ValueError, match=message):
            run(**options | changes)
    with pytest.raises(FileExistsError, match="resume=True"):
        run(output_directory=tmp_path)


def test_a_fresh_model_resumes_on_a_device_even_with_a_random_statistic(tmp_path, device_id, rng):
    options = {"output_directory": tmp_path, "statistics": {"x": lambda x: x * rng.random()}}
    first = run(4, one_count(), **options)
    longer = run(8, one_count.__wrapped__(), resume=True, device_id=device_id, **options)
    assert longer.local_item(7)["x"].device_id == device_id
    assert_array_equal(table(longer)[[0, 1, 4, 5]], table(first))


def test_saved_samples_keep_their_chains(whole, tmp_path):
    whole.save(tmp_path / "exact")
    assert ift.SampleList.load(tmp_path / "exact").n_chains == 2
    assert_array_equal(table(type(whole).load(tmp_path / "exact").chain(1)), table(whole.chain(1)))


def test_stored_chains_of_version_1_go_on(tmp_path):
    shutil.copytree(STORED, tmp_path / "run")
    stored = table(ift.SampleList.load(STORED / "chains.1"))
    samples = run(12, output_directory=tmp_path / "run", resume=True)
    assert_array_equal(table(samples)[[0, 1, 6, 7]], stored)
    assert samples.verdict.acceptance > 0.6
    assert_allclose(table(samples)[:, 0], stored[:, 0].mean(), atol=2.5)


def test_ranks_change_no_bit(tmp_path, mpiexec):
    script = Path(__file__).parents[1] / "mpi_exact_checks.py"
    # Three ranks for two chains leave one rank without any.
    command = [mpiexec, "-n", "3", sys.executable, "-m", "mpi4py", script, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr


class ValuesOnly(ift.Operator):
    def __init__(self, domain):
        self._domain = self._target = ift.makeDomain(domain)

    def apply(self, x):
        return ift.makeField(self._target, np.tanh(x.asnumpy()))


class Homemade(ift.LikelihoodEnergyOperator):
    def __init__(self, domain):
        self._domain = ift.makeDomain(domain)

    def apply(self, x):
        return x.vdot(x)


@pytest.mark.parametrize(
    ("function", "term", "error", "message"),
    [
        (run, lambda d, x: ift.PoissonianEnergy(d) @ (x - 9), ValueError, "finite at the start"),
        (run, lambda d, x: ift.GaussianEnergy(d) @ ValuesOnly(d.domain) @ x, TypeError, "gradient"),
        (ift.log_evidence, lambda d, x: Homemade(d.domain) @ x, ValueError, "log_density"),
    ],
)
def test_an_error_names_the_term(function, term, error, message):
    space = ift.UnstructuredDomain(2)
    bad = term(ift.full(space, 1.0), ift.Variable(space, "y"))
    bad.name = "second telescope"
    with pytest.raises(error, match=message) as caught:
        function(likelihood=one_count() + bad)
    assert "'second telescope'" in str(caught.value)


@pytest.mark.parametrize(
    "bad",
    [
        {"n_samples": 0},
        {"n_samples": 2},
        {"n_chains": 1.5},
        {"n_warmup": 3},
        {"thin": 0},
        {"target_acceptance": 1},
        {"start": 3},
        {"start": ift.full({"other": ift.RGSpace(2)}, 0.0)},
        {"statistics": {"x": lambda x: 1.0}},
        {"resume": True},
        {"device_id": {"x": -1}},
        {"likelihood": ift.GaussianEnergy(domain=ift.RGSpace(2))},
        {"likelihood": ift.StandardHamiltonian(one_count())},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
        run(**bad)
