"""A posterior does not depend on the units of data, noise and lengths."""

import functools

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nifty_cl as ift

PIXELS = 12
NOISE = np.random.default_rng(0).normal(size=PIXELS)
SIGMA = np.linspace(0.3, 0.5, PIXELS)
DATA = 0.5 + np.sin(np.arange(PIXELS) / 2) + SIGMA * NOISE
Gaussian, sandwich = ift.GaussianEnergy, ift.SandwichOperator.make


class Problem:
    """The same measurement, with values in `unit` and pixels of width `length`."""

    def __init__(self, unit, length):
        self.unit, self.grid = unit, ift.RGSpace(PIXELS, length)
        sizes = (0.3 * unit, 0.1 * unit), (unit, 0.2 * unit)
        self.sky = ift.SimpleCorrelatedField(self.grid, unit / 2, *sizes, (1, 0.2), None, (-3, 0.3))
        self.data, self.sigma = (ift.makeField(self.grid, unit * v) for v in (DATA, SIGMA))
        self.white = ift.makeOp(self.sigma).inverse

    def root(self):
        return Gaussian(self.data, sandwich(self.white)) @ self.sky

    def weights(self):
        return Gaussian(self.data, ift.makeOp(self.sigma**-2)) @ self.sky

    def variances(self):
        return Gaussian(self.data, ift.makeOp(self.sigma**2).inverse) @ self.sky

    def inverted_sandwich(self):
        return Gaussian(self.data, sandwich(ift.makeOp(self.sigma)).inverse) @ self.sky

    def number(self):
        return Gaussian(self.data, ift.ScalingOperator(self.grid, 4 / self.unit**2)) @ self.sky

    def factor(self):
        return 4 / self.unit**2 * ((Gaussian(self.data) + Gaussian(self.data)) @ self.sky)

    def two_units(self):
        plain = Gaussian(self.data / self.unit) @ (self.sky / self.unit)
        return self.weights() + plain

    def blocks(self):
        data = ift.MultiField.from_dict({"a": self.data, "b": self.data})
        blocks = {"a": sandwich(self.white), "b": ift.makeOp(self.sigma**-2)}
        both = self.sky.ducktape_left("a") + self.sky.ducktape_left("b")
        return Gaussian(data, ift.BlockDiagonalOperator(data.domain, blocks)) @ both

    def masked_lognormal(self):
        mask = ift.MaskOperator(ift.makeField(self.grid, np.arange(PIXELS) % 5 == 0))
        sky = self.unit * (self.sky / self.unit / 4).exp()
        return Gaussian(mask(self.data), ift.makeOp(mask(self.sigma) ** -2)) @ mask @ sky

    def student(self):
        return ift.StudentTEnergy(self.grid, 4.0) @ ((self.sky - self.data) / self.sigma)

    def inverse_gamma(self):
        scale = self.unit * (self.sky / self.unit / 4).exp()
        return ift.InverseGammaEnergy(abs(self.data), 1.0) @ scale

    def inferred_noise(self):
        sigma = ift.LognormalTransform(0.4 * self.unit, 0.1 * self.unit, "sigma")
        weight = ift.ContractionOperator(self.grid, None).adjoint @ sigma**-2
        inputs = (self.sky - self.data).ducktape_left("r") + weight.ducktape_left("w")
        return ift.VariableCovarianceGaussianEnergy(self.grid, "r", "w", float) @ inputs


def posterior(kind, method, exponent=0, length=0, dtype=np.float64, compiled=False):
    """The latent samples, which have no unit."""
    likelihood = getattr(Problem(10.0**exponent, 10.0**length), kind)()
    steps = ift.GradientNormController(1e-4, iteration_limit=40)
    newton = ift.NewtonCG(ift.GradientNormController(iteration_limit=2))
    bend, pairs = newton if method == "geoVI" else None, int(method != "MAP")
    with ift.config.override(compile=compiled, compile_min_size=0), ift.random.Context(1):
        samples = ift.optimize_kl(likelihood, 1, pairs, newton, steps, bend, dtype=dtype)
    assert all(bool(model.compiled) == compiled for model in likelihood._compiled_models.values())
    parts = [part.asnumpy().ravel() for sample in samples.iterator() for part in sample.values()]
    assert {part.dtype for part in parts} == {np.dtype(dtype)}
    return np.concatenate(parts)


reference = functools.cache(posterior)


def check(kind, method, exponent, length, dtype, compiled):
    found = posterior(kind, method, exponent, length, dtype, compiled)
    assert_allclose(found, reference(kind, method), atol=0.02 if dtype is np.float32 else 1e-4)


@pytest.mark.parametrize("compiled", [False, True])
@settings(max_examples=5)
@given(exponent=st.integers(-37, 37), length=st.integers(-37, 38))
@example(exponent=-37, length=38)
@example(exponent=37, length=-37)
def test_any_power_of_ten_in_float32(exponent, length, compiled):
    check("weights", "MGVI", exponent, length, np.float32, compiled)


