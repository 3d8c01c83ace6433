"""Trains of pulses, against products of matrix exponentials."""

import itertools
import logging
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from quantum.systems import SX, SZ, destroy, on, precisions
from scipy.linalg import expm
from scipy.special import erf

import nifty_cl as ift
from nifty_cl.quantum import mesolve, sesolve, smesolve, stepping

UP, UNIT = np.array([1, 0j]), np.eye(2)
forms = pytest.mark.parametrize("form", ["list", "function"])


def hamiltonian(form, drift, pulse):
    return [drift, (SX, pulse)] if form == "list" else lambda t: drift + pulse(t) * SX


class Train:
    def __init__(self, height, period, duty, delay=0.0):
        self.height, self.period, self.duty, self.delay = height, period, duty, delay

    def __call__(self, t):
        return self.height * ((t - self.delay) % self.period < self.duty * self.period)

    def evolve(self, generator, state, times):
        starts = self.delay + self.period * np.arange(-1, times[-1] / self.period + 1)
        edges = np.union1d(
            times, np.r_[starts, starts + self.duty * self.period].clip(0, times[-1])
        )
        states = {edges[0]: state}
        for start, stop in itertools.pairwise(edges):
            states[stop] = (
                expm(generator(self((start + stop) / 2)) * (stop - start)) @ states[start]
            )
        return np.array([states[time] for time in times])

    def kets(self, drift, times):
        return self.evolve(lambda level: -1j * (drift + level * SX), UP, times)

    def matrices(self, drift, jump, times):
        def generator(level):
            G = -1j * (drift + level * SX) - jump.T @ jump / 2
            return np.kron(G, UNIT) + np.kron(UNIT, G.conj()) + np.kron(jump, jump)

        return self.evolve(generator, np.kron(UP, UP), times).reshape(-1, 2, 2)


trains = st.builds(
    lambda area, period, duty, delay: Train(area / (period * duty), period, duty, delay * period),
    st.floats(0.05, 2),
    st.sampled_from([0.5, 1.0, 1.37]),
    st.sampled_from([0.003, 0.05, 0.34, 0.5, 0.97]),
    st.sampled_from([0.0, 0.25, 0.613]),
)
grids = st.sampled_from([2, 4, 7, 50]).map(lambda count: np.linspace(0, 6, count))
drifts = st.sampled_from([0 * SZ, 0.7 * SZ])


@forms
@given(trains, grids, drifts)
def test_kets(form, train, times, drift):
    found = sesolve(hamiltonian(form, drift, train), UP, times).states
    np.testing.assert_allclose(found, train.kets(drift, times), rtol=0, atol=5e-7)


@forms
@given(trains, grids, drifts)
def test_density_matrices(form, train, times, drift):
    jump = 0.3 * destroy(2)
    found = mesolve(hamiltonian(form, drift, train), [jump], UP, times).states
    np.testing.assert_allclose(found, train.matrices(drift, jump, times), rtol=0, atol=5e-7)


@forms
@pytest.mark.parametrize("options", [{}, {"dt": 0.05}])
@pytest.mark.parametrize("train", [Train(1.1, 1, 0.34), Train(700, 1.37, 0.001, 0.4)])
def test_unobserved_trajectories(form, train, options):
    times, jump, H = np.linspace(0, 6, 3), 0.1 * destroy(2), hamiltonian(form, 0.7 * SZ, train)
    found = smesolve(H, [jump], [0], UP, times, ntrajs=1, options=options)
    np.testing.assert_allclose(found.states[0], train.matrices(0.7 * SZ, jump, times), atol=3e-4)
    assert found.nsteps < 300


@precisions
def test_on_a_device(dtype, device_id):
    train, times = Train(1.1, 1, 0.34), np.linspace(0, 2, 3)
    x, z, up = on(device_id, dtype, SX, SZ, UP)
    with ift.config.override(fail_on_device_copy=True):
        found = sesolve(lambda t: z + train(t) * x, up, times).states
    np.testing.assert_allclose(found.asnumpy(), train.kets(SZ, times), atol=1e-4)


