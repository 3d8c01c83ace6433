"""Markov chains with all that they have seen, from the first transition of the warm-up on."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...algebra.host_calls import own_copies
from ...arrays.any_array import AnyArray
from ...base.checks import check_integer, check_real
from ...fields.multi_field import AnyField, MultiField
from .. import ranks
from ..samples import moments
from ..samples.moments import Moments
from . import warm_up
from .particles import Particles, Stride, gathered, streams
from .start import Geometry
from .target import download
from .trajectories import ENERGY, WATCHED, dimensions

#: The columns of a trace. The watched entries follow.
CHANCE, DIVERGED, TRACED_ENERGY, TRACED = range(4)


class Settings(NamedTuple):
    """The arguments that decide the chains' numbers."""

    n_chains: int
    n_warmup: int
    thin: int
    target_acceptance: float

    @staticmethod
    def checked(n_chains: int, n_warmup: int, thin: int, target_acceptance: float) -> "Settings":
        if not 0 < check_real("target_acceptance", target_acceptance) < 1:
            raise ValueError(f"target_acceptance must lie between 0 and 1, got {target_acceptance}")
        return Settings(
            check_integer("n_chains", n_chains, 1),
            check_integer("n_warmup", n_warmup, warm_up.SHORTEST),
            check_integer("thin", thin, 1),
            float(target_acceptance),
        )


@dataclass
class Chain:
    """What one chain has gathered."""

    x: MultiField
    #: In a window of the warm-up: the sums of z, of its gradient, and of their squares.
    sums: list[AnyArray] = field(default_factory=list)
    moments: dict[str, Moments] = field(default_factory=dict)
    samples: list[MultiField] = field(default_factory=list)


class Chains:
    """All ranks call every method. Each has its `own` chains, and the `trace` of all."""

    def __init__(
        self,
        geometry: Geometry,
        settings: Settings,
        statistics: Mapping[str, Callable[[MultiField], AnyField]],
        seed: np.random.SeedSequence,
        comm: Any,
    ) -> None:
        self.geometry, self.settings, self.statistics = geometry, settings, statistics
        self.seed, self.comm, (target, mass, *_) = seed, comm, geometry
        self.formulas = geometry.formulas()
        self.particles = Particles(target, mass, self.formulas, settings.n_chains, comm)
        self.own = [Chain(target.anchor) for _ in self.particles.indices]
        self.stride: Stride = warm_up.first_stride(dimensions(target))
        self.index = self.n_gradients = 0
        #: A table for each transition of this window, or since the warm-up, with a row per chain.
        self.trace: list[np.ndarray] = []

    def place(self, points: list[AnyArray]) -> None:
        """Put this rank's chains at whitened `points`."""
        self.particles.place(points)
        for k in range(len(self.own)):
            self._take_position(k)

    def _take_position(self, k: int) -> None:
        self.own[k].x = self.geometry.target.packing.unpack(self.particles.proposed[k].x.copy())

    @property
    def is_warming_up(self) -> bool:
        return self.index < self.settings.n_warmup

    def advance(self) -> None:
        """Make one transition of each chain."""
        # Only the warm-up needs the heads.
        stop = None if self.is_warming_up else WATCHED + len(self.geometry.watched)
        with ranks.ensure_all_tasks_succeed(self.comm):
            rows = []
            moves = self.particles.move(streams(self.seed, 2), self.index, self.stride)
            for k, (chance, is_accepted, has_diverged, report) in enumerate(moves):
                if is_accepted:
                    self._take_position(k)
                rows.append(np.append([chance, has_diverged, report[ENERGY]], report[WATCHED:stop]))
                if not self.is_warming_up:
                    self._record(self.own[k])
        self.trace.append(np.array(gathered(rows, self.comm)))
        self.n_gradients += 2 * self.stride.of(self.index)[1] * self.settings.n_chains
        if self.is_warming_up:
            self._tune()
        self.index += 1

    def _record(self, chain: Chain) -> None:
        if (self.index + 1 - self.settings.n_warmup) % self.settings.thin == 0:
            chain.samples.append(chain.x)
        for name, function in self.statistics.items():
            own = moments.moments_of(function(chain.x))
            chain.moments[name] = (
                moments.merged(chain.moments[name], own) if name in chain.moments else own
            )

    def streamed(self) -> dict[str, tuple[AnyField, AnyField]]:
        """The mean and the variance of each statistic, over all transitions and chains."""
        owners, like = ranks.shares(self.settings.n_chains, self.comm), self.geometry.target.anchor
        return {
            name: moments.mean_and_variance(
                ranks.ordered_reduce(
                    moments.merged, [c.moments[name] for c in self.own], owners, self.comm, like
                )
            )
            for name in self.statistics
        }

    def _tune(self) -> None:
        number, window = warm_up.window_of(self.index, self.settings.n_warmup)
        excess = float(self.trace[-1][:, CHANCE].mean()) - self.settings.target_acceptance
        self.stride = warm_up.with_step(self.stride, excess, number, self.index - window.start)
        if warm_up.is_measured(number):
            for chain, point in zip(self.own, self.particles.current):
                terms = [own.astype(float) for own in point]
                terms += [own * own for own in terms]
                chain.sums = [*map(operator.add, chain.sums, terms)] if chain.sums else terms
        if self.index == window[-1]:
            if warm_up.is_measured(number):
                with own_copies():
                    self._end_window(np.array(self.trace))
            self.trace.clear()

    def _end_window(self, trace: np.ndarray) -> None:
        (_, mass, watched, _), count = self.geometry, self.settings.n_chains
        seen, heads = np.split(trace[..., TRACED:], [len(watched)], axis=-1)
        z, gradient = np.split(heads, 2, axis=-1)
        self.stride = warm_up.with_length(self.stride, np.concatenate([seen, z], axis=-1))
        own = (warm_up.moments(download(np.stack(c.sums)), len(trace)) for c in self.own)
        total = ranks.ordered_reduce(operator.add, own, ranks.shares(count, self.comm), self.comm)
        positions = [mass.position(z) for z, _ in self.particles.current]
        centre, widths = warm_up.centre_and_widths(total / count, len(trace) * count)
        mass.refine(centre, widths, warm_up.head_covariance(z, gradient))
        self.place([*map(mass.whitened, positions)])
        for chain in self.own:
            chain.sums = []
