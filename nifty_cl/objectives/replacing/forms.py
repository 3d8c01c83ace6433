"""The kinds of linear map that can stand for a measured operator.

All act on flat real vectors, in which a complex number takes two entries.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ...arrays import fourier
from ...arrays.any_array import AnyArray
from ...arrays.constant import DeviceConstant, in_range
from ...arrays.indexing import (
    IndexMap,
    SparseMatrix,
    gather,
    scatter_add,
    sparse_product,
    with_length,
)
from ...arrays.primitives import filled
from ...base.dtypes import to_complex, to_real
from ...compiler.primitives.barrier import BARRIER

# With more entries in each row and each column, a kernel over rows beats a scatter.
_LONG_ROW = 4
# More taps would cut a loop into too many pieces, one for each way of crossing an edge.
_FEW_TAPS = 3
# A transform's error in one entry, in units of that of a short sum.
_TRANSFORM_ERROR = 4


class Form(ABC):
    """A linear map that the compiler can fuse."""

    #: What it is, for reports.
    name: str
    #: Whether each output is exact relative to its own terms, however large the other inputs are.
    is_local: bool

    @abstractmethod
    def apply(self, vector: AnyArray) -> AnyArray:
        """The image of a vector, on its device and in its precision."""

    @abstractmethod
    def transposed(self) -> "Form":
        """The adjoint."""

    @abstractmethod
    def rounding(self, vector: np.ndarray) -> np.ndarray:
        """For each output: the size of which rounding can move it by a few last places."""

    def terms(self, vector: np.ndarray) -> np.ndarray:
        """Like `rounding`, for the operator that it stands for."""
        return self.rounding(vector)


def _index_map(index: np.ndarray, size: int) -> IndexMap | None:
    is_identity = len(index) == size and np.array_equal(index, np.arange(size))
    return None if is_identity else IndexMap(index, size)


def _positions(table: IndexMap | None, count: int) -> np.ndarray:
    return np.arange(count) if table is None else table.stored_positions.at(-1).val


class Entries(Form):
    """A matrix, as the row, the column and the weight of each entry."""

    is_local = True

    def __init__(
        self, rows: IndexMap | None, columns: IndexMap | None, weights: DeviceConstant
    ) -> None:
        self._rows, self._columns, self._weights = rows, columns, weights
        (self._count,), tables = weights.shape, (rows, columns)
        self._shape = tuple(self._count if table is None else table.size for table in tables)
        picks, spreads = (table is None or table.injective for table in tables)
        self.name = "a gather" if picks else "a scatter" if spreads else "a sparse product"
        distinct = np.unique(weights.at(-1).val)
        self._number = float(distinct[0]) if len(distinct) == 1 else None

    @staticmethod
    def of(
        rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, shape: tuple[int, int]
    ) -> "Entries":
        """The matrix with these entries."""
        tables = _index_map(rows, shape[0]), _index_map(columns, shape[1])
        return Entries(*tables, DeviceConstant(weights))

    def _lists(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, columns = (_positions(table, self._count) for table in (self._rows, self._columns))
        return rows, columns, self._weights.at(-1).val

    @functools.cached_property
    def _matrix(self) -> SparseMatrix:
        from scipy.sparse import coo_array

        rows, columns, weights = self._lists()
        return SparseMatrix.from_scipy(coo_array((weights, (rows, columns)), self._shape))

    def _product(self, vector: AnyArray) -> AnyArray:
        if self._count >= _LONG_ROW * self._shape[0] and self.name == "a sparse product":
            return sparse_product(vector, self._matrix, 0)
        terms = vector if self._columns is None else gather(vector, self._columns, 0)
        if self._number != 1:
            terms = terms * (self._number or self._weights.like(terms))
        return terms if self._rows is None else scatter_add(terms, self._rows, 0)

    def apply(self, vector: AnyArray) -> AnyArray:
        if not self._count:
            return filled(self._shape[:1], 0, vector.dtype, vector.backend)
        return in_range(self._product, vector, self._weights)

    def transposed(self) -> "Entries":
        return Entries(self._columns, self._rows, self._weights)

    def rounding(self, vector: np.ndarray) -> np.ndarray:
        rows, columns, weights = self._lists()
        sums = np.bincount(rows, abs(weights * vector[columns]), self._shape[0])
        return sums * (1 + np.sqrt(np.bincount(rows, minlength=len(sums))) / 8)


Offset = tuple[int, ...]
Taps = Sequence[tuple[Offset, float]]
Edges = Literal["periodic", "zero", "reflecting"]


class Stencil(Form):
    """Real convolutions in a row, each with a few offsets and weights, as sums of shifts."""

    def __init__(self, shape: Offset, stages: Sequence[Taps], edges: Edges, is_local: bool) -> None:
        self._shape, self._stages, self._edges, self.is_local = shape, stages, edges, is_local
        kind = "" if edges == "zero" else f"{edges} "
        self.name = f"a {kind}convolution with {' + '.join(str(len(own)) for own in stages)} taps"
        self._weights = DeviceConstant(np.array([weight for own in stages for _, weight in own]))

    def _padded(self, values: AnyArray, axis: int, before: int, after: int) -> AnyArray:
        length, lead = self._shape[axis], [slice(None)] * axis
        if self._edges == "reflecting":
            ends = values[(*lead, slice(before))], values[(*lead, slice(length - after, None))]
            first, last = (np.flip(end, axis) for end in ends)
        else:
            ends = values[(*lead, slice(length - before, None))], values[(*lead, slice(after))]
            first, last = (end if self._edges == "periodic" else np.zeros_like(end) for end in ends)
        return np.concatenate([part for part in (first, values, last) if part.size], axis)

    def _convolved(self, values: AnyArray, taps: Taps) -> AnyArray:
        apart = BARRIER if len(taps) > _FEW_TAPS or self._stages[1:] else lambda own: own
        offsets = np.array([offset for offset, _ in taps])
        margins = np.maximum(offsets.max(0), 0).tolist()
        for axis, after in enumerate(np.maximum(-offsets.min(0), 0).tolist()):
            values = self._padded(values, axis, margins[axis], after)
        padded = apart(values)

        def shifted(offset: Offset) -> AnyArray:
            starts = (margin - own for margin, own in zip(margins, offset))
            return padded[*(slice(k, k + n) for k, n in zip(starts, self._shape))]

        terms = (weight * shifted(offset) for offset, weight in taps)
        return apart(functools.reduce(np.add, terms))

    def _sum(self, vector: AnyArray) -> AnyArray:
        values = functools.reduce(self._convolved, self._stages, vector.reshape(self._shape))
        return values.reshape(-1)

    def apply(self, vector: AnyArray) -> AnyArray:
        return in_range(self._sum, vector, self._weights)

    def _with(self, change: Callable[[Offset, float], tuple[Offset, float]]) -> "Stencil":
        stages = [[change(*tap) for tap in own] for own in self._stages]
        return Stencil(self._shape, stages, self._edges, self.is_local)

    def transposed(self) -> "Stencil":
        """With reflecting edges, this is the adjoint only for a symmetric kernel."""
        return self._with(lambda offset, weight: (tuple(-k for k in offset), weight))

    def rounding(self, vector: np.ndarray) -> np.ndarray:
        if self.is_local:
            sizes = self._with(lambda offset, weight: (offset, abs(weight)))
            return sizes.apply(AnyArray(abs(vector))).val
        gain = math.prod(sum(abs(weight) for _, weight in own) for own in self._stages)
        return np.full(vector.shape, _TRANSFORM_ERROR * gain * _root_mean_square(vector, (0,))[0])


def _root_mean_square(values: np.ndarray, axes: Offset) -> np.ndarray:
    largest = abs(values).max(axes, keepdims=True)
    ratios = abs(values) / np.where(largest > 0, largest, 1)
    return largest * np.sqrt(np.mean(ratios**2, axes, keepdims=True))


class Grid(NamedTuple):
    """Where a convolution acts."""

    shape: Offset
    axes: Offset
    source_is_complex: bool
    target_is_complex: bool

    @property
    def is_real(self) -> bool:
        return not (self.source_is_complex or self.target_is_complex)


class Convolution(Form):
    """A product in Fourier space. The input gets zeros up to the shape `lengths`.

    `is_direct` says that the operator itself adds up neighbours, and so is exact in faint regions.
    """

    is_local = False

    def __init__(self, grid: Grid, transfer: DeviceConstant, lengths: Offset, is_direct: bool):
        self._grid, self._transfer, self._lengths = grid, transfer, lengths
        self._is_direct, self._count = is_direct, math.prod(lengths[axis] for axis in grid.axes)
        self.name = f"a {'periodic ' * (lengths == grid.shape)}convolution by Fourier transforms"

    @staticmethod
    def of(grid: Grid, kernel: np.ndarray, is_direct: bool) -> "Convolution":
        """The convolution with `kernel`, whose first entry is its centre."""
        transform = fourier.rfftn if grid.is_real else fourier.fftn
        count = math.prod(kernel.shape[axis] for axis in grid.axes)
        transfer = DeviceConstant(transform(AnyArray(kernel), grid.axes) / count)
        return Convolution(grid, transfer, kernel.shape, is_direct)

    def _filtered(self, values: AnyArray, factor: AnyArray) -> AnyArray:
        shape, axes, *_ = self._grid
        for axis in axes:
            if gap := self._lengths[axis] - shape[axis]:
                zeros = filled(
                    with_length(values.shape, axis, gap), 0, values.dtype, values.backend
                )
                values = np.concatenate([values, zeros], axis)
        if self._grid.is_real:
            spectrum = fourier.rfftn(values, axes) * factor
            values = fourier.irfftn(spectrum, axes, self._lengths[axes[-1]])
        else:
            values = fourier.fftn(fourier.fftn(values, axes) * factor, axes, forward=False)
        return values[*map(slice, shape)]

    def _array(self, vector: AnyArray) -> AnyArray:
        if self._grid.source_is_complex:
            vector = vector.copy().view(to_complex(vector.dtype))
        return vector.reshape(self._grid.shape)

    def _product(self, vector: AnyArray) -> AnyArray:
        transfer = self._transfer.like(vector)
        values = self._filtered(self._array(vector), transfer)
        if self._grid.target_is_complex:
            return values.reshape(-1).copy().view(to_real(values.dtype))
        return values.real.reshape(-1)

    def apply(self, vector: AnyArray) -> AnyArray:
        return in_range(self._product, vector, self._transfer)

    def transposed(self) -> "Convolution":
        shape, axes, source, target = self._grid
        transfer = DeviceConstant(self._transfer.at(-1).conjugate())
        return Convolution(
            Grid(shape, axes, target, source), transfer, self._lengths, self._is_direct
        )

    def _per_entry(self, sizes: np.ndarray) -> np.ndarray:
        sizes = np.broadcast_to(sizes, self._grid.shape).ravel()
        return np.repeat(sizes, 1 + self._grid.target_is_complex)

    def rounding(self, vector: np.ndarray) -> np.ndarray:
        axes = self._grid.axes
        gain = abs(self._transfer.at(-1).val).max(axes, keepdims=True) * self._count
        spread = _root_mean_square(self._array(AnyArray(vector)).val, axes)
        return self._per_entry(_TRANSFORM_ERROR * gain * spread)

    def terms(self, vector: np.ndarray) -> np.ndarray:
        if not self._is_direct:
            return self.rounding(vector)
        axes, transfer = self._grid.axes, self._transfer.at(-1)
        if self._grid.is_real:
            kernel = fourier.irfftn(transfer, axes, self._lengths[axes[-1]])
        else:
            kernel = fourier.fftn(transfer, axes, forward=False)
        sizes = Convolution.of(self._grid, abs(kernel).val, True)
        magnitudes = abs(self._array(AnyArray(vector)))
        return self._per_entry(abs(self._filtered(magnitudes, sizes._transfer.at(-1))).val)
