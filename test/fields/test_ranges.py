"""Statistics of fields keep the whole range of their dtype, and narrow dtypes do not wrap."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift
from nifty_cl.inference.samples import moments

VALUES = 1.5 + np.sin(np.arange(600.0))
ENDS = [(np.float32, 1e-36), (np.float32, 1e37), (np.float64, 1e-305), (np.float64, 1e307)]


def field(values, dtype=None, domain=None):
    values = np.asarray(values, dtype)
    return ift.makeField(ift.RGSpace(values.shape) if domain is None else domain, values)


@pytest.mark.parametrize(("dtype", "unit"), ENDS)
def test_mean_spread_and_integral_at_the_ends(dtype, unit, device_id):
    x = field(unit * VALUES, dtype).at(device_id)
    assert x.mean().dtype == x.std().dtype == x.integrate().dtype == dtype
    found = np.array([x.s_mean(), x.s_integrate(), x.s_std()], float) / unit
    assert_allclose(found, [VALUES.mean(), VALUES.mean(), VALUES.std()], rtol=1e-5)


@pytest.mark.parametrize(("dtype", "peak"), [(np.float32, 1e20), (np.float64, 1e155)])
def test_variance_fits_where_one_square_does_not(dtype, peak):
    x = field(np.r_[peak, np.zeros(999)], dtype)
    assert_allclose(float(x.s_var()) / peak / peak, 999e-6, rtol=1e-5)


def test_each_row_has_its_own_range():
    units = np.array([1e-300, 1, 1e300])
    x = field(np.outer(units, VALUES), domain=(ift.UnstructuredDomain(3), ift.RGSpace(600)))
    assert_allclose(x.std(1).asnumpy() / units, VALUES.std())


@given(
    exponent=st.integers(-300, 300),
    order=st.sampled_from([0.5, 1, 2, 3, 10, 200, np.inf, -1, -20, -np.inf]),
)
@example(exponent=-25, order=2)
@example(exponent=30, order=200)
def test_norms_are_homogeneous(exponent, order):
    unit = 10.0**exponent
    x = field(unit * VALUES, np.float32 if abs(exponent) < 37 else np.float64)
    both = ift.MultiField.from_dict({"a": x, "b": x})
    assert_allclose(x.norm(order) / unit, np.linalg.norm(VALUES, order), rtol=1e-6)
    assert_allclose(both.norm(order) / unit, np.linalg.norm([*VALUES] * 2, order), rtol=1e-6)


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_norm_of_a_multifield_on_a_device(size, device_id):
    x = ift.MultiField.from_dict({"a": field([3 * size, 4 * size], np.float32)}).at(device_id)
    assert_allclose([x.norm(), x.s_vdot(x) ** 0.5], 5 * size, rtol=1e-6)


def test_numbers_beyond_the_dtype(device_id):
    small, large = (field([size], np.float32).at(device_id) for size in (1e-30, 1e30))
    for result, wanted in [
        (small * 1e50, 1e20),
        (small * 10**50, 1e20),
        (1e-50 * large, 1e-20),
        (large / 1e50, 1e-20),
        (1e-50 / small, 1e-20),
        (field([0.5], np.float32).exponentiate(1e50), 1e25),
    ]:
        assert result.dtype == np.float32
        assert_allclose(result.asnumpy(), wanted, rtol=1e-6)
    assert (field([0], np.float32) < 1e-50).s_all()


@pytest.mark.parametrize("distance", [1e-17, 1e17])
def test_volumes_beyond_float32(distance):
    grid, unit = ift.RGSpace((4, 4, 4), distance), distance**-1.5
    x = ift.full(grid, np.float32(unit))
    assert_allclose(x.weight().asnumpy(), 1 / unit, rtol=1e-6)
    assert_allclose(x.s_integrate(), 64 / unit, rtol=1e-6)
    integral = ift.IntegrationOperator(grid, None)
    assert_allclose(integral(x).asnumpy(), 64 / unit, rtol=1e-6)
    assert_allclose(integral.adjoint(ift.Field.scalar(np.float32(unit))).asnumpy(), 1 / unit, 1e-6)
    modes = ift.full(grid.get_default_codomain(), np.float32(3))
    power = ift.power_analyze(modes)
    assert power.dtype == np.float32
    assert_allclose([power.asnumpy().min(), power.asnumpy().max(), power.s_mean()], 9, rtol=1e-6)
    assert_allclose((power / unit).s_integrate(), 9 * unit, rtol=1e-5)


def test_a_volume_beyond_float64():
    x = ift.full(ift.RGSpace((4, 4), 1e200), 1e-300)
    assert_allclose([x.s_integrate() / 16e100, x.s_mean() / 1e-300], 1)


@pytest.mark.parametrize(("dtype", "unit"), ENDS)
def test_sample_statistics(dtype, unit):
    values = VALUES.reshape(60, 10)
    samples = [field(unit * row, dtype) for row in values]
    total = moments.moments_of(samples[0])
    for sample in samples[1:]:
        total = moments.merged_roots(total, moments.moments_of(sample))
    mean, std = moments.mean_and_std(total)
    assert mean.dtype == std.dtype == dtype
    assert_allclose(mean.asnumpy() / unit, values.mean(0), rtol=1e-5)
    assert_allclose(std.asnumpy() / unit, values.std(0, ddof=1), rtol=1e-5)


@pytest.mark.parametrize(("unit", "dtype"), [(1e-30, float), (1, np.float32), (1e30, float)])
def test_a_variance_is_single_only_if_that_holds_it(unit, dtype):
    values = VALUES.reshape(60, 10)
    samples, running = [field(unit * row, np.float32) for row in values], ift.StatCalculator()
    for sample in samples:
        running.add(sample)
    for variance in ift.SampleList(samples).sample_stat()[1], running.var:
        assert variance.dtype == dtype
        assert_allclose(variance.asnumpy() / unit**2, values.var(0, ddof=1), rtol=1e-4)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.uint32, np.float16])
def test_reductions_of_narrow_dtypes(dtype, device_id):
    values = np.arange(2000) % 3 * 10 + 100.0
    x = field(values, dtype).at(device_id)
    keyed = ift.MultiField.from_dict({"a": x})
    assert x.s_sum() == keyed.s_sum() == values.sum()
    products = x.vdot(x).asnumpy(), keyed.vdot(keyed).asnumpy(), keyed.s_vdot(keyed), x.norm() ** 2
    assert_allclose(products, values @ values, rtol=1e-6)
    assert_allclose([x.s_mean(), x.s_integrate()], values.mean(), rtol=1e-6)
    assert_allclose(x.s_var(), values.var(), rtol=1e-6)
    few = field(values[:12], dtype).at(device_id)
    assert_allclose(few.s_prod(), values[:12].prod(), rtol=1e-6)
    assert_array_equal(few.outer(few).asnumpy(), np.outer(values[:12], values[:12]))
    assert_array_equal(few.power(3).asnumpy(), values[:12] ** 3)


def test_pointwise_functions_of_narrow_dtypes():
    assert_array_equal(field([-128, 5], np.int8).abs().asnumpy(), [128, 5])
    assert_array_equal(field([0, 200], np.uint8).clip(-1, 300).asnumpy(), [0, 200])
    assert_array_equal(field([True, False]).sign().asnumpy(), [1, 0])
    small = field([200, 3], np.uint8)
    assert_array_equal(small.power(field([2, 7], np.uint8)).asnumpy(), [40000, 2187])
    slope = field([1.0, 1.0]).ptw_with_deriv("exponentiate", small)[1]
    assert_allclose(slope.asnumpy(), [200 * np.log(200), 3 * np.log(3)], rtol=1e-14)


@pytest.mark.parametrize(("dtype", "value"), [(np.uint8, 1), (bool, 1), (np.float16, 256)])
@pytest.mark.parametrize("rows", [(), (ift.UnstructuredDomain(2),)])
def test_scatters_of_narrow_dtypes(dtype, value, rows, device_id):
    pick = ift.ExtractAtIndices((ift.RGSpace(3), *rows), (np.arange(900) % 3,))
    sums = pick.adjoint(ift.full(pick.target, dtype(value), device_id))
    assert_array_equal(sums.asnumpy(), 300 * value)
