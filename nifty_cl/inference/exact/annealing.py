"""The ratio of the posterior's normalisation to that of its Gaussian approximation.

Runs go from one to the other through tempered densities, in both directions (Neal 2001; Grosse,
Ghahramani and Adams, arXiv:1511.02543). Bennett's acceptance ratio joins their *works*.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...arrays.any_array import AnyArray
from ...base.threads import stop_if_cancelled
from .. import ranks
from .chains import Chains
from .particles import Stream, gathered, streams
from .progress import counted
from .trajectories import ENERGY, SQUARE


class Runs(NamedTuple):
    """For each run and each interval of `betas`: the posterior's energy minus the Gaussian's."""

    betas: np.ndarray
    forward: np.ndarray
    backward: np.ndarray

    def works(self) -> tuple[np.ndarray, np.ndarray]:
        """On average, the free energy lies below the first and above the second."""
        widths = np.diff(self.betas)
        return (self.forward * widths).sum(1), (self.backward * widths).sum(1)

    def respaced(self, steps: int) -> np.ndarray:
        """Temperatures between which the work is equally uncertain."""
        excess = np.minimum(np.concatenate([self.forward, self.backward]), 1e100)
        spreads = np.subtract(*np.quantile(excess, [0.75, 0.25], axis=0))
        # An interval with wild values must not take all steps.
        lengths = spreads * np.diff(self.betas)
        lengths = np.minimum(lengths, 5 * np.median(lengths))
        ends = np.append(0, np.cumsum(lengths + 0.1 * lengths.mean() + 1e-12))
        return np.interp(np.linspace(0, ends[-1], steps + 1), ends, self.betas)


def first_betas(steps: int) -> np.ndarray:
    """They are dense at both ends, where one of the two densities may be far the narrower."""
    return (1 - np.cos(np.pi * np.linspace(0, 1, steps + 1) ** 1.5)) / 2


def _excess(chains: Chains) -> list[float]:
    found = (float(own[ENERGY]) - float(own[SQUARE]) / 2 for own in chains.particles.reports)
    return [own if math.isfinite(own) else math.inf for own in found]


def _passage(
    chains: Chains, points: Sequence[AnyArray], betas: np.ndarray, order: range, stream: Stream
) -> np.ndarray:
    with ranks.ensure_all_tasks_succeed(chains.comm):
        chains.particles.place(points)
        excess = [_excess(chains)]
        for k in order:
            stop_if_cancelled()
            chains.particles.move(stream, k, chains.stride, float(betas[k]))
            excess.append(_excess(chains))
    return np.array(gathered([*np.array(excess)[:: order.step].T], chains.comm))


def anneal(chains: Chains, draws: Sequence[Sequence[AnyArray]], betas: np.ndarray) -> Runs:
    """For each of the chains' whitened `draws`, one run from there and one towards there."""
    target, upwards, forward, backward = chains.geometry.target, range(1, len(betas) - 1), [], []
    name = f"Annealing in {len(betas) - 1} steps"
    for group in counted(name, range(len(draws)), ranks.is_master(chains.comm)):
        noise, up, down = (streams(chains.seed, 3, len(betas), group, k) for k in range(3))
        white = (noise(k).standard_normal(target.packing.size) for k in chains.particles.indices)
        forward.append(_passage(chains, [*map(target.upload, white)], betas, upwards, up))
        backward.append(_passage(chains, draws[group], betas, upwards[::-1], down))
    return Runs(betas, np.concatenate(forward), np.concatenate(backward))


class Bennett(NamedTuple):
    """The free energy, its error, and how many runs of each direction the other resembles."""

    value: float
    error: float
    overlap: float


def bennett(forward: np.ndarray, backward: np.ndarray) -> Bennett:
    """From equally many works of both directions."""
    from scipy import optimize, special

    forward, count = np.minimum(forward, 1e100), len(forward)

    def imbalance(value: float) -> float:
        pulls = special.log_expit(value - forward), special.log_expit(backward - value)
        return float(special.logsumexp(pulls[0]) - special.logsumexp(pulls[1]))

    both = np.append(forward, backward)
    value = optimize.brentq(imbalance, both.min() - 10, both.max() + 10, maxiter=2000)
    chances = special.expit(value - forward), special.expit(backward - value)
    if (overlap := float(chances[0].sum())) < 1e-100:
        return Bennett(value, math.inf, 0.0)
    # The first is what the runs show. The second is larger if they hardly overlap.
    seen = sum(own.var(ddof=1) / own.mean() ** 2 for own in chances) / count
    expected = 1 / (sum((own * (1 - own)).sum() for own in chances) + 1e-300) - 2 / count
    return Bennett(value, math.sqrt(max(seen, expected)), overlap)