def test_a_field():
    train, grid = Train(9, 1, 0.05, 0.3), ift.RGSpace(2)
    flip = ift.MatrixProductOperator(grid, SX)
    found = sesolve(lambda t: flip.scale(train(t)), ift.makeField(grid, UP), [0, 5]).states
    np.testing.assert_allclose(found, train.kets(0 * SZ, [0, 5]), atol=1e-7)


def turned(angle):
    return np.array([np.cos(angle), -1j * np.sin(angle)])


@forms
@pytest.mark.parametrize(("width", "background"), [(0.001, 0), (0.03, 0), (0.01, 0.4), (0.03, 0.4)])
def test_smooth_pulses(form, width, background):
    def pulse(t):
        bump = 0.1 / (width * math.sqrt(math.pi)) * math.exp(-(((t % 1 - 0.5) / width) ** 2))
        return bump + background * math.cos(t)

    H, ket = hamiltonian(form, 0 * SZ, pulse), turned(erf(0.5 / width) + background * math.sin(10))
    np.testing.assert_allclose(sesolve(H, UP, [0, 10]).final_state, ket, atol=2e-6)
    rho = np.outer(ket, ket.conj())
    np.testing.assert_allclose(mesolve(H, [], UP, [0, 10]).final_state, rho, atol=2e-6)
    if width > 0.01:
        found = smesolve(H, [0 * SZ], [1], UP, [0, 10], ntrajs=1).final_state[0]
        np.testing.assert_allclose(found, rho, atol=1e-3)


@forms
@pytest.mark.parametrize("duty", [0.03, 0.34])
def test_pulses_on_top_of_a_smooth_drive(form, duty):
    train, times = Train(0.3 / duty, 1, duty, 0.2), np.linspace(0, 10, 11)
    found = sesolve(hamiltonian(form, 0 * SZ, lambda t: train(t) + math.cos(t)), UP, times).states
    np.testing.assert_allclose(found, turned(0.3 * times + np.sin(times)).T, atol=1e-6)


@forms
@pytest.mark.parametrize("slope", [50, 17])
def test_pulses_with_corners(form, slope):
    H = hamiltonian(form, 0 * SZ, lambda t: max(0, 1 - abs(t % 1 - 0.5) * slope) * slope / 10)
    np.testing.assert_allclose(sesolve(H, UP, [0, 10]).final_state, turned(1), rtol=0, atol=3e-6)


def test_a_pulse_that_only_dense_output_meets_spoils_no_state():
    asked, times = [], np.linspace(0, 3, 7)
    mesolve(lambda t: asked.append(t) or math.cos(t) * SX, [], UP, times)
    for centre in asked[10::7]:
        H = hamiltonian("function", 0 * SZ, lambda t, c=centre: math.cos(t) + (abs(t - c) < 1e-4))
        states = mesolve(H, [], UP, times).states.asnumpy()
        np.testing.assert_allclose(np.linalg.eigvalsh(states)[:, 0], 0, atol=1e-5)


@forms
def test_a_smooth_drive_needs_no_search(form, monkeypatch):
    monkeypatch.delattr(stepping, "Survey")
    H = hamiltonian(form, SZ, lambda t: 3 * math.exp(-2 * (t - 2.5) ** 2))
    times = np.linspace(0, 5, 21)
    ket, rho = sesolve(H, UP, times).final_state, mesolve(H, [], UP, times).final_state
    np.testing.assert_allclose(np.outer(ket, ket.conj()), rho, atol=1e-6)


def test_a_pulse_too_short_to_search_for_is_reported(monkeypatch):
    said = []
    monkeypatch.setattr(logging.Logger, "warning", lambda self, text: said.append(text))
    found = sesolve([(SX, lambda t: 1e8 * (t < 1e-8))], UP, [0, 1]).final_state
    np.testing.assert_allclose(found, turned(1), atol=1e-7)
    assert len(said) == 1 and "max_step" in said[0]
