"""The right-hand side of the Lindblad equation, in real arithmetic.

A Hermitian matrix has a symmetric real part and an antisymmetric imaginary part, so their sum M
holds all of it in half the memory. With ``P(A) = Re(A) M + Im(A) Mᵀ`` for any matrix A, and the
drift ``G = -i H - sum(L† L) / 2``, the equation is

    dM/dt = P(G) + P(i G)ᵀ + sum(P(L) Re(L)ᵀ - P(i L) Im(L)ᵀ)

That takes 4 real products for G and 6 for each L. A real L gives just ``L M Lᵀ``.
"""

import math
from collections.abc import Callable

import numpy as np

from .matrices import Array, adjoint, as_reals, zeros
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


def _interleaved(matrices: list[Array]) -> Array:
    """Row 0 of each matrix, then row 1, and so on. A product then has theirs side by side."""
    return np.stack(matrices, axis=1).copy().reshape(-1, len(matrices[0]))


class Lindbladian:
    """The factors are stacked, so at most three calls do the products for all jump operators."""

    def __init__(self, system: OpenSystem) -> None:
        self._system, self._time = system, math.nan
        jumps, size = system.jumps, len(system.state)
        self._half_decay, factors = -0.5j * system.decay, [zeros((2 * size, size), system.state)]
        self._real_jumps = self._on_right = None
        if any(jump.imag.any() for jump in jumps):
            factors.append(_interleaved([A for jump in jumps for A in (jump, 1j * jump)]))
            self._on_right = np.concatenate([A.T for L in jumps for A in (L.real, -L.imag)])
        elif jumps:
            self._real_jumps = _interleaved([jump.real for jump in jumps])
            self._on_right = np.concatenate([jump.real.T for jump in jumps])
        # G, i G and complex jump operators. As reals, their columns meet the rows of M and Mᵀ.
        self._factors = np.concatenate(factors).copy()
        self._on_left = as_reals(self._factors)
        self._both = zeros((size, 2, size), self._on_left)
        jump_rows = 0 if self._on_right is None else len(self._on_right)
        self._products = zeros((2 * size + jump_rows, size), self._on_left)

    def _set_drift(self, time: float) -> None:
        size = len(self._both)
        drift, turned = self._factors[:size], self._factors[size : 2 * size]
        np.add(self._system.hamiltonian.matrix(time), self._half_decay, out=turned)
        np.multiply(turned, -1j, out=drift)
        self._time = time

    def slope(self, time: float, stack: Array, out: Array) -> None:
        """Write the rate of change of a packed state to `out`."""
        if time != self._time:
            self._set_drift(time)
        size, products = len(self._both), self._products
        tall, of_jumps = self._both.reshape(-1, size), products[2 * size :]
        for M, change in zip(stack, out):
            self._both[:, 0], self._both[:, 1] = M, M.T
            np.matmul(self._on_left, tall, out=products[: len(self._on_left)])
            if self._real_jumps is not None:
                np.matmul(self._real_jumps, M, out=of_jumps)
            if self._on_right is None:
                change[...] = products[:size]
            else:
                np.matmul(of_jumps.reshape(size, -1), self._on_right, out=change)
                change += products[:size]
            change += products[size : 2 * size].T

    def scaled(self, unit: float) -> Callable[[Array, Array], None]:
        """For a constant `H`: a function that writes `unit` times the rate of change."""

        def apply(stack: Array, out: Array) -> None:
            self.slope(0.0, stack, out)
            out *= unit

        return apply
