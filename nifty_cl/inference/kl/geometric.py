"""The functions that geoVI evaluates. ``t`` is the transformation of the likelihood `op`."""

from dataclasses import dataclass
from typing import Any

from ...algebra.energy_sum import sum_energy, wide_energies
from ...algebra.linear_combinations import identity
from ...algebra.linearization import Linearization
from ...algebra.operator import Operator
from ...algebra.sandwich import SandwichOperator
from ...algebra.structural import VdotOperator
from ...energies.likelihood import current_transformation
from ...fields.multi_field import AnyField
from ...objectives.energy import complex_where, energy_outputs, variable
from ...objectives.function import LinearMap, ModelFunction, Outputs


def transformation_of(likelihood: Operator) -> tuple[Any, Operator]:
    """The sampling dtype and ``t``. Any operator with `get_transformation` has them."""
    if not hasattr(likelihood, "get_transformation"):
        raise TypeError(f"geoVI needs a likelihood energy, got {type(likelihood).__name__}")
    return current_transformation(likelihood)


@dataclass(frozen=True)
class GeometricMetric(ModelFunction):
    """``1 + JᴴJ``, with ``J`` the Jacobian of ``t``."""

    def __call__(self, x: AnyField, /, *fixed: AnyField) -> Outputs:
        moved = transformation_of(self.op)[1](variable(x, *fixed))
        metric = SandwichOperator.make(moved.jac) + identity(x.domain)
        vector = complex_where(x, moved.jac.adjoint_times(moved.val))
        return Outputs({}, {"metric": LinearMap(metric, vector, vector)})


@dataclass(frozen=True)
class Mismatch(ModelFunction):
    """``½ ‖g(x) − g(mean) − shift‖²``, with ``g(x) = x + Jᴴ t(x)`` and ``J`` taken at the mean."""

    def __call__(self, x: AnyField, /, *constants: AnyField) -> Outputs:
        shift, mean, *fixed = constants
        transformation = transformation_of(self.op)[1]
        at_mean = transformation(variable(mean, *fixed))
        moved = transformation(variable(x, *fixed)) - at_mean.val
        gap = Linearization.make_var(x) - (mean + shift) + at_mean.jac.adjoint(moved)
        with wide_energies():
            value = 0.5 * sum_energy((gap.val.conjugate() * gap.val).real)
        slope = VdotOperator(gap.val) @ gap.jac
        return energy_outputs(Linearization(value, slope, SandwichOperator.make(gap.jac)), x)
