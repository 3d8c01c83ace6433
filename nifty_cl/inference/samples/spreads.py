"""Means and spreads of named quantities in one pass, and how well the samples determine them."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...base import mpi
from ...domains.domain_tuple import DomainTuple
from ...energies.inputs import host_copy
from ...fields.field import Field
from .. import ranks
from . import moments
from .moments import Moments
from .outputs import named_values
from .sample_list import SampleListBase

_BATCHES, _SHORTEST_BATCH = 20, 5

#: The name, the shape and the domain of each quantity, and then the moments of each.
_Totals = tuple[list[tuple[str, tuple[int, ...], DomainTuple | None]], tuple[Moments, ...]]


class Spread(NamedTuple):
    """A quantity's statistics on the host, with the numbers of independent samples behind them."""

    domain: DomainTuple | None
    mean: np.ndarray
    std: np.ndarray
    n_for_mean: np.ndarray
    #: The degrees of freedom of `std`.
    n_for_std: np.ndarray


def _totals_of(output: Any) -> _Totals:
    layout, each = [], []
    for name, value in named_values(output).items():
        domain, array = (value.domain, value.val) if isinstance(value, Field) else (None, value)
        is_complex = array.dtype.kind == "c"
        sides = {".real": array.real, ".imag": array.imag} if is_complex else {"": array}
        for side, real in sides.items():
            layout.append((("value" if name is None else name) + side, real.shape, domain))
            each.append(moments.moments_of(real.astype(np.float64)))
    return layout, tuple(each)


def _merged(left: _Totals, right: _Totals) -> _Totals:
    if left[0] != right[0]:
        shapes = [{name: shape for name, shape, _ in side[0]} for side in (left, right)]
        raise ValueError(f"op must give the shapes {shapes[0]} for every sample, got {shapes[1]}")
    return left[0], tuple(map(moments.merged_roots, left[1], right[1]))


def _on_host(values: Any) -> np.ndarray:
    return host_copy(values) if hasattr(values, "backend") else np.asarray(values)


def _batch(samples: SampleListBase, function: Callable[[Any], Any], span: range) -> _Totals:
    """The totals of some consecutive samples, on the host."""
    ends = np.clip(np.cumsum([0, *samples.owners]), span.start, span.stop)
    own = (i for i, index in enumerate(samples.local_indices) if index in span)
    items = (_totals_of(function(samples.local_item(i))) for i in own)
    owners, like = np.diff(ends).tolist(), samples._field_on_device() if samples.comm else None
    with ranks.ensure_all_tasks_succeed(samples.comm):
        layout, each = ranks.ordered_reduce(_merged, items, owners, samples.comm, like)
    return layout, tuple((n, _on_host(mean), _on_host(root)) for n, mean, root in each)


def n_mirrored(samples: SampleListBase) -> int:
    """The number of mirrored pairs, each of which is only one independent draw."""
    negative = sum(mpi.gather_integers(sum(getattr(samples, "neg", ())), samples.comm))
    return min(negative, samples.n_samples - negative)


@np.errstate(divide="ignore", invalid="ignore")
def spreads_of(samples: SampleListBase, function: Callable[[Any], Any]) -> dict[str, Spread]:
    """The statistics of each real quantity in ``function(sample)``.

    In a long list, the scatter between consecutive batches tells if neighbours are correlated.
    """
    count, pairs = samples.n_samples, n_mirrored(samples)
    n_batches = _BATCHES if count >= _BATCHES * _SHORTEST_BATCH else 1
    edges = [count * i // n_batches for i in range(n_batches + 1)]
    total = scatter = None
    for start, stop in itertools.pairwise(edges):
        batch = _batch(samples, function, range(start, stop))
        own = (
            batch[0],
            tuple(moments.moments_of(np.array(moments.mean_and_std(m))) for m in batch[1]),
        )
        total = batch if total is None else _merged(total, batch)
        scatter = own if scatter is None else _merged(scatter, own)
    assert total is not None and scatter is not None
    spreads = {}
    for (name, _, domain), whole, between in zip(total[0], total[1], scatter[1]):
        mean, std = map(np.asarray, moments.mean_and_std(whole))
        of_means, of_stds = (moments.mean_and_std(between)[1] / std) ** 2
        n_for_mean = np.fmin(n_batches / of_means, count - pairs)
        # The variance is that within the batches plus that of their means, and both are uncertain.
        n_for_std = np.fmin(n_batches / (2 * of_stds + of_means**2), count - max(pairs, 1))
        spreads[name] = Spread(domain, mean, std, n_for_mean, n_for_std)
    return spreads
