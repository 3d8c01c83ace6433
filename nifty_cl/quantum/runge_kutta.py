"""Dormand and Prince's scheme of order 8, with dense output, for ``dy/dt = A(t) y``."""

import bisect
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..arrays import AnyArray
from .coefficient_fit import WIDEST_GAP, CoefficientFit
from .matrices import Array, as_reals, from_numbers, working, zeros
from .options import Options
from .stepping import Stepper

# Writes A(t) y to its third argument.
Slope = Callable[[float, Array, Array], object]

# Row 0 is the state and row i the slope of stage i. Stage 13 is the end of the step, and the
# stages after it serve dense output alone.
_END, _ROWS = 13, 17
_SAFETY, _MIN_GROWTH, _MAX_GROWTH = 0.9, 0.2, 6.0
_GROSS_ERROR = 1e3
# In steps, between two stages that count in the error estimate.
_WIDEST_STAGE_GAP = 0.27


class _Tableau(NamedTuple):
    """Weights of the rows per unit of step size, and `state`, which selects row 0."""

    nodes: list[float]
    state: Array
    stages: Array
    errors: Array
    dense: Array
    rising: Array
    falling: Array


@functools.lru_cache(maxsize=16)
def _tableau(backend: Any) -> _Tableau:
    from scipy.integrate import DOP853

    unit, stages = np.eye(_ROWS), np.zeros((_ROWS, _ROWS))
    stages[1:_END, 1:_END], stages[_END, 1:_END] = DOP853.A, DOP853.B
    stages[_END + 1 :, 1:] = DOP853.A_EXTRA
    errors = np.pad([DOP853.E5, 0.1 * DOP853.E3], ((0, 0), (1, 0)))
    change = stages[_END]
    hermite = [change, unit[1] - change, 2 * change - unit[1] - unit[_END]]
    dense = np.vstack([*hermite, np.pad(DOP853.D, ((0, 0), (1, 0)))])
    # Row i of `dense` goes with x**rising[i] * (1 - x)**falling[i] at the fraction x of a step.
    index = np.arange(len(dense), dtype=np.float64)
    tables = unit[0], stages, errors, dense, index // 2 + 1, (index + 1) // 2
    like = working(AnyArray.full((), 0.0, backend))
    nodes = [0.0, *DOP853.C.tolist(), 1.0, *DOP853.C_EXTRA.tolist()]
    return _Tableau(nodes, *(from_numbers(table, like) for table in tables))


class RungeKuttaStepper(Stepper):
    """Twelve evaluations per step, and three more for a step that passes a saved time.

    Given the `fit` of the coefficients in `A`, steps end at their switches.
    """

    def __init__(
        self,
        slope: Slope,
        state: Array,
        times: np.ndarray,
        options: Options,
        fit: CoefficientFit | None = None,
        rows: int = _ROWS,
    ) -> None:
        super().__init__(state, rows, times, options)
        self._fit, self.blind_share = fit, _WIDEST_STAGE_GAP if fit is None else WIDEST_GAP
        self._slope, self._tableau = slope, _tableau(AnyArray(state).backend)
        self._errors = self._tableau.errors.astype(self._reals.dtype)
        self._highest_term = self._tableau.dense[-1].astype(self._reals.dtype)
        self._earlier = [self._reals[:stage] for stage in range(_ROWS)]
        self._stages = zeros((_ROWS, _ROWS), self._reals)
        self._stage_weights = [self._stages[stage, :stage] for stage in range(_ROWS)]
        self._inner, self._final = zeros(state.shape, state), zeros(state.shape, state)
        self._rejected = False
        slope(float(times[0]), self._rows[0], self._rows[1])
        self.nevals += 1
        self.step = 0.1 * self._first_step(self._rows[1])

    def _evaluate(self, stages: range, state: Array) -> None:
        flat = as_reals(state.reshape(-1))
        for stage in stages:
            self._stage_weights[stage].dot(self._earlier[stage], out=flat)
            time = min(self._start + self._tableau.nodes[stage] * self._taken, self._last)
            self._slope(time, state, self._rows[stage])
        self.nevals += len(stages)

    def _attempt(self, time: float, limit: float) -> float:
        self._start = time
        self._stop = self._last = min(time + self.step, limit)
        if self._fit is not None:
            if (window := self._fit.window(time, self._stop)) is None:
                self.step = 0.0
                return time
            self._stop, self._last = window.stop, window.last
        self._taken, self._has_dense_stages = self._stop - time, False
        self._stages[...] = self._tableau.stages * self._taken + self._tableau.state
        self._evaluate(range(2, _END + 1), self._final)
        estimates = (self._errors * self._taken) @ self._earlier[_END + 1]
        fifth, third = np.linalg.norm(estimates[0]), np.linalg.norm(estimates[1])
        estimate = fifth * (fifth / (np.hypot(fifth, third) + self._tiny))
        saves = self._time_list[bisect.bisect(self._time_list, time)] <= self._stop
        if saves and self._fit is None:
            # A pulse that only the stages of dense output meet shows in its highest term.
            self._complete_stages()
            highest = np.linalg.norm((self._highest_term * self._taken) @ self._reals[:_ROWS])
            estimate = np.maximum(estimate, highest * self._rtol**0.75)
        error = float(estimate / self._allowed_error())
        growth = _SAFETY * max(error, 1e-30) ** (-1 / 8) if math.isfinite(error) else 0.0
        most = 1.0 if self._rejected else _MAX_GROWTH
        # A step that was cut short and has almost no error says nothing about the next.
        least = self.step if growth > _MAX_GROWTH else _MIN_GROWTH * self._taken
        self.step = max(self._taken * min(growth, most), least)
        self._rejected, self._startled = not error <= 1, error > _GROSS_ERROR
        return time if self._rejected else self._stop

    def _complete_stages(self) -> None:
        if not self._has_dense_stages:
            self._evaluate(range(_END + 1, _ROWS), self._inner)
            self._has_dense_stages = True

    def _dense_fractions(self, offsets: np.ndarray) -> Array:
        """Complete the stages of dense output, and return `offsets` in steps, as a column."""
        self._complete_stages()
        return from_numbers(offsets / self._taken, self._reals)[:, None]

    def _slope_weights(self, offsets: np.ndarray) -> Array:
        """The derivative of `_weights`."""
        x, up, down = self._dense_fractions(offsets), self._tableau.rising, self._tableau.falling
        basis = up * x ** (up - 1) * (1 - x) ** down - down * x**up * (1 - x) ** abs(down - 1)
        return basis @ self._tableau.dense

    def _weights(self, offsets: np.ndarray) -> Array:
        tableau, fraction = self._tableau, self._dense_fractions(offsets)
        basis = fraction**tableau.rising * (1 - fraction) ** tableau.falling
        return (basis * self._taken) @ tableau.dense + tableau.state

    def _accept(self) -> None:
        self._rows[0][...] = self._final
        if self._last == self._stop:
            self._rows[1][...] = self._rows[_END]
        else:
            self._resume(self._stop)

    def _resume(self, time: float) -> None:
        self._slope(time, self._rows[0], self._rows[1])
        self.nevals += 1
