"""The mass matrix that a model's structure and metric suggest, before any chain has run."""

import math

import numpy as np

from ...arrays.any_array import AnyArray
from ...objectives.flat_operator import FlatOperator
from ..accelerated.descent import FEW_ENTRIES
from ..accelerated.systems import System
from .mass import Block, Mass, cholesky, inverse_of_lower
from .target import Target, download

_MOST_HYPERPARAMETERS = 64
_MOST_CHOSEN, _PROBES = 1024, 4
# Below these, the data's weight on a direction, and its correlation with others, do not matter.
_LEAST_WEIGHT, _LEAST_COUPLING = 0.5, 0.15
# Trajectories cross a direction of less variance in the time that the hyperparameters need anyway.
_WIDE = 16


def _hyperparameters(target: Target) -> np.ndarray:
    """The entries of small keys; at least one."""
    spans = sorted(target.entries().values(), key=len)
    entries = [k for span in spans if len(span) <= FEW_ENTRIES for k in span]
    return np.array(entries[:_MOST_HYPERPARAMETERS] or [0])


def _weights(target: Target, system: System) -> np.ndarray:
    weights = np.zeros(target.packing.size)
    for key, span in target.entries().items():
        if (own := system.frame.weights.get(key)) is not None and own.size:
            weights[span] = np.repeat(download(own), len(span) // own.size)
    return weights


def _spectra(target: Target, system: System, head: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The amplitudes' entries beyond `head`, and a basis of what the data say about them."""
    spanned, rows = np.zeros(0, int), list[np.ndarray]()
    if (amplitudes := system.amplitudes(system.frame)) is not None:
        spans = target.packing.spans_of(amplitudes.keys)
        entries = np.concatenate([np.arange(*span) for span in spans])
        values, vectors = amplitudes.eigenpairs()
        spanned = entries[is_spanned := ~np.isin(entries, head)]
        for value, vector in zip(values[::-1], download(vectors)[::-1, is_spanned]):
            for row in 2 * rows:
                vector = vector - row * (row * vector).sum()
            if (value - 1) * (square := (vector * vector).sum()) > _LEAST_WEIGHT:
                rows.append(vector / np.sqrt(square))
    return (spanned, np.array(rows)) if rows else (spanned[:0], np.zeros((1, 1)))


class _Scaled:
    """The metric between two diagonals."""

    def __init__(self, metric: FlatOperator, scale: AnyArray) -> None:
        self._source, self._scale = metric.packing.empty(), scale
        self._product = metric.bind(self._source)

    def __call__(self, z: AnyArray) -> AnyArray:
        self._source[...] = self._scale * z
        return self._scale * self._product.result()


def _coupled(target: Target, metric: _Scaled, weights: np.ndarray) -> np.ndarray:
    """The best known entries that depend on others, as gaps in the data make them do."""
    # A product with the block then costs about as much as a gradient.
    most = min(math.isqrt(100_000 + 25 * len(weights)), _MOST_CHOSEN)
    entries = np.argsort(-weights, kind="stable")[:most]
    entries, rows = entries[weights[entries] > _LEAST_WEIGHT], []
    for signs in np.random.default_rng(0).choice([-1, 1], (_PROBES, len(entries))):
        probe = np.zeros_like(weights)
        probe[entries] = signs
        rows.append(signs * download(metric(target.upload(probe)))[entries])
    is_coupled = np.std(rows, 0) > _LEAST_COUPLING * np.mean(rows, 0)
    # So few probes miss some, and a block with holes would not describe a gap.
    return entries if 4 * is_coupled.sum() > len(entries) else entries[is_coupled]


def _widest(precision: np.ndarray, rounding: float) -> float:
    """About the largest variance that whitening only the diagonal would leave."""
    root = inverse_of_lower(cholesky(precision, rounding)) * np.sqrt(precision.diagonal())
    vector = np.random.default_rng(0).standard_normal(len(root))
    for _ in range(10):
        vector /= np.sqrt((vector * vector).sum())
        vector = np.einsum("ij,i->j", root, np.einsum("ij,j->i", root, vector))
    return float(np.sqrt((vector * vector).sum()))


def first_mass(target: Target, system: System | None) -> Mass:
    """Without a `system`, which needs a metric, it is the prior's."""
    size, head = target.packing.size, _hyperparameters(target)
    if system is None:
        block, scale = Block(size, head, head[:0], len(head)), np.ones(size)
        basis, lower = np.zeros((1, 1)), np.eye(len(head))
    else:
        weights, (spanned, basis) = _weights(target, system), _spectra(target, system, head)
        scale = 1 / np.sqrt(1 + weights)
        metric = _Scaled(system.metric, target.upload(scale))
        weights[head] = 0
        coupled, rank = _coupled(target, metric, weights), len(basis) if spanned.size else 0
        block = Block(size, np.append(coupled[::-1], head), spanned, len(head) + rank)
        on_device, units = target.upload(basis), target.upload(np.eye(len(block.chosen) + rank))
        rows = [block.project(metric(block.embed(unit, on_device)), on_device) for unit in units]
        matrix = download(np.stack(rows))
        if not (np.isfinite(matrix).all() and (matrix.diagonal() > 0).all()):
            raise ValueError(
                "the likelihood's metric must be finite and positive at the start, got"
                f" {matrix.diagonal().min()} on its diagonal; pass another start"
            )
        matrix, rounding = (matrix + matrix.T) / 2, 10 * float(np.finfo(target.packing.dtype).eps)
        if (first := len(coupled)) and _widest(matrix[:first, :first], rounding) < _WIDE:
            matrix, block = matrix[first:, first:], Block(size, head, spanned, block.head)
        lower = cholesky(matrix, rounding)
    # With this factor, the head of z alone decides the hyperparameters.
    values = {"dense": inverse_of_lower(lower).T, "inverse": lower.T.copy(), "basis": basis}
    values["log_determinant"] = -np.log(lower.diagonal()).sum(keepdims=True)
    values.update(scale=scale, centre=download(target.packing.pack(target.anchor)))
    return Mass(target, block, values)
