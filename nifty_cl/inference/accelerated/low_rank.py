"""Matrices that are a diagonal plus a low rank, and the search for that low rank."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...algebra.linear_operator import EndomorphicOperator
from ...arrays.any_array import AnyArray, wrap
from ...arrays.primitives import total
from ...base.dtypes import FLOAT64
from ...compiler.checking import probe
from ...compiler.fused import InRow, Work, copying, fused
from ...fields.multi_field import AnyField
from ...fields.packing import Packing
from ...objectives.flat_operator import FlatOperator, Product, VectorOperator, mean_of
from ...objectives.tally import count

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


@functools.cache
def _next_row(dtype: np.dtype) -> Callable[..., list[AnyArray]]:
    floor = _EXHAUSTED * float(np.finfo(dtype).eps)

    def next_row(vector: AnyArray, fresh: AnyArray, rows: AnyArray) -> list[AnyArray]:
        rest = _without(rows, vector)
        rest = np.where(total(rest * rest) > floor**2 * total(vector * vector), rest, fresh)
        rest = _without(rows, _without(rows, rest))
        length = np.sqrt(total(rest * rest))
        return [row := rest / np.where(length > 0, length, 1), row.astype(dtype)]

    return next_row


@functools.lru_cache(maxsize=64)
def _overlaps(terms: int) -> Callable[..., list[AnyArray]]:
    def overlaps(rows: AnyArray, *parts: AnyArray) -> list[AnyArray]:
        vector = mean_of(parts, terms).astype(float)
        return [vector, total(rows * vector, (1,))]

    return overlaps


def _combination(rows: AnyArray, weights: AnyArray) -> list[AnyArray]:
    return [total(rows * weights[:, None], (0,))]


def leading_eigenpairs(op: FlatOperator, rank: int) -> tuple[np.ndarray, AnyArray]:
    """Ritz values and vectors of a positive semi-definite operator, after `rank` Lanczos steps."""
    packing = op.packing
    size, backend, source = packing.size, packing.backend, packing.empty("Lanczos")

    def filled(shape: tuple[int, ...], values: AnyArray | float = 0.0) -> AnyArray:
        (array := wrap(backend.reusable("Lanczos", shape, FLOAT64), backend))[...] = values
        return array

    product, starts = op.bind(source), filled((size + rank,), probe(size + rank, FLOAT64, backend))
    rows, small = filled((rank, size)), filled((rank, rank))
    vector, row = filled((size,), starts[:size]), filled((size,))
    steps: list[Work] = []
    for k in range(rank):
        # The rows that are still zero cost a GPU less than a program for each step would.
        used = rows[: rank if backend.capabilities.compiles_any_size else k + 1]
        fresh, results = starts[k + 1 :][:size], [vector, small[k, : len(used)]]
        steps += [
            fused(_next_row(packing.dtype), [vector, fresh, used], [row, source], True),
            copying(row, rows[k]),
            product.work,
            fused(_overlaps(product.terms), [used, *product.parts], results, True),
        ]
    InRow(steps)()
    count("metric products", rank * product.cost)
    found = small.at(-1, check_fail=False).val
    values, turn = np.linalg.eigh(np.nan_to_num(found, nan=0.0, posinf=0.0, neginf=0.0))
    small[...] = AnyArray(turn.T.copy()).at(backend, check_fail=False)
    vectors = filled((rank, size))
    InRow([fused(_combination, [rows, small[k]], [vectors[k]], True) for k in range(rank)])()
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
        target = self.packing.empty("low rank")
        work = fused(_product(spans), [source, self._diagonal, *arrays], [target])
        if self._base is None:
            return Product(work, [target])
        base = self._base.bind(source)
        return base._replace(work=InRow([base.work, work]), parts=[*base.parts, target])

    def apply(self, x: AnyField, mode: int) -> AnyField:
        self._check_input(x, mode)
        return self.applied(x)
