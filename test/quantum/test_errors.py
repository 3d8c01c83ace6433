import numpy as np
import pytest
from quantum.systems import SX, SZ, on

import nifty_cl as ift
from nifty_cl.base import config
from nifty_cl.quantum import mesolve, sesolve, smesolve

KET, TIMES = [1, 0], [0, 1]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"H": np.eye(3)}, ValueError, r"H must have shape \(2, 2\) .* got \(3, 3\)"),
        ({"H": lambda t: np.eye(3)}, ValueError, r"H\(t\) must have shape \(2, 2\)"),
        ({"H": [SX, (np.eye(3), np.cos)]}, ValueError, r"H\[1\] must have shape \(2, 2\)"),
        ({"H": [(SX, lambda t: SZ)]}, TypeError, r"function in H\[0\] must return a number"),
        ({"H": "x"}, TypeError, "H must be a dense array of numbers or a Qobj, got 'x'"),
        ({"H": [[SX, "cos(t)"]]}, TypeError, r"H\[0\] must be .* \(matrix, function\)"),
        ({"H": [SX, np.cos]}, TypeError, r"H\[1\] must be .* \(matrix, function\)"),
        ({"exp_ops": [(SX, np.cos)]}, TypeError, r"exp_ops\[0\] .* Only H may depend on time"),
        ({"H": SX * np.nan}, ValueError, "H must be finite"),
        ({"state": np.ones((2, 3))}, ValueError, r"(psi0|rho0) must .* got \(2, 3\)"),
        ({"state": 1.0}, ValueError, r"(psi0|rho0) must .* got \(\)"),
        ({"state": [np.inf, 0]}, ValueError, "(psi0|rho0) must be finite"),
        ({"exp_ops": SZ}, TypeError, "exp_ops must be a list of operators"),
        ({"exp_ops": [SZ, np.eye(3)]}, ValueError, r"exp_ops\[1\] must have shape \(2, 2\)"),
        ({"tsave": [0, 2, 1]}, ValueError, r"tsave must be strictly increasing, got 1.0 at index"),
        ({"tsave": [0, np.nan]}, ValueError, "tsave must be finite"),
        ({"tsave": []}, ValueError, "tsave must hold at least"),
        ({"tsave": 3.0}, ValueError, "tsave must be a sequence of real numbers"),
        ({"options": {"devise": 0}}, ValueError, "got 'devise'; did you mean 'device'"),
        ({"options": {"dtype": float}}, ValueError, "must be complex64 or complex128"),
        ({"options": {"dtype": "nonsense"}}, ValueError, "must be complex64 or complex128"),
        ({"options": {"device": "tpu"}}, ValueError, "got 'tpu'"),
        ({"options": {"progress": "no"}}, TypeError, "progress'] must be of type bool"),
        ({"options": 1e-3}, TypeError, "options must be a dict"),
    ],
)
def test_bad_input_to_any_solver(arguments, error, message):
    keywords = {"H": SX, "state": KET, "tsave": TIMES, **arguments}
    H, state = keywords.pop("H"), keywords.pop("state")
    for solver, operators in [(sesolve, []), (mesolve, [[SZ]]), (smesolve, [[SZ], [1]])]:
        with pytest.raises(error, match=message):
            solver(H, *operators, state, **keywords)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"etas": [1.5]}, r"etas must be in \[0, 1\], got 1.5"),
        ({"etas": [np.nan]}, r"etas must be in \[0, 1\], got nan"),
        ({"etas": [1, 1]}, r"one entry per jump operator \(1\), got 2"),
        ({"jump_ops": [], "etas": []}, "jump_ops must hold an operator"),
        ({"jump_ops": [np.eye(3)]}, r"jump_ops\[0\] must have shape"),
        ({"rho0": np.eye(2)}, "rho0 must have trace 1, got 2"),
        ({"rho0": [[1, 1], [0, 0]]}, "rho0 must be Hermitian"),
        ({"rho0": np.diag([2, -1])}, "rho0 must be positive, got an eigenvalue of -1"),
        ({"ntrajs": 0}, "ntrajs must be positive, got 0"),
        ({"seed": -1}, "seed must be non-negative, got -1"),
        ({"options": {"rtol": 1e-3}}, "got 'rtol'"),
        ({"options": {"dt": 0}}, "dt'] must be positive"),
        ({"options": {"dt": 1e-9}}, "max_steps'] must allow"),
    ],
)
def test_bad_input_to_smesolve(arguments, message):
    defaults = {"H": SX, "jump_ops": [SZ], "etas": [1], "rho0": KET, "tsave": TIMES}
    with pytest.raises(ValueError, match=message):
        smesolve(**{**defaults, **arguments})


def test_a_tolerance_below_the_precision():
    with pytest.raises(ValueError, match="at least 1.2e-07 for complex64, got 1e-09"):
        sesolve(SX, KET, TIMES, options={"dtype": "complex64", "rtol": 1e-9})


@pytest.mark.parametrize(
    "strength", [lambda t: 1 / (0.51 - t), lambda t: np.nan if t > 0.51 else 1]
)
def test_a_step_size_that_collapses(strength):
    for H in (lambda t: strength(t) * SX, [SZ, (SX, strength)]):
        with pytest.raises(RuntimeError, match=r"step size collapsed to .* at t = 0\.5"):
            sesolve(H, KET, TIMES)


def test_too_many_steps():
    with pytest.raises(RuntimeError, match="5 steps reached only t = "):
        mesolve(1e3 * SX, [], KET, TIMES, options={"max_steps": 5})


def test_a_function_of_time_is_never_copied(device_id):
    with pytest.raises(ValueError, match=r"H\(t\) must be complex128 on .*0 like .* on .*host"):
        sesolve(lambda t: SX, KET, TIMES, options={"device": 0})
    with pytest.raises(ValueError, match=r"H\(t\) must be complex64 .* got complex128"):
        mesolve(lambda t: SX, [], KET, TIMES, options={"dtype": np.complex64})
    with pytest.raises(ValueError, match=r"H\(t\) must be complex128 .* got complex64"):
        sesolve(lambda t: SX.astype(np.complex64) if t > 0.5 else SX, KET, TIMES)


def test_inputs_on_two_devices():
    with config.override(simulated_devices=2):
        (H,), (ket,) = on(0, complex, SX), on(1, complex, KET)
        with pytest.raises(ValueError, match="share a device .* got H on .*0 and psi0 on .*1"):
            sesolve(H, ket, TIMES)
        assert sesolve(H, ket, TIMES, options={"device": 1}).states.device_id == 1


def test_qobjs_of_different_spaces():
    qutip = pytest.importorskip("qutip")
    H, ket = qutip.sigmax() & qutip.qeye(3), qutip.basis([3, 2], [0, 0])
    stacked = qutip.operator_to_vector(qutip.fock_dm(2))
    for solver, operators in [(sesolve, []), (mesolve, [[]])]:
        with pytest.raises(ValueError, match=r"0 must have the subsystems of H, \[2, 3\], got \[3"):
            solver(H, *operators, ket, TIMES)
        with pytest.raises(TypeError, match="H must be a ket or an operator, got .* super"):
            solver(qutip.liouvillian(qutip.sigmax()), *operators, stacked, TIMES)


def test_a_field_without_axes():
    number = ift.Field.scalar(1.0)
    with pytest.raises(ValueError, match="psi0 must have at least one axis"):
        sesolve(ift.ScalingOperator(number.domain, 1.0), number, TIMES)
