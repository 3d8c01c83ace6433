"""An energy operator's value, gradient and metric as a Model."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..algebra.energy_sum import wide_energies
from ..algebra.keys import PartialExtractor
from ..algebra.linearization import Linearization
from ..arrays.any_array import AnyArray
from ..base.dtypes import FLOAT64, with_precision
from ..domains.domain_tuple import SCALAR
from ..domains.multi_domain import MultiDomain
from ..fields.field import Field
from ..fields.multi_field import MultiField, arrays_of, from_arrays
from ..fields.packing import Packing
from .model import Model, model_of
from .points import LinearMap, Outputs


def split_keys(position: Any, fixed: Iterable[str], name: str) -> tuple[Any, ...]:
    """Return the free part of a position, and after it the fixed part if there is one."""
    keys = [fixed] if isinstance(fixed, str) else list(fixed)
    if not keys:
        return (position,)
    known = position.domain.keys() if isinstance(position.domain, MultiDomain) else ()
    if unknown := [key for key in keys if key not in known]:
        raise ValueError(f"{name} must be among the keys {list(known)}, got {unknown}")
    free = position.extract_by_keys(key for key in known if key not in keys)
    return free, position.extract_by_keys(keys)


def variable(free: Any, fixed: Any, want_metric: bool) -> Linearization:
    """The identity at a position of which only the `free` keys vary."""
    if fixed is None:
        return Linearization.make_var(free, want_metric)
    whole = MultiField.union([free, fixed])
    return Linearization(
        whole, PartialExtractor(whole.domain, free.domain).adjoint, None, want_metric
    )


def in_precision_of(field: Any, model: Any) -> Any:
    """Cast each key to the precision of that of `model`, in case users' code has raised it."""
    pairs = zip(arrays_of(field), arrays_of(model))
    arrays = (a.astype(with_precision(a.dtype, m.dtype), copy=False) for a, m in pairs)
    return from_arrays(field.domain, arrays)


def complex_where(field: Any, other: Any) -> Any:
    """`field`, made complex in the keys in which `other` is."""
    if Packing.of(field).holds(other):
        return field
    wide = Packing.of(field, in_precision_of(other, field))
    return wide.unpack(wide.pack(field))


def energy_outputs(result: Linearization, free: Any) -> Outputs:
    """The value in float64, the gradient, and the metric if there is one."""
    packing = Packing.of(free)
    one = Field.full(SCALAR, packing.dtype.type(1), result.val.backend)
    gradient = in_precision_of(result.jac.adjoint_times(one), free)
    wide = Packing.of(gradient, free)
    if wide is not Packing.of(gradient):
        gradient = wide.unpack(wide.pack(gradient))
    maps = [] if result.metric is None else [LinearMap(result.metric, gradient, gradient)]
    return Outputs([result.val.real.astype(FLOAT64), gradient], maps)


def energy_model(op: Any, parts: tuple[Any, ...], want_metric: bool, prior: Any = None) -> Model:
    """The Model of `op` at positions like `parts`, which `split_keys` gave.

    `prior` is the class of an energy that takes a domain and adds a term for the free keys.
    """

    def function(free: Any, fixed: Any = None) -> Outputs:
        with wide_energies():
            result = op(variable(free, fixed, want_metric))
            if prior is not None and fixed is not None and not arrays_of(free):
                # Nothing varies, so the energy is the whole Hamiltonian's value.
                result = result + prior(domain=fixed.domain)(fixed)
            elif prior is not None:
                term = prior(domain=free.domain)
                result = result + term(Linearization.make_var(free, want_metric))
            return energy_outputs(result, free)

    return model_of(op, ("energy", want_metric, prior), function, [*map(Packing.of, parts)])


def finite_or_infinite(value: AnyArray, nanisinf: bool) -> float:
    """Read an energy. With `nanisinf`, NaN becomes infinity, from which a line search backs off."""
    number = float(value.item())
    return np.inf if nanisinf and np.isnan(number) else number
