"""Integrals along straight lines through a grid."""

import copy
from typing import Any, NamedTuple

import numpy as np

from ...arrays.indexing import SparseMatrix, index_dtype
from ...base.checks import check_entries, check_real
from ...base.threads import parallel_map
from ...domains.domain_tuple import DomainTuple
from ...spaces import RGSpace
from ...spaces.tables import real_table
from .geometry import one_grid, point_table
from .sparse_response import SparseResponse

_CROSSINGS_PER_BATCH = 1 << 17
_SHORTEST_PIECE = 1e-14  # Of the line. Shorter pieces are rounding errors at a pixel's corner.


class _Pieces(NamedTuple):
    """The parts into which pixels cut lines. Positions run from 0 to 1 along each line."""

    line: np.ndarray
    pixel: np.ndarray
    middle: np.ndarray
    extent: np.ndarray


def _inside(origin: np.ndarray, step: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Where each line ``origin + t·step`` enters and leaves the box, with t from 0 to 1."""
    moving = step != 0
    with np.errstate(over="ignore"):
        walls = np.stack([-origin, shape - origin]) / np.where(moving, step, 1)
    enters = np.where(moving, walls.min(0), 0).max(1).clip(0, 1)
    leaves = np.where(moving, walls.max(0), 1).min(1).clip(enters, 1)
    hits = (moving | ((origin > 0) & (origin < shape))).all(1)
    return np.stack([enters, np.where(hits, leaves, enters)], axis=1)


def _cut(origin: np.ndarray, step: np.ndarray, shape: tuple[int, ...]) -> _Pieces:
    """Cut lines at the pixel walls, which lie at the whole numbers."""
    span = _inside(origin, step, shape)
    crossings = [span]
    for axis, n in enumerate(shape):
        start, speed = origin[:, axis, None], step[:, axis, None]
        ends = np.floor((start + span * speed).clip(0, n))
        first, count = ends.min(1, keepdims=True), int(np.ptp(ends, axis=1).max())
        walls = first + np.arange(1, count + 1)
        # Rows are padded to one length; the surplus lands on the ends of the span.
        with np.errstate(over="ignore"):
            times = np.divide(walls - start, speed, out=np.zeros(walls.shape), where=speed != 0)
        crossings.append(times.clip(span[:, :1], span[:, 1:]))
    times = np.sort(np.concatenate(crossings, axis=1), axis=1)
    extents = np.diff(times, axis=1)
    kept = extents > _SHORTEST_PIECE
    line = np.repeat(np.arange(len(origin)), kept.sum(1))
    extent = extents[kept]
    middle = times[:, :-1][kept] + extent / 2
    pixel = np.zeros(len(line), np.int64)
    for axis, n in enumerate(shape):
        position = origin[:, axis][line] + middle * step[:, axis][line]
        pixel = pixel * n + position.clip(0, n - 1).astype(np.int64)
    return _Pieces(line, pixel, middle, extent)


def _chance_to_reach(
    distance: np.ndarray, length: np.ndarray, sigma: np.ndarray, truncation: float
) -> np.ndarray:
    """The probability that a line is longer than `distance`, if 1/length is Gaussian."""
    from scipy.special import ndtr

    gap = 1 / distance - 1 / length
    uncertain = (gap < truncation * sigma) & (sigma > 0)
    chance = np.ones(len(distance))
    chance[uncertain] = ndtr(gap[uncertain] / sigma[uncertain])
    return chance


def _checked_sigmas(sigmas: Any, lengths: np.ndarray, truncation: float) -> np.ndarray:
    sigmas = real_table("sigmas", sigmas)
    if sigmas.shape != lengths.shape:
        raise ValueError(
            f"sigmas must have shape {lengths.shape}, one per line, got {sigmas.shape}"
        )
    check_entries("sigmas", sigmas, sigmas >= 0, "non-negative")
    bounded = truncation * sigmas * lengths < 1
    remedy = "Such a line could be infinitely long; lower the truncation"
    check_entries("sigmas", sigmas, bounded, "below 1/(truncation · length)", remedy)
    return sigmas


def _path_lengths(
    grid: RGSpace, starts: np.ndarray, ends: np.ndarray, sigmas: Any, truncation: float
) -> SparseMatrix:
    """The expected length of each line in each pixel."""
    lengths = np.hypot.reduce(ends - starts, axis=1, initial=0)
    stretch = np.ones(len(lengths))
    if sigmas is not None:
        sigmas = _checked_sigmas(sigmas, lengths, truncation)
        stretch = 1 / (1 - truncation * sigmas * lengths)
    origin = starts / grid.distances + 0.5
    step = (ends - starts) * stretch[:, None] / grid.distances
    reach, batch = lengths * stretch, max(1, _CROSSINGS_PER_BATCH // sum(grid.shape))

    def rows(first: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lines = first + np.flatnonzero(lengths[first : first + batch])
        counts = np.zeros(len(lengths[first : first + batch]), np.int64)
        if not len(lines):
            return counts, np.empty(0, np.int32), np.empty(0)
        pieces = _cut(origin[lines], step[lines], grid.shape)
        line = lines[pieces.line]
        weights = pieces.extent * reach[line]
        if sigmas is not None:
            distance = pieces.middle * reach[line]
            weights *= _chance_to_reach(distance, lengths[line], sigmas[line], truncation)
        counts += np.bincount(line - first, minlength=len(counts))
        return counts, pieces.pixel.astype(index_dtype(grid.size)), weights

    batches = parallel_map(rows, range(0, max(len(lengths), 1), batch))
    counts, pixels, weights = map(np.concatenate, zip(*batches))
    row_starts = np.concatenate([[0], np.cumsum(counts)])
    return SparseMatrix(row_starts, pixels, weights, (len(lengths), grid.size))


class LOSResponse(SparseResponse):
    """Integrates a field on a regular grid along straight lines of sight.

    It computes ``y[l] = Σ_i w[l, i] · x[i]``, where ``w[l, i]`` is the length of line ``l`` inside
    pixel ``i``. The adjoint spreads each value back along its line, with the same weights. The
    output lives on an `UnstructuredDomain` with one entry for each line.

    Pixel ``i`` is centred on ``i · distance``, so the grid begins at ``−distance/2``. The field is
    constant inside a pixel, and zero outside the grid.

    Parameters
    ----------
    domain : RGSpace
        The grid on which the field lives.
    starts, ends : array of shape (dimensions, lines)
        The coordinates at which the lines start and end, in the unit of the grid's distances.
    sigmas : array of shape (lines,), optional
        For lines of uncertain length: the standard deviation of ``1/length``, which is taken to be
        Gaussian, like a parallax. The result is then the expected value of the integral. By default
        the lengths are exact.
    truncation : float, default 3
        The number of standard deviations at which that Gaussian is cut off. For each line,
        ``truncation · sigma`` must be less than ``1/length``.

    Examples
    --------
    Two lines of the lengths 5 and 2, through a field that is 10 everywhere:

    >>> grid = ift.RGSpace((8, 8), distances=1.0)
    >>> starts, ends = np.zeros((2, 2)), np.array([[3.0, 4.0], [2.0, 0.0]]).T
    >>> R = ift.LOSResponse(grid, starts, ends)
    >>> print(R(ift.full(grid, 10.0)).asnumpy().round(6))
    [50. 20.]
    """

    def __init__(
        self, domain: Any, starts: Any, ends: Any, sigmas: Any = None, truncation: float = 3.0
    ) -> None:
        grid = one_grid("domain", domain)
        starts = point_table("starts", starts, len(grid.shape), 0)
        ends = point_table("ends", ends, len(grid.shape), 0)
        if ends.shape != starts.shape:
            raise ValueError(
                f"ends must have the shape {starts.T.shape} of starts, got {ends.T.shape}"
            )
        truncation = check_real("truncation", truncation, signed=False)
        matrix = _path_lengths(grid, starts, ends, sigmas, truncation)
        super().__init__(DomainTuple.make(grid), matrix)
        weights: Any = matrix.weights
        self._log_volume = weights._extent.high if self._is_stateless else 0.0

    def _shifted(self, bits: int) -> "LOSResponse":
        other, matrix = copy.copy(self), self._matrix
        tables: Any = matrix.starts, matrix.columns, matrix.weights
        starts, columns, weights = (table.at(-1).val for table in tables)
        other._matrix = SparseMatrix(starts, columns, np.ldexp(weights, bits), matrix.shape)
        return other
