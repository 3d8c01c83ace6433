"""The right-hand side of the Lindblad equation, in real arithmetic.

A Hermitian matrix has a symmetric real part and an antisymmetric imaginary part, so their sum M
holds all of it in half the memory. With the drift ``G = -i H - sum(L† L) / 2`` and, for any A,
``left(A; X, Y) = Re(A) X + Im(A) Y`` and ``right(A) = M Re(A)ᵀ - Mᵀ Im(A)ᵀ``, the equation is

    dM/dt = left(G; M, Mᵀ) + right(G) + sum(left(L; right(L), right(-i L)))

That takes 4 real products for G and 6 for each L, or 2 if all L are real.
"""

from collections.abc import Callable

import numpy as np

from .matrices import Array, adjoint, zeros
from .open_system import OpenSystem


def packed(rho: Array) -> Array:
    """A stack with the M of a Hermitian matrix, or those of A and B in any other ``A + i B``."""
    dagger = adjoint(rho)
    if abs(rho - dagger).max() <= 8 * float(np.finfo(rho.dtype).eps) * abs(rho).max():
        parts = [(rho + dagger) * 0.5]
    else:
        parts = [(rho + dagger) * 0.5, (rho - dagger) * -0.5j]
    return np.stack([part.real + part.imag for part in parts]).copy()


def unpacked(stacks: Array) -> Array:
    """Undo `packed` for each entry along the first axis."""
    halves = stacks * (0.5 + 0.5j)
    parts = halves + adjoint(halves)
    return parts[:, 0] if stacks.shape[1] == 1 else parts[:, 0] + 1j * parts[:, 1]


class Lindbladian:
    """The factors are stacked, so three calls do all products for any number of jump operators."""

    def __init__(self, system: OpenSystem) -> None:
        self._system, size = system, len(system.state)
        real = np.finfo(system.state.dtype).dtype
        jumps = system.jumps
        self._real_jumps = not any(jump.imag.any() for jump in jumps)
        if self._real_jumps:
            on_left = on_right = [jump.real for jump in jumps]
        else:
            on_left = [part for jump in jumps for part in (jump.real, jump.imag)]
            turned = [factor for jump in jumps for factor in (jump, -1j * jump)]
            on_right = [np.concatenate([-A.imag, A.real], axis=1) for A in turned]
        self._jumps_on_right = np.stack(on_right).copy().swapaxes(1, 2) if jumps else None
        # M and Mᵀ, then right(...) of the jump operators.
        self._blocks = zeros((2 + len(on_left), size, size), system.state, real)
        self._tall = self._blocks.reshape(-1, size)
        self._pair = self._tall[: 2 * size].T
        self._right = zeros((size, 2 * size), self._blocks)
        self._left = np.concatenate([self._right, *on_left], axis=1).copy()
        self._term = zeros((size, size), self._blocks)
        self._damping = [-0.5 * part for part in (system.decay.real, system.decay.imag)]
        self._time: float | None = None

    def _set_drift(self, time: float) -> None:
        H, size = self._system.hamiltonian.matrix(time), len(self._term)
        real, imag = self._left[:, :size], self._left[:, size : 2 * size]
        np.add(self._damping[0], H.imag, out=real)
        np.subtract(self._damping[1], H.real, out=imag)
        np.negative(imag, out=self._right[:, :size])
        self._right[:, size:] = real
        self._time = time

    def slope(self, time: float, stack: Array, out: Array) -> None:
        """Write the rate of change of a packed state to `out`."""
        if time != self._time:
            self._set_drift(time)
        for M, change in zip(stack, out):
            self._blocks[0], self._blocks[1] = M, M.T
            if self._jumps_on_right is not None:
                factor = M if self._real_jumps else self._pair
                np.matmul(factor, self._jumps_on_right, out=self._blocks[2:])
            np.matmul(self._left, self._tall, out=change)
            np.matmul(self._pair, self._right.T, out=self._term)
            change += self._term

    def scaled(self, unit: float) -> Callable[[Array, Array], None]:
        """For a constant `H`: a function that writes `unit` times the rate of change."""

        def apply(stack: Array, out: Array) -> None:
            self.slope(0.0, stack, out)
            out *= unit

        return apply
