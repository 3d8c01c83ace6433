"""Whether repeated calls differ by more than the rounding of sums in a varying order.

Such rounding scatters, and its size follows from the terms of the sums. A state drifts or jumps.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..fields.multi_field import arrays_of
from .vectors import epsilon, failure, field_like, norm, require_small, vector

_CALLS, _WATCHED_PIXELS = 48, 4096
# Scatter never carries a value as far as this many of its largest steps.
_TREND = 16
# In rounding errors: the scatter of sums whose terms the operator hides.
_HIDDEN_SUMS = 100
# Cancellation leaves values on a coarse lattice. They scatter over at most this many of its sites.
_LATTICE_SITES = 300
# The share of the checker's tolerance that scatter may always take.
_SHARE_OF_TOLERANCE = 1e-4


def _parts(x: Any) -> list[np.ndarray]:
    """The real numbers of each key, in double precision."""
    arrays = (values.asnumpy().ravel() for values in arrays_of(x))
    return [a.astype(complex if a.dtype.kind == "c" else float).view(float) for a in arrays]


def _is_cancellation(series: np.ndarray, rounding: float) -> bool:
    """Whether values by call, then pixel, hop about a coarse lattice, and in no short cycle."""
    if any(np.array_equal(series[period:], series[:-period]) for period in range(1, 9)):
        return False
    series = series[:, np.ptp(series, axis=0) > 0]
    steps, gaps = np.diff(series, axis=0), np.diff(np.sort(series, axis=0), axis=0)
    spacing = gaps.min(axis=0, initial=np.inf, where=gaps > 0)
    hops = (steps > 0).any(axis=0) & (steps < 0).any(axis=0)
    coarse = spacing > np.maximum(gaps.sum(axis=0) / _LATTICE_SITES, 2 * rounding * abs(series[0]))
    return bool(np.mean(hops & coarse) >= 0.5)


class Repeats:
    """Later results of ``function(x)``, held against the `first`."""

    def __init__(
        self,
        name: str,
        function: Callable[[Any], Any],
        x: Any,
        first: Any,
        rtol: float,
        atol: float,
    ) -> None:
        self._name, self._function, self._x, self._first = name, function, x, first
        self._rtol, self._atol = rtol, atol
        self._scatter = 0.0

    def scatter_of(self, *results: Any) -> float:
        """How far rounding took later results from the first, if that is among `results`."""
        return self._scatter if any(result is self._first for result in results) else 0.0

    def check(self, again: Any = None) -> None:
        """Judge a further result; by default a new one. Only a difference costs more calls."""
        again = self._function(self._x) if again is None else again
        start, latest = _parts(self._first), _parts(again)
        if all(map(np.array_equal, start, latest)):
            return
        distances = [norm(b - a) for a, b in zip(start, latest)]
        watched = [np.argsort(-abs(b - a))[:_WATCHED_PIXELS] for a, b in zip(start, latest)]
        history: list[list[np.ndarray]] = [[] for _ in start]
        for _ in range(_CALLS):
            for key, values in enumerate(_parts(self._function(self._x))):
                distances[key] = float(np.maximum(distances[key], norm(values - start[key])))
                history[key].append(values[watched[key]])
        for values, size, distance, rows in zip(
            arrays_of(self._first), self._sizes_of_terms(start), distances, history
        ):
            rounding = max(epsilon(self._x), float(np.finfo(np.result_type(values.dtype, 1.0)).eps))
            self._judge(np.array(rows), distance, size, rounding, values.size)
        self._scatter = max(self._scatter, math.hypot(*distances))

    def _sizes_of_terms(self, start: list[np.ndarray]) -> list[float]:
        """For each key, the norm that the result would have if nothing in it cancelled."""
        sizes, x, rng = [norm(part) for part in start], self._x, np.random.default_rng(0)
        step = math.sqrt(epsilon(x))
        for _ in range(4):
            near = field_like(x, vector(x) * (1 + step * rng.standard_normal(x.size)))
            near = near.at(arrays_of(x)[0].backend) if arrays_of(x) else near
            # The function may refuse a point beside the edge of its range.
            with contextlib.suppress(ValueError, ArithmeticError), np.errstate(all="ignore"):
                slopes = [norm(b - a) / step for a, b in zip(start, _parts(self._function(near)))]
                sizes = [max(s, t) if math.isfinite(t) else s for s, t in zip(sizes, slopes)]
        return sizes

    def _judge(
        self, series: np.ndarray, distance: float, size: float, rounding: float, pixels: int
    ) -> None:
        claim = f"repeated calls of {self._name} must give the same up to rounding"
        travelled = abs(series[-1] - series[0])
        if np.any(travelled > _TREND * abs(np.diff(series, axis=0)).max(axis=0)):
            raise failure(
                "repeatability",
                f"{claim}, but they drift by {norm(travelled):.3g} in {_CALLS} calls, at a size of"
                f" {size:.3g}",
            )
        terms = max(self._x.size, pixels)
        share = rounding * max(_HIDDEN_SUMS, 4 * math.sqrt(terms))
        cancels = _is_cancellation(series, rounding)
        share = max(share, self._rtol * (1 if cancels else _SHARE_OF_TOLERANCE))
        allowed = share * size + self._atol * math.sqrt(pixels)
        require_small("repeatability", claim, distance, size, allowed)
