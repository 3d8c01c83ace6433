"""A closed system whose Hamiltonian is a dense matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .hamiltonian import Hamiltonian
from .inputs import Placement, as_array, check_subsystems, constant_arrays, named_items
from .matrices import Array
from .options import Options
from .survey import Signal


def _lower_diagonal(matrix: Array, amount: float) -> Array:
    matrix.reshape(-1)[:: len(matrix) + 1] -= amount
    return matrix


class MatrixSystem:
    """The checked inputs of `sesolve`, and the products that it needs."""

    def __init__(self, H: Any, psi0: Any, exp_ops: Any, start: float, options: Options) -> None:
        self.hamiltonian = Hamiltonian(H, start)
        self.is_constant = self.hamiltonian.is_constant
        state = as_array("psi0", psi0)
        if not state.size or not state.ndim or state.shape[1:] not in ((), (1,)):
            raise ValueError(f"psi0 must be a ket of shape (n,) or (n, 1), got {state.shape}")
        size, probes = len(state), named_items("exp_ops", exp_ops)
        check_subsystems({**self.hamiltonian.given, "psi0": psi0, **probes})
        observables = constant_arrays(probes)
        place = Placement(options, {**self.hamiltonian.arrays, "psi0": state, **observables})
        self.hamiltonian.place(place, size)
        self.state = place.put("psi0", state)
        self.observables = len(observables)
        self._stacked = np.concatenate(place.matrices(observables, size)) if observables else None

    def signal(self) -> Signal | None:
        """Numbers that change whenever `H` does, or None if it is constant."""
        return self.hamiltonian.signal(self.state)

    def constant_part(self, psi: Array) -> Array:
        """The constant part of `H` times `psi`, or None if no such part is known."""
        return None if self.hamiltonian.fixed is None else self.hamiltonian.fixed @ psi

    def shifted(self, factor: complex, energy: float) -> Callable[[Array, Array], object]:
        """A function that writes ``factor (H - energy) psi`` to its second argument."""
        matrix = _lower_diagonal(self.hamiltonian.fixed.copy(), energy)
        matrix *= factor
        return lambda psi, out: np.matmul(matrix, psi, out=out)

    def stacked_terms(self, energy: float) -> Array:
        """The matrices of a list, one above the other. A constant one is last, less `energy`."""
        H = self.hamiltonian
        stacked = np.concatenate([*H.driven.values(), *([] if H.fixed is None else [H.fixed])])
        _lower_diagonal(stacked[-len(self.state) :], energy)
        return stacked

    def slope(self, time: float, psi: Array, out: Array) -> None:
        """Write ``-i H(time) psi`` to `out`."""
        matrix = self.hamiltonian.matrix(time)
        if matrix.dtype.kind == "c":
            matrix.dot(psi, out=out)
            out *= -1j
        else:  # Promotion would copy the matrix.
            out[...] = matrix @ psi.imag - 1j * (matrix @ psi.real)

    def expects(self, states: Array) -> Array:
        """``<psi|O|psi>`` by observable and state, or None without observables."""
        if self._stacked is None:
            return None
        columns = states.reshape(len(states), -1).T
        images = (self._stacked @ columns).reshape(-1, *columns.shape)
        return (images * columns.conj()).sum(axis=1)
