"""The conjugate gradient method."""

import copy
import math
from typing import Any, Self

from ...base.checks import check_integer, check_type, describe
from ...base.origin import is_built_in
from ...fields.packing import ComplexResult, Packing
from ..controllers import IterationController
from ..energy import Energy
from ..minimizer import Minimizer
from ..outcomes import note
from ..sharing import borrowed
from ..vectors import zeros_as
from .iteration import Iteration
from .quadratic import QuadraticEnergy


class _Glimpse(Energy):
    """The current state for the library's own controllers, which keep nothing of it."""

    def __init__(self, iteration: Iteration) -> None:
        self._iteration = iteration

    value = property(lambda self: self._iteration.value)
    _last_gain = property(lambda self: self._iteration.gain)
    _gain_bound = property(lambda self: self._iteration.gain_bound)
    gradient_norm = property(lambda self: self._iteration.gradient_norm)
    position = property(lambda self: self._iteration.packing.unpack(self._iteration.x.copy()))
    gradient = property(lambda self: self._iteration.packing.unpack(self._iteration.r.copy()))


def _failure(iteration: Iteration, stepped: bool) -> str | None:
    if not (math.isfinite(iteration.gamma) and math.isfinite(iteration.curvature)):
        return "not_finite"
    return (
        "inversion_failed"
        if iteration.gamma < 0 or (stepped and iteration.curvature <= 0)
        else None
    )


class ConjugateGradient(Minimizer):
    """Minimises a `QuadraticEnergy` whose operator is positive definite.

    Every `nreset` steps the residual is computed afresh, in place of being updated.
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

    def __call__(self, energy: Any, preconditioner: Any = None) -> tuple[Any, int]:
        """Return the final energy and a status. `preconditioner` approximates the inverse."""
        if not hasattr(energy, "at_with_grad"):
            raise TypeError(f"energy must be a QuadraticEnergy, got {describe(energy)}")
        x = energy.position
        if type(energy) is QuadraticEnergy:
            op, b, r = energy.metric, zeros_as(x) if energy._b is None else energy._b, energy._grad
        else:
            op, r = energy.apply_metric, energy.gradient
            b = op(x) - r
        packing = Packing.of(x, b, *([] if r is None else [r]))
        system = op, preconditioner, x, b, r
        with borrowed(self._controller) as controller:
            try:
                return self._solve(energy, Iteration(packing, *system), controller)
            except ComplexResult:
                return self._solve(energy, Iteration(packing.complexified(), *system), controller)

    def _solve(
        self, energy: Any, iteration: Iteration, controller: IterationController
    ) -> tuple[Any, int]:
        packing, glimpse = iteration.packing, _Glimpse(iteration)
        own_energy = type(energy) is QuadraticEnergy

        def current() -> Any:
            if own_energy and is_built_in(type(controller)):
                return glimpse
            snapshot = energy.at_with_grad(glimpse.position, glimpse.gradient)
            if isinstance(snapshot, QuadraticEnergy):
                snapshot._last_gain = iteration.gain
            return snapshot

        def residual_at(x: Any) -> Any:
            return packing.pack(energy.at(packing.unpack(x.copy())).gradient)

        status, steps = controller.start(current()), 0
        while status == controller.CONTINUE:
            if iteration.gamma != 0 and not _failure(iteration, False):
                steps += 1
                iteration.step(steps % self._nreset == 0, None if own_energy else residual_at)
            if failure := _failure(iteration, steps > 0):
                note(failure, "ConjugateGradient")
                status = controller.ERROR
            else:
                exact = iteration.gamma == 0
                status = controller.CONVERGED if exact else controller.check(current())
        return energy.at_with_grad(packing.unpack(iteration.x), packing.unpack(iteration.r)), status
