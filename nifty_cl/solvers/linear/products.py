"""Any linear operator, tied to a solver's vector."""

from collections.abc import Callable
from typing import Any

from ...algebra.operator import is_operator
from ...arrays.any_array import AnyArray
from ...compiler.fused import Work, is_capturable
from ...fields.field import Field
from ...fields.packing import Packing
from ...objectives.flat_operator import FlatOperator, Product
from ...objectives.model import model_of
from ...objectives.points import LinearMap, Outputs, Signature, plain_work
from ..vectors import zeros_as

# Compiling costs about as much as this many plain products, and a short solve would not repay it.
_PLAIN_PRODUCTS = 20


def _compiled_work(op: Any, packing: Packing, source: AnyArray, target: AnyArray) -> Work:
    # The operator has no position, so one number stands in for it, and zeros show the dtypes.
    anchor = Field.full((), 0.0, packing.backend)
    example = zeros_as(packing.unpack(source.copy()))
    maps = [LinearMap(op, example, example)]
    model = model_of(op, ("solve", packing.key), lambda _: Outputs([], maps), [Packing.of(anchor)])
    return model.at(model.packings[0].pack(anchor)).bind(0, source, target)


class _CompiledLater:
    """Applies an operator as it is at first, and compiled once the solve turns out to be long."""

    def __init__(self, op: Any, packing: Packing, source: AnyArray, target: AnyArray) -> None:
        self._arguments = op, packing, source, target
        self._work = plain_work(op, Signature(packing, packing, 1), source, target)
        self._left = _PLAIN_PRODUCTS if is_operator(op) and op.recordable else -1

    @property
    def capturable(self) -> bool:
        return is_capturable(self._work)

    def __call__(self) -> None:
        if self._left == 0:
            self._work = _compiled_work(*self._arguments)
        self._left -= 1
        self._work()


def bound(op: Callable[[Any], Any], packing: Packing, source: AnyArray) -> Product:
    """The product of `op` with whatever `source` holds at the time."""
    if type(op) is FlatOperator and op.packing.key == packing.key:
        return op.bind(source)
    target = packing.empty()
    return Product(_CompiledLater(op, packing, source, target), [target], 1)
