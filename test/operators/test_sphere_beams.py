"""Convolutions on the sphere, against closed forms of the beams' Legendre transforms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import eval_legendre, ive, j1

import nifty_cl as ift

DEGREES = np.arange(41)


def gains(beam):
    kernel = ift.LMSpace(40, 3).get_conv_kernel_from_func(beam).asnumpy()
    return kernel[:41] / np.sqrt(2 * DEGREES + 1)


def fisher(width):
    return lambda angle: np.exp(-2 * (np.sin(angle / 2) / width) ** 2)


def fisher_gains(width, degrees=DEGREES):
    return ive(degrees + 0.5, width**-2) / ive(0.5, width**-2)


def cap(radius):
    """The integrals of the Legendre polynomials over a cap."""
    above, below = (eval_legendre(DEGREES + step, np.cos(radius)) for step in (1, -1))
    return np.r_[1 - np.cos(radius), ((below - above) / (2 * DEGREES + 1))[1:]]


@given(st.floats(-4, 0.5))
def test_a_smooth_beam_of_any_width(exponent):
    assert_allclose(gains(fisher(10**exponent)), fisher_gains(10**exponent), atol=1e-12)


@given(st.floats(0.002, 3.1), st.sampled_from([0, 0.5, 0.99]))
def test_top_hats_and_rings(radius, hole):
    wanted = cap(radius) - cap(hole * radius)
    found = gains(lambda angle: (hole * radius <= angle) & (angle < radius))
    assert_allclose(found, wanted / wanted[0], atol=1e-7)


@pytest.mark.parametrize("width", [1e-8, 1e-30])
def test_a_core_far_below_its_halo_keeps_its_share(width):
    def beam(angle):
        return (angle < width) / (np.pi * width**2) + 1 / (4 * np.pi)

    assert_allclose(gains(beam), np.where(DEGREES, 0.5, 1), atol=1e-12)


def test_formulas_that_fail_at_the_centre():
    assert_allclose(gains(lambda a: (1 - np.cos(a)) ** -0.5), 1 / (2 * DEGREES + 1), atol=1e-7)
    airy = gains(lambda a: (j1(300 * a) / a) ** 2)
    x = DEGREES / 600
    assert_allclose(airy, 2 / np.pi * (np.arccos(x) - x * np.sqrt(1 - x**2)), atol=2e-3)


@pytest.mark.parametrize(
    ("beam", "message"),
    [
        (lambda a: a**-2, "integrable"),
        (lambda a: a**-5, "integrable"),
        (np.cos, "other than zero"),
        (lambda a: np.sqrt(1 - a), "finite"),
    ],
)
def test_beams_without_a_norm_are_refused(beam, message):
    with pytest.raises(ValueError, match=message):
        ift.FuncConvolutionOperator(ift.HPSpace(2), beam)


@given(st.integers(1, 9), st.integers(1, 40), st.sampled_from([1e-3, 0.1, 0.7]))
def test_each_resolved_harmonic_gets_its_gain_for_any_number_of_longitudes(nlat, nlon, width):
    sphere, modes = ift.GLSpace(nlat, nlon), ift.LMSpace(nlat - 1, min(nlat - 1, nlon // 2))
    to_map, coefficients = ift.SHTOperator(modes, sphere), ift.from_random(modes)
    gain = ift.makeField(modes, fisher_gains(width, modes.get_k_length_array().asnumpy()))
    op = ift.FuncConvolutionOperator(sphere, fisher(width))
    assert_allclose(op(to_map(coefficients)).val, to_map(gain * coefficients).val, atol=1e-11)
    ift.extra.check_linear_operator(op, _device_ids=[-1])


@pytest.mark.parametrize(
    "sphere", [ift.HPSpace(4), ift.GLSpace(6, 5), ift.GLSpace(6, 40)], ids=repr
)
def test_a_beam_far_below_a_pixel_changes_no_map(sphere, device_id):
    noise = ift.from_random(sphere, device_id=device_id)
    blurred = ift.FuncConvolutionOperator(sphere, fisher(1e-6))(noise)
    assert_allclose(blurred.asnumpy(), noise.asnumpy(), atol=1e-8)


@pytest.mark.parametrize("degree", [2, 10, 30])
def test_a_beam_of_one_healpix_pixel(degree):
    sphere = ift.HPSpace(16)
    heights = np.repeat(np.cos(sphere.rings()["theta"]), sphere.rings()["nphi"].astype(int))
    mode = ift.makeField(sphere, eval_legendre(degree, heights))
    blurred = ift.FuncConvolutionOperator(sphere, fisher(0.03))(mode)
    assert_allclose(blurred.s_vdot(mode) / mode.s_vdot(mode), fisher_gains(0.03, degree), rtol=0.01)
