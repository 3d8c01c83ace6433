"""Chains and the evidence against closed forms and quadrature."""

import logging

import numpy as np
import pytest
from exact_problems import one_count, series, table, truth_of_series
from scipy import stats

import nifty_cl as ift
from nifty_cl.inference.exact import mixing, trajectories
from nifty_cl.inference.exact import start as start_of_chains


def test_hyperparameters_and_evidence_of_a_series_with_unknown_noise():
    moments, evidence = truth_of_series()
    samples = ift.sample_posterior(series(), 1200, n_warmup=100)
    mean, variance = samples.sample_stat()
    for key, (true_mean, true_spread) in moments.items():
        assert abs(mean[key].asnumpy() - true_mean) < 0.2 * true_spread
        assert variance[key].asnumpy() ** 0.5 == pytest.approx(true_spread, rel=0.15)
    assert samples.verdict.ok, samples.verdict
    assert samples.verdict.n_gradients < 30 * min(samples.verdict.ess_bulk.values()) * 2
    found = ift.log_evidence(series(), samples, n_warmup=50)
    assert found.ok and 0 < found.error < 0.25
    assert abs(found.value - evidence) < 4 * found.error
    assert evidence - 5 < found.lower_bound < evidence


def test_precise_data_with_a_gap_take_few_gradients(rng):
    grid, seen = ift.RGSpace(32), np.arange(32) < 20
    modes = grid.get_default_codomain()
    smooth = ift.HartleyOperator(modes, grid) @ ift.create_power_operator(
        modes, lambda k: 1 / (1 + k)
    )
    response = ift.MaskOperator(ift.makeField(grid, ~seen)) @ smooth
    matrix = np.array([response(ift.makeField(modes, row)).asnumpy() for row in np.eye(32)]).T
    data = ift.makeField(response.target, matrix @ rng.normal(size=32))
    weight = ift.ScalingOperator(response.target, 1e6, float)
    likelihood = ift.GaussianEnergy(data, weight) @ response.ducktape("xi")
    samples = ift.sample_posterior(likelihood, 600, n_warmup=50)
    root = np.linalg.cholesky(np.eye(32) + 1e6 * matrix.T @ matrix)
    mean = np.linalg.solve(root @ root.T, 1e6 * matrix.T @ data.asnumpy())
    white = (table(samples) - mean) @ root
    assert abs(white.mean(0)).max() < 0.25 and abs(np.cov(white.T) - np.eye(32)).max() < 0.35
    assert samples.verdict.n_gradients < 10 * 800
    found = ift.log_evidence(likelihood, samples, n_warmup=50)
    exact = stats.multivariate_normal(cov=matrix @ matrix.T + 1e-6 * np.eye(20))
    assert abs(found.value - exact.logpdf(data.asnumpy())) < 4 * found.error < 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_single_unknown_has_its_skewed_distribution(dtype):
    x = np.linspace(-6, 6, 4001)
    density = stats.poisson(np.exp(x)).pmf(3) * stats.norm.pdf(x)
    samples = ift.sample_posterior(one_count(), 1000, n_warmup=50, dtype=dtype)
    assert table(samples).dtype == dtype
    uniform = np.interp(table(samples)[:, 0], x, np.cumsum(density) / density.sum())
    assert stats.kstest(uniform, "uniform").statistic < 0.06
    found = ift.log_evidence(one_count(), samples, n_warmup=30)
    assert abs(found.value - np.log(np.trapezoid(density, x))) < 4 * found.error < 0.5


