import numpy as np
import pytest
from quantum.systems import precisions

import nifty_cl as ift
from nifty_cl.quantum import mesolve, sesolve

SIZE, SPACING, MOMENTUM = 96, 0.4, 1.5
X = (np.arange(SIZE) - SIZE // 2) * SPACING
TOLERANCE = {np.complex64: 2e-4, np.complex128: 2e-7}


def packet(t):
    spread = 1 + 1j * t
    phase = 1j * MOMENTUM * (X - MOMENTUM * t / 2)
    return np.exp(-((X - MOMENTUM * t) ** 2) / (2 * spread) + phase) / np.sqrt(spread * np.pi**0.5)


def setting(device_id=-1):
    space = ift.RGSpace(SIZE, distances=SPACING)
    fft = ift.FFTOperator(space)
    wavenumbers = 2 * np.pi * fft.target[0].get_k_length_array().at(device_id)
    kinetic = fft.inverse @ ift.makeOp(wavenumbers**2 / 2) @ fft
    return space, kinetic, ift.makeOp(ift.makeField(space, X).at(device_id))


@precisions
def test_a_free_gaussian_packet_spreads_without_a_copy(dtype, device_id):
    space, kinetic, position = setting(device_id)
    psi0, times = ift.makeField(space, packet(0).astype(dtype)).at(device_id), np.linspace(0, 2, 4)
    with ift.config.override(fail_on_device_copy=True):
        result = sesolve(kinetic, psi0, times, exp_ops=[position, kinetic])
    assert (result.states.dtype, result.states.device_id) == (dtype, device_id)
    exact, moments = list(map(packet, times)), [MOMENTUM * times, [MOMENTUM**2 / 2 + 0.25] * 4]
    np.testing.assert_allclose(result.states.asnumpy(), exact, atol=TOLERANCE[dtype])
    np.testing.assert_allclose(result.expects.asnumpy() * SPACING, moments, atol=TOLERANCE[dtype])


def test_a_growing_force_accelerates_the_packet(device_id):
    space, kinetic, position = setting()
    psi0, times = ift.makeField(space, packet(0)), np.linspace(0, 1, 3)
    options = {"device": device_id, "dtype": np.complex64}
    result = sesolve(
        lambda t: kinetic - t * position, psi0, times, exp_ops=[position], options=options
    )
    expected = MOMENTUM * times + times**3 / 6
    np.testing.assert_allclose(result.expects.asnumpy()[0] * SPACING, expected, atol=2e-4)


def test_the_ground_state_of_a_plane_trap_only_turns_its_phase():
    space, x = ift.RGSpace((28, 28), distances=0.45), (np.arange(28) - 14) * 0.45
    radius2, fft = x[:, None] ** 2 + x**2, ift.FFTOperator(space)
    kinetic = ift.makeOp(2 * np.pi**2 * fft.target[0].get_k_length_array() ** 2)
    H = fft.inverse @ kinetic @ fft + ift.makeOp(ift.makeField(space, radius2 / 2))
    result = sesolve(H, ift.makeField(space, np.exp(-radius2 / 2)), [0, 1])
    np.testing.assert_allclose(result.final_state, np.exp(-radius2 / 2 - 1j), atol=1e-6)


def test_fields_and_matrices_do_not_mix():
    space, kinetic, _ = setting()
    psi0 = ift.makeField(space, packet(0))
    with pytest.raises(TypeError, match="H must be a LinearOperator when psi0 is a Field"):
        sesolve(np.eye(SIZE), psi0, [0, 1])
    with pytest.raises(TypeError, match="H must be an array or a Qobj.* Field as psi0"):
        sesolve(kinetic, packet(0), [0, 1])
    with pytest.raises(TypeError, match="rho0 must be an array or a Qobj.* sesolve alone"):
        mesolve(np.eye(SIZE), [], psi0, [0, 1])
    with pytest.raises(ValueError, match=r"exp_ops\[0\] must map the domain of psi0"):
        sesolve(kinetic, psi0, [0, 1], exp_ops=[ift.FFTOperator(space)])
