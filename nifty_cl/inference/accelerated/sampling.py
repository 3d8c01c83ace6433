"""Residuals in a frame's coordinates, bent as far as the likelihood's non-linearity needs."""

from typing import Any, NamedTuple

import numpy as np

from ...algebra.linear_operator import LinearOperator
from ...base import random
from ...base.threads import parallel_map
from ...fields.multi_field import MultiField
from ...objectives.flat_operator import worth_threads
from ...solvers import outcomes
from ...solvers.controllers import IterationController
from ...solvers.linear.solve import from_zero, solve
from ...solvers.vectors import real_dot
from .. import ranks
from .coordinates import Remainder
from .frame import System
from .solving import ErrorController

# Each step of bending is only a direction, for which a rough solve will do.
_ROUGH = 0.02
_HALVINGS = 3


class Bending(NamedTuple):
    """How far to bend: until the squared non-linearity is below `tolerance` of the linear part."""

    tolerance: float
    steps: int


class Drawn(NamedTuple):
    """This rank's residuals, whether each is subtracted, and whether any was bent."""

    residuals: list[MultiField]
    negative: list[bool]
    is_bent: bool


class Sampler:
    """Draws from the inverse of a system's metric ``H``."""

    def __init__(
        self, system: System, preconditioner: LinearOperator | None, controller: IterationController
    ) -> None:
        self._system, self._preconditioner, self._controller = system, preconditioner, controller
        system.prepare_sampling()

    def _linear(self, seed: np.random.SeedSequence) -> MultiField:
        with random.PrivateContext(seed):
            system = from_zero(self._system.metric, self._system.source())
        return solve(system, self._controller.fork() or self._controller, self._preconditioner).x

    def _bent(self, linear: MultiField, bending: Bending) -> MultiField:
        """Solve geoVI's equation ``H (r − linear) + Jᴴ D(r) = 0`` by steps with ``H⁻¹``.

        Newton's method on its square would have the square of the metric's condition.
        """
        system, frame = self._system, self._system.frame
        function = Remainder(frame.likelihood, frame.structure)
        objective, weighted = (
            frame.objective(function, system.keys, system.mean),
            self._preconditioner,
        )

        def state(residual: MultiField) -> tuple[float, Any, float]:
            with np.errstate(all="ignore"):
                found = objective.linearize(system.mean + residual)
                gap = found.gradient
                gap = gap if residual is linear else gap + system.metric(residual - linear)
                return found.value, gap, real_dot(gap, weighted(gap) if weighted else gap)

        residual, length = linear, 1.0
        share, gap, merit = state(linear)
        if not bending.tolerance < share < np.inf:
            return linear
        goal = merit * bending.tolerance / share
        for _ in range(bending.steps):
            step = solve(from_zero(system.metric, -gap), ErrorController(0.0, _ROUGH, 0.0), weighted).x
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

    def draw(
        self, seeds: list[np.random.SeedSequence], bending: Bending | None, comm: Any
    ) -> Drawn:
        """A mirrored pair for each seed. Neither threads nor ranks change them."""
        own = [divmod(i, 2) for i in ranks.local_range(2 * len(seeds), comm)]
        pairs, threads = sorted({pair for pair, _ in own}), worth_threads(self._system.packing)
        with outcomes.phase("sampling"):
            independent = threads and self._controller.fork() is not None
            drawn = dict(
                zip(pairs, parallel_map(self._linear, [seeds[k] for k in pairs], independent))
            )
        residuals, negative = [drawn[pair] for pair, _ in own], [bool(sign) for _, sign in own]
        if bending is None:
            return Drawn(residuals, negative, False)

        def bent(k: int) -> MultiField | None:
            linear = -residuals[k] if negative[k] else residuals[k]
            return None if (found := self._bent(linear, bending)) is linear else found

        with outcomes.collect():
            results = parallel_map(bent, range(len(own)), threads)
        for k, result in enumerate(results):
            if result is not None:
                residuals[k], negative[k] = result, False
        return Drawn(residuals, negative, any(result is not None for result in results))
