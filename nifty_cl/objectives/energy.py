"""An energy operator's value, gradient and metric as a `ModelFunction`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from ..algebra.energy_sum import wide_energies
from ..algebra.keys import PartialExtractor, padded
from ..algebra.linearization import Linearization
from ..algebra.operator import Operator
from ..base.dtypes import FLOAT64, with_precision
from ..domains.domain_tuple import SCALAR
from ..domains.multi_domain import MultiDomain
from ..fields.field import Field
from ..fields.multi_field import AnyField, MultiField, arrays_of, from_arrays, zeros_like
from ..fields.packing import Packing
from .function import LinearMap, ModelFunction, Outputs

#: The class of an energy that takes the keyword `domain`.
PriorClass = Callable[..., Operator]


def split_keys(
    position: AnyField, fixed: Iterable[str], name: str
) -> tuple[AnyField, MultiField | None]:
    """Return the free part of a position, and the fixed part if there is one."""
    keys = [fixed] if isinstance(fixed, str) else list(fixed)
    known = position.domain.keys() if isinstance(position.domain, MultiDomain) else ()
    if unknown := [key for key in keys if key not in known]:
        raise ValueError(f"{name} must be among the keys {list(known)}, got {unknown}")
    if not keys or not isinstance(position, MultiField):
        return position, None
    free = position.extract_by_keys(key for key in known if key not in keys)
    return free, position.extract_by_keys(keys)


def _united(*parts: AnyField) -> MultiField:
    return MultiField.union(cast(Iterable[MultiField], parts))


def variable(free: AnyField, *fixed: AnyField, want_metric: bool = False) -> Linearization:
    """The identity at a position of which only the `free` keys vary."""
    if not fixed:
        return Linearization.make_var(free, want_metric)
    whole = _united(free, *fixed)
    return Linearization(
        whole, PartialExtractor(whole.domain, free.domain).adjoint, None, want_metric
    )


def on_keys_of(field: AnyField, model: AnyField) -> AnyField:
    """`field` on the keys of `model`, with zeros where it has none."""
    if isinstance(field, Field) or isinstance(model, Field) or field.domain is model.domain:
        return field
    own = field.extract_part(model.domain)
    return padded(own, model.domain) if own.keys() else zeros_like(model.domain, model.real)


def in_precision(field: AnyField, dtype: DTypeLike) -> AnyField:
    """Cast each key to the precision of `dtype`. Complex keys stay complex."""
    arrays = (a.astype(with_precision(a.dtype, np.dtype(dtype))) for a in arrays_of(field))
    return from_arrays(field.domain, arrays)


def in_precision_of(field: AnyField, model: AnyField) -> Any:
    """Cast each key to the precision of that of `model`, in case users' code has raised it."""
    pairs = zip(arrays_of(field), arrays_of(model))
    arrays = (a.astype(with_precision(a.dtype, m.dtype), copy=False) for a, m in pairs)
    return from_arrays(field.domain, arrays)


def complex_where(field: AnyField, other: AnyField) -> AnyField:
    """`field`, made complex in the keys in which `other` is."""
    if Packing.of(field).holds(other):
        return field
    wide = Packing.of(field, in_precision_of(other, field))
    return wide.unpack(wide.pack(field))


def energy_outputs(result: Linearization, free: AnyField) -> Outputs:
    """The value in float64, the gradient, and the metric if there is one."""
    packing = Packing.of(free)
    one = Field.full(SCALAR, packing.dtype.type(1), result.val.backend)
    gradient = in_precision_of(result.jac.adjoint_times(one), free)
    wide = Packing.of(gradient, free)
    if wide is not Packing.of(gradient):
        gradient = wide.unpack(wide.pack(gradient))
    return Outputs(
        {"value": result.val.real.astype(FLOAT64), "gradient": gradient},
        {} if result.metric is None else {"metric": LinearMap(result.metric, gradient, gradient)},
    )


class SumWithPrior:
    """The base of energies that may be just a likelihood plus a prior of a known class."""

    @property
    def terms_for_compiler(self) -> tuple[Operator, PriorClass | None]:
        """The likelihood and the class of the prior, for the compiler.

        An energy that does more than add these two gives itself and None.
        """
        raise NotImplementedError(f"{type(self).__name__} must define terms_for_compiler")


@dataclass(frozen=True)
class EnergyFunction(ModelFunction):
    """The energy `op`, with a `prior` on the free keys if there is one."""

    want_metric: bool
    prior: PriorClass | None = None

    @staticmethod
    def of(op: Operator, want_metric: bool) -> "EnergyFunction":
        """The function of any energy. Hamiltonians share the programs of their likelihood."""
        likelihood, prior = op.terms_for_compiler if isinstance(op, SumWithPrior) else (op, None)
        return EnergyFunction(likelihood, want_metric, prior)

    @property
    def has_maps(self) -> bool:
        return self.want_metric

    def __call__(self, x: AnyField, /, *fixed: AnyField) -> Outputs:
        with wide_energies():
            result = self.op(variable(x, *fixed, want_metric=self.want_metric))
            if self.prior is not None and fixed and not arrays_of(x):
                # Nothing varies, so the energy is the whole Hamiltonian's value.
                whole = _united(*fixed)
                result = result + self.prior(domain=whole.domain)(whole)
            elif self.prior is not None:
                term = self.prior(domain=x.domain)
                result = result + term(Linearization.make_var(x, self.want_metric))
            return energy_outputs(result, x)
