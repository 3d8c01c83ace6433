"""Gathers, scatters and sparse products along one axis, with fixed index tables."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ..backends import array_methods
from ..backends.host import HOST
from ..backends.protocol import Backend, Raw
from ..base import config
from ..base.checks import check_entries
from ..base.dtypes import inexact
from .any_array import AnyArray, wrap
from .constant import DeviceConstant
from .primitives import primitive


def _table(values: np.ndarray) -> DeviceConstant:
    # Tables are built on first use, which is no reason to trip the guard against host arrays.
    with config.override(fail_on_nontrivial_anyarray_creation_on_host=False):
        return DeviceConstant(wrap(values, HOST))


def index_dtype(largest: int) -> np.dtype:
    """The narrowest integer type in which kernels read indices."""
    return np.dtype(np.int32 if largest < 2**31 else np.int64)


class _CachesTables:
    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached properties, which can be built again."""
        return {name: value for name, value in vars(self).items() if not hasattr(type(self), name)}


class SparseMatrix(_CachesTables):
    """A fixed matrix in CSR form, for `sparse_product`. `weights=None` stands for ones."""

    def __init__(self, starts: Any, columns: Any, weights: Any, shape: tuple[int, int]) -> None:
        self.shape = shape
        dtype = index_dtype(max(*shape, len(columns)))
        self.starts, self.columns = (_table(np.array(a, dtype)) for a in (starts, columns))
        self.weights = (
            None if weights is None else _table(np.array(weights, inexact(weights.dtype)))
        )

    @classmethod
    def from_scipy(cls, matrix: Any) -> "SparseMatrix":
        """Copy any SciPy sparse matrix."""
        csr = matrix.tocsr()
        return cls(csr.indptr, csr.indices, csr.data, csr.shape)

    def tables_for(self, x: AnyArray) -> tuple[Raw, Raw, Raw]:
        """Starts, columns and weights, on the device of `x` and in its precision."""
        weights = None if self.weights is None else self.weights.like(x).val
        return self.starts.at(x.backend).val, self.columns.at(x.backend).val, weights

    @cached_property
    def adjoint(self) -> "SparseMatrix":
        """The conjugate transpose."""
        starts, columns = self.starts.at(HOST).val, self.columns.at(HOST).val
        rows = np.repeat(np.arange(self.shape[0], dtype=columns.dtype), np.diff(starts))
        order, new_starts = _sorted_segments(columns, self.shape[1])
        weights = None if self.weights is None else self.weights.at(HOST).val[order].conj()
        return SparseMatrix(new_starts, rows[order], weights, (self.shape[1], self.shape[0]))


def _sorted_segments(index: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    starts = np.concatenate([[0], np.cumsum(np.bincount(index, minlength=size))])
    return np.argsort(index, kind="stable"), starts


class IndexMap(_CachesTables):
    """Fixed positions on an axis of length `size`, for `gather` and `scatter_add`."""

    def __init__(self, index: Any, size: int) -> None:
        index = np.asarray(index)
        if index.size and index.dtype.kind not in "iu":
            raise TypeError(f"the index must hold integers, got dtype {index.dtype}")
        positions = index.astype(np.intp).reshape(-1)
        inside = (positions >= 0) & (positions < size)
        check_entries("the index", positions, inside, f"from 0 to {size - 1}")
        self.size, self.count = size, len(positions)
        self.injective = self.count <= size and bool(np.bincount(positions, minlength=1).max() <= 1)
        self.stored_positions = _table(positions)

    def positions(self, backend: Backend, narrow: bool = False) -> AnyArray:
        """The table on a device. NumPy is fastest with wide integers, kernels with narrow ones."""
        wide = backend is HOST and not narrow
        return self.stored_positions.at(backend, None if wide else index_dtype(self.size))

    @cached_property
    def inverse(self) -> DeviceConstant:
        """For an injective map: which entry points at each position, or -1."""
        inverse = np.full(self.size, -1, index_dtype(self.size))
        inverse[self.positions(HOST).val] = np.arange(self.count)
        return _table(inverse)

    @cached_property
    def segments(self) -> SparseMatrix:
        """The matrix of `scatter_add`."""
        order, starts = _sorted_segments(self.positions(HOST).val, self.size)
        return SparseMatrix(starts, order, None, (self.size, self.count))


def around(shape: tuple[int, ...], axis: int) -> tuple[int, int, int]:
    """Merge the axes before `axis`, and those after it."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def with_length(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    """Return `shape` with another length on one axis."""
    return (*shape[:axis], length, *shape[axis + 1 :])


def _check_length(x: AnyArray, axis: int, length: int) -> None:
    if not 0 <= axis < x.ndim or x.shape[axis] != length:
        raise ValueError(f"axis {axis} must have length {length}, got shape {x.shape}")


@primitive
def gather(x: AnyArray, table: IndexMap, axis: int) -> AnyArray:
    """``out[..., i, ...] = x[..., table[i], ...]`` along a non-negative `axis`."""
    _check_length(x, axis, table.size)
    return np.take(x, table.positions(x.backend), axis=axis)


@primitive
def scatter_add(x: AnyArray, table: IndexMap, axis: int) -> AnyArray:
    """The adjoint of `gather`: sum entries into their positions, in a fixed order."""
    _check_length(x, axis, table.count)
    backend, shape = x.backend, with_length(x.shape, axis, table.size)
    if table.injective:
        out = wrap(backend.full(shape, 0, x.dtype), backend)
        index = (*[slice(None)] * axis, table.positions(backend).val)
        backend.call(array_methods.set_distinct, (out.val, index, x.val), {})
        return out
    if backend is HOST and x.size == table.count and x.dtype.kind == "f":
        sums = np.bincount(table.positions(HOST).val, x.val.reshape(-1), table.size)
        return wrap(sums.astype(x.dtype, copy=False).reshape(shape), HOST)
    return sparse_product(x, table.segments, axis)


@primitive
def sparse_product(x: AnyArray, matrix: SparseMatrix, axis: int) -> AnyArray:
    """Multiply the vectors along a non-negative `axis` by a sparse matrix."""
    _check_length(x, axis, matrix.shape[1])
    backend = x.backend
    product = backend.sparse_product(*matrix.tables_for(x), x.reshape(around(x.shape, axis)).val)
    shape = with_length(x.shape, axis, matrix.shape[0])
    return wrap(backend.call(np.reshape, (product, shape), {}), backend)
