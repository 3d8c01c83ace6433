"""The strong Wolfe search (Nocedal and Wright, Numerical Optimization, algorithms 3.5, 3.6)."""

import functools
import math
import sys
from typing import Any, NamedTuple

import numpy as np

from ...base.checks import check_integer, check_real
from ...fields.multi_field import AnyField
from ..energy import Energy
from ..outcomes import note
from ..vectors import epsilon_of

# Beyond this, interpolation overflows, so the search backs off as it does from infinity.
_HUGE_ENERGY = 1e100
# After this many halvings without a value, the search backs off faster and faster.
_PLAIN_HALVINGS = 40
# The share of the bracket, at each end, in which an interpolated step is not trusted.
_CUBIC_MARGIN, _QUADRATIC_MARGIN = 0.2, 0.1


class LineEnergy:
    """An energy along a line: ``φ(t) = E(x + (t − offset) · line_direction)``.

    `energy` is the energy at ``x``, and `line_position` is ``t``.
    """

    def __init__(
        self, line_position: float, energy: Energy, line_direction: AnyField, offset: float = 0.0
    ) -> None:
        self._step, self._direction = float(line_position), line_direction
        distance = self._step - float(offset)
        if distance:
            shift = line_direction if distance == 1 else line_direction * distance
            energy = energy.at(energy.position + shift)
        self._energy = energy

    def at(self, line_position: float) -> "LineEnergy":
        """The same line at another ``t``."""
        return LineEnergy(line_position, self._energy, self._direction, self._step)

    @property
    def energy(self) -> Any:
        """The energy at this point."""
        return self._energy

    @functools.cached_property
    def value(self) -> float:
        """``φ(t)``."""
        return float(self._energy.value)

    @functools.cached_property
    def directional_derivative(self) -> float:
        """``φ′(t)``."""
        return float(self._energy.gradient.s_vdot(self._direction).real)


class _Point(NamedTuple):
    """What is remembered of a trial. Its energy would hold on to linearisations."""

    step: float
    value: float
    slope: float = math.nan


def tried(origin: LineEnergy, step: float) -> tuple[LineEnergy, float]:
    """The trial at `step` and its value, or `origin` and infinity where there is no value."""
    # A trial may overflow. The search deals with that, so NumPy need not warn.
    quiet = {kind: "ignore" for kind, action in np.geterr().items() if action == "warn"}
    try:
        with np.errstate(**quiet):
            trial = origin.at(step)
            value = trial.value
    except FloatingPointError:
        return origin, math.inf
    return (trial, value) if math.isfinite(value) else (origin, math.inf)


def rounding_of(energy: Energy) -> float:
    """A low estimate of a value's error: that of its terms averages out in their float64 sum."""
    position = energy.position
    relative = epsilon_of(position) / math.sqrt(position.size)
    return max(relative, sys.float_info.epsilon) * abs(float(energy.value))


def _excess(low: _Point, other: _Point) -> float:
    """``B + A h`` for a cubic ``φ(low) + slope h + B h² + A h³`` that passes through `other`."""
    width = other.step - low.step
    return ((other.value - low.value) / width - low.slope) / width


def _quadratic_minimum(low: _Point, high: _Point) -> float:
    curvature = _excess(low, high)
    return low.step - low.slope / (2 * curvature) if curvature else math.nan


def _cubic_minimum(low: _Point, high: _Point, third: _Point) -> float:
    if third.step in (low.step, high.step):
        return math.nan
    cubic = (_excess(low, high) - _excess(low, third)) / (high.step - third.step)
    square = _excess(low, high) - cubic * (high.step - low.step)
    discriminant = square * square - 3 * cubic * low.slope
    if not 0 <= discriminant < math.inf:
        return math.nan
    root = math.sqrt(discriminant)
    # Of the two forms of this root, take the one that does not cancel.
    if square > 0:
        return low.step - low.slope / (square + root)
    return low.step + (root - square) / (3 * cubic) if cubic else math.nan


def _interpolated(low: _Point, high: _Point, third: _Point | None) -> float:
    """The next step inside a bracket: a cubic's minimum, else a parabola's, else the middle."""
    width = high.step - low.step
    left, right = sorted((low.step, high.step))

    def trusted(step: float, margin: float) -> bool:
        return left + margin * width <= step <= right - margin * width

    if third is not None and trusted(step := _cubic_minimum(low, high, third), _CUBIC_MARGIN):
        return step
    if trusted(step := _quadratic_minimum(low, high), _QUADRATIC_MARGIN):
        return step
    return low.step + width / 2


