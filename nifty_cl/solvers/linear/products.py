"""Any linear operator, tied to a solver's vector."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from ...algebra.linear_operator import LinearOperator
from ...algebra.operator import is_operator
from ...arrays.any_array import AnyArray
from ...compiler.fused import Work
from ...fields.field import Field
from ...fields.multi_field import AnyField
from ...fields.packing import Packing
from ...objectives.evaluation import plain_work
from ...objectives.flat_operator import Product, VectorOperator
from ...objectives.function import LinearMap, ModelFunction, Outputs
from ...objectives.model import Model

# On the host, compiling costs about this many products, which a short solve would not repay.
_PLAIN_PRODUCTS = 20

#: A linear operator, or a function that acts like one.
FieldMap = Callable[[AnyField], Any]


class InMode:
    """One mode of an operator. Unlike its inverse, this keeps the operator's programs."""

    def __init__(self, op: LinearOperator, mode: int) -> None:
        self.op, self.flips = op, mode.bit_length() - 1
        self._flipped = op._flip_modes(self.flips)

    def __call__(self, x: AnyField) -> Any:
        return self._flipped(x)


@dataclass(frozen=True)
class _ConstantMetric(ModelFunction):
    """A linear operator on fields of one `packing`, as a metric that depends on no position."""

    op: LinearOperator
    packing: Packing
    flips: int

    def __call__(self, x: AnyField, /, *constants: AnyField) -> Outputs:
        (zeros := self.packing.empty())[...] = 0
        example = self.packing.unpack(zeros)
        return Outputs({}, {"metric": LinearMap(self.op._flip_modes(self.flips), example, example)})


def _compiled_work(
    op: LinearOperator, flips: int, packing: Packing, source: AnyArray, target: AnyArray
) -> Work:
    position = Field.full((), 0.0, packing.backend)
    model = Model(_ConstantMetric(op, packing, flips), [Packing.of(position)])
    return model.at(position).bind("metric", source, target)


class _CompiledLater:
    """Applies an operator as it is at first, and compiled once the solve turns out to be long."""

    def __init__(self, plain: Work, compile: Callable[[], Work]) -> None:
        self._work, self._compile, self._left = plain, compile, _PLAIN_PRODUCTS

    def __call__(self) -> None:
        if self._left == 0:
            self._work = self._compile()
        self._left -= 1
        self._work()


def bound(op: FieldMap, packing: Packing, source: AnyArray) -> Product:
    """The product of `op` with whatever `source` holds at the time."""
    own, flips = (op.op, op.flips) if isinstance(op, InMode) else (cast(LinearOperator, op), 0)
    if isinstance(own, VectorOperator) and not flips and own.packing.key == packing.key:
        return own.bind(source)
    target = packing.empty("product")
    plain = plain_work(op, packing, source, packing, target)
    if not is_operator(own) or own.recordable is False:
        return Product(plain, [target])
    compile = functools.partial(_compiled_work, own, flips, packing, source, target)
    at_once = packing.backend.capabilities.compiles_any_size
    return Product(compile() if at_once else _CompiledLater(plain, compile), [target])
