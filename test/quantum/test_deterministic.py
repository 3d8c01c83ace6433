import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from quantum.systems import SX, SY, SZ, coherent, destroy, hermitian, noise, on, precisions

from nifty_cl.arrays import AnyArray, track_transfers
from nifty_cl.base import config
from nifty_cl.quantum import mesolve, progress, sesolve

TOLERANCE = {np.complex64: 3e-4, np.complex128: 3e-7}
forms = pytest.mark.parametrize("as_function", [False, True], ids=["constant", "function"])


def liouvillian(H, jumps):
    unit = np.eye(len(H))
    total = -1j * (np.kron(H, unit) - np.kron(unit, H.T))
    for L in jumps:
        decay = L.conj().T @ L
        total = total + np.kron(L, L.conj()) - (np.kron(decay, unit) + np.kron(unit, decay.T)) / 2
    return total


def assert_close(found, expected, dtype, device_id):
    assert (found.dtype, found.device_id, found.shape) == (dtype, device_id, np.shape(expected))
    np.testing.assert_allclose(found.asnumpy(), expected, rtol=0, atol=TOLERANCE[dtype])


@precisions
def test_detuned_rabi_oscillation(dtype, device_id):
    drive, detuning, times = 1.3, 0.7, np.linspace(0, 12, 25)
    H, options = (drive * SX + detuning * SZ) / 2, {"dtype": dtype, "device": device_id}
    result = sesolve(H, [1, 0], times, exp_ops=[np.diag([0, 1])], options=options)
    rate = np.hypot(drive, detuning)
    cos, sin = np.cos(rate * times / 2), np.sin(rate * times / 2) / rate
    exact = np.stack([cos - 1j * detuning * sin, -1j * drive * sin], axis=1)
    assert_close(result.states, exact, dtype, device_id)
    assert_close(result.final_state, exact[-1], dtype, device_id)
    assert_close(result.expects, [(drive * sin) ** 2], dtype, device_id)


@precisions
def test_rabi_oscillation_in_a_rotating_field(dtype, device_id):
    times = np.linspace(0, 4, 14)
    x, y, z, psi0 = on(device_id, dtype, SX, SY, SZ, [1, 0])

    def H(t):
        return z + 0.5 * float(np.cos(2 * t)) * x + 0.5 * float(np.sin(2 * t)) * y

    result = sesolve(H, psi0, times, exp_ops=[z])
    assert_close(result.expects, [np.cos(times)], dtype, device_id)


@precisions
@forms
def test_damped_cavity_stays_coherent(dtype, device_id, as_function):
    size, times, a = 14, np.linspace(1, 3, 6), destroy(14)
    H, jump, ket, field = on(device_id, dtype, 2 * a.T @ a, 0.8 * a, coherent(size, 0.6j), a)
    result = mesolve((lambda t: H) if as_function else H, [jump], ket, times, exp_ops=[field])
    amplitudes = 0.6j * np.exp((-2j - 0.32) * (times - 1))
    kets = np.array([coherent(size, alpha) for alpha in amplitudes])
    assert_close(result.expects, [amplitudes], dtype, device_id)
    assert_close(result.states, kets[:, :, None] * kets[:, None].conj(), dtype, device_id)


@precisions
def test_agreement_with_qutip(rng, dtype, device_id):
    qutip = pytest.importorskip("qutip")
    H0, H1, L, probe = map(qutip.Qobj, [hermitian(rng, 5), hermitian(rng, 5), *noise(rng, 2, 5, 5)])
    ket, times = qutip.basis(5, 1), np.linspace(0, 2, 5)
    theirs = {"e_ops": [probe], "options": {"rtol": 1e-11, "atol": 1e-13, "store_states": True}}
    ours = {"exp_ops": [probe], "options": {"dtype": dtype, "device": device_id}}
    fixed, drive = on(device_id, dtype, H0.full(), H1.full())
    varying = (lambda t: fixed + t * drive), qutip.QobjEvo([H0, [H1, lambda t: t]])
    terms = [0.25 * H0, [H1, np.float64], 0.75 * H0.full()], varying[1]
    for our_H, H in [(H0, H0), ([H0, H1], H0 + H1), varying, terms]:
        for found, expected in [
            (sesolve(our_H, ket, times, **ours), qutip.sesolve(H, ket, times, **theirs)),
            (mesolve(our_H, [L], ket, times, **ours), qutip.mesolve(H, ket, times, [L], **theirs)),
        ]:
            assert_close(found.states, [s.full() for s in expected.states], dtype, device_id)
            assert_close(found.expects, expected.expect, dtype, device_id)


