"""Means and variances that can be merged, for fields, arrays and numbers."""

from typing import Any

import numpy as np

from ...fields.multi_field import MultiField

Moments = tuple[int, Any, Any]  # The count, the mean, and the sum of |x − mean|².


def as_inexact(value: Any) -> Any:
    """Turn integers and truth values into floats: sums of them overflow, or mean "or"."""
    if isinstance(value, MultiField):
        return MultiField._wrap(value.domain, tuple(map(as_inexact, value.values())))
    dtype = getattr(value, "dtype", None)
    return value.astype(np.float64) if dtype is not None and dtype.kind in "biu" else value


def _squared(value: Any) -> Any:
    return (value.conjugate() * value).real


def moments_of(value: Any) -> Moments:
    """The moments of one value."""
    value = as_inexact(value)
    return 1, value, (0.0 * value).real ** 2


def merged(left: Moments, right: Moments) -> Moments:
    """The moments of two sets together. Deviations are summed, so a large mean costs no digits."""
    (n_left, mean_left, spread_left), (n_right, mean_right, spread_right) = left, right
    count, gap = n_left + n_right, mean_right - mean_left
    spread = spread_left + spread_right + _squared(gap) * (n_left * n_right / count)
    return count, mean_left + gap * (n_right / count), spread


def mean_and_variance(moments: Moments) -> tuple[Any, Any]:
    """The mean and the variance with n − 1; that of a single value is zero."""
    count, mean, spread = moments
    return mean, spread / max(count - 1, 1)
