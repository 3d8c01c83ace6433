"""An operator with a scalar output, as an energy to minimise."""

import copy
from collections.abc import Iterable
from typing import Any, Self

from ..algebra.operator import is_operator
from ..base.checks import check_type, describe
from ..domains.domain_tuple import SCALAR
from ..domains.multi_domain import check_same_domain
from ..fields.field import Field
from ..fields.multi_field import MultiField
from ..objectives.energy import energy_model, finite_or_infinite, split_keys, variable
from ..objectives.flat_operator import FlatOperator
from ..objectives.tally import count
from .energy import Energy


class EvaluatedEnergy(Energy):
    """An energy that computes its value and gradient together, in `_evaluate`."""

    _value: float
    _gradient: Any

    def _evaluate(self, position: Any) -> None:
        raise self._undefined("_evaluate")

    def at(self, position: Any) -> Self:
        check_type("position", position, (Field, MultiField))
        check_same_domain("position", position.domain, self._position.domain)
        moved = copy.copy(self)
        vars(moved).pop("_known_gradient_norm", None)
        moved._evaluate(position)
        return moved

    @property
    def value(self) -> float:
        return self._value

    @property
    def gradient(self) -> Any:
        return self._gradient


class EnergyAdapter(EvaluatedEnergy):
    """The operator `op` at `position`.

    The keys in `constants` keep their values and are left out of `position`. Newton methods need
    `want_metric`. With `nanisinf`, a value of NaN counts as infinite, so line searches back off.
    """

    def __init__(
        self,
        position: Any,
        op: Any,
        constants: Iterable[str] = (),
        want_metric: bool = False,
        nanisinf: bool = False,
    ) -> None:
        if not is_operator(op):
            raise TypeError(f"op must be an operator, got {describe(op)}")
        check_same_domain("the output of op", op.target, SCALAR)
        check_type("position", position, (Field, MultiField))
        check_same_domain("position", position.domain, op.domain)
        free, *self._fixed = split_keys(position, constants, "constants")
        self._op, self._want_metric, self._nanisinf = op, bool(want_metric), nanisinf
        self._evaluate(free)

    def _evaluate(self, free: Any) -> None:
        self._position, parts = free, (free, *self._fixed)
        op, prior = getattr(self._op, "terms_for_compiler", (self._op, None))
        model = energy_model(op, parts, self._want_metric, prior)
        self._point = model.at(*(p.pack(part) for p, part in zip(model.packings, parts)))
        count("linearisations")
        self._value = finite_or_infinite(self._point.vectors[0], self._nanisinf)
        self._gradient = self._point.field(1)

    # The names under which subclasses written for nifty.cl read them.
    _val, _grad = EvaluatedEnergy.value, EvaluatedEnergy.gradient

    def _plain_metric(self) -> Any:
        op = self._op.simplify_for_constant_input(*self._fixed or [None])[1]
        return op(variable(self._position, None, True)).metric

    @property
    def metric(self) -> Any:
        if not self._point.signatures:
            return None
        return FlatOperator(self._point.packings[1], [self._point], plain=self._plain_metric)
