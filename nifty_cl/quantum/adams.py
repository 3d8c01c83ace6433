"""Blocks of equal Adams steps, for a Hamiltonian that costs more to build than to apply.

They need about half of the times that Runge-Kutta steps need, but only while the solution is
smooth and its own pace, not the highest frequency of H, limits the step. Runge-Kutta steps start
them and take over everywhere else.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from ..arrays import AnyArray
from .matrices import Array, as_reals, counting, from_numbers, identity, working, zeros
from .options import Options
from .runge_kutta import RungeKuttaStepper, Slope

# Row 0 is the state, and the slopes at _PAST times up to the start follow. Each step of the block
# adds two: the slope of the predicted state, and that of the corrected one.
_PAST, _BLOCK = 8, 12
_ROWS = 1 + _PAST + 2 * _BLOCK
# The past times of a block must lie inside the step before it.
_MAX_GROWTH = _BLOCK / (_PAST - 1)
_SAFETY = 0.85
# Blocks that end after fewer than this did not repay their start.
_SHORT_RUN = 3


class _Tables(NamedTuple):
    """Weights of the rows by step in the block, per unit of step size."""

    state: Array
    #: The predictor and the corrector of each step, in turn.
    stages: Array
    errors: Array
    #: By step, then power of the fraction of that step: the state, and its slope.
    dense: Array
    dense_slope: Array
    powers: Array


def _integrated_lagrange_basis(count: int) -> np.ndarray:
    """By power and node, the integrals from 0 for `count` nodes from ``1 - _PAST`` on."""
    nodes, table = np.arange(count) + 1.0 - _PAST, np.zeros((_PAST + 2, _PAST + 1))
    for index, node in enumerate(nodes):
        basis = Polynomial.fromroots(np.delete(nodes, index))
        table[: count + 1, index] = (basis / basis(node)).integ().coef
    return table


@functools.lru_cache(maxsize=16)
def _tables(backend: Any) -> _Tables:
    like = working(AnyArray.full((), 0.0, backend))
    explicit, implicit = (_integrated_lagrange_basis(count) for count in (_PAST, _PAST + 1))
    predictor, local = from_numbers(explicit.sum(axis=0)[:-1], like), from_numbers(implicit, like)
    powers, unit = counting(len(local), like), identity(_ROWS, like)
    corrected = np.concatenate([unit[1 : _PAST + 1], unit[_PAST + 2 :: 2]])
    stages, dense, dense_slope, start = [], [], [], 0 * unit[0]
    for step, predicted in enumerate(unit[_PAST + 1 :: 2]):
        nodes = corrected[step : step + _PAST + 1]
        piece = local[:, :-1] @ nodes[:-1] + local[:, -1:] * predicted
        piece[0] = start
        stages += [start + predictor @ nodes[:-1], piece.sum(axis=0)]
        dense.append(piece)
        dense_slope.append((local * powers[:, None])[1:] @ nodes)
        start = stages[-1]
    # The oldest weight is the error constant of the corrector one order down, the newest that of
    # the predictor. Their ratio turns a correction into the former's error (Milne's device).
    oldest, newest = abs(implicit.sum(axis=0)[[0, -1]]).tolist()
    corrections = np.stack(stages[1::2]) - np.stack(stages[::2])
    # The running sums of equal errors have a norm of sqrt(_BLOCK / 3) times their total.
    errors = corrections.cumsum(axis=0) * (oldest / newest * math.sqrt(3 / _BLOCK))
    return _Tables(
        unit[0], np.stack(stages), errors, np.stack(dense), np.stack(dense_slope), powers
    )


class AdamsStepper(RungeKuttaStepper):
    """A block counts as one step. It evaluates twice at each of its times."""

    def __init__(self, slope: Slope, state: Array, times: np.ndarray, options: Options) -> None:
        super().__init__(slope, state, times, options, rows=_ROWS)
        self._tables = _tables(AnyArray(state).backend)
        self._block_errors = self._tables.errors.astype(self._reals.dtype)
        self._block_stages = zeros((2 * _BLOCK, _ROWS), self._reals)
        self._block = [
            ((row - _PAST + 1) // 2, weights[:row], self._reals[:row], self._rows[row])
            for row, weights in enumerate(self._block_stages, _PAST + 1)
        ]
        self._flat_inner = as_reals(self._inner.reshape(-1))
        # The length of the coming block, or None for a Runge-Kutta step.
        self._planned: float | None = None
        self._blocks_in_run, self._pause, self._steps_to_wait = 0, 1, 1
        self._runge_kutta_step = self.step

    def _attempt(self, time: float, limit: float) -> float:
        if self._planned is None:
            return super()._attempt(time, limit)
        self._start, self._stop = time, min(time + self._planned, limit)
        self._taken = self._stop - time
        spacing = self._taken / _BLOCK
        self._block_stages[...] = self._tables.stages * spacing + self._tables.state
        for count, weights, known, target in self._block:
            weights.dot(known, out=self._flat_inner)
            self._slope(min(time + count * spacing, self._stop), self._inner, target)
        self.nevals += 2 * _BLOCK
        error = float(
            np.linalg.norm((self._block_errors * spacing) @ self._reals) / self._allowed_error()
        )
        if not error <= 1:
            self._end_run(_PAST)
            return time
        self.step = self._taken * _SAFETY * max(error, 1e-30) ** (-1 / (_PAST + 1))
        return self._stop

    def _end_run(self, row_of_slope: int) -> None:
        self._rows[1][...] = self._rows[row_of_slope]
        self._pause = 2 * self._pause if self._blocks_in_run < _SHORT_RUN else 1
        self._planned, self._blocks_in_run, self._steps_to_wait = None, 0, self._pause
        self.step = min(self._runge_kutta_step, self._taken)

    def _piecewise(self, table: Array, offsets: np.ndarray) -> Array:
        position = offsets * (_BLOCK / self._taken)
        steps = np.clip(position.astype(np.int64), 0, _BLOCK - 1)
        fractions = from_numbers(position - steps, self._reals)[:, None, None]
        pieces = table.take(from_numbers(steps, self._reals), axis=0)
        return (fractions ** self._tables.powers[: table.shape[1]] @ pieces)[:, 0]

    def _weights(self, offsets: np.ndarray) -> Array:
        if self._planned is None:
            return super()._weights(offsets)
        change = self._piecewise(self._tables.dense, offsets) * (self._taken / _BLOCK)
        return change + self._tables.state

    def _past_slopes(self, length: float) -> Array:
        """The slopes that a block of `length` needs, from the step that has just been taken."""
        offsets = self._taken - np.arange(_PAST - 1, -1, -1) * (length / _BLOCK)
        if self._planned is None:
            return self._combined(self._slope_weights(offsets))
        return self._combined(self._piecewise(self._tables.dense_slope, offsets))

    def _accept(self) -> None:
        room = min(self._limit(self._stop) - self._stop, _MAX_GROWTH * self._taken)
        if self._planned is None:
            self._runge_kutta_step, self._steps_to_wait = self.step, self._steps_to_wait - 1
            length = min(_MAX_GROWTH * self.step, room)
            if self._steps_to_wait > 0 or length <= self._runge_kutta_step:
                return super()._accept()
        else:
            self._blocks_in_run += 1
            self._final[...], length = self._inner, min(self.step, room)
            if not length or length < min(self._runge_kutta_step, self.times[-1] - self._stop):
                self._rows[0][...] = self._final
                return self._end_run(_ROWS - 1)
        self._reals[1 : _PAST + 1] = self._past_slopes(length)
        self._rows[0][...], self._planned = self._final, length
        return None
