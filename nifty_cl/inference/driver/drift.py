"""Whether the hyperparameters still travel, or only jitter with each new set of samples."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...algebra.host_calls import own_copies
from ...domains.domain import UnstructuredDomain
from ...domains.domain_tuple import DomainTuple
from .. import ranks
from ..samples import ResidualSampleList
from .history import Record, alike

_MOST_ENTRIES = 16
_MOST_COPIES = 256
_FALSE_ALARMS = 0.01
# With p pairs, a settled mean scatters by about this many spreads, divided by √p.
_JITTER = 0.75
_TOLERANCES = 0.5, 3.0
_STEADY_ITERATIONS = 6
# A point estimate has no spread, and is measured by the prior's, which is wider.
_STEADY_TOLERANCE_WITHOUT_SPREAD = 0.2


class _Rule(NamedTuple):
    """Which of the last iterations are compared, and what counts as a steady creep in them."""

    share: float
    fewest: int
    most: int
    #: If a straight line explains this share of the scatter, only `steady_tolerance` passes.
    steady_share: float
    steady_tolerance: float


_ACCELERATED = _Rule(0.5, 3, 10, 0.85, 1.5)
# Here the slopes creep by no more than they jitter, which takes longer to see.
_PLAIN = _Rule(0.75, 6, 20, 0.75, 1.0)


@dataclass(frozen=True)
class Drift:
    """How far a latent key has moved lately. Of several entries, it describes the worst."""

    #: The change along a straight line through the means, in posterior standard deviations.
    change: float
    #: The largest size of `change` that passes.
    tolerance: float
    #: The number of iterations compared, the last ones.
    iterations: int
    #: The index in the flattened key. A complex number has two entries.
    entry: int

    @property
    def travelling(self) -> bool:
        """Whether the change is more than new samples alone would cause."""
        return abs(self.change) > self.tolerance


def _is_hyperparameter(domain: DomainTuple) -> bool:
    is_list = len(domain.shape) == 1 and all(isinstance(s, UnstructuredDomain) for s in domain)
    return 0 < domain.size <= (_MOST_COPIES if is_list else _MOST_ENTRIES)


def _entries(values: np.ndarray, is_complex: bool) -> np.ndarray:
    return values.astype(complex if is_complex else float).ravel().view(float)


def hyperparameters(
    samples: ResidualSampleList, constants: Container[str]
) -> dict[str, list[list[float]]]:
    """The means and the spreads of each key that has few entries. All ranks must call it."""
    keys = [k for k, d in samples.domain.items() if k not in constants and _is_hyperparameter(d)]
    if not keys:
        return {}
    with own_copies():
        centres = {key: samples.mean[key].asnumpy() for key in keys}
        own = [
            {key: residual[key].asnumpy() * (-1 if neg else 1) for key in keys if key in residual}
            for residual, neg in zip(samples.residuals, samples.neg)
        ]
    residuals, found = list(ranks.in_order(own, samples.owners, samples.comm)), {}
    for key, centre in centres.items():
        parts = [centre, *(residual.get(key, 0 * centre) for residual in residuals)]
        is_complex = any(map(np.iscomplexobj, parts))
        mean, *rows = (_entries(np.asarray(part), is_complex) for part in parts)
        found[key] = [(mean + np.mean(rows, 0)).tolist(), np.std(rows, 0).tolist()]
    return found


def _window(history: Sequence[Record], rule: _Rule) -> list[Record]:
    """The later part of the iterations that can be compared with the last."""
    last, records = history[-1], alike(history)
    shapes = {key: len(means) for key, (means, _) in (last.hyperparameters or {}).items()}
    for position, record in reversed(list(enumerate(records))):
        own = {key: len(means) for key, (means, _) in (record.hyperparameters or {}).items()}
        if own != shapes:
            records = records[position + 1 :]
            break
    count = max(int(rule.share * len(records)), rule.fewest)
    return records[-min(count, rule.most) :]


def _drift(
    means: np.ndarray, spreads: np.ndarray, pairs: np.ndarray, risk: float, rule: _Rule
) -> Drift:
    """`means` and `spreads` have a row for each iteration, and a column for each entry."""
    from scipy.special import stdtrit

    count, weights = len(pairs), pairs / pairs.sum()
    spread = np.sqrt(weights @ spreads**2)
    moves = (means - weights @ means) / np.where(spread > 0, spread, 1)
    times = np.linspace(0, 1, count)
    times -= weights @ times
    change = (weights * times) @ moves / (weights @ times**2)
    # Each pair gives the spread one degree of freedom. Successive means are not independent, so
    # a longer window is not taken to average the jitter away.
    quantile = -stdtrit(pairs.sum(), risk / (2 * len(spread)))
    jitter = _JITTER * math.sqrt(1 / pairs[0] + 1 / pairs[-1])
    tolerance = np.full(len(spread), np.clip(quantile * jitter, *_TOLERANCES))
    if count >= _STEADY_ITERATIONS:
        is_steady = change**2 * (weights @ times**2) > rule.steady_share * (weights @ moves**2)
        strict = np.where(spread > 0, rule.steady_tolerance, _STEADY_TOLERANCE_WITHOUT_SPREAD)
        tolerance = np.where(is_steady, np.minimum(tolerance, strict), tolerance)
    worst = int(np.argmax(abs(change) / tolerance))
    return Drift(float(change[worst]), float(tolerance[worst]), count, worst)


def drifts(history: Sequence[Record]) -> dict[str, Drift] | None:
    """The drift of each recorded key, or None if there is no iteration to compare the last with."""
    if not (keys := history[-1].hyperparameters):
        return {}
    rule = _ACCELERATED if history[-1].accelerated else _PLAIN
    if len(window := _window(history, rule)) < 2:
        return None
    pairs, found = np.array([record.pairs for record in window]), {}
    for key in keys:
        rows = np.array([(record.hyperparameters or {})[key] for record in window])
        found[key] = _drift(rows[:, 0], rows[:, 1], pairs, _FALSE_ALARMS / len(keys), rule)
    return found
