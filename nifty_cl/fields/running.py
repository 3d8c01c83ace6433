"""What running statistics need of their values, which may be fields, arrays or numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays.any_array import AnyArray
from ..arrays.magnitudes import Extent, rounded, widened
from ..base.dtypes import inexact, issingleprec
from .arithmetic import FieldArithmetic
from .multi_field import arrays_of, from_arrays


def each_array(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply a function of arrays to fields, key by key, or to arrays and numbers as they are."""
    if not isinstance(first, FieldArithmetic):
        return function(first, *others)
    return from_arrays(first.domain, map(function, *map(arrays_of, (first, *others))))  # type: ignore[attr-defined]


def as_inexact(value: Any) -> Any:
    """Turn integers and truth values into floats: sums of them overflow, or mean "or"."""

    def converted(x: Any) -> Any:
        return x.astype(inexact(x.dtype), copy=False) if hasattr(x, "dtype") else x

    return each_array(converted, value)


def in_double(value: Any) -> Any:
    """A value in double precision, which holds any square or sum of single ones."""
    return each_array(lambda x: widened(x) if hasattr(x, "dtype") else x, value)


def rounded_if_held(wide: Any, model: Any) -> Any:
    """`wide` in the precision of `model`, unless that would turn entries into 0 or infinity."""

    def fitted(x: Any, like: Any) -> Any:
        if not (hasattr(like, "dtype") and issingleprec(like.dtype)):
            return x
        with np.errstate(invalid="ignore"):
            is_held = Extent.of_array(AnyArray(x)).fits(like.dtype)
        return rounded(x, like.dtype) if is_held else x

    return each_array(fitted, wide, model)
