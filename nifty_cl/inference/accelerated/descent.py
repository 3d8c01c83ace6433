"""Moving the mean with the metric at the anchor, which costs one product for all samples."""

from typing import Any

from ...algebra.linear_operator import LinearOperator
from ...fields.multi_field import AnyField, arrays_of
from ...solvers.controllers import AbsDeltaEnergyController
from ...solvers.descent.newton import Newton
from ...solvers.energy import Energy
from ...solvers.linear.solve import from_zero, solve
from ...solvers.vectors import real_dot
from .solving import ErrorController

# How far a single parameter may move in the first step, in standard deviations of its prior.
_FIRST_RADIUS = 2.0
#: Keys up to this size count as single parameters.
FEW_ENTRIES = 16
_WELL_PREDICTED, _BADLY_PREDICTED = 0.75, 0.25
_MOST_MISSES = 3


class _Adjusted(Energy):
    """An energy plus a term that its metric leaves out."""

    def __init__(self, inner: Energy, term: float, gradient: AnyField) -> None:
        self._value, self._gradient = inner.value + term, inner.gradient + gradient
        self._inner = inner
        self._position, self._preconditioner = inner.position, inner._preconditioner

    value = property(lambda self: self._value)
    gradient = property(lambda self: self._gradient)
    metric = property(lambda self: self._inner.metric)


class Stiffened(_Adjusted):
    """An energy plus ``½ Σ stiffness · x²``."""

    def __init__(self, inner: Energy, stiffness: AnyField) -> None:
        self._stiffness, force = stiffness, stiffness * inner.position
        super().__init__(inner, real_dot(force, inner.position) / 2, force)

    def at(self, position: AnyField) -> "Stiffened":
        return Stiffened(self._inner.at(position), self._stiffness)


class Tilted(_Adjusted):
    """An energy plus `slope` times the distance from `origin`."""

    def __init__(self, inner: Energy, slope: AnyField, origin: AnyField) -> None:
        self._slope, self._origin = slope, origin
        super().__init__(inner, real_dot(slope, inner.position - origin), slope)

    def at(self, position: AnyField) -> "Tilted":
        return Tilted(self._inner.at(position), self._slope, self._origin)


class _Progress(AbsDeltaEnergyController):
    """A small gain does not count after a step that was cut."""

    is_cut = is_misled = False

    def _passes(self, energy: Energy) -> bool:
        return (super()._passes(energy) and not self.is_cut) or self.is_misled


class AnchoredNewton(Newton):
    """L-BFGS whose first guess of the Hessian is `metric`, within a trust region.

    Without a metric it takes the energy's own, which is Newton's method. `inner` stops CG. It ends
    once a step gains less than `tolerance`, or once `metric` has misled it three times.
    """

    def __init__(
        self,
        metric: LinearOperator | None,
        preconditioner: LinearOperator | None,
        inner: ErrorController,
        tolerance: float,
        steps: int,
    ) -> None:
        self._inner = inner
        self._progress = _Progress(tolerance, 1, steps)
        super().__init__(self._progress)
        self._metric, self._preconditioner, self._tolerance = metric, preconditioner, tolerance
        self._pairs: list[tuple[Any, Any, float]] = []
        self._radius, self._promise, self._misses = _FIRST_RADIUS, 0.0, 0

    @property
    def is_misled(self) -> bool:
        """Whether the samples' curvature is far from that at the anchor."""
        return self._metric is not None and self._misses >= _MOST_MISSES

    def get_descent_direction(self, energy: Energy, _: float | None = None) -> Any:
        source, weights = -energy.gradient, []
        for step, change, curvature in reversed(self._pairs):
            weights.append(real_dot(step, source) / curvature)
            source = source - change * weights[-1]
        system = from_zero(self._metric or energy.metric, source)
        direction = solve(system, self._inner, self._preconditioner).x
        for step, change, curvature in self._pairs:
            direction = direction + step * (weights.pop() - real_dot(change, direction) / curvature)
        few = (part for part in arrays_of(direction) if 0 < part.size <= FEW_ENTRIES)
        longest = max((part.norm(float("inf")) for part in few), default=0.0)
        self._progress.is_cut = longest > self._radius
        length = self._radius / max(longest, self._radius)
        self._promise = -real_dot(energy.gradient, direction) * (length - length**2 / 2)
        return direction * length

    def _step(self, energy: Energy, old_value: float | None) -> tuple[Energy, bool]:
        found, success = super()._step(energy, old_value)
        gain = energy.value - found.value
        if self._progress.is_cut and gain > _WELL_PREDICTED * self._promise:
            self._radius *= 4
        self._misses += gain < _BADLY_PREDICTED * self._promise > self._tolerance
        self._progress.is_misled = self.is_misled
        step, change = found.position - energy.position, found.gradient - energy.gradient
        if self._metric is not None and (curvature := real_dot(step, change)) > 0:
            self._pairs.append((step, change, curvature))
        return found, success
