"""Nonlinear conjugate gradient (Nocedal and Wright, Numerical Optimization, section 5.2)."""

import copy
from typing import Any, Self

from ...base.checks import check_type
from ...fields.multi_field import AnyField
from ..controllers import IterationController
from ..energy import Energy
from ..minimizer import Minimizer
from ..outcomes import note
from ..sharing import borrowed
from ..vectors import real_dot
from .line_search import LineSearch

_HEURISTICS = ("Polak-Ribiere", "Fletcher-Reeves", "Hestenes-Stiefel", "5.49")


class NonlinearCG(Minimizer):
    """The non-linear conjugate gradient minimiser, which needs gradients but no metric.

    It searches along ``p′ = −g′ + β p``, where ``g`` is the gradient, ``p`` the direction, and
    primes mark the new step. With ``y = g′ − g``, `beta_heuristics` chooses ``β``:

    - "Polak-Ribiere": ``max(0, g′·y / g·g)``
    - "Fletcher-Reeves": ``g′·g′ / g·g``
    - "Hestenes-Stiefel": ``max(0, g′·y / y·p)``
    - "5.49", the equation's number in Nocedal and Wright: ``g′·g′ / y·p``

    A line search that fails ends the run with ``ERROR``.
    """

    def __init__(
        self, controller: IterationController, beta_heuristics: str = "Polak-Ribiere"
    ) -> None:
        if beta_heuristics not in _HEURISTICS:
            raise ValueError(
                f"beta_heuristics must be one of {_HEURISTICS}, got {beta_heuristics!r}"
            )
        self._controller = check_type("controller", controller, IterationController)
        self._heuristic = beta_heuristics
        self._line_searcher = LineSearch(c2=0.1)

    def _beta(self, old: Any, new: AnyField, direction: AnyField) -> float:
        if self._heuristic == "Fletcher-Reeves":
            return real_dot(new, new) / real_dot(old, old)
        change = new - old
        if self._heuristic == "Polak-Ribiere":
            return max(0.0, real_dot(new, change) / real_dot(old, old))
        if self._heuristic == "Hestenes-Stiefel":
            return max(0.0, real_dot(new, change) / real_dot(change, direction))
        return real_dot(new, new) / real_dot(change, direction)

    def __call__(self, energy: Energy) -> tuple[Any, int]:  # type: ignore[override]
        """Minimise from `energy`. Returns the last energy, and ``CONVERGED`` or ``ERROR``."""
        search = self._line_searcher.perform_line_search
        with borrowed(self._controller) as controller:
            status = controller.start(energy)
            old_value = old_gradient = direction = None
            while status == IterationController.CONTINUE:
                if energy.gradient_norm == 0:
                    return energy, IterationController.CONVERGED
                gradient = energy.gradient
                if direction is None:
                    direction = -gradient
                else:
                    direction = direction * self._beta(old_gradient, gradient, direction) - gradient
                found, success = search(energy, direction, old_value)
                if not success:
                    note("failed", "NonlinearCG's line search")
                    best = found if found.value <= energy.value else energy
                    return best, IterationController.ERROR
                energy, old_value, old_gradient = found, energy.value, gradient
                status = controller.check(energy)
            return energy, status

    def fork(self) -> Self | None:
        """Return an independent copy for use in another thread; see `Minimizer.fork`."""
        controller = self._controller.fork()
        if controller is None or type(self) is not NonlinearCG:
            return None
        twin = copy.copy(self)
        twin._controller = controller
        return twin
