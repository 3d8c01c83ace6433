"""The loop that drives an adaptive scheme for a linear equation through the saved times."""

import bisect
import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from .coefficient_fit import CoefficientFit
from .matrices import Array, as_reals, two_norm, zeros
from .options import Options
from .progress import Progress
from .survey import Signal, Survey, idles

_BLOCK_BYTES = 1 << 22
# A step that falls this far below the longest one has met something that others may have missed.
_SUDDEN = 1 / 32

# Where steps must end, and where the next ones start. None if nobody has looked.
Stops = list[tuple[float, float]] | None
Solution = TypeVar("Solution")


class _SuddenChangeError(Exception):
    """The steps have met a switch or a narrow pulse, and were given no stops."""


def minding_pulses(
    solve: Callable[[Stops], Solution], signal: Signal | None, times: np.ndarray, options: Options
) -> Solution:
    """Call `solve`. At any sign of pulses, search the run for all of them and start again."""
    if signal is None or len(times) == 1:
        return solve([])
    if not idles(signal, times):
        with contextlib.suppress(_SuddenChangeError):
            return solve(None)
    return solve(Survey(signal, times, warn=not options.max_step).stops())


class Stepper(ABC):
    """A scheme whose state and stages are the rows of one matrix, the state first.

    Any combination of them is then one real matrix product. The equation is linear, so the scheme
    follows the state divided by its initial norm, which keeps tolerances free of units.
    """

    #: The size of the next attempt.
    step: float
    #: The longest stretch in which a step does not sample the equation, as a share of the step.
    #: None if the equation does not depend on time.
    blind_share: float | None = None
    _fit: CoefficientFit | None = None
    #: Whether the last attempt erred far more than a smooth equation lets it.
    _startled = False

    def __init__(self, state: Array, rows: int, times: np.ndarray, options: Options) -> None:
        self.times, self.options = times, options
        self.nsteps = self.nevals = 0
        self._span = float(times[-1] - times[0])
        self._time_list: list[float] = times.tolist()
        self._rtol, self._atol = options.tolerances(state.dtype)
        self._initial, self._norm = state, two_norm(state) or 1.0
        stack = zeros((rows, *state.shape), state)
        stack[0] = state / self._norm
        self._rows, self._reals = list(stack), as_reals(stack.reshape(rows, -1))
        self._tiny = float(np.finfo(state.dtype).tiny)
        self._stops: list[tuple[float, float]] = []  # The next one is last.

    @abstractmethod
    def _attempt(self, time: float, limit: float) -> float:
        """Try a step that ends by `limit`. Return its end, or `time` if it failed."""

    @abstractmethod
    def _weights(self, offsets: np.ndarray) -> Array:
        """The weights of the rows in the states at `offsets` after the start of this step."""

    @abstractmethod
    def _accept(self) -> None:
        """Make the end of this step the start of the next."""

    def _resume(self, time: float) -> None:  # noqa: B027
        """Forget what was known of the equation before a switch just before `time`."""

    def _allowed_error(self) -> Array:
        """The tolerance for this step, on the device."""
        state = self._reals[0]
        return self._rtol * np.sqrt(state.dot(state)) + max(self._atol, self._tiny)

    def _first_step(self, slope: Array) -> float:
        """The time in which the state changes by about its own size."""
        rate = two_norm(slope)
        return 1 / rate if 1 < rate * self._span < math.inf else self._span

    def _combined(self, weights: Array) -> Array:
        """Weighted sums of the first rows, as reals."""
        return weights.astype(self._reals.dtype) @ self._reals[: weights.shape[-1]]

    def _states(self, offsets: np.ndarray) -> Array:
        reals = self._combined(self._weights(offsets) * self._norm)
        return reals.view(self._initial.dtype).reshape(-1, *self._initial.shape)

    def _check_can_go_on(self, name: str, time: float) -> None:
        if self.step < 8 * math.ulp(max(abs(time), self._span)):
            raise RuntimeError(
                f"{name}: the step size collapsed to {self.step:.3g} at t = {time:.15g}. Check"
                " that H is finite and has no singularity there, or loosen options['rtol']"
            )
        if self.nsteps >= self.options.max_steps:
            raise RuntimeError(
                f"{name}: options['max_steps'] = {self.nsteps} steps reached only t = {time:.6g}"
                f" of {self.times[-1]:.6g}, with a step size of {self.step:.3g}. Raise it, or"
                " remove the fastest frequencies, for instance in a rotating frame"
            )

    def _limit(self, time: float) -> float:
        """The latest end of a step from `time`, by default such that it samples each interval."""
        times = self._time_list
        end = self._stops[-1][0] if self._stops else times[-1]
        limit = min(end, time + (self.options.max_step or math.inf))
        if self.options.max_step or self.blind_share is None:
            return limit
        # A step either stops before an interval or is short beside it.
        for index in range(bisect.bisect(times, time), len(times)):
            start, stop = times[index - 1], times[index]
            if start >= limit:
                break
            limit = min(limit, max(start, time + (stop - start) / self.blind_share))
        return limit

    def run(self, name: str, save: Callable[[Array], None], stops: Stops, copies: int = 1) -> None:
        """Solve, and hand the states at the times after the first, in blocks, to `save`.

        `copies` is how many arrays of a block's size `save` makes.
        """
        times, longest = self.times, self.options.max_step or math.inf
        time, end, saved = float(times[0]), float(times[-1]), 1
        block = max(1, _BLOCK_BYTES // (copies * self._initial.nbytes))
        self._stops = [(last, first if first < end else last) for last, first in stops or []][::-1]
        sudden = 0.0
        with Progress(name, self.options.progress) as progress:
            while time < end:
                if self._stops and time >= self._stops[-1][0]:
                    # The two sides of a switch are neighbouring floats.
                    if (first := self._stops.pop()[1]) > time:
                        self._resume(time := first)
                    continue
                self.step = min(self.step, longest)
                self._check_can_go_on(name, time)
                self.nsteps += 1
                limit = self._limit(time)
                with np.errstate(over="ignore", invalid="ignore"):  # A long attempt may overflow.
                    reached = self._attempt(time, limit)
                if stops is None:
                    length = reached - time if time < reached < limit else self.step
                    met_switch = self._fit is not None and self._fit.met_switch
                    if length < sudden or met_switch or (sudden and self._startled):
                        raise _SuddenChangeError(f"{name}: H changes suddenly at t = {time}")
                    sudden = max(sudden, _SUDDEN * (reached - time))
                if reached == time:
                    continue
                passed = bisect.bisect(self._time_list, reached)
                for first in range(saved, passed, block):
                    save(self._states(times[first : min(first + block, passed)] - time))
                self._accept()
                progress.show(1 - (end - reached) / self._span)
                time, saved = reached, passed