@given(st.integers(0, 99), st.integers(1, 5), st.integers(0, 3), st.tuples(*[st.booleans()] * 3))
def test_mesolve_is_the_exponential_of_the_liouvillian(seed, size, count, flags):
    real_jumps, hermitian_state, as_function = flags
    rng = np.random.default_rng(seed)
    H, jumps = hermitian(rng, size), noise(rng, count, size, size)
    jumps = jumps.real if real_jumps else jumps
    rho0 = (hermitian(rng, size) if hermitian_state else noise(rng, size, size)).T
    times = np.cumsum(rng.uniform(0.01, 1, 4)) - 1
    found = mesolve((lambda t: H) if as_function else H, jumps, rho0, times).states.asnumpy()
    generator = liouvillian(H, jumps)
    exact = [scipy.linalg.expm(generator * (t - times[0])) @ rho0.ravel() for t in times]
    np.testing.assert_allclose(found.reshape(4, -1), exact, rtol=0, atol=5e-7)


@precisions
@forms
@given(st.integers(0, 99), st.integers(-12, 12), st.integers(-20, 20))
def test_units_do_not_matter(dtype, as_function, seed, energy_exponent, norm_exponent):
    rng, energy, norm = np.random.default_rng(seed), 10.0**energy_exponent, 10.0**norm_exponent
    H, psi0 = hermitian(rng, 4), noise(rng, 4)
    scaled, start = (energy * H).astype(dtype), (norm * psi0).astype(dtype)
    result = sesolve((lambda t: scaled) if as_function else scaled, start, [0, 3 / energy])
    assert_close(result.final_state / norm, scipy.linalg.expm(-3j * H) @ psi0, dtype, -1)


@precisions
def test_an_eigenstate_of_a_wide_spectrum(rng, dtype):
    basis = np.linalg.qr(noise(rng, 3, 3))[0]
    H = (basis * [1, 30, -200]) @ basis.conj().T
    result = sesolve(H, basis[:, 0], [0, 2], options={"dtype": dtype})
    assert_close(result.final_state, np.exp(-2j) * basis[:, 0], dtype, -1)


@forms
def test_cases_in_which_nothing_moves(as_function):
    def solve(H, psi0, times):
        return sesolve((lambda t: H) if as_function else H, psi0, times).states.asnumpy()

    np.testing.assert_allclose(solve(0 * SX, [1, 2j], [0, 5]), [[1, 2j]] * 2)
    np.testing.assert_array_equal(solve(SX, [0, 0], [0, 5]), np.zeros((2, 2)))
    np.testing.assert_array_equal(solve(SX, [[1], [2]], [3]), [[[1], [2]]])


def test_a_hamiltonian_with_loss():
    H = SX - 0.5j * np.diag([0, 1])
    expected = scipy.linalg.expm(-4j * H) @ [0, 1]
    assert_close(sesolve(H, [0, 1], [0, 4]).final_state, expected, np.complex128, -1)
    found = mesolve(H, [], [0, 1], [0, 4]).final_state
    assert_close(found, np.outer(expected, expected.conj()), np.complex128, -1)


@pytest.mark.parametrize(
    ("times", "options"), [(np.linspace(0, 100, 501), None), ([0, 100], {"max_step": 0.5})]
)
def test_a_short_pulse_after_a_long_wait_is_seen(times, options):
    def H(t):
        return np.sqrt(np.pi) / 0.4 * np.exp(-(((t - 71.3) / 0.2) ** 2)) * SX.real

    assert_close(
        sesolve(H, [1, 0], times, options=options).final_state, [0, -1j], np.complex128, -1
    )


@pytest.mark.parametrize("H", [lambda t: SX * (t > 0.7), [(SX, lambda t: t > 0.7)]])
def test_a_sudden_switch(H):
    result = sesolve(H, [1, 0], [0, 2])
    np.testing.assert_allclose(result.final_state, [np.cos(1.3), -1j * np.sin(1.3)], atol=1e-5)


@forms
def test_the_error_follows_the_tolerance(rng, as_function):
    H, psi0 = hermitian(rng, 8), np.eye(8)[0]
    exact = scipy.linalg.expm(-10j * H) @ psi0
    for rtol in (1e-4, 1e-8, 1e-12):
        options = {"rtol": rtol, "atol": 0}
        result = sesolve((lambda t: H) if as_function else H, psi0, [0, 10], options=options)
        assert np.linalg.norm(result.final_state.asnumpy() - exact) < result.nsteps * rtol


def test_saved_times_and_an_energy_offset_cost_no_evaluations():
    plain = sesolve(SX, [1, 0], [0, 20])
    assert plain.nevals < 7 * 20
    assert sesolve(SX, [1, 0], np.linspace(0, 20, 300)).nevals == plain.nevals
    offset = sesolve(SX + 1e4 * np.eye(2), [1, 0], [0, 20])
    assert offset.nevals == plain.nevals
    np.testing.assert_allclose(offset.final_state, plain.final_state * np.exp(-2e5j), atol=1e-9)


def test_an_energy_offset_costs_a_driven_system_no_evaluations():
    plain, offset = (sesolve([SZ + e * np.eye(2), (SX, np.cos)], [1, 0], [0, 5]) for e in (0, 1e4))
    assert offset.nevals == plain.nevals
    np.testing.assert_allclose(offset.final_state, plain.final_state * np.exp(-5e4j), atol=1e-9)


