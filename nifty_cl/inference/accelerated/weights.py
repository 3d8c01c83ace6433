"""The diagonal of the data's metric, estimated from a few of its samples."""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from ...arrays.any_array import AnyArray
from ...arrays.indexing import IndexMap, gather, scatter_add
from ...arrays.primitives import total
from ...domains.domain_tuple import DomainTuple
from ...spaces.shells import shells_of
from .structure import numbered

_UNKNOWNS_PER_DATUM = 3


def mean_square(probes: Sequence[AnyArray]) -> AnyArray:
    """The variance of each entry, or of each part of a complex one, in float64."""
    squares = (abs(probe).astype(float) ** 2 for probe in probes)
    parts = 2 if probes[0].dtype.kind == "c" else 1
    return functools.reduce(operator.add, squares) / (parts * len(probes))


def shell_means(values: AnyArray, counted: AnyArray, shells: IndexMap) -> AnyArray:
    """For each entry: the mean of its shell, with the weights `counted`."""
    sums, counts = (scatter_add(own.reshape(-1), shells, 0) for own in (values * counted, counted))
    return gather(sums / np.where(counts > 0, counts, 1), shells, 0).reshape(values.shape)


def shrunk(weights: AnyArray, probes: int) -> AnyArray:
    """Noisy weights, with only so much of their spread as their noise does not explain.

    This is James and Stein's estimator for ``ln(1 + weight)``.
    """
    logs, count = np.log1p(weights), weights.size
    mean = float(total(logs)) / count
    # The first terms of the variance of the logarithm of a χ².
    noise = (2 / probes + 2 / probes**2) * float(total((weights / (1 + weights)) ** 2))
    spread = float(total((logs - mean) ** 2))
    return np.expm1(mean + (1 - noise / spread if spread > noise else 0.0) * (logs - mean))


@functools.lru_cache(maxsize=8)
def _harmonic_shells(domain: DomainTuple) -> IndexMap | None:
    is_harmonic = len(domain) == 1 and getattr(domain[0], "harmonic", False)
    return numbered(shells_of(domain[0].get_k_length_array().asnumpy())) if is_harmonic else None


def plain_weights(probes: Sequence[AnyArray], domain: DomainTuple) -> AnyArray:
    """The weights of a key of which nothing is known but its domain."""
    squares = mean_square(probes)
    if (shells := _harmonic_shells(domain)) is not None:
        return shell_means(squares, np.ones_like(squares), shells)
    return shrunk(squares, len(probes)) if squares.size else squares


def scaled_weights(
    probes: Sequence[AnyArray], amplitude: AnyArray, shells: IndexMap | None
) -> AnyArray:
    """The weights ``a² c`` of excitations, where ``c`` is the same throughout a shell."""
    squares = mean_square(probes)
    if shells is None:
        return shrunk(squares, len(probes))
    sizes = abs(amplitude).astype(float)
    power = (sizes / (float(sizes.max()) or 1.0)) ** 2
    is_used = power > 1e-200
    return power * shell_means(squares / np.where(is_used, power, 1), is_used.astype(float), shells)


def within_reach(weights: AnyArray, n_data: int | None) -> AnyArray:
    """Lower the weights if they claim that a few data fix far more unknowns.

    The data's metric then has a low rank, which its diagonal describes badly.
    """
    if n_data is not None:
        while float(total(weights / (1 + weights))) > _UNKNOWNS_PER_DATUM * max(n_data, 1):
            weights = weights / 4
    return weights
