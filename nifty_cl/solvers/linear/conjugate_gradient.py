"""The conjugate gradient method."""

import copy
from typing import Any, Self

from ...base.checks import check_integer, check_type, describe
from ..controllers import IterationController
from ..minimizer import Minimizer
from .products import FieldMap
from .solve import solve


class ConjugateGradient(Minimizer):
    """Solves ``A x = b`` for a positive definite ``A``, by minimising a `QuadraticEnergy`.

    `controller` decides when to stop. Every `nreset` steps the residual is computed afresh instead
    of being updated.
    """

    def __init__(self, controller: IterationController, nreset: int = 20) -> None:
        self._controller = check_type("controller", controller, IterationController)
        self._nreset = check_integer("nreset", nreset, 1)

    def fork(self) -> Self | None:
        if type(self) is not ConjugateGradient or (controller := self._controller.fork()) is None:
            return None
        other = copy.copy(self)
        other._controller = controller
        return other

    def __call__(self, energy: Any, preconditioner: FieldMap | None = None) -> tuple[Any, int]:
        """Return the final energy and a status. `preconditioner` approximates the inverse."""
        if not hasattr(energy, "at_with_grad"):
            raise TypeError(f"energy must be a QuadraticEnergy, got {describe(energy)}")
        solution = solve(energy, self._controller, preconditioner, self._nreset)
        return solution.energy, solution.status
