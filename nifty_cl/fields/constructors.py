"""Functions that make a Field or a MultiField, whichever the domain calls for."""

from typing import Any

import numpy as np

from ..arrays.any_array import AnyArray
from ..base.random import Random
from ..domains.multi_domain import MultiDomain, makeDomain
from .field import Field
from .multi_field import AnyField, MultiField, arrays_of, from_arrays


def _class_for(domain: Any) -> Any:
    return MultiField if isinstance(makeDomain(domain), MultiDomain) else Field


def makeField(domain: Any, arr: Any) -> Any:
    """Return the Field of an array, or the MultiField of a dict of arrays."""
    return _class_for(domain).from_raw(domain, arr)


def full(domain: Any, val: Any, device_id: Any = -1) -> Any:
    """Return a field that is the number `val` everywhere."""
    return _class_for(domain).full(domain, val, device_id)


def from_random(
    domain: Any, random_type: str = "normal", dtype: Any = np.float64, **kwargs: Any
) -> Any:
    """Draw a field. See `Field.from_random`, whose `device_id` is among the `kwargs`."""
    return _class_for(domain).from_random(domain, random_type, dtype, **kwargs)


def random_like(field: AnyField) -> Any:
    """Standard normal numbers with the domain, the devices and the dtypes of `field`."""
    arrays = (
        AnyArray(Random.normal(np.result_type(a.dtype, np.float32), a.shape)).at(a.backend)
        for a in arrays_of(field)
    )
    return from_arrays(field.domain, arrays)
