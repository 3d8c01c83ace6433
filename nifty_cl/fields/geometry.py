"""How reordering, squeezing and weighting act on a domain and its arrays."""

import functools
from typing import Any

import numpy as np

from ..arrays.any_array import AnyArray
from ..arrays.constant import DeviceConstant
from ..base import config
from ..base.dtypes import inexact
from ..domains.domain import Domain, UnstructuredDomain
from ..domains.domain_tuple import DomainTuple, Spaces, parse_spaces


def transposed(domain: DomainTuple, indices: Any) -> tuple[DomainTuple, tuple[int, ...]]:
    """The domain with its spaces in the order `indices`, and that order of the array axes."""
    order = parse_spaces(indices, len(domain))
    if len(order) != len(domain):
        raise ValueError(f"indices must name each of the {len(domain)} spaces, got {indices}")
    axes = tuple(axis for i in order for axis in domain.axes[i])
    return DomainTuple.make([domain[i] for i in order]), axes


def squeezed(domain: DomainTuple, aggressive: bool) -> DomainTuple:
    """The domain without spaces of shape (1,); if `aggressive`, without any unit axis."""
    spaces = []
    for space in domain:
        if space.shape == (1,) or (aggressive and space.size == 1):
            continue
        if aggressive and 1 in space.shape:
            if isinstance(space, UnstructuredDomain):
                space = UnstructuredDomain([n for n in space.shape if n != 1])
            elif hasattr(space, "without_unit_axes"):
                space = space.without_unit_axes()
        spaces.append(space)
    result = DomainTuple.make(spaces)
    if result is domain:
        raise RuntimeError(f"squeeze needs a space or an axis of length 1, got {domain}")
    return result


@functools.lru_cache(maxsize=32)
def _volumes(space: Any, power: float) -> DeviceConstant:
    with config.override(fail_on_nontrivial_anyarray_creation_on_host=False):
        return DeviceConstant(np.asarray(space.dvol, float) ** power)


def weighted(domain: DomainTuple, values: AnyArray, power: float, spaces: Spaces) -> AnyArray:
    """Multiply by the pixel volumes of some spaces, raised to `power`."""
    factor = 1.0
    values = values.astype(inexact(values.dtype), copy=False)
    for i, space in zip(parse_spaces(spaces, len(domain)), domain.structured(spaces)):
        if space.scalar_dvol is None:
            values = values * _volumes(space, power).like(values).reshape(domain.shape_along(i))
        else:
            factor *= float(space.scalar_dvol) ** power
    return values if factor == 1 else values * factor


def with_space(domain: DomainTuple, index: int, space: Domain) -> DomainTuple:
    """The domain with one more space, at position `index`."""
    if not 0 <= index <= len(domain):
        raise ValueError(f"index must be from 0 to {len(domain)}, got {index}")
    return DomainTuple.make([*domain[:index], space, *domain[index:]])


def spread(values: AnyArray, domain: DomainTuple, new_spaces: Spaces) -> AnyArray:
    """Repeat values that lack some of the spaces of `domain` along those."""
    new_axes = domain.axes_of(new_spaces)
    shape = tuple(1 if axis in new_axes else n for axis, n in enumerate(domain.shape))
    return np.broadcast_to(values.reshape(shape), domain.shape)
