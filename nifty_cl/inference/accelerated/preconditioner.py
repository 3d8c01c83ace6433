"""A diagonal for the excitations and all other keys, and a low rank for the amplitudes' keys."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...algebra.linear_operator import EndomorphicOperator
from ...arrays.any_array import AnyArray
from ...arrays.primitives import read_scalars, total
from ...compiler.checking import probe
from ...compiler.fused import fused
from ...fields.multi_field import AnyField
from ...fields.packing import Packing
from ...objectives.flat_operator import FlatOperator, Product, VectorOperator

Spans = tuple[tuple[int, int], ...]
# A Lanczos vector that shrinks by this much is rounding, and a fresh one takes its place.
_EXHAUSTED = 1000


class LowRank(NamedTuple):
    """The matrix ``1 − Vᵀ diag(shares) V`` on the entries `spans` of a vector."""

    spans: Spans
    vectors: AnyArray
    shares: AnyArray


def _without(rows: AnyArray, vector: AnyArray) -> AnyArray:
    # Sums, unlike BLAS, give the same bits for any number of threads.
    return vector - total(rows * total(rows * vector, (1,))[:, None], (0,))


def leading_eigenpairs(op: FlatOperator, count: int) -> tuple[np.ndarray, AnyArray]:
    """Ritz values and vectors of a positive semi-definite operator, after `count` Lanczos steps."""
    packing = op.packing
    size, source = packing.size, packing.empty()
    product, starts = op.bind(source), probe(size + count, np.dtype(float), packing.backend)
    rows, small = AnyArray.full((count, size), 0.0, packing.backend), np.zeros((count, count))
    vector, floor = starts[:size], _EXHAUSTED * float(np.finfo(packing.dtype).eps)
    for k in range(count):
        length = vector.norm()
        vector = _without(rows[:k], vector) if k else vector
        if not vector.norm() > floor * length:
            vector = starts[k + 1 :][:size]
        for _ in range(2 if k else 0):
            vector = _without(rows[:k], vector)
        source[...] = rows[k] = vector / (vector.norm() or 1.0)
        vector = product.result().astype(float)
        small[k, : k + 1] = read_scalars(total(rows[: k + 1] * vector, (1,)))
    values, turn = np.linalg.eigh(np.nan_to_num(small, nan=0.0, posinf=0.0, neginf=0.0))
    turn = AnyArray(turn).at(packing.backend, check_fail=False)
    vectors = np.stack([total(rows * turn[:, k, None], (0,)) for k in range(count)])
    return np.maximum(values, 0), vectors


@functools.lru_cache(maxsize=64)
def _product(spans: Spans) -> Callable[..., list[AnyArray]]:
    def product(r: AnyArray, diagonal: AnyArray, *low_rank: AnyArray) -> list[AnyArray]:
        scaled = r * diagonal
        if not spans:
            return [scaled]
        vectors, shares = low_rank
        own = np.concatenate([scaled[start:stop] for start, stop in spans])
        own = own - total(vectors * (shares * total(vectors * own, (1,)))[:, None], (0,))
        parts, done, used = [], 0, 0
        for start, stop in spans:
            parts += [scaled[done:start], own[used : used + stop - start]]
            done, used = stop, used + stop - start
        return [np.concatenate([part for part in (*parts, scaled[done:]) if part.size])]

    return product


class Preconditioner(VectorOperator):
    """Multiplies by `diagonal`, and then by `low_rank`, on whose entries the diagonal is one."""

    _capability = EndomorphicOperator.TIMES | EndomorphicOperator.ADJOINT_TIMES

    def __init__(self, packing: Packing, diagonal: AnyArray, low_rank: LowRank | None) -> None:
        self.packing, self._domain = packing, packing.domain
        self.diagonal, self.low_rank = diagonal, low_rank

    def bind(self, source: AnyArray) -> Product:
        spans, *arrays = self.low_rank or [()]
        target = self.packing.empty()
        return Product(fused(_product(spans), [source, self.diagonal, *arrays], [target]), [target])

    def apply(self, x: AnyField, mode: int) -> AnyField:
        self._check_input(x, mode)
        return self.packing.unpack(self.bind(self.packing.pack(x)).result())
