"""`sesolve` with a list of matrices and coefficients."""

import itertools
import math

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from quantum.systems import SX, SY, SZ, hermitian, noise, on, precisions
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline

from nifty_cl.quantum import sesolve

TOLERANCE = {np.complex64: 2e-4, np.complex128: 2e-7}
KNOTS = np.linspace(0, 3, 14)
SPLINE = CubicSpline(KNOTS, np.cos(KNOTS**2))

# Each coefficient with its integral from 0.
SHAPES = {
    "zero": (lambda t: 0, lambda t: 0 * t),
    "sine": (math.sin, lambda t: 1 - np.cos(t)),
    "fast": (lambda t: 9 * math.cos(40 * t), lambda t: 9 / 40 * np.sin(40 * t)),
    "kink": (lambda t: abs(t - 1.3), lambda t: ((t - 1.3) * abs(t - 1.3) + 1.3**2) / 2),
    "root": (math.sqrt, lambda t: t**1.5 / 1.5),
    "switch at the start": (lambda t: t > 0, lambda t: t),
    "switch at a saved time": (lambda t: t >= 1, lambda t: np.maximum(t - 1, 0)),
    "switch at the end": (lambda t: t < 3, lambda t: t),
    "spline": (SPLINE, SPLINE.antiderivative()),
    # These leave gaps in the Taylor series of the state.
    **{
        f"power {n}": (
            lambda t, n=n: t**n / 3 ** (n - 1),
            lambda t, n=n: 9 * (t / 3) ** (n + 1) / (n + 1),
        )
        for n in (2, 6, 10, 12)
    },
}


@precisions
@pytest.mark.parametrize("shape", SHAPES)
def test_a_lone_term_turns_the_state_by_the_integral_of_its_coefficient(shape, dtype):
    coefficient, integral = SHAPES[shape]
    for times in (np.linspace(0, 3, 10), np.array([0.0, 3.0])):
        found = sesolve([(SX, coefficient)], [1, 0], times, options={"dtype": dtype}).states
        exact = np.stack([np.cos(integral(times)), -1j * np.sin(integral(times))], axis=1)
        np.testing.assert_allclose(found, exact, rtol=0, atol=TOLERANCE[dtype])


@precisions
def test_a_rotating_field_with_complex_coefficients(dtype, device_id):
    times, lowering = np.linspace(0, 4, 14), (SX - 1j * SY) / 4
    z, down, up, psi0 = on(device_id, dtype, SZ, lowering, lowering.T, [1, 0])
    H = [(down, lambda t: np.exp(2j * t)), z, (up, lambda t: np.exp(-2j * t))]
    result = sesolve(H, psi0, times, exp_ops=[z])
    assert (result.states.dtype, result.states.device_id) == (dtype, device_id)
    np.testing.assert_allclose(result.expects.asnumpy(), [np.cos(times)], atol=TOLERANCE[dtype])


@given(st.integers(0, 999), st.integers(1, 5), st.integers(1, 3), st.booleans())
def test_agreement_with_scipy(seed, size, count, has_constant_part):
    rng = np.random.default_rng(seed)
    fixed, psi0 = 3 * has_constant_part * hermitian(rng, size), noise(rng, size)
    driven = [
        (hermitian(rng, size), lambda t, a=a, b=b: math.cos(a * t) * math.exp(-((t - b) ** 2)))
        for a, b in rng.normal(size=(count, 2)) * [6, 1]
    ]
    times = np.cumsum(rng.uniform(0.01, 1, 4)) - 1
    found = sesolve([fixed] * has_constant_part + driven, psi0, times).states
    exact = solve_ivp(
        lambda t, psi: -1j * (fixed + sum(f(t) * matrix for matrix, f in driven)) @ psi,
        times[[0, -1]],
        psi0,
        "DOP853",
        times,
        rtol=1e-11,
        atol=1e-13,
    )
    np.testing.assert_allclose(found, exact.y.T, rtol=0, atol=2e-7)


@pytest.mark.parametrize("start", [0.0, 1e6])
def test_a_piecewise_constant_control_takes_one_step_per_piece(rng, start):
    edges = start + np.cumsum([0, *rng.uniform(0.02, 0.3, 30)])
    levels, exact = rng.normal(size=30), np.array([1, 0])
    for level, (begin, end) in zip(levels, itertools.pairwise(edges)):
        exact = scipy.linalg.expm(-1j * (end - begin) * (SZ + level * SX)) @ exact
    H = [SZ, (SX, lambda t: levels[edges[1:-1].searchsorted(t)])]
    result = sesolve(H, [1, 0], edges[[0, -1]])
    np.testing.assert_allclose(result.final_state, exact, rtol=0, atol=1e-7)
    assert result.nsteps == 30


def test_coefficients_are_asked_only_for_times_of_the_run():
    asked = []
    sesolve([(SX, lambda t: asked.append(t) or t > 0.5)], [1, 0], [0.1, 0.7, 1.9])
    assert (min(asked), max(asked)) == (0.1, 1.9)


@precisions
@given(st.integers(-12, 12), st.integers(-24, 24))
def test_the_split_between_matrix_and_coefficient_does_not_matter(dtype, time_exponent, exponent):
    unit, scale = 10.0**time_exponent, 10.0**exponent
    H = [(scale * SX, lambda t: math.cos(9 * t / unit) / (unit * scale))]
    found = sesolve(H, [1, 0], [0, 2 * unit], options={"dtype": dtype}).final_state
    angle = math.sin(18) / 9
    np.testing.assert_allclose(found, [np.cos(angle), -1j * np.sin(angle)], atol=TOLERANCE[dtype])


def test_a_slow_drive_takes_far_fewer_products_than_a_function(rng):
    fixed, drive, psi0 = 20 * hermitian(rng, 6), hermitian(rng, 6), np.eye(6)[0]
    as_list = sesolve([fixed, (drive, math.cos)], psi0, [0, 3])
    as_function = sesolve(lambda t: fixed + math.cos(t) * drive, psi0, [0, 3])
    np.testing.assert_allclose(as_list.final_state, as_function.final_state, atol=1e-6)
    assert 2 * as_list.nevals < as_function.nevals
