"""A search of the whole run for the pulses and switches of a Hamiltonian.

Error control cannot see a pulse that no step samples, and steps grow long where H is idle. The
search follows a few real numbers that change whenever H does, and takes no step.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..base.log import logger
from .matrices import Array, counting, two_norm

GOLDEN = (math.sqrt(5) - 1) / 2
_GLANCES = 8
# A cell is halved if its middle lies off the line between its ends by this share of the change.
_BENT = 0.1
# Changes below this share of a signal's range are left to the error control of the steps.
_FAINT = 1e-6
# Pieces below this share of the run are gaps that rounding leaves between two pulses.
_SLIVER = 1e-12


class Signal(NamedTuple):
    """Real numbers that follow a Hamiltonian."""

    #: Their values by time, then number.
    sample: Callable[[list[float]], np.ndarray]
    #: The change that rounding alone may cause, beside that of the values themselves.
    noise: float
    #: Into how many cells a search first divides the run.
    cells: int


def coefficient_signal(coefficients: Callable[[list[float]], np.ndarray]) -> Signal:
    """The signal of a list of terms."""
    return Signal(lambda times: (coefficients(times) * (1 - GOLDEN * 1j)).real, 0.0, 2048)


def product_signal(apply: Callable[[float, Array], Array], ket: Array, start: float) -> Signal:
    """The signal ``Re <u|H(t) - H(start)|v>`` of a function, for irregular u and v like `ket`."""
    squares = (counting(ket.size, ket).reshape(ket.shape) + 1) ** 2
    u, v = (np.exp(2j * math.pi * (squares * step % 1)) for step in (GOLDEN, math.sqrt(2)))
    u, v = u.astype(ket.dtype), v.astype(ket.dtype)
    first = apply(start, v).copy()

    def sample(times: list[float]) -> np.ndarray:
        return np.array([[float(np.vdot(u, apply(t, v) - first).real)] for t in times])

    return Signal(sample, 8 * float(np.finfo(ket.dtype).eps) * two_norm(first), 1024)


def _sampled(signal: Signal, times: np.ndarray) -> np.ndarray:
    """NaN stands for a pole, which is for the steps to report."""
    try:
        with np.errstate(all="ignore"):
            values = signal.sample(times.tolist())
    except ZeroDivisionError:
        if len(times) == 1:
            return np.full((1, 1), math.nan)
        parts = [_sampled(signal, half) for half in np.array_split(times, 2)]
        width = max(part.shape[1] for part in parts)
        return np.concatenate([np.broadcast_to(part, (len(part), width)) for part in parts])
    return np.where(np.isfinite(values), values, math.nan)


def _irregular(times: np.ndarray, count: int) -> np.ndarray:
    """One time in each of `count` equal parts of the run, in step with no periodic drive."""
    index = np.arange(count)
    shares = (index + 0.25 + 0.5 * ((index + 1) ** 2 * GOLDEN % 1)) / count
    return times[0] + (times[-1] - times[0]) * shares


def idles(signal: Signal, times: np.ndarray) -> bool:
    """Whether a few samples show the same value twice, as between pulses."""
    values = np.sort(_sampled(signal, _irregular(times, _GLANCES)), axis=0)
    return bool(np.any(np.diff(values, axis=0) <= signal.noise + 1e-12 * abs(values).max(axis=0)))


class Survey:
    """Samples of a signal, which are refined until more of them show nothing new.

    With `warn`, it says so if its samples run out before that.
    """

    def __init__(self, signal: Signal, times: np.ndarray, warn: bool) -> None:
        self._signal, span = signal, float(times[-1] - times[0])
        self._shortest = 1e-24 * span
        self._times = np.union1d(times, _irregular(times, signal.cells).clip(*times[[0, -1]]))
        self._values = _sampled(signal, self._times)
        self._most = 256 * signal.cells + 2 * len(times)
        gap, turns, widest_skipped = span / signal.cells, -1, 0.0
        self._measure()
        while turns != len(self.turns) or 2 * gap > self._shortest_piece(span):
            if len(self._times) >= self._most:
                if warn:
                    logger.warning(
                        f"H(t) was searched for pulses every {gap:.3g} in time, and may have"
                        " shorter ones. Set options['max_step'], or ['dt'], below their length."
                    )
                break
            turns = len(self.turns)
            self._refine(np.flatnonzero(np.diff(self._times) > widest_skipped))
            self._measure()
            gap, widest_skipped = gap / 2, gap / 4

    def _measure(self) -> None:
        times, values = self._times, self._values
        top, bottom = np.fmax.reduce(values), np.fmin.reduce(values)
        self._range = top - bottom
        rounding = 16 * math.ulp(1.0) * np.maximum(top, -bottom)
        self._floor = _FAINT * self._range + self._signal.noise + rounding
        changes = np.diff(values, axis=0)
        clear = abs(changes) > self._floor
        self._is_switch = clear.any(axis=1) & ~self._divisible(times[:-1], times[1:])
        #: Rows of the last time before a switch and the first after it.
        self.switches = np.stack([times[:-1], times[1:]], axis=1)[self._is_switch]
        turns = []
        for change, moves in zip(changes.T, clear.T):
            cells = np.flatnonzero(moves)
            turns.append(times[cells[:-1][np.diff(change[cells] > 0)] + 1])
        #: The times of the peaks and troughs.
        self.turns = np.unique(np.concatenate(turns))

    def _divisible(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        middles = (starts + stops) / 2
        return (starts < middles) & (middles < stops) & (stops - starts > self._shortest)

    def _shortest_piece(self, span: float) -> float:
        lengths = np.diff(np.r_[self._times[0], self.switches[:, 1]])
        return float(lengths.min(initial=math.inf, where=lengths > _SLIVER * span))

    def _refine(self, cells: np.ndarray) -> None:
        """Sample the middles of these cells, and go on in the halves of those that are bent."""
        times, values, count = [self._times], [self._values], len(self._times)
        starts, stops = self._times[cells], self._times[cells + 1]
        before, after = self._values[cells], self._values[cells + 1]
        while count < 2 * self._most and (divisible := self._divisible(starts, stops)).any():
            starts, stops, before, after = (a[divisible] for a in (starts, stops, before, after))
            middles = (starts + stops) / 2
            found = np.broadcast_to(_sampled(self._signal, middles), before.shape)
            times.append(middles)
            values.append(found)
            count += len(middles)
            rises = np.stack([found - before, after - found])
            sizes = abs(rises).sum(axis=0)
            bent = abs(rises[0] - rises[1]) > 2 * _BENT * sizes
            # The first samples may all have missed the pulses, and then tell nothing of the range.
            floor = np.fmax(self._floor, _FAINT * np.fmax.reduce(sizes))
            halves = (bent & (abs(rises) > floor)).any(axis=2).ravel()
            starts, stops = np.r_[starts, middles][halves], np.r_[middles, stops][halves]
            before, after = np.r_[before, found][halves], np.r_[found, after][halves]
        order = np.argsort(merged := np.concatenate(times))
        self._times, self._values = merged[order], np.concatenate(values)[order]

    def stops(self) -> list[tuple[float, float]]:
        """In order, where a step must end, and where the next one starts."""
        # A ramp that leaves a plateau has a corner there, for which steps underrate their error.
        is_flat = abs(np.diff(self._values, axis=0)) <= self._signal.noise
        corners = self._times[1:-1][np.diff(is_flat, axis=0).any(axis=1)]
        peaks = np.setdiff1d(np.r_[self.turns, corners], self.switches).tolist()
        return sorted([*map(tuple, self.switches.tolist()), *zip(peaks, peaks)])

    def paces(self, edges: np.ndarray) -> np.ndarray:
        """Between each two `edges`, the steepest slope of a signal over its range, bar switches."""
        changes = abs(np.diff(self._values, axis=0))
        shares = np.zeros_like(changes)
        np.divide(changes, self._range, out=shares, where=changes > 100 * self._floor)
        slopes = shares.max(axis=1) * ~self._is_switch / np.diff(self._times)
        paces = np.zeros(len(edges) - 1)
        np.maximum.at(paces, edges.searchsorted(self._times[:-1], "right") - 1, slopes)
        return paces
