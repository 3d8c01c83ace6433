"""An objective averaged over samples that move with the position."""

import functools
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, cast

import numpy as np

from ..arrays.any_array import AnyArray, wrap
from ..compiler.program import Operand, Rows
from ..fields.multi_field import AnyField, MultiField, arrays_of
from ..fields.packing import Packing
from .energy import complex_where, on_keys_of
from .flat_operator import FlatOperator, SumOverRanks, summing, worth_threads
from .function import FieldName, ModelFunction
from .model import Model, Point
from .objective import Objective, WithIntegers, integer_keys
from .tally import count


class Residuals(NamedTuple):
    """This rank's share of `total` residuals, and whether each is subtracted."""

    fields: Sequence[AnyField]
    negative: Sequence[bool]
    total: int
    #: None in a serial run.
    sum_over_ranks: SumOverRanks | None
    #: Makes a block in which an error on one rank reaches all.
    together: Callable[[], AbstractContextManager[None]]


class _Sample(NamedTuple):
    """A packed residual, with a vector for each input of the model that differs among samples."""

    vectors: Sequence[AnyArray | None]
    negative: bool

    def around(self, means: Sequence[AnyArray]) -> list[AnyArray]:
        return [m if r is None else self._moved(m, r) for m, r in zip(means, self.vectors)]

    def _moved(self, mean: AnyArray, residual: AnyArray) -> AnyArray:
        out = wrap(mean.backend.reusable("samples", mean.shape, mean.dtype), mean.backend)
        return (np.subtract if self.negative else np.add)(mean, residual, out=out)


class _Batch(NamedTuple):
    """Packed residuals with their signs, as a matrix for each input of the model."""

    matrices: Sequence[AnyArray | None]

    @staticmethod
    def of(samples: Sequence[_Sample]) -> "_Batch":
        signed = ([-r if neg and r is not None else r for r in vectors] for vectors, neg in samples)
        return _Batch([None if rows[0] is None else np.stack(rows) for rows in zip(*signed)])

    def around(self, means: Sequence[AnyArray]) -> list[Operand]:
        positions: list[Operand] = []
        for mean, matrix in zip(means, self.matrices):
            if matrix is None:
                positions.append(mean)
                continue
            samples, size = matrix.shape
            positions.append(rows := Rows(samples, size, mean.dtype, mean.backend, "samples"))
            np.add(mean, matrix, out=rows.block.reshape(samples, -1)[:, :size])
        return positions


class SampledObjective(Objective):
    """The mean of `function` over the position plus or minus each residual.

    Samples run on threads on the host, and in batches on a device.
    """

    def __init__(
        self,
        function: ModelFunction,
        fixed: MultiField | None,
        residuals: Residuals,
        constants: Sequence[AnyField] = (),
    ) -> None:
        super().__init__(function, fixed, constants)
        self._shared = range(1, 1 + len(constants))
        self._residuals = residuals
        self._groups: dict[Hashable, list[_Sample | _Batch]] = {}

    def _grouped(
        self, model: Model, fields: Sequence[AnyField], means: Sequence[AnyArray]
    ) -> list[_Sample | _Batch]:
        """The residuals, packed once for all positions. A mirrored pair shares its vectors."""
        residuals = self._residuals

        def packed(residual: AnyField) -> list[AnyArray | None]:
            return [
                None if k in self._shared else packing.pack(on_keys_of(residual, part))
                for k, (packing, part) in enumerate(zip(model.packings, fields))
            ]

        def first() -> list[AnyArray]:
            return _Sample(packed(residuals.fields[0]), residuals.negative[0]).around(means)

        size = model.batch_size(first) if len(residuals.fields) > 1 else 1
        if (key := (size, *model.packings)) not in self._groups:
            vectors = {k: packed(r) for k, r in {id(r): r for r in residuals.fields}.items()}
            own = [_Sample(vectors[id(r)], n) for r, n in zip(residuals.fields, residuals.negative)]
            groups = (own[k : k + size] for k in range(0, len(own), size))
            self._groups[key] = [_Batch.of(group) if group[1:] else group[0] for group in groups]
        return self._groups[key]

    def _points(self, fields: Sequence[AnyField]) -> tuple[list[Point], Packing]:
        function = self._function
        for residual in self._residuals.fields[:1]:
            # A complex response without a Realizer gives complex residuals around a real mean.
            if any(array.dtype.kind == "c" for array in arrays_of(residual)):
                fields = [complex_where(part, on_keys_of(residual, part)) for part in fields]
            if unsampled := [key for key in integer_keys(fields[0]) if key not in residual.domain]:
                integers = cast(MultiField, fields[0]).extract_by_keys(unsampled)
                function = WithIntegers(function.op, function, integers)
        model, means = self._model_and_vectors(function, fields)
        with self._residuals.together():
            groups = self._grouped(model, fields, means)
            inputs = [functools.partial(group.around, means) for group in groups]
            points = model.points(inputs, worth_threads(model.packings[0]))
        count("linearisations", len(self._residuals.fields))
        return points, model.packings[0]

    def _take(self, name: FieldName, points: Sequence[Point], packing: Packing) -> AnyArray:
        terms = [vector for point in points for vector in point.results.pop(name)]
        if (sum_over_ranks := self._residuals.sum_over_ranks) is not None:
            terms = [sum_over_ranks(terms, terms[0] if terms else packing.empty())]
        for work in summing(terms):
            work()
        return terms[0] * (1 / self._residuals.total)

    def _metric(self, points: Sequence[Point], packing: Packing, at: AnyField) -> FlatOperator:
        residuals = self._residuals
        return FlatOperator(packing, points, residuals.total, residuals.sum_over_ranks)

    def _value_and_gradient(self, position: AnyField, gradient: AnyArray) -> float:
        points, packing = self._points(self._inputs(position, None))
        value = float(self._take("value", points, packing).item())
        gradient[...] = self._take("gradient", points, packing)
        return value