def test_the_memory_order_of_the_inputs_does_not_matter(rng):
    H, drive, jump = hermitian(rng, 3), hermitian(rng, 3), noise(rng, 3, 3)

    def solve(order):
        terms, ket = [order(H), (order(drive), np.cos)], order(jump)[:, 0]
        closed, damped = sesolve(terms, ket, [0, 1]), mesolve(terms, [order(jump)], ket, [0, 1])
        return damped.final_state @ closed.final_state

    np.testing.assert_allclose(solve(np.asfortranarray), solve(np.asarray), atol=1e-13)


@pytest.mark.parametrize(("last_jump", "calls", "products"), [(SX, 3, 10), (SY, 2, 22)])
def test_an_evaluation_takes_few_calls_in_real_arithmetic(monkeypatch, last_jump, calls, products):
    counts, matmul = [], np.matmul

    def counted(left, right, out):
        assert out.dtype == np.float64
        counts.append(out.size * left.shape[-1] // 2**3)
        return matmul(left, right, out=out)

    monkeypatch.setattr(np, "matmul", counted)
    result = mesolve(SY, [SZ, destroy(2), last_jump], [1, 0], [0, 1])
    assert (len(counts), sum(counts)) == (calls * result.nevals, products * result.nevals)


def test_density_matrices_stay_exactly_hermitian(rng):
    states = mesolve(hermitian(rng, 4), [noise(rng, 4, 4)], np.eye(4)[1], [0, 1, 2]).states
    np.testing.assert_array_equal(states, states.conj().swapaxes(1, 2))


@pytest.mark.parametrize("form", ["constant", "function", "list"])
@pytest.mark.parametrize("jumps", [None, [destroy(2)]], ids=["sesolve", "mesolve"])
def test_a_solve_copies_nothing_and_reads_one_scalar_per_step(device_id, form, jumps):
    H, psi0, *jump_ops = on(0, np.complex64, SX, [1, 0], *(jumps or []))
    given_H = {"constant": H, "function": lambda t: H, "list": [H, (H, np.cos)]}[form]
    arguments = [given_H, *([jump_ops] if jumps else []), psi0]
    solver, other_reads, steps = mesolve if jumps else sesolve, set(), set()
    for end in (1, 5):
        with config.override(fail_on_device_copy=True), track_transfers() as log:
            result = solver(*arguments, np.linspace(0, end, 4), exp_ops=[H])
        assert not log.copies
        other_reads.add(len(log.syncs) - result.nsteps)
        steps.add(result.nsteps)
    assert (len(other_reads), len(steps)) == (1, 2)


def test_many_saved_times_are_uploaded_in_blocks(device_id):
    times, (H, psi0) = np.linspace(0, 1, 1001), on(0, np.complex128, SX + np.eye(2), [1, 0])
    with config.override(fail_on_device_copy=True), track_transfers() as log:
        found = sesolve(H, psi0, times).states
    assert [copy.shape for copy in log.copies] == [(1000,), (1001,)]
    np.testing.assert_allclose(found.asnumpy()[:, 0], np.exp(-1j * times) * np.cos(times))


def test_options_move_each_input_once_and_change_none(device_id):
    inputs = [SX.copy(), SZ.copy(), np.eye(2, dtype=complex) / 2, SY.copy()]
    H, jump, rho0, probe = inputs
    with track_transfers() as log:
        result = mesolve(H, [jump], rho0, [0, 3], exp_ops=[probe], options={"device": device_id})
    assert len(log.copies) == 4 * (device_id >= 0)
    assert result.states.device_id == device_id
    sesolve(H, [1, 1], [0, 1])
    np.testing.assert_array_equal(inputs, [SX, SZ, np.eye(2) / 2, SY])
    assert all(array.flags.writeable for array in inputs)


def test_device_and_dtype_follow_the_inputs(device_id):
    single = AnyArray(SX.real.astype(np.float32)).at(device_id)
    states = sesolve(single, [1, 0], AnyArray([0, 1]).at(device_id)).states
    assert (states.dtype, states.device_id) == (np.complex64, device_id)
    assert sesolve(single, [1.0, 0.0], [0, 1]).states.dtype == np.complex128


def test_without_saved_states():
    result = sesolve(SX, [1, 0], [0, 1, 2], options={"save_states": np.False_})
    assert (result.states, result.expects) == (None, None)
    assert_close(result.final_state, [np.cos(2), -1j * np.sin(2)], np.complex128, -1)


def test_only_long_runs_show_progress(monkeypatch, capsys):
    sesolve(SX, [1, 0], [0, 1])
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    sesolve(SX, [1, 0], [0, 1], options={"progress": False})
    assert capsys.readouterr().err == ""
    sesolve(SX, [1, 0], [0, 30])
    assert "sesolve: 100%" in capsys.readouterr().err
