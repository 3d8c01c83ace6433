"""A Jacobian held against finite differences."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..base.dtypes import FLOAT64, with_precision
from ..fields.multi_field import arrays_of, from_arrays
from .vectors import (
    epsilon,
    failure,
    field_like,
    is_single,
    noise_like,
    norm,
    require_small,
    vector,
)


class _Slope(NamedTuple):
    values: np.ndarray
    step: float
    rounding: float  # Of the function's values.


class DifferenceCheck:
    """Compares ``jacobian(d)`` with ``(f(x + hd) − f(x − hd)) / 2h``, for host fields.

    One step that agrees is proof enough. No step suits all functions, so a failure needs more:
    differences that agree with each other better than with the Jacobian.
    """

    def __init__(
        self, name: str, function: Callable[[Any], Any], jacobian: Any, x: Any, rtol: float
    ) -> None:
        self._name, self._function, self._jacobian = name, function, jacobian
        self._x, self._rtol = x, rtol
        self._sizes = [values.size for values in arrays_of(x)]
        typical = [norm(v.asnumpy()) / math.sqrt(v.size or 1) or 1.0 for v in arrays_of(x)]
        self._scales = np.repeat(typical, self._sizes)

    def along_noise(self, part: int | None = None) -> None:
        """Check a random direction, in all keys or in the one at position `part`."""
        direction = vector(noise_like(self._x)) * self._scales
        where = ""
        if part is not None:
            direction *= np.repeat(np.arange(len(self._sizes)) == part, self._sizes)
            where = f" for key {self._x.keys()[part]!r}"
        tangent = field_like(self._x, direction)
        with np.errstate(all="ignore"):  # Long steps may leave the function's range.
            self._compare(vector(tangent), vector(self._jacobian(tangent)), where)

    def _slope(self, x: Any, direction: np.ndarray, step: float) -> _Slope | None:
        centre = vector(x)
        try:
            ends = [self._function(field_like(x, centre + h * direction)) for h in (step, -step)]
        except (ValueError, ArithmeticError):
            return None  # The function refuses points this far away; other steps will tell.
        after, before = map(vector, ends)
        slope = (after - before) / (2 * step)
        rounding = 4 * epsilon(x, *ends) * (norm(after) + norm(before))
        return _Slope(slope, step, rounding) if np.all(np.isfinite(slope)) else None

    def _steps(self, x: Any) -> Iterator[float]:
        # A position close to zero says little about the scale on which the function varies.
        longest = min(30, max(-1, -1 - math.floor(math.log10(self._scales.min(initial=1)))))
        return (10.0**power for power in range(longest, -6 if is_single(x) else -13, -1))

    def _compare(self, direction: np.ndarray, claimed: np.ndarray, where: str) -> None:
        x, size = self._x, norm(claimed)

        def agrees(slope: _Slope | None) -> bool:
            return slope is not None and norm(slope.values - claimed) <= self._rtol * size

        if agrees(self._slope(x, direction, 3e-3 if is_single(x) else 3e-6)):
            return
        for model in [x, _in_double(x)] if is_single(x) else [x]:
            slopes = []
            for step in self._steps(model):
                if agrees(slope := self._slope(model, direction, step)):
                    return
                if slope is not None:
                    slopes.append(slope)
        self._judge(slopes, claimed, f"the Jacobian of {self._name}{where}")

    def _judge(self, slopes: list[_Slope], claimed: np.ndarray, name: str) -> None:
        if len(slopes) < 2:
            raise failure("finiteness", f"{name} cannot be checked: no values near loc are finite")
        pairs = list(itertools.pairwise(slopes))
        # Cancellation within the function adds noise, which the shortest steps reveal.
        noise = 2 * max(norm(a.values - b.values) * b.step for a, b in pairs[-4:])
        estimates = [
            (b.values, norm(a.values - b.values) + (b.rounding + noise) / b.step) for a, b in pairs
        ]
        settled = [(slope, doubt) for slope, doubt in estimates if doubt < 0.1 * norm(slope)]
        if settled:
            best, doubt = min(settled, key=lambda estimate: estimate[1] / norm(estimate[0]))
        else:  # The function is flat to rounding.
            best, doubt = min(estimates, key=lambda estimate: estimate[1])
        size = max(norm(claimed), norm(best))
        claim = f"{name} must match finite differences"
        require_small("Jacobian", claim, norm(best - claimed), size, 2 * doubt)


def _in_double(x: Any) -> Any:
    return from_arrays(x.domain, (v.astype(with_precision(v.dtype, FLOAT64)) for v in arrays_of(x)))
