import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from quantum.systems import SX, SY, SZ, destroy, hermitian, noise, on, precisions

from nifty_cl.arrays import track_transfers
from nifty_cl.base import config, random
from nifty_cl.quantum import mesolve, smesolve

JUMPS, ETAS = [destroy(2), 0.5 * SZ + 0.2j * SX], [0.8, 0.4]


@precisions
def test_the_mean_trajectory_solves_the_master_equation(dtype, device_id):
    times, ntrajs, probes = np.linspace(0, 1.5, 4), 1000, [SX, SY, SZ]
    options = {"device": device_id, "dtype": dtype, "dt": 0.02}
    result = smesolve(
        SY, JUMPS, ETAS, [0, 1], times, ntrajs=ntrajs, seed=1, exp_ops=probes, options=options
    )
    shapes = [array.shape for array in (result.states, result.expects, result.measurements)]
    assert shapes == [(ntrajs, 4, 2, 2), (ntrajs, 3, 4), (ntrajs, 2, 3)]
    assert (result.states.dtype, result.states.device_id) == (dtype, device_id)
    assert result.measurements.dtype == np.finfo(dtype).dtype
    expects, states = result.expects.asnumpy(), result.states.asnumpy()
    np.testing.assert_allclose(expects, np.einsum("oij,ntji->not", probes, states), atol=1e-6)
    np.testing.assert_array_equal(result.final_state.asnumpy(), states[:, -1])
    exact = mesolve(SY, JUMPS, [0, 1], times, exp_ops=probes).expects.asnumpy()
    assert np.all(abs(expects.mean(0) - exact) <= 4 * expects.std(0) / np.sqrt(ntrajs) + 1e-6)
    assert expects.std(0)[0, -1] > 0.2


@pytest.mark.parametrize("eta", [0.3, 1.0])
def test_each_record_gives_the_bayesian_state_of_a_measured_qubit(eta):
    times = np.linspace(0, 1, 5)
    result = smesolve(0 * SZ, [SZ], [eta], [0.6, 0.8], times, seed=0, options={"dt": 1e-3})
    record = np.sqrt(eta) * np.cumsum(result.measurements.asnumpy()[:, 0], axis=1) / 4
    up, down = 0.36 * np.exp(2 * record), 0.64 * np.exp(-2 * record)
    states = result.states.asnumpy()[:, 1:]
    np.testing.assert_allclose(states[..., 0, 0], up / (up + down), atol=4e-3)
    coherence = 0.48 * np.exp(-2 * (1 - eta) * times[1:]) / (up + down)
    np.testing.assert_allclose(states[..., 0, 1], coherence, atol=4e-3)


def test_trajectories_match_qutip_on_the_same_records():
    qutip = pytest.importorskip("qutip")
    times, rho0 = np.linspace(0, 0.5, 501), qutip.fock_dm(2, 1)
    ours = smesolve(SY, JUMPS, ETAS, rho0, times, ntrajs=1, seed=2, options={"dt": 1e-3})
    seen = [qutip.Qobj(np.sqrt(eta) * jump) for jump, eta in zip(JUMPS, ETAS)]
    lost = [qutip.Qobj(np.sqrt(1 - eta) * jump) for jump, eta in zip(JUMPS, ETAS)]
    options = {"dt": 1e-3, "method": "platen", "store_measurement": "start"}
    solver = qutip.SMESolver(qutip.Qobj(SY), seen, False, c_ops=lost, options=options)
    theirs = solver.run_from_experiment(
        rho0, times, ours.measurements.asnumpy()[0], measurement=True
    )
    np.testing.assert_allclose(ours.states[0], [s.full() for s in theirs.states], atol=2e-3)


def test_the_current_has_the_signal_as_mean_and_white_noise():
    times = [0, 0.5, 2.5]
    result = smesolve(SZ, [SZ, SZ], [0.25, 0], [1, 0], times, ntrajs=1500, options={"dt": 0.2})
    currents = result.measurements.asnumpy()
    np.testing.assert_allclose(currents.mean(0), [[1, 1], [0, 0]], atol=0.15)
    np.testing.assert_allclose(currents.var(0), [[2, 0.5]] * 2, rtol=0.15)


def test_without_detection_a_driven_system_follows_the_master_equation():
    def H(t):
        return np.sin(3 * t) * SX + SZ

    found = smesolve(H, JUMPS, [0, 0], [0, 1], [0, 1, 2], ntrajs=1).states[0]
    np.testing.assert_allclose(found, mesolve(H, JUMPS, [0, 1], [0, 1, 2]).states, atol=2e-3)


