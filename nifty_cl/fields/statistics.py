"""Spreads, whose squares may lie far beyond the range that holds the result."""

import numpy as np

from ..arrays.any_array import AnyArray
from ..arrays.magnitudes import rounded, widened
from ..base.dtypes import inexact, issingleprec
from ..domains.domain_tuple import DomainTuple, Spaces
from . import geometry

_SAFE = 1e100  # Squares of differences between such numbers are normal in float64.
_STEP = 2.0**600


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
