"""A closed system whose state is a Field and whose Hamiltonian is never a matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..algebra import LinearOperator
from ..arrays import AnyArray
from ..base.checks import describe
from ..fields import Field
from .inputs import Placement, is_function, named_items
from .matrices import Array
from .options import Options
from .survey import Signal, product_signal


class FieldSystem:
    """The counterpart of `MatrixSystem` for LinearOperators."""

    def __init__(self, H: Any, psi0: Field, exp_ops: Any, start: float, options: Options) -> None:
        if not psi0.shape:
            raise ValueError(f"psi0 must have at least one axis, got a Field on {psi0.domain}")
        self._domain, self._hamiltonian, self.is_constant = psi0.domain, H, not is_function(H)
        self._check("H" if self.is_constant else "H(t)", H if self.is_constant else H(start))
        self._observables = named_items("exp_ops", exp_ops)
        for name, operator in self._observables.items():
            self._check(name, operator)
        self.observables, self._start = len(self._observables), start
        self._place = Placement(options, {"psi0": psi0.val})
        self.state = self._place.put("psi0", psi0.val)

    def _check(self, name: str, operator: Any) -> LinearOperator:
        if not isinstance(operator, LinearOperator):
            raise TypeError(
                f"{name} must be a LinearOperator when psi0 is a Field, got {describe(operator)}"
            )
        if not operator.domain == operator.target == self._domain:
            raise ValueError(
                f"{name} must map the domain of psi0, {self._domain}, to itself,"
                f" got a map from {operator.domain} to {operator.target}"
            )
        return operator

    def _apply(self, name: str, operator: LinearOperator, psi: Array) -> Array:
        # A Field locks its array, and `psi` is a buffer that the solver writes to again.
        image = operator(Field(self._domain, AnyArray(psi.copy())))
        return self._place.returned(f"the result of {name}", image.val)

    def _product(self, time: float, psi: Array) -> Array:
        return self._apply("H(t)", self._check("H(t)", self._hamiltonian(time)), psi)

    def signal(self) -> Signal | None:
        """Numbers that change whenever `H` does, or None if it is constant."""
        return None if self.is_constant else product_signal(self._product, self.state, self._start)

    def constant_part(self, psi: Array) -> Array:
        """``H psi``, or None if `H` is a function of time."""
        return self._apply("H", self._hamiltonian, psi) if self.is_constant else None

    def shifted(self, factor: complex, energy: float) -> Callable[[Array, Array], object]:
        """A function that writes ``factor (H - energy) psi`` to its second argument."""
        return lambda psi, out: np.multiply(self.constant_part(psi) - energy * psi, factor, out=out)

    def slope(self, time: float, psi: Array, out: Array) -> None:
        """Write ``-i H(time) psi`` to `out`."""
        np.multiply(self._product(time, psi), -1j, out=out)

    def expects(self, states: Array) -> Array:
        """``<psi|O|psi>`` by observable and state, or None without observables."""
        rows = []
        for name, operator in self._observables.items():
            products = (psi.conj() * self._apply(name, operator, psi) for psi in states)
            rows.append(np.stack([product.sum(dtype=np.complex128) for product in products]))
        return np.stack(rows) if rows else None
