"""The one linear solve, by conjugate gradient."""

import enum
import math
from typing import NamedTuple

from ...algebra.linear_operator import LinearOperator
from ...arrays.any_array import AnyArray
from ...base.origin import is_built_in
from ...fields.arithmetic import floating
from ...fields.multi_field import AnyField
from ...fields.packing import ComplexResult, Packing
from ..controllers import IterationController
from ..energy import Energy
from ..outcomes import note
from ..sharing import borrowed
from ..vectors import zeros_as
from .iteration import Iteration
from .products import FieldMap
from .quadratic import QuadraticEnergy


class Result(enum.Enum):
    """Why a solve ended."""

    CONVERGED = enum.auto()
    ITERATION_LIMIT = enum.auto()
    NOT_FINITE = enum.auto()
    NOT_POSITIVE_DEFINITE = enum.auto()
    #: The controller returned neither ``CONTINUE`` nor ``CONVERGED``.
    ABORTED = enum.auto()


class Statistics(NamedTuple):
    """The steps of a solve, and where they led."""

    steps: int
    residual_norm: float
    #: By how much the last step lowered the energy.
    last_gain: float | None
    #: The most that further steps could gain, if no eigenvalue is below 1. None with a
    #: preconditioner.
    gain_bound: float | None


class Solution(NamedTuple):
    """The end of a solve. `status` says what `result` does, in the terms of a controller."""

    energy: QuadraticEnergy
    result: Result
    status: int
    statistics: Statistics

    @property
    def x(self) -> AnyField:
        return self.energy.position

    @property
    def has_failed(self) -> bool:
        return self.result not in (Result.CONVERGED, Result.ITERATION_LIMIT)


class _IterationView(Energy):
    """The current state for the library's own controllers, which keep nothing of it."""

    def __init__(self, iteration: Iteration) -> None:
        self._iteration = iteration

    value = property(lambda self: self._iteration.value)
    _last_gain = property(lambda self: self._iteration.gain)
    _gain_bound = property(lambda self: self._iteration.gain_bound)
    gradient_norm = property(lambda self: self._iteration.gradient_norm)
    position = property(lambda self: self._iteration.packing.unpack(self._iteration.x.copy()))
    gradient = property(lambda self: self._iteration.packing.unpack(self._iteration.r.copy()))


def from_zero(op: LinearOperator, b: AnyField) -> QuadraticEnergy:
    """The system ``op(x) = b``, with the start ``x = 0``."""
    b = floating(b)
    return QuadraticEnergy(zeros_as(b), op, b, _grad=-b)


def solve(
    system: QuadraticEnergy,
    controller: IterationController,
    preconditioner: FieldMap | None = None,
    nreset: int = 20,
) -> Solution:
    """Minimise `system` from its position. `preconditioner` approximates the inverse.

    Every `nreset` steps the residual is computed afresh, in place of being updated.
    """
    x = system.position
    if type(system) is QuadraticEnergy:
        op, b, r = system.metric, zeros_as(x) if system._b is None else system._b, system._grad
    else:
        op, r = system.apply_metric, system.gradient
        b = op(x) - r
    packing = Packing.of(x, b, *([] if r is None else [r]))
    start = op, preconditioner, x, b, r
    with borrowed(controller) as own:
        try:
            return _iterate(system, Iteration(packing, *start), own, nreset)
        except ComplexResult:
            return _iterate(system, Iteration(packing.complexified(), *start), own, nreset)


def _failure(iteration: Iteration, stepped: bool) -> Result | None:
    if not (math.isfinite(iteration.gamma) and math.isfinite(iteration.curvature)):
        return Result.NOT_FINITE
    if iteration.gamma < 0 or (stepped and iteration.curvature <= 0):
        return Result.NOT_POSITIVE_DEFINITE
    return None


def _iterate(
    system: QuadraticEnergy, iteration: Iteration, controller: IterationController, nreset: int
) -> Solution:
    packing, view = iteration.packing, _IterationView(iteration)
    own_energy = type(system) is QuadraticEnergy
    is_unobserved = own_energy and is_built_in(type(controller))

    def current() -> Energy:
        if is_unobserved:
            return view
        snapshot = system.at_with_grad(view.position, view.gradient)
        if isinstance(snapshot, QuadraticEnergy):
            snapshot._last_gain = iteration.gain
        return snapshot

    def residual_at(x: AnyArray) -> AnyArray:
        return packing.pack(system.at(packing.unpack(x.copy())).gradient)

    status, steps, result = controller.start(current()), 0, None
    while status == controller.CONTINUE:
        if iteration.gamma != 0 and not _failure(iteration, False):
            steps += 1
            iteration.step(steps % nreset == 0, None if own_energy else residual_at)
        if result := _failure(iteration, steps > 0):
            kind = "not_finite" if result is Result.NOT_FINITE else "inversion_failed"
            note(kind, "ConjugateGradient")
            status = controller.ERROR
        else:
            status = controller.CONVERGED if iteration.gamma == 0 else controller.check(current())
    if status == controller.CONVERGED:
        result = Result.ITERATION_LIMIT if controller._stopped_at_limit else Result.CONVERGED
    end = system.at_with_grad(*map(packing.unpack, iteration.results()))
    statistics = Statistics(steps, iteration.gradient_norm, iteration.gain, iteration.gain_bound)
    return Solution(end, result or Result.ABORTED, status, statistics)