@pytest.mark.parametrize("compiled", [False, True])
@settings(max_examples=5)
@given(exponent=st.integers(-307, 307), length=st.integers(-307, 308))
@example(exponent=-307, length=308)
@example(exponent=307, length=-307)
def test_any_power_of_ten_in_float64(exponent, length, compiled):
    check("root", "MGVI", exponent, length, np.float64, compiled)  # 1/σ² would not fit.


@pytest.mark.parametrize(("method", "sign", "compiled"), [("MGVI", -1, True), ("geoVI", 1, False)])
@pytest.mark.parametrize(
    "kind",
    [
        *("root", "variances", "inverted_sandwich", "number", "factor", "two_units", "blocks"),
        *("masked_lognormal", "student", "inverse_gamma", "inferred_noise"),
    ],
)
def test_every_way_to_state_the_noise(kind, method, sign, compiled):
    exponent = 14 if kind == "inferred_noise" else 36  # Its model must hold 1/σ² itself.
    check(kind, method, sign * exponent, 0, np.float32, compiled)


@pytest.mark.parametrize("exponent", [-37, 37])
@pytest.mark.parametrize(("method", "compiled"), [("MAP", False), ("MAP", True), ("geoVI", True)])
def test_the_other_methods(method, compiled, exponent):
    check("weights", method, exponent, -exponent, np.float32, compiled)


@pytest.mark.parametrize("unit", [1e-36, 1e33])
def test_the_exact_posterior_of_a_linear_model(unit, device_id):
    grid = ift.RGSpace(600)
    values = 2 + np.sin(np.arange(600.0))
    weight = ift.makeOp(ift.full(grid, (0.1 * unit) ** 2, device_id)).inverse
    energy = Gaussian(ift.makeField(grid, unit * values), weight) @ (unit * ift.Variable(grid, "a"))
    samples = ift.optimize_kl(energy, 2, 4, dtype=np.float32, device_id=device_id)
    mean, variance = samples.sample_stat()
    assert_allclose(mean["a"].asnumpy(), values * 100 / 101, rtol=1e-3)
    assert_allclose(variance["a"].s_mean(), 8 / 7 / 101, rtol=0.1)


@pytest.mark.parametrize(
    ("kind", "exponent"),
    [(k, e) for k in ("weights", "student", "inverse_gamma") for e in (-50, 50)]
    + [("inferred_noise", -24), ("inferred_noise", 24)],
)
def test_what_float32_cannot_hold_is_refused(kind, exponent):
    with pytest.raises(ValueError, match=r"float32.*np\.float64"):
        posterior(kind, "MGVI", exponent, 0, np.float32)


def test_weights_that_vanish_in_a_users_operator_are_refused():
    problem = Problem(1e24, 1.0)
    weight = ift.FunctionOperator(problem.grid, problem.grid, *[lambda x: x * 1e-47] * 2)
    with pytest.raises(ValueError, match=r"range of float32, got the energy 0 "):
        ift.optimize_kl(Gaussian(problem.data, weight) @ problem.sky, 1, 0, dtype=np.float32)


def test_a_start_that_float32_cannot_hold_is_refused():
    energy = Problem(1.0, 1.0).weights()
    with pytest.raises(ValueError, match="below 3e38 for float32"):
        ift.optimize_kl(energy, 1, 0, initial_position=ift.full(energy.domain, 1e50), dtype="f")


def test_weights_that_have_vanished_already_get_a_warning(caplog):
    sigma = ift.full(ift.RGSpace(4), np.float32(1e24))
    ift.logger.addHandler(caplog.handler)
    try:
        Gaussian(sigma, ift.makeOp(sigma**-2))
    finally:
        ift.logger.removeHandler(caplog.handler)
    assert "zero for a whole data set" in caplog.text


def test_student_t_takes_an_outlier_whose_square_overflows():
    x = ift.full(ift.RGSpace(1), np.float32(1e30))
    lin = ift.StudentTEnergy(x.domain, 4.0)(ift.Linearization.make_var(x))
    assert_allclose(lin.val.asnumpy(), 2.5 * np.log(1e60 / 4), rtol=1e-6)
    assert_allclose(lin.gradient.asnumpy(), 5e-30, rtol=1e-6)


def test_dates_are_refused_with_the_remedy():
    dates = np.array(["2020-01-01", "2020-01-03"], "datetime64[D]")
    with pytest.raises(TypeError, match="points must .* turn times into numbers"):
        ift.GridInterpolator(ift.RGSpace(4, 1.0), dates)
    for step in dates[1] - dates[0], (dates[1] - dates[0]).item():
        with pytest.raises(TypeError, match="distances must .* turn times into numbers"):
            ift.RGSpace(4, step)
