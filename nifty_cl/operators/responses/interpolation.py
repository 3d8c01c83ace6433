"""Multilinear interpolation on regular grids."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...algebra.linear_operator import LinearOperator
from ...algebra.types import SpacesLike
from ...arrays.indexing import SparseMatrix
from ...base.checks import check_shape
from ...domains.domain_tuple import DomainTuple
from ...fields.field import Field
from ...spaces import RGSpace
from ...spaces.tables import real_table
from ..harmonic.one_space import chosen_space, replaced
from .geometry import point_table
from .sparse_response import SparseResponse, multiplied

# A point at the end of the grid may miss it by a few last places.
_ROUNDING = 8 * np.finfo(float).eps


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


def _grids(domain: SpacesLike) -> tuple[DomainTuple, np.ndarray]:
    """A domain of regular grids, and the width of a pixel along each axis."""
    spaces = DomainTuple.make(domain)
    if not len(spaces) or not all(isinstance(space, RGSpace) for space in spaces):
        raise TypeError(f"domain must consist of RGSpaces, got {spaces}")
    return spaces, np.array([distance for space in spaces for distance in space.distances])


class GridInterpolator(SparseResponse):
    """Reads a field at times or positions in your own coordinates, by linear interpolation.

    Pixel ``i`` lies at ``origin + i · distance``. A point before the first pixel or beyond the last
    is an error. The output has one entry for each point, and the adjoint spreads each entry over
    the pixels around its point.

    Parameters
    ----------
    domain : RGSpace or DomainTuple of RGSpaces
        The grid. Its `distances` are in the unit of the points.
    points : array
        The coordinates, with the shape (axes, points) and in the order of the grid's axes. For a
        grid with one axis, a flat array will do.
    origin : number or sequence of numbers, default 0
        The coordinate of the first pixel, for all axes or for each.

    Examples
    --------
    >>> days = ift.RGSpace(4, distances=10)
    >>> flux = ift.makeField(days, np.array([0.0, 1, 3, 2]))
    >>> ift.GridInterpolator(days, [60005, 60020, 60030], origin=60000)(flux).asnumpy()
    array([0.5, 3. , 2. ])
    """

    def __init__(self, domain: SpacesLike, points: ArrayLike, origin: ArrayLike = 0) -> None:
        grids, distances = _grids(domain)
        given, first = real_table("points", points), real_table("origin", origin)
        is_flat = given.ndim < 2 and len(distances) == 1
        table = point_table("points", given.reshape(1, -1) if is_flat else given, len(distances), 0)
        if first.shape not in ((), distances.shape):
            raise ValueError(
                f"origin must be one number or one for each axis of {grids.shape}, got {origin}"
            )
        steps = np.array(grids.shape) - 1
        first, last = first + 0 * distances, first + steps * distances
        slack = _ROUNDING * np.maximum(abs(first), abs(last))
        if (is_outside := (table < first - slack) | (table > last + slack)).any():
            point, axis = np.argwhere(is_outside)[0]
            raise ValueError(
                f"points must lie on the grid, from {first[axis]} to {last[axis]}"
                + f" along axis {axis}" * (len(distances) > 1)
                + f", got {table[point, axis]} for point {point}"
                f" ({is_outside.any(1).sum()} of {len(table)} points are outside)."
                " Enlarge the grid or move its origin"
            )
        positions = np.clip((table - first) / distances, 0, steps)
        super().__init__(grids, _interpolation_matrix(positions, grids.shape))


class LinearInterpolator(SparseResponse):
    """The values of a field at `sampling_points`, interpolated linearly along each axis.

    `domain` consists of RGSpaces, and the points have shape (dimensions, points). Pixel ``i`` lies
    at ``i · distance``, and points outside the grid wrap around. `GridInterpolator` takes an
    origin, and refuses such points.
    """

    def __init__(self, domain: Any, sampling_points: Any) -> None:
        domain, distances = _grids(domain)
        points = point_table("sampling_points", sampling_points, len(domain.shape), 0)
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
