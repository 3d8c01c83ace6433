"""The checked inputs that `mesolve` and `smesolve` have in common."""

from typing import Any

import numpy as np

from .hamiltonian import Hamiltonian
from .inputs import Placement, as_array, check_subsystems, constant_arrays, named_items
from .matrices import Array, adjoint, identity, zeros
from .options import Options
from .survey import Signal


class OpenSystem:
    """A Hamiltonian, jump operators, a density matrix and observables, all in one place."""

    def __init__(
        self, H: Any, jump_ops: Any, rho0: Any, exp_ops: Any, start: float, options: Options
    ) -> None:
        self.hamiltonian = Hamiltonian(H, start)
        self.is_constant = self.hamiltonian.is_constant
        state = as_array("rho0", rho0)
        if state.ndim not in (1, 2) or not state.size or state.shape[-1] not in (1, len(state)):
            raise ValueError(f"rho0 must have shape (n, n), (n,) or (n, 1), got {state.shape}")
        size = len(state)
        channels, probes = named_items("jump_ops", jump_ops), named_items("exp_ops", exp_ops)
        check_subsystems({**self.hamiltonian.given, "rho0": rho0, **channels, **probes})
        jumps, observables = constant_arrays(channels), constant_arrays(probes)
        place = Placement(
            options, {**self.hamiltonian.arrays, "rho0": state, **jumps, **observables}
        )
        self.hamiltonian.place(place, size)
        self.state = place.put("rho0", state)
        if state.shape != (size, size):
            self.state = self.state.reshape(size, 1) * self.state.reshape(1, size).conj()
        self.jumps = place.matrices(jumps, size)
        #: The sum of L† L over the jump operators.
        self.decay = sum((adjoint(L) @ L for L in self.jumps), zeros((size, size), self.state))
        self.observables = len(observables)
        self._rows = trace_rows(place.matrices(observables, size)) if observables else None

    def signal(self) -> Signal | None:
        """Numbers that change whenever `H` does, or None if it is constant."""
        return self.hamiltonian.signal(self.state[0])

    def centred_hamiltonian(self, time: float) -> Array:
        """``H(time)`` less the mean of its energies, which does nothing to a density matrix."""
        H = self.hamiltonian.matrix(time)
        return H - identity(len(H), H) * (H.trace().real / len(H))

    def expects(self, states: Array) -> Array:
        """``tr(O rho)`` by observable and state, or None without observables."""
        return None if self._rows is None else self._rows @ states.reshape(len(states), -1).T


def trace_rows(operators: list[Array]) -> Array:
    """The matrix whose product with a flattened `rho` holds ``tr(O rho)`` for each operator."""
    return np.stack([operator.T.reshape(-1) for operator in operators])
