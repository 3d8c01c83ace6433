"""Solvers for a posterior's metric, which can tell a plateau from convergence.

Data of very different weights make conjugate gradient gain in bursts, with steps in between that
gain next to nothing. No eigenvalue of such a metric is below 1, which bounds the gain to come.
"""

import math

from ..fields.packing import Packing
from .controllers import AbsDeltaEnergyController, GradientNormController, IterationController
from .descent.line_search import LineSearch, rounding_of
from .descent.newton import NewtonCG
from .energy import Energy
from .linear.solve import Result, Solution, from_zero, solve
from .outcomes import collect, note

# Solves that have converged end with bounds of up to about 10, a few times their true error.
_HARMLESS_BOUND = 20.0
# A loose tolerance also leaves much to gain, but in proportion to the last step.
_MOST_STEPS_WORTH = 1e4
_MOST_EXTRA_STEPS = 200


def _harmless_for_the_mean(energy: Energy) -> float:
    """New samples alone change the energy by about the root of the number of unknowns."""
    return max(_HARMLESS_BOUND, math.sqrt(energy.position.size))


class SamplingController(AbsDeltaEnergyController):
    """Counts a small change of energy only once little can be left to gain."""

    def _passes(self, energy: Energy) -> bool:
        return super()._passes(energy) and (energy._gain_bound or 0.0) <= _HARMLESS_BOUND


def note_unfinished_sample(solution: Solution) -> None:
    """Report a solve that met its controller's tolerance far from the solution."""
    statistics, size = solution.statistics, Packing.of(solution.x).size
    in_proportion = min(_MOST_STEPS_WORTH * (statistics.last_gain or 0.0), size)
    is_far = (statistics.gain_bound or 0.0) > max(_HARMLESS_BOUND, in_proportion)
    if is_far and solution.result is Result.CONVERGED:
        note("unfinished", "ConjugateGradient")


class _DirectionController(IterationController):
    """Stops with `usual`. If the gain is below `small` by then, it goes on until little is left."""

    def __init__(self, usual: IterationController, small: float, harmless: float) -> None:
        self._usual, self._small, self._harmless = usual, small, harmless

    def start(self, energy: Energy) -> int:
        self._extra_steps = 0
        return self._usual.start(energy)

    def check(self, energy: Energy) -> int:
        is_small = -energy.value < self._small
        if not self._extra_steps:
            status = self._usual.check(energy)
            if status != self.CONVERGED or not is_small:
                return status
        if (energy._gain_bound or 0.0) <= self._harmless:
            return self.CONVERGED
        self._extra_steps += 1
        if self._extra_steps <= _MOST_EXTRA_STEPS:
            return self.CONTINUE
        if is_small:
            note("unfinished", "NewtonCG")
        return self.CONVERGED


class MeanNewtonCG(NewtonCG):
    """Ends once two steps in a row gain less than `tolerance`, unless CG was on a plateau."""

    def __init__(self, tolerance: float, iteration_limit: int) -> None:
        super().__init__(AbsDeltaEnergyController(tolerance, 2, iteration_limit))
        self._tolerance = tolerance

    def _inner_controller(self, energy: Energy, old_value: float | None) -> IterationController:
        may_be_last = old_value is not None and old_value - energy.value < self._tolerance
        # Any step is the last if its gain is lost to rounding.
        small = self._tolerance * (1 if may_be_last else 0.01)
        usual = super()._inner_controller(energy, old_value)
        return _DirectionController(usual, small, _harmless_for_the_mean(energy))


def note_missed_gain(energy: Energy) -> None:
    """Report a supposed minimum from which one careful Newton step still gains what matters."""
    harmless = _harmless_for_the_mean(energy)
    if not harmless < 0.5 * energy.gradient_norm**2 < math.inf or (metric := energy.metric) is None:
        return
    with collect():
        thorough = _DirectionController(
            GradientNormController(iteration_limit=1), math.inf, harmless
        )
        solution = solve(from_zero(metric, -energy.gradient), thorough)
        if solution.has_failed or -solution.energy.value <= harmless:
            return
        end, _ = LineSearch(1.0).perform_line_search(energy, solution.x)
    if energy.value - end.value > harmless:
        note("missed_gain")


def note_coarse_energy(energy: Energy) -> None:
    """Report an energy that is so large that rounding hides changes which matter."""
    if math.inf > rounding_of(energy) > _harmless_for_the_mean(energy):
        note("coarse_energy")
