import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import nifty_cl as ift
from nifty_cl.models.distributions import lognormal_moments, value_reshaper
from nifty_cl.objectives.compiled_operator import compile

CASES = {
    "gamma": (lambda d: ift.GammaOperator(d, 2.5, theta=3.0), stats.gamma(2.5, scale=3)),
    "rate": (lambda d: ift.GammaOperator(d, 0.5, beta=4.0), stats.gamma(0.5, scale=0.25)),
    "moments": (lambda d: ift.GammaOperator(d, mean=6.0, var=12.0), stats.gamma(3, scale=2)),
    "narrow": (lambda d: ift.GammaOperator(d, 6e4, theta=1.0), stats.gamma(6e4)),
    "inverse": (lambda d: ift.InverseGammaOperator(d, 1.5, 2.0), stats.invgamma(1.5, scale=2)),
    "mode": (lambda d: ift.InverseGammaOperator(d, mode=1, mean=2), stats.invgamma(3, scale=4)),
    "log": (lambda d: ift.LogInverseGammaOperator(d, 2, 3).exp(), stats.invgamma(2, scale=3)),
    "beta": (lambda d: ift.BetaOperator(d, 2, 30), stats.beta(2, 30)),
    "uniform": (lambda d: ift.UniformOperator(d, 0, 2), stats.uniform(0, 2)),
    "laplace": (lambda d: ift.LaplaceOperator(d, 1, 2), stats.laplace(1, 2)),
}
POINTS = ift.UnstructuredDomain(3)


def evaluated(build, x, device_id=-1):
    x = np.asarray(x)
    field = ift.makeField(ift.UnstructuredDomain(x.shape), x).at(device_id)
    op = build(field.domain)
    result = op(ift.Linearization.make_var(field))
    slope = result.jac(ift.full(field.domain, x.dtype.type(1), device_id))
    assert result.val.device_id == slope.device_id == device_id
    assert_allclose(op(field).asnumpy(), result.val.asnumpy(), rtol=0)
    return result.val.asnumpy(), slope.asnumpy()


def quantiles(law, x):
    tail = special.ndtr(-abs(x))
    return np.where(x < 0, law.ppf(tail), law.isf(tail))


