"""The energy whose minimum solves a linear system."""

from typing import Any

from ...algebra.linear_operator import LinearOperator
from ...base.checks import check_type
from ...domains.multi_domain import check_same_domain
from ...fields.field import Field
from ...fields.multi_field import AnyField, MultiField
from ..energy import Energy


class QuadraticEnergy(Energy):
    """The energy ``½ xᴴ A x − Re bᴴ x`` of a Hermitian operator `A`.

    Its minimum is the solution of ``A x = b``.
    """

    def __init__(
        self,
        position: AnyField,
        A: LinearOperator,
        b: AnyField | None,
        _grad: AnyField | None = None,
    ) -> None:
        super().__init__(check_type("position", position, (Field, MultiField)))
        check_same_domain("position", position.domain, check_type("A", A, LinearOperator).domain)
        check_same_domain("the target of A", A.target, A.domain)
        if b is not None:
            check_same_domain("b", check_type("b", b, (Field, MultiField)).domain, A.domain)
        self._A, self._b, self._grad = A, b, _grad
        self._value: float | None = None

    def at(self, position: AnyField) -> "QuadraticEnergy":
        return QuadraticEnergy(position, self._A, self._b)

    def at_with_grad(self, position: AnyField, grad: AnyField) -> "QuadraticEnergy":
        """Return the energy at `position`, given its gradient `grad`. This saves applying `A`."""
        return QuadraticEnergy(position, self._A, self._b, grad)

    @property
    def value(self) -> float:
        if self._value is None:
            slope = self.gradient if self._b is None else self.gradient - self._b
            self._value = 0.5 * float(self._position.s_vdot(slope).real)
        return self._value

    @property
    def gradient(self) -> Any:
        if self._grad is None:
            product = self._A(self._position)
            self._grad = product if self._b is None else product - self._b
        return self._grad

    @property
    def metric(self) -> Any:
        return self._A
