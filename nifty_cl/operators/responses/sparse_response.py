"""Responses that are one fixed sparse matrix."""

from typing import Any

from ...algebra.linear_operator import LinearOperator
from ...arrays.any_array import AnyArray
from ...arrays.constant import in_range
from ...arrays.indexing import SparseMatrix, sparse_product
from ...base.dtypes import inexact
from ...domains.domain import UnstructuredDomain
from ...domains.domain_tuple import DomainTuple
from ...fields.field import Field


def multiplied(values: AnyArray, matrix: SparseMatrix, axis: int, adjoint: bool) -> AnyArray:
    """The product along an axis with a matrix, or with its adjoint."""
    values = values.astype(inexact(values.dtype), copy=False)
    matrix = matrix.adjoint if adjoint else matrix
    weights = [] if matrix.weights is None else [matrix.weights]
    return in_range(lambda x: sparse_product(x, matrix, axis), values, *weights)


class SparseResponse(LinearOperator):
    """Maps all pixels of `domain` to one datum per row of `matrix`."""

    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(self, domain: DomainTuple, matrix: SparseMatrix) -> None:
        self._domain, self._matrix = domain, matrix
        self._target = DomainTuple.make(UnstructuredDomain(matrix.shape[0]))

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        values = multiplied(x.val.reshape((x.domain.size,)), self._matrix, 0, mode != self.TIMES)
        return Field._wrap(self._tgt(mode), values.reshape(self._tgt(mode).shape))
