"""A base for operators that are one array formula, with derivatives written by hand."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..algebra import LinearOperator, Operator
from ..algebra.constants import value_of
from ..algebra.nonlinear import applied_to_part
from ..arrays import AnyArray, DeviceConstant
from ..domains.multi_domain import MultiDomain, domain_union
from ..fields.arithmetic import floating
from ..fields.field import Field
from ..fields.multi_field import MultiField

Arrays = Sequence[AnyArray]


class Formula(Operator):
    """A function of latent keys and of other operators' outputs.

    Its arguments are the arrays under `keys`, in that order, and then the outputs of `inner`. One
    such operator does the work of dozens of small ones, in fewer passes over memory.
    """

    def __init__(self, keys: Mapping[str, Any], inner: Sequence[Operator], target: Any) -> None:
        self._keys, self._inner, self._target = tuple(keys), tuple(inner), target
        self._domain = domain_union([MultiDomain.make(keys), *(op.domain for op in inner)])

    def _evaluate(self, arguments: Arrays, linearize: bool) -> tuple[AnyArray, Arrays]:
        """The value and, if `linearize`, the arrays that `_push` and `_pull` get as `kept`."""
        raise NotImplementedError(f"{type(self).__name__} must define _evaluate")

    def _push(self, kept: Arrays, changes: Arrays) -> AnyArray:
        """The Jacobian: the change of the value, given that of each argument."""
        raise NotImplementedError(f"{type(self).__name__} must define _push")

    def _pull(self, kept: Arrays, gradient: AnyArray) -> Arrays:
        """The adjoint of `_push`."""
        raise NotImplementedError(f"{type(self).__name__} must define _pull")

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        position, parts = floating(value_of(x)), [applied_to_part(op, x) for op in self._inner]
        arguments = [position[key].val for key in self._keys] + [value_of(p).val for p in parts]
        values, kept = self._evaluate(arguments, x.jac is not None)
        result = Field._wrap(self._target, values)
        if x.jac is None:
            return result
        return x.new(result, FormulaJacobian(self, kept, [part.jac for part in parts]))


class FormulaJacobian(LinearOperator):
    """The Jacobian of a `Formula` at one position."""

    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(self, formula: Formula, kept: Arrays, inner: Sequence[LinearOperator]) -> None:
        self._domain, self._target = formula.domain, formula.target
        self._formula, self._inner = formula, inner
        self._kept = [DeviceConstant(values) for values in kept]

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        x = floating(x)
        return self._forward(x) if mode == self.TIMES else self._backward(x)

    def _forward(self, x: MultiField) -> Field:
        changes = [x[key].val for key in self._formula._keys]
        changes += [jac(x.extract(jac.domain)).val for jac in self._inner]
        kept = [constant.like(changes[0]) for constant in self._kept]
        return Field._wrap(self._target, self._formula._push(kept, changes))

    def _backward(self, x: Field) -> MultiField:
        keys = self._formula._keys
        gradients = self._formula._pull([constant.like(x) for constant in self._kept], x.val)
        sums = dict(zip(keys, gradients))
        for jac, gradient in zip(self._inner, gradients[len(keys) :]):
            for key, part in jac.adjoint_times(Field._wrap(jac.target, gradient)).items():
                sums[key] = sums[key] + part.val if key in sums else part.val
        fields = (Field._wrap(domain, sums[key]) for key, domain in self._domain.items())
        return MultiField._wrap(self._domain, tuple(fields))

    def __repr__(self) -> str:
        return f"Jacobian of {type(self._formula).__name__}"
