"""Operators for Gaussians that are given by a triangular factor of their covariance."""

import math
from typing import Any

import numpy as np

from ...algebra.linear_operator import LinearOperator
from ...algebra.sandwich import SandwichOperator
from ...arrays.indexing import IndexMap, gather, scatter_add
from ...domains.domain import UnstructuredDomain
from ...domains.domain_tuple import DomainTuple
from ...energies.likelihood import EnergyOperator
from ...fields.field import Field


class GaussianEntropy(EnergyOperator):
    """The negative entropy ``−½ Σ ln(2πe σ²)`` of a Gaussian, which is a term of the KL divergence.

    The input ``σ`` is the diagonal of a triangular factor of the covariance. The metric is the
    outer product of the gradient with itself. That is not a Fisher metric, but it is of some use to
    Newton methods.
    """

    def __init__(self, domain: Any) -> None:
        self._domain = DomainTuple.make(domain)

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        constant = self._domain.size * math.log(2 * math.pi * math.e) / 2
        result = -x.abs().log().sum() - constant
        if x.jac is None or not x.want_metric:
            return result
        return result.add_metric(SandwichOperator.make(result.jac, sampling_dtype=float))


def _square(name: str, domain: Any) -> tuple[DomainTuple, int]:
    domain = DomainTuple.make(domain)
    if len(domain.shape) != 2 or domain.shape[0] != domain.shape[1]:
        raise ValueError(f"{name} must have the shape of a square matrix, got {domain.shape}")
    return domain, domain.shape[0]


class _MatrixEntries(LinearOperator):
    """Between a matrix and a list of some of its entries, in either direction."""

    def __init__(self, matrix: DomainTuple, flat_indices: np.ndarray, selecting: bool) -> None:
        entries = DomainTuple.make(UnstructuredDomain(len(flat_indices)))
        self._table = IndexMap(flat_indices, matrix.size)
        self._domain, self._target = (matrix, entries) if selecting else (entries, matrix)
        self._capability = self.TIMES | self.ADJOINT_TIMES
        self._selecting_mode = self.TIMES if selecting else self.ADJOINT_TIMES

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        move = gather if mode == self._selecting_mode else scatter_add
        target = self._tgt(mode)
        return Field._wrap(target, move(x.val.reshape(-1), self._table, 0).reshape(target.shape))


class LowerTriangularInserter(_MatrixEntries):
    """Writes its input, row by row, into the lower triangle of a square matrix on `target`.

    The rest of the matrix is zero.
    """

    def __init__(self, target: Any) -> None:
        matrix, n = _square("target", target)
        super().__init__(matrix, np.ravel_multi_index(np.tril_indices(n), (n, n)), False)


class DiagonalSelector(_MatrixEntries):
    """Takes the diagonal of a square matrix on `domain`."""

    def __init__(self, domain: Any) -> None:
        matrix, n = _square("domain", domain)
        super().__init__(matrix, np.arange(n) * (n + 1), True)
