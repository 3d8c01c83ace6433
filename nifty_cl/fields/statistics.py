"""Spreads and norms, whose squares may lie far beyond the range that holds the result."""

import math
from collections.abc import Sequence

import numpy as np

from ..arrays.any_array import AnyArray
from ..arrays.magnitudes import rounded, widened
from ..base.dtypes import inexact, issingleprec
from ..domains.domain_tuple import DomainTuple, Spaces
from . import geometry

_SAFE = 1e100  # Squares of differences between such numbers are normal in float64.
_STEP = 2.0**600
_SMALLEST_SUM = 1e-290  # Terms that have lost digits cannot matter in a larger sum.


def _safe_unit(values: AnyArray, axes: tuple[int, ...]) -> AnyArray:
    """A power of two for each reduction. It stays on the device."""
    peak = AnyArray(np.max(abs(values), axis=axes))
    return np.where(peak > _SAFE, _STEP, np.where(peak < 1 / _SAFE, 1 / _STEP, 1.0))


def spread(domain: DomainTuple, values: AnyArray, spaces: Spaces, squared: bool) -> AnyArray:
    """The standard deviation over some spaces or, if `squared`, the variance."""
    dtype, values = inexact(values.dtype), widened(values)
    unit = None
    if values.size and not issingleprec(dtype):
        unit = _safe_unit(values, domain.axes_of(spaces))
        values = values / geometry.spread(unit, domain, spaces)
    deviation = values - geometry.spread(geometry.mean(domain, values, spaces), domain, spaces)
    variance = geometry.mean(domain, (deviation.conjugate() * deviation).real, spaces)
    result = variance if squared else np.sqrt(variance)
    if unit is not None:
        result = result * unit * unit if squared else result * unit
    return rounded(result, dtype)


def is_reliable(sum_of_powers: float) -> bool:
    """Whether no term of a sum can have overflowed, or have vanished though it matters."""
    return _SMALLEST_SUM < sum_of_powers < math.inf


def norm(arrays: Sequence[AnyArray], ord: float | None) -> float:
    """``(Σ |x|^ord)^(1/ord)`` over all entries of the arrays."""
    ord = 2 if ord is None else ord
    sizes = [abs(widened(array)) for array in arrays if array.size]
    if ord == 0 or not sizes:
        return np.float64(sum(float((size != 0).sum()) for size in sizes))

    def powers(unit: float) -> float:
        scaled = sizes if unit == 1 else (size / unit for size in sizes)
        return np.float64(sum(float((size**ord).sum()) for size in scaled))

    extreme = np.max if ord > 0 else np.min
    with np.errstate(all="ignore"):
        if not math.isinf(ord) and is_reliable(plain := powers(1)):
            return plain ** (1 / ord)
        leading = extreme([float(extreme(size)) for size in sizes])
        if math.isinf(ord) or not 0 < leading < math.inf:
            return np.float64(leading)
        return leading * powers(float(leading)) ** (1 / ord)
