"""What solvers see of a model: value, gradient, metric and a preconditioner."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from ..algebra.linear_operator import LinearOperator
from ..algebra.operator import Operator
from ..arrays.any_array import AnyArray
from ..base.notes import Same
from ..fields.multi_field import AnyField, MultiField
from ..fields.packing import Packing
from .energy import in_precision
from .evaluation import Results
from .flat_operator import FlatOperator
from .function import FieldName, ModelFunction, Outputs
from .model import Model, Point
from .statistics import diagonal_preconditioner
from .tally import count

#: Gives the metric at a position as the operators themselves build it. It can be pickled.
PlainMetric = Callable[[AnyField], LinearOperator]


@dataclass(frozen=True)
class WithIntegers(ModelFunction):
    """Passes on keys with integers or bools, which a vector of floats would spoil, as fixed ones.

    Such a key may be in the position too. It then has these values, and a gradient.
    """

    function: ModelFunction
    integers: MultiField

    @property
    def purpose(self) -> Hashable:
        return self.function.purpose, self.integers.domain, *map(Same, self.integers.values())

    @property
    def has_maps(self) -> bool:
        return self.function.has_maps

    @property
    def is_rare(self) -> bool:
        return self.function.is_rare

    def of_operator(self, op: Operator) -> Self:
        return replace(self, op=op, function=self.function.of_operator(op))

    def __call__(self, x: AnyField, /, *constants: AnyField) -> Outputs:
        return self.function(x, *constants, self.integers)


def integer_keys(field: AnyField | None) -> list[str]:
    """The keys that hold integers or bools."""
    parts = field.items() if isinstance(field, MultiField) else ()
    return [key for key, part in parts if part.dtype.kind not in "fc"]


class Objective:
    """`function` of a position, with further inputs that stay as they are.

    The function gets the position, the `constants`, and then the `fixed` keys of its operator in
    one or more MultiFields. With `plain_metric`, the metric has samples, and may have an inverse.
    """

    def __init__(
        self,
        function: ModelFunction,
        fixed: MultiField | None = None,
        constants: Sequence[AnyField] = (),
        plain_metric: PlainMetric | None = None,
    ) -> None:
        if fixed is not None and (integers := integer_keys(fixed)):
            function = WithIntegers(function.op, function, fixed.extract_by_keys(integers))
            others = [key for key in fixed.domain if key not in integers]
            fixed = fixed.extract_by_keys(others) if others else None
        self._function, self._plain_metric = function, plain_metric
        self._constants = [*constants] if fixed is None else [*constants, fixed]
        self._packed: dict[Hashable, list[AnyArray]] = {}

    def _inputs(self, position: AnyField, dtype: DTypeLike | None) -> list[AnyField]:
        fields = [position, *self._constants]
        return fields if dtype is None else [in_precision(field, dtype) for field in fields]

    def _model_and_vectors(
        self, function: ModelFunction, fields: Sequence[AnyField]
    ) -> tuple[Model, list[AnyArray]]:
        """The constants are packed once for all positions."""
        packings = [*map(Packing.of, fields)]
        if (key := tuple(packings[1:])) not in self._packed:
            self._packed[key] = [p.pack(f, "constant") for p, f in zip(packings[1:], fields[1:])]
        position = packings[0].pack(fields[0], "position")
        return Model(function, packings), [position, *self._packed[key]]

    def _points(self, fields: Sequence[AnyField]) -> tuple[list[Point], Packing]:
        """The points of this rank, and the packing of the position."""
        model, vectors = self._model_and_vectors(self._function, fields)
        count("linearisations")
        return model.points([functools.partial(tuple, vectors)]), model.packings[0]

    def _take(self, name: FieldName, points: Sequence[Point], packing: Packing) -> AnyArray:
        """An output. The points live on in the metric, and should not keep it."""
        return points[0].results.pop(name)[0]

    def _metric(self, points: Sequence[Point], packing: Packing, at: AnyField) -> FlatOperator:
        plain = self._plain_metric and functools.partial(self._plain_metric, at)
        return FlatOperator(packing, points, plain=plain)

    def value_and_gradient(self, position: AnyField, gradient: AnyArray) -> float:
        """Return the value, write the packed gradient into `gradient`, and keep nothing.

        The gradient must be real wherever `position` is.
        """
        packing = Packing.of(position)
        found = gradient.shape, gradient.dtype, gradient.backend
        if found != (wanted := ((packing.size,), packing.dtype, packing.backend)):
            raise ValueError(f"gradient must have shape, dtype and device {wanted}, got {found}")
        return self._value_and_gradient(position, gradient)

    def _value_and_gradient(self, position: AnyField, gradient: AnyArray) -> float:
        model, vectors = self._model_and_vectors(self._function, self._inputs(position, None))
        results: Results = {}
        model.confirmed(lambda: model.evaluate(vectors, results, {"gradient": gradient}, True))
        count("linearisations")
        return float(results["value"][0].item())

    def linearize(self, position: AnyField) -> "LinearizedObjective":
        """Evaluate at `position`, and keep what the metric needs there."""
        points, packing = self._points(self._inputs(position, None))
        packing = points[0].layout.packings["gradient"] if points else packing
        value = float(self._take("value", points, packing).item())
        gradient = packing.unpack(self._take("gradient", points, packing))
        return LinearizedObjective(self, position, value, gradient, points, packing)

    def output_at(self, name: FieldName, position: AnyField) -> AnyField:
        """One output alone. A rank without samples expects it on the position's domain."""
        points, packing = self._points(self._inputs(position, None))
        packing = points[0].layout.packings[name] if points else packing
        return packing.unpack(self._take(name, points, packing))

    def metric_at(self, position: AnyField, dtype: DTypeLike | None = None) -> FlatOperator:
        """The metric alone. With `dtype`, the model runs in that precision."""
        fields = self._inputs(position, dtype)
        points, packing = self._points(fields)
        for point in points:
            point.results.clear()
            packing = point.layout.signatures["metric"].source
        return self._metric(points, packing, fields[0])


@dataclass(frozen=True)
class LinearizedObjective:
    """An `Objective` at one position."""

    objective: Objective
    position: AnyField
    value: float
    gradient: AnyField
    _points: Sequence[Point]
    _packing: Packing

    def metric(self, dtype: DTypeLike | None = None) -> FlatOperator | None:
        """The metric, if the function has one. Another precision takes another linearisation."""
        if self._points and "metric" not in self._points[0].layout.signatures:
            return None
        if dtype is not None and np.dtype(dtype) != self._packing.dtype:
            return self.objective.metric_at(self.position, dtype)
        return self.objective._metric(self._points, self._packing, self.position)

    def preconditioner(self, probes: int) -> LinearOperator:
        """An estimate of the metric's inverse, from that many of its samples."""
        if (metric := self.metric()) is None:
            raise ValueError("a preconditioner needs an objective with a metric, got none")
        return diagonal_preconditioner(metric, probes, self.gradient)
