"""The tail ``2 Φ(−a)`` of the standard normal distribution, for any ``a ≥ 0`` on any device."""

import functools
import math
from typing import Any

import numpy as np

from .spline import SplineTable

TWICE_PEAK = math.sqrt(2 / math.pi)  # Twice the density at 0.
_CELLS = 4096


def _compactified(t: np.ndarray) -> np.ndarray:
    """``scaled_tail(a) / t`` with ``t = 1/(1 + a)``, which is smooth from ``t`` = 0 to 1."""
    from scipy.special import erfcx

    return np.concatenate([[TWICE_PEAK], erfcx((1 / t[1:] - 1) / math.sqrt(2)) / t[1:]])


@functools.cache
def tail_table() -> SplineTable:
    """The table that the other functions of this module take."""
    return SplineTable(_compactified, 0, _CELLS, 1 / _CELLS)


def scaled_tail(table: SplineTable, a: Any) -> Any:
    """``2 Φ(−a) · exp(a²/2)``."""
    t = 1 / (1 + a)
    return t * table.value(t)


def tail_position(table: SplineTable, depth: Any) -> Any:
    """The ``a`` at which ``−ln(2 Φ(−a))`` is `depth`."""
    endless = depth == math.inf
    depth = np.where(endless, 0, depth)
    # The function is convex and this start lies above the root, so Newton's method descends to it.
    a = np.sqrt(2 * depth)
    for _ in range(6):
        scaled = scaled_tail(table, a)
        a = abs(a - (a * a / 2 - np.log(scaled) - depth) * scaled / TWICE_PEAK)
    return np.where(endless, math.inf, a)
