"""Signal that is taken for noise: the start avoids it, and the verdict sees it."""

import numpy as np
import pytest
from scipy import signal

import nifty_cl as ift
from nifty_cl.inference.accelerated import iteration
from nifty_cl.inference.diagnostics.correlation import worst_correlations


def correlation_of(residuals, device_id=-1):
    pixels = ift.UnstructuredDomain(residuals.shape)
    likelihood = ift.gaussian_likelihood(residuals, ift.Variable(pixels, "x"), 1)
    samples = ift.SampleList([ift.full(likelihood.domain, 0.0).at(device_id)])
    return worst_correlations(likelihood, samples)["data"]


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("unit", [1, 1j])
def test_the_correlation_is_that_of_an_autoregressive_process(axis, unit, rng, device_id):
    values = 3 * unit * signal.lfilter([1], [1, -0.6], rng.normal(size=(150, 150)), axis)
    values[rng.random(values.shape) < 0.3] = np.nan
    found = correlation_of(values, device_id)
    assert found.value == pytest.approx(0.6, abs=0.03) and found.excess > 0
    assert found.n_pairs == np.isfinite(np.diff(values, axis=axis)).sum()


def test_what_is_no_correlation(rng):
    for values in rng.normal(size=500), np.full(500, 0.1), np.full(5, 1.0), np.array(1.0):
        assert correlation_of(values).excess < 0


def test_the_verdict_sees_a_wave_that_a_noise_level_has_swallowed():
    level, noise = ift.NormalTransform(0, 1, "level"), ift.LognormalTransform(1, 1, "noise")
    likelihood = ift.gaussian_likelihood(np.sin(0.5 * np.arange(300)), level, noise)
    verdict = ift.optimize_kl(likelihood, 3, 4).verdict
    assert verdict.fits["data"].rating == "correlated" and not verdict.ok
    assert verdict.fits["data"].correlation == pytest.approx(np.cos(0.5), abs=0.03)
    assert "have a correlation of 0.8" in str(verdict) and "taken for noise" in verdict.advice[-1]


@pytest.mark.slow
@pytest.mark.parametrize("is_smooth", [False, True])
def test_a_noise_level_waits_only_for_a_signal_that_is_rougher_than_its_prior(
    is_smooth, rng, monkeypatch
):
    held, adapt = [], iteration._with_adapted_priors
    monkeypatch.setattr(
        iteration, "_with_adapted_priors", lambda *args: held.append(args[2]) or adapt(*args)
    )
    truth = 3.5 * np.sin(np.arange(300) * (0.02 if is_smooth else 0.57))
    field = ift.SimpleCorrelatedField(ift.RGSpace(300), 0, (2, 1), (3, 1), padding=0.25)
    noise = ift.LognormalTransform(1, 0.5, "noise")
    likelihood = ift.gaussian_likelihood(rng.normal(truth, 0.5), field, noise)
    samples = ift.optimize_kl(likelihood, 3, 3)
    assert held == ([] if is_smooth else [{"noise"}])
    assert np.std(samples.average(field).asnumpy() - truth) < 0.6