def test_two_modes_are_found_although_the_start_knows_only_one(caplog):
    space = ift.UnstructuredDomain(1)
    weight = ift.ScalingOperator(space, 400.0, float)
    likelihood = ift.GaussianEnergy(ift.full(space, 2.0), weight) @ ift.Variable(space, "x") ** 2
    start = ift.full(likelihood.domain, 1.4)
    samples = ift.sample_posterior(likelihood, 200, start=start, n_warmup=30)
    assert not samples.verdict.ok and samples.verdict.different_modes == ("x",)
    assert "different modes" in str(samples.verdict) in caplog.text
    assert {np.sign(table(samples.chain(k)).mean()) for k in range(4)} == {-1, 1}
    alone = ift.sample_posterior(likelihood, 50, n_chains=1, start=start, n_warmup=30)
    assert "different modes" in alone.verdict.advice[0]
    found = ift.log_evidence(likelihood, start, n_warmup=30, max_steps=8)
    assert not found.ok and f"Quote only ln p(data) > {found.lower_bound:.2f}" in str(found)
    assert caplog.records[-1].levelno == logging.WARNING
    x = np.linspace(-2, 2, 4001)
    assert found.lower_bound < np.log(
        np.trapezoid(stats.norm(x**2, 0.05).pdf(2) * stats.norm.pdf(x), x)
    )


LINE = ift.UnstructuredDomain(1)
X = ift.Variable(LINE, "x")


@pytest.mark.parametrize(
    ("likelihood", "start"),
    [
        (ift.GaussianEnergy(ift.full(LINE, 0.0)) @ ((20 * X).tanh() * (X - 3) * 3), 3.0),
        (ift.StudentTEnergy(LINE, 1.0) @ ((X - 5.8) * 1e5), 5.8),
        (ift.StudentTEnergy(LINE, 1.0) @ ((X - 4.2) * 1e5), 0.0),
    ],
    ids=["narrow", "shallow but heavy", "far out"],
)
def test_a_second_mode_of_another_width_is_not_overlooked(likelihood, start):
    start = ift.full(likelihood.domain, start)
    verdict = ift.sample_posterior(likelihood, 200, start=start, n_warmup=30).verdict
    assert verdict.different_modes == ("x",)


def denoising(size, outlier, noise, freedom):
    values = np.append(outlier, np.random.default_rng(0).normal(0, 0.7, size - 1))
    data = ift.makeField(ift.UnstructuredDomain(size), values)
    residual = (ift.Variable(data.domain, "x") - data) / noise
    return ift.StudentTEnergy(data.domain, freedom) @ residual, data.ducktape_left("x")


def test_one_pixels_mode_is_found_before_the_others_have_converged():
    likelihood, start = denoising(30, 7.5, 0.01, 3)
    samples = ift.sample_posterior(likelihood, 100, start=start, n_warmup=30)
    assert samples.verdict.different_modes == ("x",)
    assert sorted(round(table(samples.chain(k))[:, 0].mean() / 7.5) for k in range(2)) == [0, 1]


def test_the_verdict_sees_the_slowest_entry_of_a_large_key(monkeypatch):
    monkeypatch.setattr(start_of_chains, "_watched", lambda target, mass: np.array([1]))
    monkeypatch.setattr(start_of_chains, "_landmarks", lambda modes: np.zeros((0, 3)))
    likelihood, start = denoising(20, 6.4, 0.01, 3)
    samples = ift.sample_posterior(likelihood, 800, start=start, n_warmup=30)
    size = mixing.bulk_size(table(samples)[:, 0].reshape(4, -1))
    assert samples.verdict.ess_bulk["x"] == pytest.approx(size) and size < 100


def test_noise_from_which_nothing_can_be_drawn(rng):
    space, data, root = ift.RGSpace(3), rng.normal(size=3), rng.normal(size=(3, 3))
    weight = ift.MatrixProductOperator(space, np.linalg.inv(noise := root @ root.T + np.eye(3)))
    likelihood = ift.GaussianEnergy(ift.makeField(space, data), weight) @ ift.Variable(space, "x")
    found = ift.log_evidence(likelihood, n_warmup=30)
    exact = stats.multivariate_normal(cov=noise + np.eye(3)).logpdf(data)
    assert found.ok and abs(found.value - exact) < 4 * found.error < 0.2


