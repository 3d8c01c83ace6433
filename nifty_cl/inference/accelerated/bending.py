"""Bending a residual, so that it moves the data as much as its linear approximation does."""

from typing import Any, NamedTuple

import numpy as np

from ...algebra.linear_operator import LinearOperator
from ...fields.multi_field import MultiField
from ...solvers.linear.solve import from_zero, solve
from ...solvers.vectors import real_dot
from .solving import ROUGH, ErrorController
from .systems import AmplitudeSystem, System

_HALVINGS = 3


class Bending(NamedTuple):
    """How far to bend: until the squared non-linearity is below `tolerance` of the linear part."""

    tolerance: float
    steps: int


def bent(
    system: System | AmplitudeSystem,
    preconditioner: LinearOperator,
    start: MultiField,
    bending: Bending,
) -> MultiField:
    """Solve geoVI's equation ``H (r − start) + Jᴴ D(r) = 0``, or return `start` if that is close.

    The steps use ``H⁻¹``. Newton's method on the squared equation would have the square of the
    metric's condition.
    """
    objective = system.remainder()

    def state(residual: MultiField) -> tuple[float, Any, float]:
        with np.errstate(all="ignore"):
            found = objective.linearize(system.mean + residual)
            gap = found.gradient
            gap = gap if residual is start else gap + system.metric(residual - start)
            return found.value, gap, real_dot(gap, preconditioner(gap))

    residual, length = start, 1.0
    share, gap, merit = state(start)
    if not bending.tolerance < share < np.inf:
        return start
    goal = merit * bending.tolerance / share
    for _ in range(bending.steps):
        step = solve(from_zero(system.metric, -gap), ErrorController(0, ROUGH, 0), preconditioner).x
        for _ in range(_HALVINGS + 1):
            _, new_gap, new_merit = state(trial := residual + length * step)
            if new_merit < merit:
                break
            length /= 2
        else:
            break
        # The secant along this step tells how long the next should be.
        before, after = real_dot(step, gap), real_dot(step, new_gap)
        length *= float(np.clip(before / (before - after), 0.25, 4)) if after > before else 1
        residual, gap, merit = trial, new_gap, new_merit
        if merit <= goal:
            break
    return residual
