"""Norms, whose powers may lie far beyond the range that holds the result."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .magnitudes import widened

if TYPE_CHECKING:
    from .any_array import AnyArray

_SMALLEST_SUM = 1e-290  # Terms that have lost digits cannot matter in a larger sum.


def is_reliable(sum_of_powers: float) -> bool:
    """Whether no term of a sum can have overflowed, or have vanished though it matters."""
    return _SMALLEST_SUM < sum_of_powers < math.inf


def norm(arrays: Sequence["AnyArray"], ord: float | None) -> float:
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
