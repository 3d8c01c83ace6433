"""An operator with a scalar output, as an energy to minimise."""

import copy
import functools
import math
from collections.abc import Iterable
from typing import Any, Self

from ..algebra.linear_operator import LinearOperator
from ..algebra.operator import Operator, is_operator
from ..base.checks import check_type, describe
from ..domains.domain_tuple import SCALAR
from ..domains.multi_domain import check_same_domain
from ..fields.field import Field
from ..fields.multi_field import AnyField, MultiField
from ..objectives.energy import EnergyFunction, split_keys, variable
from ..objectives.objective import Objective, integer_keys
from .energy import Energy


class ObjectiveEnergy(Energy):
    """An `Objective` at a position. With `nanisinf`, a value of NaN counts as infinite."""

    def __init__(self, objective: Objective, position: AnyField, nanisinf: bool) -> None:
        self._position, self._nanisinf = position, nanisinf
        self._linearized = objective.linearize(position)

    def at(self, position: AnyField) -> Self:
        check_type("position", position, (Field, MultiField))
        check_same_domain("position", position.domain, self._position.domain)
        moved = copy.copy(self)
        vars(moved).pop("_known_gradient_norm", None)
        ObjectiveEnergy.__init__(moved, self._linearized.objective, position, self._nanisinf)
        return moved

    @property
    def value(self) -> float:
        value = self._linearized.value
        return math.inf if self._nanisinf and math.isnan(value) else value

    @property
    def gradient(self) -> Any:
        return self._linearized.gradient

    @property
    def metric(self) -> Any:
        return self._linearized.metric()


def _plain_metric(op: Operator, fixed: MultiField | None, position: AnyField) -> LinearOperator:
    if fixed is not None and integer_keys(fixed):  # Simplifying would make floats of them.
        return op(variable(position, fixed, want_metric=True)).metric
    return op.simplify_for_constant_input(fixed)[1](variable(position, want_metric=True)).metric


class EnergyAdapter(ObjectiveEnergy):
    """Turns the operator `op`, which returns one number, into an `Energy` for a minimiser.

    The energy starts at `position`. The keys in `constants` keep their values and are left out of
    the energy's own position. Newton methods need ``want_metric=True``. With `nanisinf`, a value of
    NaN counts as infinite, so that a line search tries a shorter step.
    """

    def __init__(
        self,
        position: AnyField,
        op: Operator,
        constants: Iterable[str] = (),
        want_metric: bool = False,
        nanisinf: bool = False,
    ) -> None:
        if not is_operator(op):
            raise TypeError(f"op must be an operator, got {describe(op)}")
        check_same_domain("the output of op", op.target, SCALAR)
        check_type("position", position, (Field, MultiField))
        check_same_domain("position", position.domain, op.domain)
        free, fixed = split_keys(position, constants, "constants")
        self._op, self._want_metric = op, bool(want_metric)
        function = EnergyFunction.of(op, self._want_metric)
        plain = functools.partial(_plain_metric, op, fixed)
        super().__init__(Objective(function, fixed, plain_metric=plain), free, nanisinf)

    # The names under which subclasses written for nifty.cl read them.
    _val, _grad = ObjectiveEnergy.value, ObjectiveEnergy.gradient
