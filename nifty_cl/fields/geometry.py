"""How reordering, squeezing and weighting act on a domain and its arrays."""

import functools
import math
import sys
from typing import Any

import numpy as np

from ..arrays.any_array import AnyArray
from ..arrays.constant import DeviceConstant, in_range
from ..arrays.magnitudes import Factor, rounded, widened
from ..arrays.primitives import total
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
def _volumes(space: Any, power: float) -> tuple[DeviceConstant, Factor]:
    """Unequal pixel volumes, as an array without a unit and a power of two."""
    volumes = np.asarray(space.dvol, float)
    unit = math.ldexp(0.5, math.frexp(volumes.max(initial=0))[1])
    with config.override(fail_on_nontrivial_anyarray_creation_on_host=False):
        return DeviceConstant((volumes / unit) ** power), Factor.product([unit], power)


def pixel_volume(space: Any, power: float = 1) -> Factor:
    """The volume of a space's equal pixels, raised to `power`. It may be too large for a float."""
    volume = float(space.scalar_dvol)
    is_held = sys.float_info.min <= volume < math.inf
    return Factor.product([volume] if is_held else getattr(space, "distances", [volume]), power)


def common_weight(domain: DomainTuple, power: float, spaces: Spaces) -> Factor:
    """The number that `relatively_weighted` leaves out of the pixel volumes."""
    factor = Factor()
    for space in domain.structured(spaces):
        equal = space.scalar_dvol is not None
        factor = factor.times(pixel_volume(space, power) if equal else _volumes(space, power)[1])
    return factor


def relatively_weighted(
    domain: DomainTuple, values: AnyArray, power: float, spaces: Spaces
) -> AnyArray:
    """Multiply by those pixel volumes that differ, raised to `power`, up to `common_weight`."""
    values = values.astype(inexact(values.dtype), copy=False)
    for i, space in zip(parse_spaces(spaces, len(domain)), domain.structured(spaces)):
        if space.scalar_dvol is None:
            values = _times(values, _volumes(space, power)[0], domain.shape_along(i))
    return values


def _times(values: AnyArray, table: DeviceConstant, shape: tuple[int, ...]) -> AnyArray:
    return in_range(lambda x: x * table.like(x).reshape(shape), values, table)


def weighted(domain: DomainTuple, values: AnyArray, power: float, spaces: Spaces) -> AnyArray:
    """Multiply by the pixel volumes of some spaces, raised to `power`."""
    relative = relatively_weighted(domain, values, power, spaces)
    return common_weight(domain, power, spaces).applied(relative)


def scaled_sum(values: AnyArray, axes: tuple[int, ...], factor: Factor) -> AnyArray:
    """``factor · Σ values`` of a floating array, whose plain sum may be too large for it."""
    dtype = values.dtype
    if dtype.char in "dD" and factor.log2 < 0:
        bits = math.prod(values.shape[axis] for axis in axes).bit_length()
        values, factor = values * 2.0**-bits, factor.shifted(bits)
    return rounded(factor.applied(total(values, axes, wide=True)), dtype)


def mean(domain: DomainTuple, values: AnyArray, spaces: Spaces) -> AnyArray:
    """The mean of a floating array over some spaces, weighted where pixel volumes differ."""
    dtype, axes, count = values.dtype, domain.axes_of(spaces), 1.0
    for i in parse_spaces(spaces, len(domain)):
        if getattr(domain[i], "scalar_dvol", 1.0) is None:
            table = _volumes(domain[i], 1)[0]
            values = _times(widened(values), table, domain.shape_along(i))
            count *= float(table.at(-1).val.sum())
        else:
            count *= domain[i].size
    headroom = 2.0 ** -(math.frexp(count)[1] + 1) if dtype.char in "dD" else 1
    sums = total(values if headroom == 1 else values * headroom, axes, wide=True)
    return rounded(sums / (count * headroom), dtype)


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
