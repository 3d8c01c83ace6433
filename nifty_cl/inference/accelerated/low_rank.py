"""Matrices that are a diagonal plus a low rank, and the search for that low rank."""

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
from ...objectives.flat_operator import FlatOperator, Product, VectorOperator, Works

Spans = tuple[tuple[int, int], ...]
# A Lanczos vector that shrinks by this much is rounding, and a fresh one takes its place.
_EXHAUSTED = 1000


class LowRank(NamedTuple):
    """The matrix ``Vᵀ diag(values) V`` on the entries `spans` of a vector."""

    spans: Spans
    vectors: AnyArray
    values: AnyArray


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
        vectors, values = low_rank
        own = np.concatenate([r[start:stop] for start, stop in spans])
        own = total(vectors * (values * total(vectors * own, (1,)))[:, None], (0,))
        parts, done, used = [], 0, 0
        for start, stop in spans:
            parts += [scaled[done:start], scaled[start:stop] + own[used:][: stop - start]]
            done, used = stop, used + stop - start
        return [np.concatenate([part for part in (*parts, scaled[done:]) if part.size])]

    return product


class DiagonalPlusLowRank(VectorOperator):
    """The sum of `diagonal`, `low_rank`, and the metric `base` if there is one."""

    _capability = EndomorphicOperator.TIMES | EndomorphicOperator.ADJOINT_TIMES

    def __init__(
        self,
        packing: Packing,
        diagonal: AnyArray,
        low_rank: LowRank | None,
        base: FlatOperator | None = None,
    ) -> None:
        self.packing, self._domain = packing, packing.domain
        self._diagonal, self._low_rank, self._base = diagonal, low_rank, base

    def bind(self, source: AnyArray) -> Product:
        spans, *arrays = self._low_rank or [()]
        target = self.packing.empty()
        work = fused(_product(spans), [source, self._diagonal, *arrays], [target])
        if self._base is None:
            return Product(work, [target])
        base = self._base.bind(source)
        return base._replace(work=Works([base.work, work]), parts=[*base.parts, target])

    def apply(self, x: AnyField, mode: int) -> AnyField:
        self._check_input(x, mode)
        return self.packing.unpack(self.bind(self.packing.pack(x)).result())
