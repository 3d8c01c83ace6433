"""Any linear operator, tied to a solver's vector."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...algebra.linear_operator import LinearOperator
from ...algebra.operator import is_operator
from ...arrays.any_array import AnyArray
from ...compiler.fused import Work, is_capturable
from ...fields.field import Field
from ...fields.multi_field import AnyField
from ...fields.packing import Packing
from ...objectives.evaluation import plain_work
from ...objectives.flat_operator import Product, VectorOperator
from ...objectives.function import LinearMap, ModelFunction, Outputs
from ...objectives.model import Model

# Compiling costs about as much as this many plain products, and a short solve would not repay it.
_PLAIN_PRODUCTS = 20

#: A linear operator, or a function that acts like one.
FieldMap = Callable[[AnyField], Any]


@dataclass(frozen=True)
class _ConstantMetric(ModelFunction):
    """A linear operator on fields of one `packing`, as a metric that depends on no position."""

    op: LinearOperator
    packing: Packing

    def __call__(self, x: AnyField, /, *constants: AnyField) -> Outputs:
        (zeros := self.packing.empty())[...] = 0
        example = self.packing.unpack(zeros)
        return Outputs({}, {"metric": LinearMap(self.op, example, example)})


def _compiled_work(
    op: LinearOperator, packing: Packing, source: AnyArray, target: AnyArray
) -> Work:
    position = Field.full((), 0.0, packing.backend)
    model = Model(_ConstantMetric(op, packing), [Packing.of(position)])
    return model.at(position).bind("metric", source, target)


class _CompiledLater:
    """Applies an operator as it is at first, and compiled once the solve turns out to be long."""

    def __init__(self, op: Any, packing: Packing, source: AnyArray, target: AnyArray) -> None:
        self._arguments = op, packing, source, target
        self._work = plain_work(op, packing, source, packing, target)
        self._left = _PLAIN_PRODUCTS if is_operator(op) and op.recordable is not False else -1

    @property
    def capturable(self) -> bool:
        return is_capturable(self._work)

    def __call__(self) -> None:
        if self._left == 0:
            self._work = _compiled_work(*self._arguments)
        self._left -= 1
        self._work()


def bound(op: FieldMap, packing: Packing, source: AnyArray) -> Product:
    """The product of `op` with whatever `source` holds at the time."""
    if isinstance(op, VectorOperator) and op.packing.key == packing.key:
        return op.bind(source)
    target = packing.empty()
    return Product(_CompiledLater(op, packing, source, target), [target])
