"""Bending a residual, so that it moves the data as much as its linear approximation does."""

import math
from typing import NamedTuple

import numpy as np

from ...algebra.linear_operator import LinearOperator
from ...fields.multi_field import AnyField, MultiField
from ...solvers.linear.solve import from_zero, solve
from ...solvers.vectors import real_dot
from .solving import ROUGH, ErrorController
from .systems import AmplitudeSystem, System

_HALVINGS = 3


class Bending(NamedTuple):
    """How far to bend."""

    #: Until the squared non-linearity is below this share of the squared linear change of the data.
    tolerance: float
    steps: int
    #: The bending is undone if it leaves more than this share of that non-linearity.
    most_left: float = math.inf


class Bent(NamedTuple):
    """A residual after `bent`."""

    residual: MultiField
    #: Its squared non-linearity, as a share of the squared linear change of the data.
    error: float
    #: Whether more steps would have bent it further.
    is_unfinished: bool = False


class _Trial(NamedTuple):
    residual: MultiField
    #: The left side of the equation, and its square under the preconditioner.
    gap: AnyField
    merit: float
    #: How far it is from the start, and its data from where they should be, both squared.
    mismatch: float


def bent(
    system: System | AmplitudeSystem,
    preconditioner: LinearOperator,
    start: MultiField,
    bending: Bending,
) -> Bent:
    """Solve geoVI's equation ``H (r − start) + Jᴴ D(r) = 0``, or keep `start` if that is close.

    The steps use ``H⁻¹``. Newton's method on the squared equation would have the square of the
    metric's condition.
    """
    objective = system.remainder()

    def tried(residual: MultiField) -> _Trial:
        with np.errstate(all="ignore"):
            found = objective.linearize(y := system.mean + residual)
            gap = pull = found.gradient - y
            mismatch = found.value - 1
            if residual is not start:
                gap = gap + system.metric(change := residual - start)
                mismatch += real_dot(change, gap + pull)
            return _Trial(residual, gap, real_dot(gap, preconditioner(gap)), mismatch)

    best = first = tried(start)
    linear = max(real_dot(start, system.metric(start) - start), 0) + 1
    if not bending.tolerance * linear < first.mismatch < math.inf:
        return Bent(start, first.mismatch / linear)
    goal, length = first.merit * bending.tolerance * linear / first.mismatch, 1.0
    is_unfinished = False
    for _ in range(bending.steps):
        problem = from_zero(system.metric, -best.gap)
        step = solve(problem, ErrorController(0, ROUGH, 0), preconditioner).x
        for _ in range(_HALVINGS + 1):
            if (trial := tried(best.residual + length * step)).merit < best.merit:
                break
            length /= 2
        else:
            break
        # The secant along this step tells how long the next should be.
        before, after = real_dot(step, best.gap), real_dot(step, trial.gap)
        length *= float(np.clip(before / (before - after), 0.25, 4)) if after > before else 1
        if (best := trial).merit <= goal:
            break
    else:
        is_unfinished = True
    if not best.mismatch <= bending.most_left * first.mismatch:
        return Bent(start, first.mismatch / linear)
    return Bent(best.residual, best.mismatch / linear, is_unfinished)
