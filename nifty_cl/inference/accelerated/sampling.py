"""Residuals in a frame's coordinates."""

from typing import Any, NamedTuple, cast

import numpy as np

from ...base.draw_ahead import Stream
from ...base.threads import parallel_map
from ...fields.multi_field import MultiField
from ...fields.packing import as_whole
from ...objectives.flat_operator import worth_threads
from ...solvers import outcomes
from ...solvers.controllers import IterationController
from ...solvers.linear.solve import from_zero, solve
from ..kl.sampling import draw_pairs
from .bending import Bending, bent
from .systems import System

# This takes no transforms, so all methods do it.
_OF_AMPLITUDES = Bending(0.02, 10)


class Drawn(NamedTuple):
    """A residual, whether it is subtracted, and whether the whole model has bent it."""

    residual: MultiField
    negative: bool
    is_bent: bool = False


class Sampler:
    """Draws from the inverse of a system's metric, and bends the residuals."""

    def __init__(
        self, system: System, controller: IterationController, bending: Bending | None
    ) -> None:
        self._system, self._controller, self._bending = system, controller, bending
        self._amplitudes = amplitudes = system.amplitudes(system.frame)
        keys, pairs = (amplitudes.keys, amplitudes.eigenpairs()) if amplitudes else ((), None)
        self._inverse = system.inverse(keys, pairs)
        self._inverse_of_amplitudes = amplitudes and amplitudes.inverse(keys, pairs)

    def _linear(self, stream: Stream) -> MultiField:
        with stream:
            problem = from_zero(self._system.metric, self._system.source())
        controller = self._controller.fork() or self._controller
        return cast(MultiField, solve(problem, controller, self._inverse).x)

    def _bent(self, drawn: Drawn) -> Drawn:
        start = linear = -drawn.residual if drawn.negative else drawn.residual
        if self._amplitudes and self._inverse_of_amplitudes:
            own = as_whole(linear.extract_by_keys(self._amplitudes.keys))
            found = bent(self._amplitudes, self._inverse_of_amplitudes, own, _OF_AMPLITUDES)
            start = linear if found is own else as_whole(MultiField.union([linear, found]))
        end = start
        if self._bending is not None:
            end = bent(self._system, self._inverse, start, self._bending)
        return drawn if end is linear else Drawn(end, False, end is not start)

    def draw(self, seeds: list[np.random.SeedSequence], comm: Any) -> list[Drawn]:
        """This rank's share of one mirrored pair for each seed."""
        packing = self._system.packing
        linear = draw_pairs(self._linear, seeds, 2, packing, self._controller, comm)
        drawn = [Drawn(residual, negative) for residual, negative in linear]
        with outcomes.collect():
            return parallel_map(self._bent, drawn, worth_threads(packing))
