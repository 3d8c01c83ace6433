"""The verdict on hyperparameters that travel, and on samples that miss the model's curvature."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from run_problems import infer, likelihood, logged

import nifty_cl as ift
from nifty_cl.inference.driver.checkpoint import Checkpoint
from nifty_cl.inference.driver.drift import hyperparameters
from nifty_cl.inference.driver.history import Record
from nifty_cl.inference.driver.verdict import judge


def history_of(means, spreads, pairs=4, accelerated=True):
    """A settled energy, and a key "slope" with a row of means and of spreads for each iteration."""
    rows = zip(means, np.broadcast_to(spreads, np.shape(means)))
    return [
        Record(
            *(index, "MGVI", pairs, 100, 0.0, 0.0, [100]),
            accelerated=accelerated,
            hyperparameters={"slope": [np.ravel(part).tolist() for part in row]},
        )
        for index, row in enumerate(rows)
    ]


def jittering(rng, count, pairs, copies=1):
    """The means and the estimated spreads of a settled parameter with a spread of 1."""
    spreads = np.sqrt(rng.chisquare(pairs, (count, copies)) / pairs)
    return rng.normal(size=(count, copies)) / np.sqrt(2 * pairs), spreads


@pytest.mark.parametrize("accelerated", [True, False])
@pytest.mark.parametrize("count, pairs, copies", [(3, 3, 1), (8, 8, 20), (20, 2, 5)])
def test_jitter_passes(rng, count, pairs, copies, accelerated):
    runs = (
        history_of(*jittering(rng, count, pairs, copies), pairs, accelerated) for _ in range(99)
    )
    assert sum(not judge(history, None).ok for history in runs) <= 3


def test_a_creep_no_faster_than_the_jitter_is_caught_in_any_copy(rng):
    for count in range(10, 30):
        means, spreads = jittering(rng, count, 4, 20)
        means[:, 7] -= 0.5 * np.arange(count)
        verdict = judge(history_of(means, spreads, accelerated=False), None)
        assert verdict.settled and not verdict.ok and verdict.travelling["slope"] < -2
        assert "travelling; 'slope'[7] moved by -" in str(verdict)
        assert verdict.advice[0].startswith("accelerate=True")


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(0.01, 5), st.floats(1e-3, 1), st.floats(-9, 9), st.integers(2, 40), st.booleans())
def test_a_straight_path_is_measured_in_spreads(step, spread, start, count, accelerated):
    history = history_of(start + step * spread * np.arange(count), spread, 4, accelerated)
    drift = judge(history, None).drifts["slope"]
    assert drift.change == pytest.approx(step * (drift.iterations - 1), rel=1e-6)
    assert drift.travelling or drift.change <= 3


def test_a_point_estimate_is_measured_by_its_prior():
    verdict = judge(history_of(0.1 * np.arange(12), 0.0), None)
    assert verdict.travelling == {"slope": pytest.approx(0.5)}
    assert verdict.advice[0].startswith("more iterations: 'slope'")


def test_one_iteration_cannot_vouch_for_a_hyperparameter():
    assert "cannot tell" in judge(history_of([0.0], 1.0), None).advice[0]


def test_a_history_of_the_first_release_is_read_and_not_compared():
    state = Checkpoint(3, {}, history=history_of([9.0, 5.0, 0.0, 0.0], 1.0, 4, False)).as_json()
    for record in state["history"][:2]:
        del record["accelerated"], record["hyperparameters"]
    history = Checkpoint.from_json(state, "old").history
    assert judge(history[:2], None).ok and judge(history, None).drifts["slope"].iterations == 2


def test_the_moments_are_those_of_the_samples(device_id):
    domains = {"copies": ift.UnstructuredDomain(40), "field": ift.RGSpace(40)}
    domains |= dict.fromkeys(["complex", "fixed", "point"], ift.UnstructuredDomain(2))
    dtypes = dict.fromkeys(domains, float) | {"complex": complex}
    mean, *residuals = (ift.from_random(domains, dtype=dtypes).at(device_id) for _ in range(5))
    residuals = [own.extract_by_keys(set(domains) - {"point"}) for own in residuals]
    samples = ift.ResidualSampleList(mean, residuals, [False, True, False, False])
    with ift.config.override(fail_on_device_copy=True):
        found = hyperparameters(samples, ["fixed"])
    assert set(found) == {"copies", "complex", "point"}
    for key, moments in found.items():
        values = np.array([sample[key].asnumpy() for sample in samples.iterator()]).view(float)
        assert_allclose(moments, [values.mean(0), values.std(0)], atol=1e-14)


def test_the_nonlinearity_is_that_of_the_closed_form():
    samples, mean = infer(likelihood(slope=1.0), pairs=2)
    centre = mean["a"].asnumpy()
    steps = np.array([sample["a"].asnumpy() for sample in samples.iterator()]) - centre
    offsets = 2 * np.exp(centre) * (np.cosh(steps) - 1)
    assert samples.verdict.nonlinearity == pytest.approx(np.mean(offsets**2))


@pytest.mark.parametrize("infers_noise", [False, True])
def test_geovi_is_advised_where_it_is_the_cure(rng, infers_noise):
    """Precise data fix a product, so straight samples leave its curved valley."""
    line, noise = ift.RGSpace(40), 0.02
    product = (0.3 * ift.Variable(line, "a")).exp() * ift.Variable(line, "b")
    residual = product - ift.makeField(line, rng.normal(size=40))
    energy = ift.GaussianEnergy(None, ift.ScalingOperator(line, noise**-2, float)) @ residual
    if infers_noise:
        level = ift.LognormalTransform(noise**-2, noise**-2, "weight", 0)
        weight = ift.ContractionOperator(line, None).adjoint @ level
        both = residual.ducktape_left("r") + weight.ducktape_left("w")
        energy = ift.VariableCovarianceGaussianEnergy(line, "r", "w", float) @ both
    straight, bent = (
        ift.optimize_kl(energy, 3, 2, accelerate=False, method=method).verdict
        for method in ("mgvi", "geovi")
    )
    assert straight.advice[0].startswith('method="geovi"') and "geovi" not in "".join(bent.advice)
    assert straight.nonlinearity > 5 * bent.nonlinearity


def test_a_likelihood_without_a_transformation_still_gets_its_verdict(monkeypatch):
    monkeypatch.setattr(ift.GaussianEnergy, "get_transformation", lambda self: None)
    with logged() as lines:
        assert infer()[0].verdict.nonlinearity is None
    assert any("cannot measure non-linearity" in line for line in lines)
