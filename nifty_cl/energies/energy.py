"""The base class of energies, and the energies without input."""

from typing import Any

from ..algebra.constants import AtFixedInput, ConstantMap
from ..algebra.diagonal import ScalingOperator
from ..algebra.operator import Operator
from ..algebra.types import Input
from ..base.checks import describe
from ..domains.domain_tuple import SCALAR
from ..fields.field import Field
from ..fields.multi_field import AnyField


class EnergyOperator(Operator):
    """An operator whose output is one real number, such as a negative log-probability.

    Given a Linearization with `want_metric`, it may attach a metric: a positive semi-definite
    stand-in for its second derivative.
    """

    _target = SCALAR
    # In ``likelihood * model``, the user has most likely mistyped ``@``.
    _broadcasts = False

    def simplify_for_constant_input(self, c_inp: AnyField | None) -> tuple[None, Any]:
        _, rest = super().simplify_for_constant_input(c_inp)
        return None, FixedEnergy(rest) if self._is_fixed_by(c_inp) else rest

    def _is_fixed_by(self, c_inp: AnyField | None) -> bool:
        return getattr(c_inp, "domain", None) is self.domain


class ConstantEnergy(ConstantMap, EnergyOperator):
    """What constant energies and constant likelihoods have in common."""

    def __init__(self, output: Field | float) -> None:
        value = output if isinstance(output, Field) else Field.scalar(output)
        if value.domain is not SCALAR:
            raise ValueError(f"output must be a scalar, got {describe(output)} on {value.domain}")
        super().__init__(value)

    def apply(self, x: Input) -> Any:
        energy = super().apply(x)
        if x.jac is None or not x.want_metric:
            return energy
        return energy.add_metric(ScalingOperator(self._domain, 0.0))


class ConstantEnergyOperator(ConstantEnergy):
    """The energy `output`, a number or a scalar field, as an operator without input keys."""


class FixedEnergy(AtFixedInput, ConstantEnergyOperator):
    """An energy all of whose input is fixed. In a sum, a likelihood counts as one again."""

    def _summed_with(self, other: Operator, negative: bool) -> Any:
        return self._whole._summed_with(other, negative)