@pytest.mark.parametrize("name", CASES)
def test_values_and_slopes_are_scipys_far_into_the_tails(name, device_id):
    build, law = CASES[name]
    x = np.linspace(-20, 20, 398)
    value, slope = evaluated(build, x, device_id)
    wanted = quantiles(law, x)
    assert_allclose(value, wanted, rtol=1e-10)
    assert_allclose(slope, np.exp(stats.norm.logpdf(x) - law.logpdf(wanted)), rtol=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_single_precision_stays_single(name, device_id):
    build, law = CASES[name]
    x = np.linspace(-5, 5, 50, dtype=np.float32)
    value, slope = evaluated(build, x, device_id)
    assert value.dtype == slope.dtype == np.float32
    # Laplace's values cross zero, where the last bit of its location is all the error.
    last_bit = np.spacing(np.float32(abs(law.median()))) if name == "laplace" else 0
    assert_allclose(value, quantiles(law, x.astype(float)), rtol=1e-5, atol=last_bit)


@pytest.mark.parametrize("name", CASES)
def test_works_after_pickling_and_passes_nan_on(name):
    build, law = CASES[name]
    value, _ = evaluated(lambda d: pickle.loads(pickle.dumps(build(d))), [0.0, np.nan])
    assert_allclose(value, [law.median(), np.nan], rtol=1e-12)


@given(st.floats(-3, 9))
def test_gamma_of_any_shape_rises_everywhere(exponent):
    x = np.linspace(-50, 50, 4001)
    value, slope = evaluated(lambda d: ift.LogInverseGammaOperator(d, 10**exponent, 1.0), x)
    assert np.isfinite(value).all() and (np.diff(value) > 0).all() and (slope > 0).all()


@pytest.mark.parametrize("a", [0.01, 1.0, 700.0])
def test_beta_with_a_closed_form_in_both_tails(a):
    x = np.linspace(-36, 36, 500)
    logarithm = special.log_ndtr(x) / a
    slope = np.exp(logarithm + stats.norm.logpdf(x) - special.log_ndtr(x)) / a
    found = evaluated(lambda d: ift.BetaOperator(d, a, 1), x)
    assert_allclose(found, [np.exp(logarithm), slope], rtol=1e-7, atol=1e-290)
    found = evaluated(lambda d: ift.BetaOperator(d, 1, a), -x)
    assert_allclose(found, [-np.expm1(logarithm), slope], rtol=1e-7, atol=1e-290)


def test_gamma_with_a_small_shape():
    x = np.linspace(-2, 6, 300)
    value, _ = evaluated(lambda d: ift.GammaOperator(d, 0.01, theta=1.0), x)
    assert_allclose(value, quantiles(stats.gamma(0.01), x), rtol=1e-8)


def test_laplace_has_no_edge():
    x = np.array([-1e6, -300.0, 50.0])
    value, _ = evaluated(ift.LaplaceOperator, x)
    assert_allclose(value, -np.sign(x) * (np.log(2) + special.log_ndtr(-abs(x))), rtol=1e-14)


def test_inverses(device_id):
    x = ift.makeField(ift.RGSpace(61), np.linspace(-27, 3, 61)).at(device_id)
    for op in ift.UniformOperator(x.domain, 0, 3), ift.LaplaceOperator(x.domain, -1, 3):
        back = op.inverse(op(x))
        assert back.device_id == device_id
        assert_allclose(back.asnumpy(), x.asnumpy(), atol=1e-12)
    ends = ift.UniformOperator(POINTS).inverse(ift.makeField(POINTS, [0, 0.5, 1]))
    assert_allclose(ends.asnumpy(), [-np.inf, 0, np.inf], atol=1e-15)


def test_moments_are_scipys():
    for name in "moments", "mode":
        op, law = CASES[name][0](POINTS), CASES[name][1]
        assert_allclose([op.mean, op.var], law.stats("mv"))
        assert law.pdf(op.mode) > max(law.pdf(op.mode * np.array([0.999, 1.001])))


def test_scales_may_be_fields(device_id):
    scale, x = ift.makeField(POINTS, [1, 2, 5]), ift.full(POINTS, 0.0, device_id)
    median = stats.gamma(2).median()
    for op, wanted in [
        (ift.GammaOperator(POINTS, 2, theta=scale), median * scale),
        (ift.GammaOperator(POINTS, 2, beta=scale), median / scale),
        (ift.InverseGammaOperator(POINTS, 2, scale), scale / median),
    ]:
        assert_allclose(op(x).asnumpy(), wanted.asnumpy())


def test_scalars_and_keys():
    x = ift.full({"a": (), "b": POINTS}, 0.0)
    for values in ift.InverseGammaOperator(x.domain, 2, 1)(x).asnumpy().values():
        assert_allclose(values, stats.invgamma(2).median())


@given(st.floats(1e-3, 1e3), st.floats(0.01, 10))
def test_lognormal_moments_are_those_of_the_exponential(mean, ratio):
    center, width = lognormal_moments(mean, mean * ratio)
    law = stats.lognorm(width, scale=np.exp(center))
    assert_allclose([law.mean(), law.std()], [mean, mean * ratio], rtol=1e-9)


def test_normal_transforms(device_id):
    op = ift.NormalTransform([1, 2, 3], 0.5, "a", 3)
    assert_allclose(op(ift.full(op.domain, 2.0, device_id)).asnumpy(), [2, 3, 4])
    op = ift.LognormalTransform(3, 4, "a", 0)
    assert op.target.shape == ()
    assert_allclose(op(ift.full(op.domain, 0.0, device_id)).asnumpy(), 9 / 5)
    assert value_reshaper([2], 3).tolist() == [2, 2, 2] and value_reshaper([2], 0).shape == ()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ift.NormalTransform(np.nan, 1, "slope"), "mean of 'slope' must be finite"),
        (lambda: ift.NormalTransform(0, [1, -1], "a", 2), r"sigma .* -1.0 at index \(1,\)"),
        (lambda: ift.NormalTransform([0, 1], 1, "a"), r"one number, got shape \(2,\)"),
        (lambda: ift.NormalTransform("1", 1, "a"), "real number"),
        (lambda: ift.LognormalTransform(-1, 1, "a", 0), "mean of 'a' .* positive, got -1"),
        (lambda: ift.GammaOperator(POINTS, 2), "alpha and theta.* got alpha$"),
        (lambda: ift.GammaOperator(POINTS, 2, 1, 1), "got alpha and beta and theta"),
        (lambda: ift.GammaOperator(POINTS, 2, 0), "beta must be positive"),
        (lambda: ift.InverseGammaOperator(POINTS, mode=2, mean=1), "greater than mode"),
        (lambda: ift.InverseGammaOperator(POINTS, 1, 1).mean, "alpha must exceed 1"),
        (lambda: ift.InverseGammaOperator(POINTS, 1, ift.full((), 1.0)), "domain mismatch: q"),
        (lambda: ift.BetaOperator(POINTS, 1, 1, 1e-9), "delta must be from"),
        (lambda: ift.UniformOperator(POINTS, 0, -1), "scale must be non-negative"),
        (lambda: ift.UniformOperator(POINTS).inverse(ift.full(POINTS, 2.0)), "from 0.0 to 1.0"),
        (lambda: ift.LaplaceOperator(POINTS)(ift.full(POINTS, 1j)), "must be real"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_the_metric_of_point_sources_compiles_to_one_kernel():
    grid = ift.RGSpace((32, 32))
    energy = ift.PoissonianEnergy(ift.full(grid, 2)) @ ift.InverseGammaOperator(grid, 1.5, 1.0)
    compiled, x = compile(energy), ift.from_random(grid)
    assert compiled.report(x).endswith("metric: 1 fused kernel")
    plain, fused = (op(ift.Linearization.make_var(x, True)) for op in (energy, compiled))
    assert_allclose(fused.metric(x).asnumpy(), plain.metric(x).asnumpy(), rtol=1e-12)
