"""The loop that all descent methods share, and its simplest use."""

import copy
import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

from ...base.checks import check_type, describe
from ...base.origin import is_built_in
from ..controllers import IterationController
from ..energy import Energy
from ..minimizer import Minimizer
from ..outcomes import note
from ..sharing import borrowed
from .line_search import LineSearch


class DescentMinimizer(Minimizer):
    """The base class of minimisers that repeatedly choose a direction and search along it.

    `controller` decides when to stop, and `line_searcher` defaults to ``LineSearch()``. A subclass
    defines `get_descent_direction`, and `reset` if it remembers earlier steps.
    """

    def __init__(
        self, controller: IterationController, line_searcher: LineSearch | None = None
    ) -> None:
        self._controller = check_type("controller", controller, IterationController)
        self.line_searcher = LineSearch() if line_searcher is None else line_searcher
        if not hasattr(self.line_searcher, "perform_line_search"):
            raise TypeError(f"line_searcher must be a LineSearch, got {describe(line_searcher)}")

    def __call__(self, energy: Energy) -> tuple[Any, int]:  # type: ignore[override]
        """Minimise from `energy`. Returns the last energy, and ``CONVERGED`` or ``ERROR``."""
        with borrowed(self) as own, borrowed(self._controller) as controller, own._one_run():
            if own is not self:
                own.reset()
            old_value, status = None, controller.start(energy)
            while status == IterationController.CONTINUE:
                if energy.gradient_norm == 0:
                    return energy, IterationController.CONVERGED
                if not math.isfinite(energy.gradient_norm) or math.isnan(value := energy.value):
                    note("not_finite", type(self).__name__)
                    return energy, IterationController.ERROR
                found, success = own._step(energy, old_value)
                if not success:
                    own.reset()
                if found.value > value:
                    note("energy_increased", type(self).__name__)
                    return energy, IterationController.ERROR
                if found.value == value:
                    note("stalled", type(self).__name__)
                    return found, IterationController.CONVERGED
                energy, old_value = found, value
                status = controller.check(energy)
            return energy, status

    def _one_run(self) -> AbstractContextManager[None]:
        """What a method that remembers its steps does before and after a run."""
        return nullcontext()

    def _step(self, energy: Energy, old_value: float | None) -> tuple[Energy, bool]:
        """The next energy, and whether the line search succeeded."""
        return self.line_searcher.perform_line_search(
            energy=energy, pk=self.get_descent_direction(energy, old_value), f_k_minus_1=old_value
        )

    def reset(self) -> None:
        """Forget earlier steps. Called when a line search fails."""

    def get_descent_direction(self, energy: Energy, old_value: float | None = None) -> Any:
        """The direction to search from `energy`. `old_value` is the energy one step earlier."""
        raise NotImplementedError(f"{type(self).__name__} must define get_descent_direction")

    def fork(self) -> Self | None:
        """Return an independent copy for use in another thread; see `Minimizer.fork`."""
        built_in = is_built_in(type(self))
        controller = self._controller.fork()
        if not built_in or controller is None or type(self.line_searcher) is not LineSearch:
            return None
        twin = copy.copy(self)
        twin._controller = controller
        twin.reset()
        return twin


class SteepestDescent(DescentMinimizer):
    """Minimises an energy by searching along its negative gradient."""

    def get_descent_direction(self, energy: Energy, _: float | None = None) -> Any:
        return -energy.gradient
