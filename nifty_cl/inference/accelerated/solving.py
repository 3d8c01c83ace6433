"""When a linear solve has come close enough, measured in the posterior's standard deviations.

The energy that CG has yet to gain is half the squared error in those units. No eigenvalue of the
metric is below one, so half the squared residual bounds it. The recent gains alone would not do: a
direction that the data leave open, such as an offset against a zero mode, gains nothing for many
steps, and its error bar would come out as zero.
"""

from ...solvers.controllers import CountingController
from ...solvers.energy import Energy
from ...solvers.vectors import epsilon_of

_MOST_STEPS = 2000
_TOLERANCE_PER_UNKNOWN, _LARGEST_TOLERANCE = 1e-4, 0.25
_SHORTEST_WINDOW = 3
#: The share of its gain that a direction may miss.
ROUGH = 0.02
# A direction that gains this much is followed by another, which can mend it.
_ROUGH_FROM = 5.0
# In last places of the first residual: rounding may keep it from falling further.
_ROUNDING = 1000


def tolerance_for(size: int) -> float:
    """The energy that a solve for `size` unknowns may leave."""
    return min(_TOLERANCE_PER_UNKNOWN * size, _LARGEST_TOLERANCE)


class ErrorController(CountingController):
    """Stops CG once no more than `tolerance` is left to gain.

    With a `share`, a solve that has gained much also stops once its last fifth has added only that.
    """

    def __init__(self, tolerance: float, share: float = 0.0, rough_from: float = _ROUGH_FROM):
        super().__init__(1, _MOST_STEPS, None)
        self._tolerance, self._share, self._rough_from = tolerance, share, rough_from

    def _begin(self, energy: Energy) -> None:
        self._gains: list[float] = []
        self._floor = _ROUNDING * epsilon_of(energy.position) * energy.gradient_norm

    def _passes(self, energy: Energy) -> bool:
        if energy._last_gain is None:
            return False
        (gains := self._gains).append(energy._last_gain)
        recent, whole = sum(gains[-max(_SHORTEST_WINDOW, len(gains) // 5) :]), sum(gains)
        if whole >= self._rough_from and recent <= self._share * whole:
            return True
        bound = 0.5 * energy.gradient_norm**2
        return bound <= self._tolerance or (
            energy.gradient_norm <= self._floor and recent <= self._tolerance
        )
