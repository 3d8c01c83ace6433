"""Multiplication by a dense or a sparse matrix."""

import math
from typing import Any

import numpy as np

from ..algebra.linear_operator import EndomorphicOperator
from ..arrays.any_array import AnyArray, frozen
from ..arrays.constant import DeviceConstant, in_range
from ..arrays.indexing import SparseMatrix, sparse_product
from ..base.containers import Alias
from ..base.dtypes import inexact
from ..domains.domain_tuple import DomainTuple, Spaces, parse_spaces
from ..fields.field import Field


class MatrixProductOperator(EndomorphicOperator):
    """Multiplies by a square matrix: ``y[i] = Σ_j matrix[i, j] x[j]``.

    ``i`` and ``j`` run over the pixels of `spaces`, by default of all spaces. If those have the
    shape ``(a, b)``, in the order in which they are given, `matrix` has the shape ``(a, b, a, b)``.
    With `flatten` its shape is ``(n, n)``, for the domain's ``n`` pixels in C order. A SciPy sparse
    matrix stays sparse.
    """

    _capability = EndomorphicOperator.TIMES | EndomorphicOperator.ADJOINT_TIMES
    # The names by which existing code reads these.
    _mat = Alias("_given_matrix")

    def __init__(
        self, domain: Any, matrix: Any, spaces: Spaces = None, flatten: bool = False
    ) -> None:
        self._domain = DomainTuple.make(domain)
        if flatten and spaces is not None:
            raise ValueError(f"spaces must be None if flatten is true, got {spaces}")
        axes = [a for i in parse_spaces(spaces, len(self._domain)) for a in self._domain.axes[i]]
        active = tuple(self._domain.shape[axis] for axis in axes)
        length = math.prod(active)
        sparse = hasattr(matrix, "tocsr")
        matrix = matrix if sparse else frozen(matrix, "matrix")
        wanted = (length, length) if flatten else active * 2
        if tuple(matrix.shape) != wanted:
            hint = "; pass flatten=True" if matrix.shape == (self._domain.size,) * 2 else ""
            raise ValueError(f"matrix must have the shape {wanted}, got {matrix.shape}{hint}")
        self._matrix_shape = wanted
        self._matrix: SparseMatrix | DeviceConstant
        if sparse:
            self._matrix = SparseMatrix.from_scipy(matrix)
        else:
            square = matrix.astype(inexact(matrix.dtype), copy=False).reshape((length, length))
            self._matrix = DeviceConstant(square)
        self._order = (*(a for a in range(len(self._domain.shape)) if a not in axes), *axes)
        self._order_back = tuple(map(int, np.argsort(self._order)))
        self._rows_shape = self._domain.size // (length or 1), length

    @property
    def _given_matrix(self) -> object:
        """The matrix as a locked AnyArray, or as a new SciPy array if it is sparse."""
        if not isinstance(matrix := self._matrix, SparseMatrix):
            return matrix.at(matrix.backend).reshape(self._matrix_shape)
        from scipy.sparse import csr_array

        parts: Any = matrix.weights, matrix.columns, matrix.starts
        return csr_array(tuple(part.at(-1).val for part in parts), matrix.shape, copy=True)

    def _multiplied(self, rows: AnyArray, mode: int) -> AnyArray:
        if isinstance(self._matrix, SparseMatrix):
            sparse = self._matrix if mode == self.TIMES else self._matrix.adjoint
            return sparse_product(rows, sparse, 1)
        matrix = self._matrix.like(rows)
        if mode == self.TIMES:
            return rows @ matrix.T
        return (rows.conjugate() @ matrix).conjugate()  # It spares a copy of the matrix.

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        values = np.transpose(x.val.astype(inexact(x.dtype), copy=False), self._order)
        entries: Any = getattr(self._matrix, "weights", self._matrix)
        rows = in_range(
            lambda v: self._multiplied(v, mode), values.reshape(self._rows_shape), entries
        )
        product = np.transpose(rows.reshape(values.shape), self._order_back)
        return Field._wrap(self._domain, product)
