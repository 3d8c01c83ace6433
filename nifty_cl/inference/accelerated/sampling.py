"""Residuals in a frame's coordinates."""

from collections.abc import Iterator, Sequence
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
# Where a spectrum lies far below the noise, the metric lets it rise without limit, although the
# data forbid that. So a sample with a larger error gets a shorter step in the amplitudes' keys.
_LARGEST_ERROR = 3
_LENGTHS = 1, 0.75, 0.5, 0.25, 0


class Drawn(NamedTuple):
    """A residual, whether it is subtracted, and whether the whole model has bent it."""

    residual: MultiField
    negative: bool
    is_bent: bool = False
    #: Whether that bending ran out of steps.
    is_unfinished: bool = False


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

    def _starts(self, linear: MultiField, lengths: Sequence[float]) -> Iterator[MultiField]:
        """`linear` with its amplitudes' keys scaled and bent, for each length that allows it."""
        if not (self._amplitudes and self._inverse_of_amplitudes):
            yield linear
            return
        own = as_whole(linear.extract_by_keys(self._amplitudes.keys))
        for length in lengths:
            start = own if length == 1 else own * length
            found = bent(self._amplitudes, self._inverse_of_amplitudes, start, _OF_AMPLITUDES)
            if found.residual is own and found.error <= _LARGEST_ERROR:
                yield linear
            elif found.error <= _LARGEST_ERROR or length == 0:
                yield as_whole(MultiField.union([linear, found.residual]))

    def _wholly_bent(self, start: MultiField) -> tuple[Drawn, bool]:
        """The residual after the whole model has bent it, and whether its error is tolerable."""
        if self._bending is None:
            return Drawn(start, False), True
        end, error, is_unfinished = bent(self._system, self._inverse, start, self._bending)
        return Drawn(end, False, end is not start, is_unfinished), error <= _LARGEST_ERROR

    def _bent(self, drawn: Drawn) -> Drawn:
        linear = -drawn.residual if drawn.negative else drawn.residual
        attempts = map(self._wholly_bent, self._starts(linear, _LENGTHS))
        found, is_sound = next(attempts)
        # If even the mean's own amplitudes leave a large error, other keys are its cause.
        if not is_sound and self._amplitudes:
            shortest, is_sound = self._wholly_bent(next(self._starts(linear, [0])))
            if is_sound:
                found = next((own for own, is_sound in attempts if is_sound), shortest)
        return drawn if found.residual is linear else found

    def draw(self, seeds: list[np.random.SeedSequence], comm: Any) -> list[Drawn]:
        """This rank's share of one mirrored pair for each seed."""
        packing = self._system.packing
        linear = draw_pairs(self._linear, seeds, 2, packing, self._controller, comm)
        drawn = [Drawn(residual, negative) for residual, negative in linear]
        with outcomes.collect():
            drawn = parallel_map(self._bent, drawn, worth_threads(packing))
        with outcomes.phase("nonlinear sampling"):
            for _ in range(sum(own.is_unfinished for own in drawn)):
                outcomes.note("iteration_limit")
        return drawn