class LineSearch:
    """Finds how far to go along a direction, so that the strong Wolfe conditions hold.

    If ``φ(t)`` is the energy after a step ``t``, these are ``φ(t) ≤ φ(0) + c1 t φ′(0)`` and
    ``|φ′(t)| ≤ c2 |φ′(0)|``. The step doubles, at most `max_iterations` times, until an interval
    contains such a point. Up to `max_zoom_iterations` interpolations then narrow the interval. The
    search shortens steps whose energy is not finite, and stays below `max_step_size` and the
    energy's `longest_step`.

    The first step that is tried is `preferred_initial_step_size`, which is 1 for Newton methods.
    Without it, the first try aims to lower the energy as much as the previous step did, or else
    moves by a distance of 1.
    """

    def __init__(
        self,
        preferred_initial_step_size: float | None = None,
        c1: float = 1e-4,
        c2: float = 0.9,
        max_step_size: float = 1e30,
        max_iterations: int = 100,
        max_zoom_iterations: int = 100,
    ) -> None:
        if preferred_initial_step_size is not None:
            check_real("preferred_initial_step_size", preferred_initial_step_size, positive=True)
        if max_step_size != math.inf:
            check_real("max_step_size", max_step_size, positive=True)
        self.preferred_initial_step_size = preferred_initial_step_size
        self.c1 = check_real("c1", c1, signed=False)
        self.c2 = check_real("c2", c2, positive=True)
        self.max_step_size = max_step_size
        self.max_iterations = check_integer("max_iterations", max_iterations, 1)
        self.max_zoom_iterations = check_integer("max_zoom_iterations", max_zoom_iterations, 1)

    def perform_line_search(
        self, energy: Energy, pk: AnyField, f_k_minus_1: float | None = None
    ) -> tuple[Any, bool]:
        """Search from the position of `energy` along the direction `pk`.

        `f_k_minus_1` is the energy's value one step earlier. It returns the energy where the search
        ended, and whether both Wolfe conditions hold there.
        """
        origin = LineEnergy(0.0, energy, pk)
        longest = energy.longest_step(pk)
        longest = self.max_step_size if longest is None else min(longest, self.max_step_size)
        slope = origin.directional_derivative
        if not -math.inf < slope < 0:
            if slope:
                note("not_descent" if math.isfinite(slope) else "not_finite", "LineSearch")
            return energy, False
        step = min(self._first_step(origin, pk, f_k_minus_1), 0.99 * longest)
        found, success = self._bracket(origin, float(step), longest) if step else (origin, False)
        return found.energy, success

    def _first_step(
        self, origin: LineEnergy, direction: AnyField, old_value: float | None
    ) -> float:
        if self.preferred_initial_step_size is not None:
            return self.preferred_initial_step_size
        if old_value is None:
            return 1 / direction.norm()
        # Equation 3.60 of the book, with its factor that lets the unit step be tried in the end.
        step = 1.01 * 2 * (origin.value - old_value) / origin.directional_derivative
        return step if 0 <= step < 1 else 1.0

    def _decreases(self, origin: LineEnergy, step: float, value: float) -> bool:
        return value <= origin.value + self.c1 * step * origin.directional_derivative

    def _tried(self, origin: LineEnergy, step: float, best: float) -> tuple[LineEnergy, float]:
        """`tried`, where a step that would be taken has no value unless its slope is finite too."""
        trial, value = tried(origin, step)
        promising = value < best and self._decreases(origin, step, value)
        if promising and not math.isfinite(trial.directional_derivative):
            return origin, math.inf
        return trial, value

    def _is_flat(self, origin: LineEnergy, slope: float) -> bool:
        return abs(slope) <= -self.c2 * origin.directional_derivative

    def _bracket(self, origin: LineEnergy, step: float, longest: float) -> tuple[LineEnergy, bool]:
        last = _Point(0.0, origin.value, origin.directional_derivative)
        for count in range(self.max_iterations):
            trial = origin  # Frees the previous trial before the next is built.
            trial, value = self._tried(origin, step, last.value)
            if abs(value) > _HUGE_ENERGY:
                hurry = 1 if last.step else 2.0 ** min(_PLAIN_HALVINGS - count, 0)
                trial, step = origin, (last.step + hurry * step) / 2
                continue
            if not self._decreases(origin, step, value) or (count and value >= last.value):
                del trial
                return self._zoom(origin, last, _Point(step, value))
            here = _Point(step, value, trial.directional_derivative)
            if self._is_flat(origin, here.slope):
                return trial, True
            if here.slope >= 0:
                del trial
                return self._zoom(origin, here, last)
            last, step = here, 2 * step
            if step >= longest:
                note("step_limit", "LineSearch")
                return trial, False
        note("line_search_limit", "LineSearch")
        return trial, False

    def _zoom(self, origin: LineEnergy, low: _Point, high: _Point) -> tuple[LineEnergy, bool]:
        """Narrow a bracket. `low` is its best point, and its slope points to `high`."""
        resolution = rounding_of(origin.energy) / abs(origin.directional_derivative)
        dropped, trial = None, origin
        for count in range(self.max_zoom_iterations):
            step = _interpolated(low, high, dropped) if low.step != high.step else low.step
            if step in (low.step, high.step) or (count and abs(high.step - low.step) < resolution):
                # Rounding hides whatever is left to gain.
                return (trial if low.step else origin), False
            trial = origin
            trial, value = self._tried(origin, step, low.value)
            if not self._decreases(origin, step, value) or value >= low.value:
                dropped, high = high, _Point(step, value)
                continue
            here = _Point(step, value, trial.directional_derivative)
            if self._is_flat(origin, here.slope):
                return trial, True
            if here.slope * (high.step - low.step) >= 0:
                dropped, high, low = high, low, here
            else:
                dropped, low = low, here
        note("line_search_limit", "LineSearch")
        return trial, False
