"""A function of fields, with the linear maps that hold at its position."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Literal, NamedTuple, Self

from ..algebra.linear_operator import LinearOperator
from ..algebra.operator import Operator
from ..fields.multi_field import AnyField
from ..fields.packing import Packing

FieldName = Literal["value", "gradient"]
MapName = Literal["Jacobian", "adjoint", "metric"]


class LinearMap(NamedTuple):
    """A linear operator, with fields that show the dtypes of its input and its output."""

    op: LinearOperator
    source: AnyField
    target: AnyField


class Outputs(NamedTuple):
    """What a `ModelFunction` returns."""

    fields: Mapping[FieldName, AnyField]
    maps: Mapping[MapName, LinearMap] = {}


class Signature(NamedTuple):
    """How a linear map's vectors are packed, and the modes of the operator behind it."""

    source: Packing
    target: Packing
    capability: int


class Layout(NamedTuple):
    """How the outputs of a function lie in vectors."""

    packings: Mapping[FieldName, Packing]
    signatures: Mapping[MapName, Signature]

    @staticmethod
    def of(outputs: Outputs) -> "Layout":
        return Layout(
            {name: Packing.of(field) for name, field in outputs.fields.items()},
            {
                name: Signature(Packing.of(source), Packing.of(target), op.capability)
                for name, (op, source, target) in outputs.maps.items()
            },
        )


@dataclasses.dataclass(frozen=True)
class ModelFunction(ABC):
    """One use of the operator `op`. Subclasses are dataclasses, so that they can be pickled."""

    op: Operator

    @property
    def purpose(self) -> Hashable:
        """What tells this function from the others of `op`."""
        return type(self), *(value for name, value in vars(self).items() if name != "op")

    @property
    def has_maps(self) -> bool:
        """Whether its outputs may have linear maps."""
        return True

    @property
    def is_rare(self) -> bool:
        """Whether it runs so seldom that it is compiled only where calls are dear."""
        return False

    def of_operator(self, op: Operator) -> Self:
        """The same use of an equivalent operator."""
        return dataclasses.replace(self, op=op)

    @abstractmethod
    def __call__(self, x: AnyField, /, *constants: AnyField) -> Outputs:
        """Evaluate at the position `x`."""