@precisions
@given(st.integers(0, 99), st.lists(st.floats(0, 1), min_size=1, max_size=3), st.floats(0.01, 1))
def test_states_stay_physical_at_any_step_size(dtype, seed, etas, dt):
    rng = np.random.default_rng(seed)
    H, jumps, options = 20 * hermitian(rng, 3), noise(rng, len(etas), 3, 3), {"dt": dt}
    result = smesolve(H, jumps, etas, [0, 1, 0], [0, 8 * dt], options={**options, "dtype": dtype})
    states, slack = result.final_state.asnumpy(), 300 * np.finfo(dtype).eps
    assert result.nsteps == 8
    np.testing.assert_array_equal(states, states.conj().swapaxes(1, 2))
    np.testing.assert_allclose(np.trace(states, axis1=1, axis2=2), 1, atol=slack)
    assert np.linalg.eigvalsh(states).min() > -slack


def test_a_seed_gives_the_same_trajectories_on_every_device(device_id):
    def currents(device, seed=None):
        options = {"device": device, "dt": 0.1}
        result = smesolve(SY, JUMPS, ETAS, [0, 1], [0, 1], seed=seed, options=options)
        return result.measurements.asnumpy()

    np.testing.assert_allclose(currents(device_id, 5), currents(-1, 5), atol=1e-12)
    assert abs(currents(device_id, 5) - currents(device_id, 6)).max() > 0.1
    with random.Context(3):
        first, second = currents(-1), currents(-1)
    with random.Context(3):
        np.testing.assert_array_equal(currents(-1), first)
    assert abs(first - second).max() > 0.1


def test_only_the_noise_is_uploaded_and_steps_read_nothing(device_id):
    H, jump, ket = on(0, np.complex64, SY, SZ, [1, 0])
    reads = set()
    for steps in (4, 8):
        with config.override(fail_on_device_copy=True), track_transfers() as log:
            smesolve(H, [jump], [0.5], ket, [0, 1], ntrajs=3, options={"dt": 1 / steps})
        assert [(copy.direction, copy.shape) for copy in log.copies] == [("h2d", (steps, 3, 1))]
        reads.add(len(log.syncs))
    assert len(reads) == 1


@pytest.mark.parametrize(
    "H",
    [
        [(SX, lambda t: np.cos(20 * np.pi * t))],
        [(SZ, lambda t: t), (SX, lambda t: 0.2 * np.cos(100 * np.pi * t))],
        lambda t: 8 * np.sin(np.pi * t) * SX + 8 * np.sin(2 * np.pi * t) * SZ,
        [SZ, (SX, lambda t: t > 0.77)],
    ],
)
def test_the_default_step_resolves_a_drive_that_the_saved_times_miss(H):
    arguments = [0.1 * destroy(2)], [0, 1], [0, 1, 2]
    found = smesolve(H, arguments[0], [0], *arguments[1:], ntrajs=1)
    np.testing.assert_allclose(found.states[0], mesolve(H, *arguments).states, atol=0.01)
    assert found.dt == pytest.approx(2 / found.nsteps, rel=0.02)  # A switch splits a step.


def test_an_energy_offset_changes_nothing():
    plain, offset = (
        smesolve(SX + energy * np.eye(2), JUMPS, ETAS, [0, 1], [0, 1], seed=0)
        for energy in (0, 1e6)
    )
    assert offset.nsteps == plain.nsteps
    np.testing.assert_allclose(offset.states, plain.states, atol=1e-12)


@precisions
@pytest.mark.parametrize(
    ("jump", "rho0"), [(0.6 * SX + 0.8 * SY, [0.5**0.5] * 2), (SZ, np.diag([1 + 5e-5, -5e-5]))]
)
def test_perfect_detection_amplifies_no_negative_eigenvalue(dtype, jump, rho0):
    times, options = np.linspace(0, 5, 11), {"dtype": dtype}
    result = smesolve(0 * SZ, [jump], [1], rho0, times, ntrajs=300, seed=0, options=options)
    assert np.linalg.eigvalsh(result.states.asnumpy()).min() > -4 * np.finfo(dtype).eps


def test_perfect_detection_of_a_mixed_state(rng, device_id):
    root = noise(rng, 3, 2)
    rho0, H, jump = root @ root.conj().T / np.vdot(root, root), hermitian(rng, 3), noise(rng, 3, 3)
    options = {"device": device_id, "dt": 0.1}
    perfect, nearly = (
        smesolve(H, [jump], [eta], rho0, [0, 1], seed=0, options=options).states.asnumpy()
        for eta in (1, 1 - 1e-12)
    )
    np.testing.assert_allclose(perfect[0, 0], rho0, atol=1e-14)
    np.testing.assert_allclose(perfect, nearly, atol=1e-9)
