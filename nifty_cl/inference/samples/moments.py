"""Means and variances that can be merged, for fields, arrays and numbers."""

import math
from typing import Any

import numpy as np

from ...base.masks import with_nan_for_masked
from ...fields.running import as_inexact, each_array, in_double, rounded_if_held

__all__ = [
    "as_inexact",
    "mean_and_std",
    "mean_and_variance",
    "merged",
    "merged_roots",
    "moments_of",
]

#: The count, the mean, and in double precision the sum of |x − mean|², or its root.
Moments = tuple[int, Any, Any]


def _squared(value: Any) -> Any:
    return (value.conjugate() * value).real


def moments_of(value: Any) -> Moments:
    """The moments of one value."""
    if isinstance(value, np.ma.MaskedArray):  # Merging would lose the mask.
        value = with_nan_for_masked(value)
    value = as_inexact(value)
    return 1, value, in_double((0.0 * value).real) ** 2


def _mean_and_gap(left: Moments, right: Moments) -> tuple[int, Any, Any]:
    count, gap = left[0] + right[0], in_double(right[1]) - left[1]
    mean = left[1] + gap * (right[0] / count)
    return count, each_array(_settled, mean, left[1], right[1]), gap


def _settled(mean: Any, left: Any, right: Any) -> Any:
    """The mean in the dtype of its two parts. Beside an infinity, their sum is the right one."""
    if not hasattr(left, "dtype") or not hasattr(right, "dtype"):
        return mean if np.isfinite(left) else left + right
    with np.errstate(all="ignore"):
        mean = np.where(np.isfinite(left), mean, left + right)
    mean = mean.astype(np.result_type(left.dtype, right.dtype), copy=False)
    return mean[()] if isinstance(left, np.generic) else mean


def merged(left: Moments, right: Moments) -> Moments:
    """The moments of two sets together. Deviations are summed, so a large mean costs no digits."""
    count, mean, gap = _mean_and_gap(left, right)
    return count, mean, left[2] + right[2] + _squared(gap) * (left[0] * right[0] / count)


def mean_and_variance(moments: Moments) -> tuple[Any, Any]:
    """The mean and the variance with n − 1; that of a single value is zero.

    A variance that single precision cannot hold stays in double precision.
    """
    count, mean, spread = moments
    return mean, rounded_if_held(spread / max(count - 1, 1), mean)


def merged_roots(left: Moments, right: Moments) -> Moments:
    """`merged` for `mean_and_std`. It forms no square, which even float64 may not hold."""
    count, mean, gap = _mean_and_gap(left, right)
    between = abs(gap) * math.sqrt(left[0] * right[0] / count)
    return count, mean, each_array(np.hypot, each_array(np.hypot, left[2], right[2]), between)


def mean_and_std(moments: Moments) -> tuple[Any, Any]:
    """The mean and the standard deviation with n − 1, from the result of `merged_roots`."""
    count, mean, root = moments
    return mean, rounded_if_held(root / math.sqrt(max(count - 1, 1)), mean)