def test_the_evidence_is_not_misled_by_single_precision(rng):
    space, noise = ift.RGSpace(4000), 1e-5
    data, level = 1 + rng.normal(0, noise, 4000), 1e-4 * ift.Variable((), "x")
    energy = ift.GaussianEnergy(ift.makeField(space, data), ift.ScalingOperator(space, noise**-2))
    likelihood, variance = energy @ (level.broadcast(0, space) + 1), noise**2 / 4000
    exact = stats.norm.logpdf(data, data.mean(), noise).sum() + np.log(2 * np.pi * variance) / 2
    exact += stats.norm.logpdf(data.mean(), 1, np.sqrt(1e-8 + variance))
    options = {"samples": ift.full(likelihood.domain, np.float32(0)), "n_warmup": 30}
    double = ift.log_evidence(likelihood, **options)
    assert abs(double.value - exact) < 4 * double.error < 0.01
    single = ift.log_evidence(likelihood, dtype=np.float32, tolerance=1e-3, max_steps=4, **options)
    assert abs(single.value - exact) < 4 * single.error and "float64" in single.advice[0]


def test_a_real_start_becomes_complex_only_with_a_warning(caplog):
    likelihood = ift.GaussianEnergy(ift.full(LINE, 1j)) @ X
    found = ift.log_evidence(likelihood, ift.full(likelihood.domain, 0.0), n_warmup=30, max_steps=2)
    assert "['x'] become complex" in caplog.text
    assert found.value == pytest.approx(stats.norm(0, 2**0.5).logpdf([0, 1]).sum(), abs=0.05)


def test_an_energy_without_a_metric_that_is_finite_on_a_half_line_only():
    space = ift.UnstructuredDomain(1)
    energy = ift.Variable(space, "x").log().sum().scale(-0.3)
    samples = ift.sample_posterior(energy, 800, start=ift.full(energy.domain, 1.0), n_warmup=50)
    assert stats.kstest(table(samples)[:, 0], stats.chi(1.3).cdf).statistic < 0.1
    assert samples.verdict.divergences and "diverged" in samples.verdict.advice[-1]


def test_short_chains_are_not_ok_and_become_chains_in_arviz():
    samples = ift.sample_posterior(one_count(), 18, n_chains=2, thin=3, n_warmup=30)
    assert "too short" in samples.verdict.advice[0] and samples.verdict.shape == (2, 27)
    pytest.importorskip("arviz")
    tree = samples.to_arviz(likelihood=one_count())
    np.testing.assert_array_equal(tree.posterior["x"][1], table(samples.chain(1)))
    x = tree.posterior["x"].values[..., 0]
    np.testing.assert_allclose(tree.sample_stats["lp"], 3 * x - np.exp(x) - x**2 / 2)


def test_on_a_device_one_launch_serves_all_chains_and_nothing_is_copied(device_id, monkeypatch):
    counts, original = [], trajectories.Batch.propose

    def counted(self, noises, *rest):
        counts.append(len(noises))
        return original(self, noises, *rest)

    def run(device):
        with ift.random.Context(2), ift.config.override(fail_on_device_copy=True):
            options = {"n_chains": 2, "n_warmup": 30, "statistics": {"x": None}}
            return ift.sample_posterior(series(), 8, device_id=device, **options)

    on_host = run(-1)
    monkeypatch.setattr(trajectories.Batch, "propose", counted)
    samples = run(device_id)
    assert set(counts) == {1 if device_id < 0 else 2}
    assert (
        samples.statistics["x"][0]["xi"].device_id
        == samples.local_item(0)["xi"].device_id
        == device_id
    )
    np.testing.assert_allclose(table(samples), table(on_host), atol=1e-2)


def test_the_evidence_on_a_device(device_id):
    with ift.config.override(fail_on_device_copy=True):
        found = ift.log_evidence(
            one_count(), n_chains=32, n_warmup=30, max_steps=4, device_id=device_id
        )
    x = np.linspace(-6, 6, 4001)
    exact = np.log(np.trapezoid(stats.poisson(np.exp(x)).pmf(3) * stats.norm.pdf(x), x))
    assert abs(found.value - exact) < 4 * found.error < 0.5
