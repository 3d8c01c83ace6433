"""Metropolis-adjusted transitions of several particles, in batches, on threads and over ranks."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...arrays.any_array import AnyArray
from ...base.threads import parallel_map
from ...objectives.flat_operator import worth_threads
from .. import ranks
from .mass import Mass
from .target import Target
from .trajectories import ENERGY, KINETIC, SQUARE, Batch, Formulas, dimensions

Item = TypeVar("Item")
Stream = Callable[..., np.random.Generator]

#: A trajectory whose energy is off by more than this has diverged.
_DIVERGENT = 1000
_GOLDEN, _SILVER = (math.sqrt(5) - 1) / 2, math.sqrt(2) - 1


def streams(seed: np.random.SeedSequence, *key: int) -> Stream:
    """A random stream for each tuple of integers, which nothing else has a say in."""
    return lambda *more: np.random.default_rng(
        np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, *key, *more))
    )


def gathered(own: Sequence[Item], comm: Any) -> list[Item]:
    """The items of all ranks, in their order."""
    return [item for items in ranks.from_all(own, comm) for item in items]


class Stride(NamedTuple):
    """The longest `step`, and the mean `length` of a trajectory."""

    step: float
    length: float
    most_steps: int

    def of(self, index: int) -> tuple[float, int]:
        """The step and the number of steps of one transition.

        A fixed length would resonate, and a fixed step would keep chains out of narrow places.
        """
        length = self.length * (0.25 + 1.5 * ((index + 1) * _GOLDEN % 1))
        steps = math.ceil(length / (self.step * min(1, 0.3 + 2.5 * ((index + 1) * _SILVER % 1))))
        return length / steps, min(steps, self.most_steps)


class Move(NamedTuple):
    """How a transition went for one particle, and the report on where that is now."""

    chance: float
    is_accepted: bool
    has_diverged: bool
    report: np.ndarray


def _tempered(report: np.ndarray, beta: float) -> float:
    return beta * float(report[ENERGY]) + (1 - beta) * float(report[SQUARE]) / 2


class Particles:
    """Those of `count` particles that are on this rank. Their numbers are `indices`."""

    def __init__(
        self, target: Target, mass: Mass, formulas: Formulas, count: int, comm: Any = None
    ) -> None:
        self.indices, self._target = ranks.local_range(count, comm), target
        most = target.energy.batch_size(lambda: [mass.arrays.centre, *target.constants])
        own = range(len(self.indices))
        self._groups = [own[first : first + most] for first in own[::most]]
        self._batches = [Batch(target, mass, formulas, len(group)) for group in self._groups]
        self.current = [own for batch in self._batches for own in batch.current]
        self.proposed = [own for batch in self._batches for own in batch.proposed]
        self.reports: list[np.ndarray] = []

    def _each(self, work: Callable[[Batch, range], list[Item]]) -> list[Item]:
        pairs, parallel = zip(self._batches, self._groups), worth_threads(self._target.packing)
        return [item for own in parallel_map(lambda p: work(*p), pairs, parallel) for item in own]

    def place(self, points: Sequence[AnyArray]) -> None:
        """Put them at whitened `points`."""

        def work(batch: Batch, group: range) -> list[np.ndarray]:
            reports = batch.evaluate([points[k] for k in group])
            for k in range(len(group)):
                batch.accept(k)
            return reports

        self.reports = self._each(work)

    def move(self, stream: Stream, index: int, stride: Stride, beta: float = 1.0) -> list[Move]:
        """Make transition number `index`."""
        size, (step, steps) = dimensions(self._target), stride.of(index)

        def work(batch: Batch, group: range) -> list[Move]:
            rngs, moves = [stream(self.indices[k], index) for k in group], []
            reports = batch.propose([rng.standard_normal(size) for rng in rngs], step, steps, beta)
            for row, (k, rng, new) in enumerate(zip(group, rngs, reports)):
                old = self.reports[k]
                error = float(new[KINETIC]) + _tempered(new, beta) - _tempered(old, beta)
                chance = math.exp(-max(error, 0)) if math.isfinite(error) else 0.0
                if is_accepted := rng.random() < chance:
                    batch.accept(row)
                    self.reports[k] = new
                has_diverged = not (math.isfinite(error) and error < _DIVERGENT)
                moves.append(Move(chance, is_accepted, has_diverged, self.reports[k]))
            return moves

        return self._each(work)
