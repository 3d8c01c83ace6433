"""A closed system whose Hamiltonian is a dense matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .hamiltonian import Hamiltonian
from .inputs import Placement, as_array, named_arrays
from .matrices import Array
from .options import Options


class MatrixSystem:
    """The checked inputs of `sesolve`, and the products that it needs."""

    def __init__(self, H: Any, psi0: Any, exp_ops: Any, start: float, options: Options) -> None:
        self.hamiltonian = Hamiltonian(H, start)
        self.is_constant = self.hamiltonian.is_constant
        state = as_array("psi0", psi0)
        if not state.size or not state.ndim or state.shape[1:] not in ((), (1,)):
            raise ValueError(f"psi0 must be a ket of shape (n,) or (n, 1), got {state.shape}")
        size, observables = len(state), named_arrays("exp_ops", exp_ops)
        place = Placement(options, {**self.hamiltonian.arrays, "psi0": state, **observables})
        self.hamiltonian.place(place, size)
        self.state = place.put("psi0", state)
        self.observables = len(observables)
        self._stacked = np.concatenate(place.matrices(observables, size)) if observables else None

    def times(self, time: float, psi: Array) -> Array:
        """``H(time) psi``."""
        return self.hamiltonian.times(time, psi)

    def shifted(self, factor: complex, energy: float) -> Callable[[Array, Array], object]:
        """A function that writes ``factor (H - energy) psi`` to its second argument."""
        matrix = self.hamiltonian.matrix(0.0).copy()
        matrix.reshape(-1)[:: len(matrix) + 1] -= energy
        matrix *= factor
        return lambda psi, out: np.matmul(matrix, psi, out=out)

    def expects(self, states: Array) -> Array:
        """``<psi|O|psi>`` by observable and state, or None without observables."""
        if self._stacked is None:
            return None
        columns = states.reshape(len(states), -1).T
        images = (self._stacked @ columns).reshape(-1, *columns.shape)
        return (images * columns.conj()).sum(axis=1)
