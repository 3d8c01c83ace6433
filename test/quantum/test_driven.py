"""Hamiltonians that depend on time."""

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

from nifty_cl.quantum import mesolve, sesolve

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

    def H(t):
        return fixed + sum(f(t) * matrix for matrix, f in driven)

    exact = solve_ivp(
        lambda t, psi: -1j * H(t) @ psi,
        times[[0, -1]],
        psi0,
        "DOP853",
        times,
        rtol=1e-11,
        atol=1e-13,
    )
    for form in ([fixed] * has_constant_part + driven, H):
        np.testing.assert_allclose(sesolve(form, psi0, times).states, exact.y.T, rtol=0, atol=4e-7)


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
    result = mesolve(H, [], [1, 0], edges[[0, -1]])
    np.testing.assert_allclose(result.final_state, np.outer(exact, exact.conj()), atol=1e-7)
    assert result.nsteps < 60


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


@precisions
def test_a_smooth_function_is_called_for_every_other_product(dtype, device_id):
    times, asked = np.linspace(0, 8, 23), []
    x, psi0 = on(device_id, dtype, SX, [1, 0])
    result = sesolve(lambda t: asked.append(t) or math.cos(5 * t) * x, psi0, times)
    angles = np.sin(5 * times) / 5
    exact = np.stack([np.cos(angles), -1j * np.sin(angles)], axis=1)
    assert result.states.dtype == dtype
    np.testing.assert_allclose(result.states.asnumpy(), exact, rtol=0, atol=TOLERANCE[dtype])
    assert len(asked) < 0.7 * result.nevals and (min(asked), max(asked)) == (0, 8)


def test_a_function_with_unoccupied_high_levels_takes_long_steps():
    levels, lowering = np.diag(np.arange(40.0) ** 2), np.eye(40, k=1)
    terms = [levels / 10, (lowering + lowering.T, lambda t: 0.3 * math.cos(t))]
    found = sesolve(lambda t: terms[0] + terms[1][1](t) * terms[1][0], np.eye(40)[0], [0, 5])
    exact = sesolve(terms, np.eye(40)[0], [0, 5], options={"rtol": 1e-11})
    np.testing.assert_allclose(found.final_state, exact.final_state, atol=1e-6)
    assert found.nevals < 3 * 5 * levels.max() / 10


UNEVEN_GRIDS = [
    np.r_[np.linspace(0, 10, 101), 1000],
    np.r_[-1000, np.linspace(0, 10, 101)],
    np.r_[0, np.geomspace(0.01, 1e4, 200)],
    np.array([-400, 4, 6, 1000]),
    np.array([-400, 1, np.nextafter(1, 2), 4, 6, 9]),
]


@pytest.mark.parametrize("times", UNEVEN_GRIDS)
@pytest.mark.parametrize(
    "pulse",
    [
        lambda t: math.sqrt(math.pi) * math.exp(-4 * (t - 5) ** 2),
        lambda t: math.pi / 4 * (4 < t < 6),
    ],
)
def test_a_pulse_that_uneven_times_resolve_is_seen(times, pulse):
    for H in ([(SX, pulse)], lambda t: pulse(t) * SX):
        np.testing.assert_allclose(sesolve(H, [1, 0], times).final_state, [0, -1j], atol=1e-5)
        found = mesolve(H, [], [1, 0], times).final_state
        np.testing.assert_allclose(found, np.diag([0, 1]), atol=1e-5)


def test_a_drive_far_below_the_tolerance_has_its_linear_response():
    H = [SZ, (SX, lambda t: 1e-12 * math.cos(2 * t))]
    found = sesolve(H, [1, 0], np.linspace(0, 10 * np.pi, 401)).final_state
    np.testing.assert_allclose(abs(found[1]), 5e-12 * np.pi, rtol=1e-4)


def test_a_zero_state_needs_no_absolute_tolerance():
    found = sesolve([(SX, math.cos)], [0, 0], [0, 1], options={"atol": 0}).final_state
    np.testing.assert_array_equal(found, [0, 0])


@given(st.floats(0.1, 1.9), st.sampled_from([1e-6, 1e-9, 1e-12]))
def test_a_switch_is_passed_where_times_are_coarse(delay, rtol):
    start = 1000.0
    H = [(SX, lambda t: (t > start + delay) + math.sin(t))]
    found = sesolve(H, [1, 0], [start, start + 2], options={"rtol": rtol, "atol": 0}).final_state
    angle = 2 - delay + math.cos(start) - math.cos(start + 2)
    np.testing.assert_allclose(found, [np.cos(angle), -1j * np.sin(angle)], atol=20 * rtol)
