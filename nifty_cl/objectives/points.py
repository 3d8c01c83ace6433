"""A function of fields, evaluated at one position, with the linear maps that belong to it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..arrays.any_array import AnyArray
from ..compiler.fused import Work
from ..fields.packing import Packing
from .user_code import guarded


class LinearMap(NamedTuple):
    """A linear operator, with fields that show the dtypes of its input and its output."""

    op: Any
    source: Any
    target: Any


class Outputs(NamedTuple):
    """What a model's function returns: fields, and the linear maps that hold at its position."""

    fields: Sequence[Any]
    maps: Sequence[LinearMap] = ()


class Signature(NamedTuple):
    """How a linear map's vectors are packed, and the modes of the operator behind it."""

    source: Packing
    target: Packing
    capability: int

    @staticmethod
    def of(linear: LinearMap) -> "Signature":
        source, target = Packing.of(linear.source), Packing.of(linear.target)
        return Signature(source, target, linear.op.capability)


Function = Callable[..., Outputs]


class Point:
    """The result of one evaluation. `vectors` are its fields, packed as `packings` say."""

    packings: Sequence[Packing]
    vectors: Sequence[AnyArray]
    signatures: Sequence[Signature]
    #: The memory that the linear maps keep.
    nbytes: int

    def __deepcopy__(self, memo: dict[int, Any]) -> "Point":
        return self  # It never changes, and machine code cannot be copied.

    def field(self, k: int) -> Any:
        """Output number `k`."""
        return self.packings[k].unpack(self.vectors[k])

    def bind(self, k: int, source: AnyArray, target: AnyArray) -> Work:
        """The work of applying linear map number `k` to one vector and filling another."""
        raise NotImplementedError(f"{type(self).__name__} must define bind")


def plain_work(op: Any, signature: Signature, source: AnyArray, target: AnyArray) -> Work:
    """The work of applying an operator as it is, from one vector to another."""

    def work() -> None:
        result = guarded(op, signature.source.unpack(source.copy()))
        target[...] = signature.target.pack(result)

    return work


class PlainPoint(Point):
    """An evaluation by the operators themselves."""

    # The arrays inside Jacobians cannot be counted, so this stands for them.
    _VECTORS_KEPT = 8

    def __init__(self, function: Function, inputs: Sequence[Any]) -> None:
        fields, maps = guarded(function, *inputs)
        self.packings = [*map(Packing.of, fields)]
        self.vectors = [*map(Packing.pack, self.packings, fields)]
        self.signatures, self._ops = [*map(Signature.of, maps)], [linear.op for linear in maps]
        largest = max((s.source.size * s.source.dtype.itemsize for s in self.signatures), default=0)
        self.nbytes = self._VECTORS_KEPT * largest

    def bind(self, k: int, source: AnyArray, target: AnyArray) -> Work:
        return plain_work(self._ops[k], self.signatures[k], source, target)
