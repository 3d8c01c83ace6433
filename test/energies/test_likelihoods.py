"""Each likelihood against SciPy's distribution and its Fisher information."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import nifty_cl as ift
from nifty_cl.algebra.energy_sum import wide_energies

DATA = ift.UnstructuredDomain(4)
X = np.array([0.1, 0.2, 0.3, 0.4])
REALS, COUNTS, EVENTS = np.array([0.5, 2, 1, 3]), np.array([0, 3, 1, 7]), np.array([0, 0, 1, 0])


def field(values):
    return ift.makeField(ift.UnstructuredDomain(np.shape(values)), values)


def linearized(energy, x):
    return energy(ift.Linearization.make_var(x, True))


# The energy, the log-probability, and the Fisher information at X.
CASES = {
    "gaussian": (
        lambda: ift.GaussianEnergy(field(COUNTS), ift.makeOp(field(REALS))),
        lambda x: stats.norm(x, REALS**-0.5).logpdf(COUNTS),
        REALS,
    ),
    "poisson": (
        lambda: ift.PoissonianEnergy(field(COUNTS)),
        lambda x: stats.poisson(x).logpmf(COUNTS),
        1 / X,
    ),
    "bernoulli": (
        lambda: ift.BernoulliEnergy(field(EVENTS)),
        lambda x: stats.bernoulli(x).logpmf(EVENTS),
        1 / (X * (1 - X)),
    ),
    "categorical": (lambda: ift.CategoricalEnergy(field(EVENTS)), lambda x: np.log(x[2]), 1 / X),
    "student": (lambda: ift.StudentTEnergy(DATA, 3), stats.t(3).logpdf, np.full(4, 2 / 3)),
    "student_field": (
        lambda: ift.StudentTEnergy(DATA, field(REALS)),
        stats.t(REALS).logpdf,
        (REALS + 1) / (REALS + 3),
    ),
    "inverse_gamma": (
        lambda: ift.InverseGammaEnergy(field(REALS)),
        lambda x: stats.norm(0, x**0.5).logpdf((2 * REALS) ** 0.5),
        0.5 / X**2,
    ),
    "inverse_gamma_field": (
        lambda: ift.InverseGammaEnergy(field(REALS), field(COUNTS)),
        lambda x: stats.gamma(COUNTS + 1, scale=x).logpdf(REALS),
        (COUNTS + 1) / X**2,
    ),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-7), (np.float32, 1e-4)])
def test_value_gradient_and_metric(name, dtype, rtol, device_id):
    build, log_probability, fisher = CASES[name]
    energy = pickle.loads(pickle.dumps(build()))
    x, other = (field(v.astype(dtype)).at(device_id) for v in (X, X + 0.1))
    result, ones = linearized(energy, x), 0 * x + 1
    gain = np.sum(log_probability(X + 0.1) - log_probability(X))
    steps = 1e-6 * np.eye(4)
    slopes = [np.sum(log_probability(X - h) - log_probability(X + h)) / 2e-6 for h in steps]
    for found, wanted in [
        (result.val - energy(other), gain),
        (result.gradient, slopes),
        (result.metric(ones), fisher),
        (energy.get_metric_at(x)(ones), fisher),
    ]:
        assert (found.dtype, found.device_id) == (dtype, device_id)
        assert_allclose(found.asnumpy(), wanted, rtol=rtol)
    assert result.metric.draw_sample(device_id=device_id).dtype == dtype
    with wide_energies():
        assert energy(x).dtype == np.float64


@pytest.mark.parametrize("name", CASES)
def test_the_transformation_has_the_fisher_information_as_its_squared_slope(name):
    build, _, fisher = CASES[name]
    _, op = build().get_transformation()
    assert_allclose((op(field(X + 1e-6)) - op(field(X - 1e-6))).asnumpy() / 2e-6, fisher**0.5)


@pytest.mark.parametrize(
    ("build", "x", "mean", "variance"),
    [
        (lambda d: ift.GaussianEnergy(d, ift.ScalingOperator(d.domain, 4.0)), 3.0, 3, 0.25),
        (ift.PoissonianEnergy, 3.0, 3, 3),
        (ift.BernoulliEnergy, 0.25, 0.25, 3 / 16),
        (lambda d: ift.InverseGammaEnergy(d, 2.0), 0.5, 1.5, 0.75),
    ],
)
def test_mock_data_have_the_right_moments_and_unit_residuals(build, x, mean, variance, device_id):
    x = ift.full(ift.UnstructuredDomain(40000), x, device_id)
    data = build(0 * x).draw_data(x)
    assert data.device_id == device_id
    assert_allclose([data.s_mean(), data.s_var()], [mean, variance], rtol=0.04)
    residual = build(data).normalized_residual(x)
    assert_allclose([residual.s_mean(), residual.s_var()], [0, 1], atol=0.04)


def test_mock_choices_and_mock_residuals():
    chances = field(np.tile(X[:, None], 20000))
    energy = ift.CategoricalEnergy(field(np.tile(EVENTS[:, None], 20000)))
    data = energy.draw_data(chances).asnumpy()
    assert (data.sum(0) == 1).all()
    assert_allclose(data.mean(1), X, atol=0.015)
    x = field(np.full(2000, 5.0))
    data = ift.StudentTEnergy(x.domain, 2.0).draw_data(x).asnumpy()
    assert stats.kstest(data, stats.t(2, 5).cdf).pvalue > 0.01
    energy = ift.VariableCovarianceGaussianEnergy(x.domain, "r", "w", float)
    data = energy.draw_data(ift.MultiField.from_dict({"r": x, "w": x - 1})).asnumpy()
    assert stats.kstest(data, stats.norm(5, 0.5).cdf).pvalue > 0.01


def test_pixels_without_exposure_add_nothing(device_id):
    exposure = ift.makeOp(field([0.0, 1, 1, 1]))
    energy = ift.PoissonianEnergy(field(COUNTS)) @ exposure @ ift.ScalingOperator(DATA, 1.0).exp()
    x = ift.full(DATA, 0.0, device_id)
    result = linearized(energy, x)
    assert result.val.asnumpy() == 3
    assert_allclose(result.gradient.asnumpy(), [0, -2, 0, -6])
    for metric in result.metric, energy.get_metric_at(x):
        assert_allclose(metric(x + 1).asnumpy(), [0, 1, 1, 1])
    assert_allclose(energy.normalized_residual(x).asnumpy(), [0, -2, 0, -6])


def test_certain_outcomes_cost_nothing_and_impossible_ones_everything():
    for kind in ift.BernoulliEnergy, ift.CategoricalEnergy:
        energy = kind(field(EVENTS))
        result = linearized(energy, field(EVENTS * 1.0))
        assert result.val.asnumpy() == 0
        assert np.isfinite(result.gradient.asnumpy()).all()
        assert np.isfinite(result.metric(field(X)).asnumpy()).all()
        with np.errstate(divide="ignore"):
            assert energy(field(EVENTS[::-1] * 1.0)).asnumpy() == np.inf
    with np.errstate(invalid="ignore"):
        assert np.isnan(ift.PoissonianEnergy(field([0]))(field([-1.0])).asnumpy())


@given(st.integers(0, 1000))
def test_gaussian_with_complex_data_and_a_dense_covariance(seed):
    rng = np.random.default_rng(seed)
    d, x, v = rng.normal(size=(3, 4)) + 1j * rng.normal(size=(3, 4))
    grid = ift.RGSpace(4)
    fft = ift.FFTOperator(grid)
    weight = ift.SandwichOperator.make(fft, ift.makeOp(ift.makeField(fft.target, REALS)))
    root = REALS[:, None] ** 0.5 * np.fft.fft(np.eye(4)) / 4
    matrix = root.conj().T @ root
    energy = ift.GaussianEnergy(ift.makeField(grid, d), weight)
    result = linearized(energy, ift.makeField(grid, x))
    assert_allclose(result.val.asnumpy(), 0.5 * np.linalg.norm(root @ (x - d)) ** 2)
    assert_allclose(result.gradient.asnumpy(), matrix @ (x - d))
    assert_allclose(result.jac(ift.makeField(grid, v)).asnumpy(), np.vdot(matrix @ (x - d), v).real)
    assert_allclose(result.metric(ift.makeField(grid, v)).asnumpy(), matrix @ v)
    assert result.metric.draw_sample().dtype == np.complex128


@pytest.mark.parametrize("residual", [X - 1, X + 1j * REALS])
def test_variable_covariance(residual, device_id):
    parts = [residual.real, residual.imag] if np.iscomplexobj(residual) else [residual]
    energy = ift.VariableCovarianceGaussianEnergy(DATA, "r", "w", residual.dtype)
    x = ift.MultiField.from_dict({"r": field(residual), "w": field(REALS)}).at(device_id)
    result, k = linearized(energy, x), len(parts) / 2
    wanted = -stats.norm(0, REALS**-0.5).logpdf(parts).sum() - 4 * k * np.log(2 * np.pi)
    assert_allclose(result.val.asnumpy(), wanted)
    gradient, product = result.gradient.asnumpy(), result.metric(x).asnumpy()
    assert_allclose(gradient["r"], REALS * residual)
    assert_allclose(gradient["w"], abs(residual) ** 2 / 2 - k / REALS)
    assert_allclose(product["r"], REALS * residual)
    assert_allclose(product["w"], k / REALS)
    assert result.gradient.dtype == x.dtype
    assert energy.get_metric_at(x).draw_sample().dtype == x.dtype


def test_quadratic_energies(device_id):
    x = field(X + 1j * REALS).at(device_id)
    for energy, weights in [
        (ift.Squared2NormOperator(DATA), 2),
        (ift.QuadraticFormOperator(ift.makeOp(field(REALS))), REALS),
    ]:
        result = linearized(energy, x)
        assert_allclose(result.val.asnumpy(), np.sum(weights * (X**2 + REALS**2)) / 2)
        assert_allclose(result.gradient.asnumpy(), weights * x.asnumpy())
        assert result.metric is None and not ift.is_likelihood_energy(energy)


def test_a_likelihood_in_jax(device_id):
    jnp = pytest.importorskip("jax.numpy")

    def energy(x):
        return jnp.sum(x - COUNTS * jnp.log(x))

    x, root = field(X).at(device_id), 2 * ift.ScalingOperator(DATA, 1.0).sqrt()
    result = linearized(ift.JaxLikelihoodEnergyOperator(DATA, energy, root, float), x)
    assert_allclose(result.gradient.asnumpy(), 1 - COUNTS / X)
    assert_allclose(result.metric(x).asnumpy(), 1)
    with pytest.raises(RuntimeError, match="transformation must be given"):
        linearized(ift.JaxLikelihoodEnergyOperator(DATA, energy), x)
