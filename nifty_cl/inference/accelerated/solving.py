"""When a linear solve has come close enough, measured in the posterior's standard deviations."""

from ...solvers.controllers import CountingController
from ...solvers.energy import Energy

_MOST_STEPS = 1000
# The error of each unknown, as a share of its variance, and the most for all of them together.
_ERROR_PER_UNKNOWN, _LARGEST_TOLERANCE = 1e-5, 10.0
_SHORTEST_WINDOW = 3
# The preconditioned residual only estimates the error, so it gets some room.
_ROOM = 10


def tolerance_for(size: int) -> float:
    """The energy that a solve for `size` unknowns may leave: half its squared error."""
    return min(_ERROR_PER_UNKNOWN * size, _LARGEST_TOLERANCE)


class ErrorController(CountingController):
    """Stops CG once its error in the metric's norm is small.

    That error is the sum of all gains to come, for which those of the last fifth of the steps
    stand in (Hestenes and Stiefel, 1952). The residual must agree, or this is only a plateau. It
    allows `tolerance`, or `share` of all that was gained if that is more.
    """

    def __init__(self, tolerance: float, share: float = 0.0, limit: int = _MOST_STEPS) -> None:
        super().__init__(1, limit, None)
        self._tolerance, self._share = tolerance, share

    def _begin(self, energy: Energy) -> None:
        self._gains: list[float] = []

    def _passes(self, energy: Energy) -> bool:
        if energy._last_gain is None:
            return False
        gains = self._gains
        gains.append(energy._last_gain)
        allowed = max(self._tolerance, self._share * sum(gains))
        window = max(_SHORTEST_WINDOW, len(gains) // 5)
        left = energy._gain_estimate or 0.0
        return left <= 1e-6 * allowed or (
            sum(gains[-window:]) <= allowed and left <= _ROOM * allowed
        )
