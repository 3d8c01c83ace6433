"""Multilinear interpolation on regular grids."""

import math
from typing import Any

import numpy as np

from ...algebra.linear_operator import LinearOperator
from ...arrays.indexing import SparseMatrix
from ...base.checks import check_shape
from ...domains.domain_tuple import DomainTuple
from ...fields.field import Field
from ...spaces import RGSpace
from ..harmonic.one_space import chosen_space, replaced
from .geometry import point_table
from .sparse_response import SparseResponse, multiplied


def _interpolation_matrix(positions: np.ndarray, shape: tuple[int, ...]) -> SparseMatrix:
    """The weights of the corners around each position, given in pixels of a periodic grid."""
    count = len(positions)
    corners, weights = np.zeros((1, count), np.int64), np.ones((1, count))
    for position, n in zip(positions.T, shape):
        below = np.floor(position)
        beyond, lower = position - below, (below % n).astype(np.int64)
        corners = np.concatenate([corners * n + lower, corners * n + (lower + 1) % n])
        weights = np.concatenate([weights * (1 - beyond), weights * beyond])
    used = weights.T != 0
    row_starts = np.concatenate([[0], np.cumsum(used.sum(1))])
    return SparseMatrix(row_starts, corners.T[used], weights.T[used], (count, math.prod(shape)))


class LinearInterpolator(SparseResponse):
    """The values of a field at `sampling_points`, interpolated linearly along each axis.

    `domain` consists of RGSpaces, and the points have shape (dimensions, points). Pixel ``i`` lies
    at ``i · distance``, and points outside the grid wrap around.
    """

    def __init__(self, domain: Any, sampling_points: Any) -> None:
        domain = DomainTuple.make(domain)
        if not len(domain) or not all(isinstance(space, RGSpace) for space in domain):
            raise TypeError(f"domain must consist of RGSpaces, got {domain}")
        points = point_table("sampling_points", sampling_points, len(domain.shape), 0)
        distances = [distance for space in domain for distance in space.distances]
        super().__init__(domain, _interpolation_matrix(points / distances, domain.shape))


class RegriddingOperator(LinearOperator):
    """Interpolates the RGSpace number `space` linearly to a coarser grid of `new_shape`.

    Both grids have the same extent, and their first pixels lie at the same place.
    """

    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(self, domain: Any, new_shape: Any, space: int | None = 0) -> None:
        self._domain, index = chosen_space(domain, space, (RGSpace,))
        grid, shape = self._domain[index], check_shape("new_shape", new_shape)
        if len(shape) != len(grid.shape) or any(m > n for m, n in zip(shape, grid.shape)):
            raise ValueError(
                f"new_shape must have the axes of {grid.shape}, none of them longer, got {shape}"
            )
        distances = [d * n / m for d, n, m in zip(grid.distances, grid.shape, shape)]
        self._target = replaced(self._domain, index, RGSpace(shape, distances))
        self._steps = [
            (axis, _interpolation_matrix(np.arange(m)[:, None] * n / m, (n,)))
            for axis, n, m in zip(self._domain.axes[index], grid.shape, shape)
            if m < n
        ]

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        values, adjoint = x.val, mode != self.TIMES
        for axis, matrix in self._steps[:: -1 if adjoint else 1]:
            values = multiplied(values, matrix, axis, adjoint)
        return Field._wrap(self._tgt(mode), values)
