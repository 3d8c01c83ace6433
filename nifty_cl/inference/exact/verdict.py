"""Whether to trust Markov chains, and what to try if not."""

import math
import operator
from dataclasses import dataclass

import numpy as np

from ...algebra.host_calls import own_copies
from ...arrays.indexing import IndexMap, gather
from .. import ranks
from ..accelerated.descent import FEW_ENTRIES
from . import mixing
from .chains import CHANCE, DIVERGED, TRACED, TRACED_ENERGY, Chain, Chains
from .particles import gathered
from .target import download

# The worst of a hundred quantities often passes the usual 1.01 by chance.
_HIGHEST_R_HAT, _LEAST_SIZE = 1.025, 200
# Fewer kept samples could fail those limits even if they were independent.
_LEAST_KEPT = 4 * _LEAST_SIZE
_MOST_DIVERGENT = 0.003
_MODES_APART, _SIZE_WITHIN_MODE = 2, 5
_MOST_KEYS_SHOWN = 12
_ENERGY = "(energy)"


@dataclass(frozen=True, repr=False)
class ChainVerdict:
    """Whether the chains of `sample_posterior` can be trusted. Print it for a summary.

    It is found as ``samples.verdict``. The checks watch some entries of each latent key. Each dict
    has the worst result among them for each key, and the result for the posterior's energy under
    "(energy)". All transitions after the warm-up are used, also those that thinning drops. With 800
    samples or more, the entry of each key that moves most slowly is checked too.
    """

    #: Rank-normalised split R-hat. It is near 1 if the chains agree.
    r_hat: dict[str, float]
    #: How many independent samples the chains are worth, for means and medians.
    ess_bulk: dict[str, float]
    #: The same for the 5% and the 95% quantile.
    ess_tail: dict[str, float]
    #: The trajectories that left the posterior's support, or that the integrator could not follow.
    divergences: int
    #: The keys that tell modes apart between which the chains do not move.
    different_modes: tuple[str, ...]
    #: The number of chains, and of each one's transitions after the warm-up.
    shape: tuple[int, int]
    #: The mean chance that a trajectory's end was accepted.
    acceptance: float
    #: The gradients that all chains took together, those of the warm-up included.
    n_gradients: int
    #: What to try, as sentences.
    advice: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether the chains agree, are long enough, and have hardly diverged."""
        return not self.advice

    def __repr__(self) -> str:
        keys = sorted(self.r_hat, key=lambda key: self.ess_bulk[key])
        width = max(map(len, keys))
        lines = [
            f"Verdict on {self.shape[0]} chains of {self.shape[1]} transitions: "
            + ("no problem found" if self.ok else "needs attention"),
            f"  {'':{width}}  R-hat  bulk ESS  tail ESS",
        ]
        for key in keys[:_MOST_KEYS_SHOWN]:
            sizes = f"{self.ess_bulk[key]:8.0f}  {self.ess_tail[key]:8.0f}"
            lines.append(f"  {key:{width}}  {self.r_hat[key]:5.3f}  {sizes}")
        if hidden := keys[_MOST_KEYS_SHOWN:]:
            lines.append(f"  {len(hidden)} more keys are in verdict.r_hat")
        lines.append(
            f"  {self.divergences} divergences, {self.acceptance:.0%} accepted,"
            f" {self.n_gradients} gradients"
        )
        return "\n".join([*lines, *(f"  Try: {sentence}" for sentence in self.advice)])


def _is_split(draws: np.ndarray) -> bool:
    """Whether chains lie far apart, although each moves freely where it is."""
    centres = draws.mean(1, keepdims=True)
    is_far = np.ptp(centres) > _MODES_APART * (draws - centres).std()
    return bool(is_far) and mixing.bulk_size(draws - centres) > _SIZE_WITHIN_MODE * len(draws)


def _isolated(chains: Chains, trace: np.ndarray) -> list[int]:
    """The entries that tell apart a known mode which no chain enters or leaves."""
    seen, entries = dict(zip(chains.geometry.watched, trace[TRACED:])), []
    for entry, value, reach in chains.geometry.landmarks:
        is_near = abs(seen[entry] - value) <= reach
        if math.isfinite(reach) and not (is_near.any(1) & ~is_near.all(1)).any():
            entries.append(int(entry))
    return entries


def _slowest(chains: Chains) -> dict[str, np.ndarray]:
    """For each large key: the kept draws of the entry that jumps least for its spread."""
    target, count = chains.geometry.target, chains.settings.n_chains
    spans = {key: span for key, span in target.entries().items() if len(span) > FEW_ENTRIES}
    if not spans or len(chains.trace) // chains.settings.thin * count < _LEAST_KEPT:
        return {}

    def means(chain: Chain) -> np.ndarray:
        """Those of the distance from the anchor, of its square, and of the squared jumps."""
        origin, sums = target.packing.pack(target.anchor).astype(float), [0, 0, 0]
        last = target.packing.pack(chain.samples[0]) - origin
        for x in (target.packing.pack(own) - origin for own in chain.samples):
            sums, last = [*map(operator.add, sums, (x, x * x, (x - last) ** 2))], x
        return download(np.stack(sums)) / (count * len(chain.samples))

    owners = ranks.shares(count, chains.comm)
    mean, square, jump = ranks.ordered_reduce(
        operator.add, map(means, chains.own), owners, chains.comm
    )
    speeds = jump / np.maximum(square - mean**2, 1e-300)
    chosen = IndexMap(np.array([span[speeds[span].argmin()] for span in spans.values()]), len(mean))
    own = [
        download(np.stack([gather(target.packing.pack(x), chosen, 0) for x in chain.samples]))
        for chain in chains.own
    ]
    return dict(zip(spans, np.moveaxis(gathered(own, chains.comm), -1, 0)))


def _on_modes(keys: tuple[str, ...], energies: np.ndarray) -> str:
    return (
        f"The posterior has different modes in {', '.join(map(repr, keys))}, and the chains do not"
        f" move between them. Their mean energies are {np.round(energies.mean(1), 1).tolist()}. The"
        " number of chains in a mode says nothing about its weight. Look at each samples.chain(i),"
        " and restrict the prior to the mode that you mean."
    )


def judge(chains: Chains) -> ChainVerdict:
    """The verdict on all transitions after the warm-up."""
    trace, watched = np.array(chains.trace).T, chains.geometry.watched
    spans, isolated = chains.geometry.target.entries(), _isolated(chains, trace)
    columns = {
        key: [*trace[TRACED:][(watched >= span.start) & (watched < span.stop)]]
        for key, span in spans.items()
        if span
    }
    with own_copies():
        for key, draws in _slowest(chains).items():
            columns[key].append(draws)
    split = tuple(
        key
        for key, own in columns.items()
        if any(k in spans[key] for k in isolated) or any(map(_is_split, own))
    )
    columns[_ENERGY] = [trace[TRACED_ENERGY]]
    r_hat = {key: max(map(mixing.r_hat, own)) for key, own in columns.items()}
    bulk = {key: min(map(mixing.bulk_size, own)) for key, own in columns.items()}
    tail = {key: min(map(mixing.tail_size, own)) for key, own in columns.items()}
    divergences, advice = int(trace[DIVERGED].sum()), []
    worst, slowest = (
        max(r_hat, key=r_hat.__getitem__),
        min(bulk, key=lambda k: min(bulk[k], tail[k])),
    )
    least = min(bulk[slowest], tail[slowest])
    if split:
        advice.append(_on_modes(split, trace[TRACED_ENERGY]))
    elif r_hat[worst] > _HIGHEST_R_HAT or least < _LEAST_SIZE:
        factor = min(max(2, math.ceil(2 * _LEAST_SIZE / least)), 20)
        advice.append(
            f"The chains are too short: {worst!r} has an R-hat of {r_hat[worst]:.3f}, and"
            f" {slowest!r} is worth {least:.0f} samples, where {_HIGHEST_R_HAT} and {_LEAST_SIZE}"
            f" would pass. Multiply n_samples or thin by {factor}."
        )
    if divergences > _MOST_DIVERGENT * trace[DIVERGED].size:
        higher = round(1 - (1 - chains.settings.target_acceptance) / 4, 4)
        advice.append(
            f"{divergences} trajectories diverged, so the chains may miss a narrow part of the"
            f" posterior. Pass target_acceptance={higher}, and make sure that the model is finite"
            " for all latent values."
        )
    totals = trace.shape[1:], float(trace[CHANCE].mean()), chains.n_gradients
    return ChainVerdict(r_hat, bulk, tail, divergences, split, *totals, tuple(advice))
