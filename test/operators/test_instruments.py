"""Convolution, binning and reading at points, against SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import interpolate, signal

import nifty_cl as ift

SIDES = st.tuples(st.integers(1, 7), st.integers(1, 7))


def convolved(image, psf, periodic):
    if not periodic:
        full = signal.convolve(image, psf, method="direct")
        return full[tuple(slice(m // 2, m // 2 + n) for m, n in zip(psf.shape, image.shape))]
    centre, axes = np.array(psf.shape) // 2, range(image.ndim)
    return sum(psf[i] * np.roll(image, i - centre, axes) for i in np.ndindex(psf.shape))


def fixed_and_inferred(domain, image, psf, device_id=-1, **options):
    sky, unknown = (
        ift.Variable(domain, "sky"),
        ift.Variable(ift.UnstructuredDomain(psf.shape), "psf"),
    )
    x = ift.makeField((sky + unknown.sum()).domain, {"sky": image, "psf": psf}).at(device_id)
    return [ift.convolve(sky, own, **options).force(x).asnumpy() for own in (psf, unknown)]


@given(SIDES, SIDES, st.booleans(), st.booleans(), st.integers(0, 2**32))
def test_convolution_is_the_direct_sum(shape, psf_shape, periodic, normalize, seed):
    rng = np.random.default_rng(seed)
    image, psf = rng.normal(size=shape), rng.uniform(0.1, 1, psf_shape)
    wanted = convolved(image, psf / psf.sum() if normalize else psf, periodic)
    grid = ift.RGSpace(shape, 0.3)
    for found in fixed_and_inferred(grid, image, psf, periodic=periodic, normalize=normalize):
        assert_allclose(found, wanted, atol=1e-12)


@pytest.mark.parametrize("each", [False, True])
@pytest.mark.parametrize("space", [0, 1])
def test_convolution_of_a_complex_cube(space, each, rng, device_id):
    image, psf = rng.normal(size=(2, 6, 5, 2)) @ [1, 1j], rng.random((2, 3, 4))
    psf[1] = psf[1] if each else psf[0]
    wanted = np.array([convolved(a, b / b.sum(), False) for a, b in zip(image, psf)])
    domain = (ift.UnstructuredDomain(2), ift.RGSpace((6, 5)))[:: 1 if space else -1]
    image, psfs, wanted = (np.moveaxis(a, 0, 0 if space else -1) for a in (image, psf, wanted))
    for found in fixed_and_inferred(
        domain, image, psfs if each else psf[0], device_id, space=space
    ):
        assert_allclose(found, wanted, atol=1e-12)


def test_a_psf_in_tiny_units_is_not_lost():
    grid = ift.RGSpace(4)
    op = ift.ConvolutionOperator(grid, [1e-30], normalize=False)
    assert_allclose(op(ift.full(grid, 2.0)).asnumpy(), 2e-30)


SKY = ift.Variable(ift.RGSpace((8, 8), 0.1), "sky")
FINER = ift.RGSpace((3, 3), 0.05)


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        ((SKY, np.ones(3)), ValueError, r"psf must have an axis.*got shape \(3,\)"),
        ((SKY, [[1, np.nan]]), ValueError, r"psf must be finite.*\(0, 1\)"),
        ((SKY, [[1, -1]]), ValueError, "positive sum.*normalize=False"),
        ((SKY, ift.full(FINER, 1.0)), ValueError, r"pixel size \(0.1, 0.1\), got \(0.05"),
        ((SKY, ift.Variable(FINER, "psf")), ValueError, "pixel size"),
        ((np.ones((8, 8)), [[1]]), TypeError, "signal must be an operator"),
        ((SKY, ift.ScalingOperator(ift.RGSpace((3, 3)), 2.0)), TypeError, "ducktape"),
        ((ift.Variable(ift.HPSpace(1), "sky"), [1]), TypeError, "RGSpace"),
    ],
)
def test_bad_convolutions_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        ift.convolve(*arguments)


@given(SIDES, SIDES, st.booleans())
def test_binning_adds_blocks(shape, factor, average):
    fine = ift.RGSpace(np.multiply(shape, factor), (0.5, 2))
    image = np.random.default_rng(0).integers(0, 255, fine.shape, np.uint8)
    wanted = signal.convolve(image * 1.0, np.ones(factor), "valid")[:: factor[0], :: factor[1]]
    found = ift.BinningOperator(fine, factor, average=average)(ift.makeField(fine, image))
    assert_allclose(found.asnumpy(), wanted / (np.prod(factor) if average else 1), atol=1e-9)
    assert found.domain[0].extents == fine.extents


@pytest.mark.parametrize("factor", [3, (2,), (2, 2, 2), 0])
def test_bad_factors_are_refused(factor):
    with pytest.raises(ValueError, match="factor must"):
        ift.BinningOperator(ift.RGSpace((4, 6)), factor)


def test_reading_at_points_is_scipys(rng, device_id):
    grid, origin = ift.RGSpace((5, 7), (0.3, 2.0)), np.array([-1.0, 58000.0])
    axes = [o + d * np.arange(n) for o, d, n in zip(origin, grid.distances, grid.shape)]
    points = np.array([[a[0], a[-1], *rng.uniform(a[0], a[-1], 20)] for a in axes])
    values = rng.normal(size=grid.shape)
    found = ift.GridInterpolator(grid, points, origin)(ift.makeField(grid, values).at(device_id))
    assert_allclose(found.asnumpy(), interpolate.interpn(axes, values, points.T), 1e-10)


@given(st.floats(-3e6, 3e6), st.floats(1e-2, 1e4), st.integers(2, 500))
def test_a_grid_from_the_first_to_the_last_time_holds_both(start, span, n):
    times = np.array([start, start + span])
    grid = ift.RGSpace(n, np.ptp(times) / (n - 1))
    found = ift.GridInterpolator(grid, times, start)(ift.makeField(grid, np.arange(n) * 1.0))
    assert_allclose(found.asnumpy(), [0, n - 1], 1e-6)


@pytest.mark.parametrize(
    "shape, points, origin, message",
    [
        (4, [11, 13.5, 9], 10, r"from 10.0 to 13.0, got 13.5 for point 1 \(2 of 3"),
        ((4, 4), [[1, 2], [0, -1]], 0, "along axis 1, got -1.0 for point 1"),
        (4, [1, np.nan], 0, r"points must be finite, got nan at index \(1,\)"),
        ((4, 4), [1, 2], 0, r"shape \(2, number of points\)"),
        (4, [1], (0, 0), "origin must be one number"),
    ],
)
def test_bad_points_are_refused(shape, points, origin, message):
    with pytest.raises(ValueError, match=message):
        ift.GridInterpolator(ift.RGSpace(shape, 1), points, origin)
