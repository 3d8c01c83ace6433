"""Nodes without arguments: inputs and constants."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ...arrays.any_array import AnyArray, wrap
from ...arrays.constant import DeviceConstant
from ...backends.protocol import Backend, Capabilities
from ..graph import Graph, Node, Spec
from ..primitive import Lowering, Primitive

if TYPE_CHECKING:
    from ..indices import Index
    from ..lowering import LoopWriter


class _Given(Primitive):
    def lowering(self, node: Node, capabilities: Capabilities) -> Lowering:
        return Lowering.GIVEN


class _Input(_Given):
    """An array that each call brings. Its params are its Spec, its stage and a unique object."""

    def spec(self, args: Sequence[Node], params: tuple[Spec, int, object]) -> Spec:
        return params[0]

    def stage(self, args: Sequence[Node], params: tuple[Spec, int, object]) -> int:
        return params[1]


@dataclass(frozen=True)
class Stored:
    """A real, contiguous array that never changes. Those with one `identity` are the same."""

    identity: Hashable
    spec: Spec
    array: DeviceConstant = field(compare=False)


class _Constant(_Given):
    def spec(self, args: Sequence[Node], params: Stored) -> Spec:
        return params.spec

    def evaluate(self, args: Sequence[AnyArray], params: Stored, backend: Backend) -> AnyArray:
        return params.array.at(backend, params.spec.dtype)


class _Number(_Given):
    """A number that kernels read from memory, so that models which differ in it share them.

    Its params are its hexadecimal text, which tells −0 from 0, and its dtype.
    """

    def spec(self, args: Sequence[Node], params: tuple[Any, np.dtype]) -> Spec:
        return Spec((), params[1])

    def value(self, params: tuple[Any, np.dtype]) -> float:
        return float.fromhex(params[0])

    def evaluate(self, args: Sequence[AnyArray], params: Any, backend: Backend) -> AnyArray:
        return wrap(backend.full((), self.value(params), params[1]), backend)


class _Literal(_Number):
    """An integer, 0, ±1 or ∞, which stands in a kernel's code. Its params are it and its dtype."""

    def value(self, params: tuple[Any, np.dtype]) -> float:
        return params[0]

    def lowering(self, node: Node, capabilities: Capabilities) -> Lowering:
        return Lowering.INLINE

    def is_cheap_to_repeat(self, node: Node) -> bool:
        return True

    def element(self, loop: "LoopWriter", node: Node, index: "Index") -> int:
        return loop.body.emit("literal", node.dtype, (), node.params[0])


INPUT, STORED = _Input("input"), _Constant("constant")
NUMBER, LITERAL = _Number("number"), _Literal("literal")


def new_input(graph: Graph, spec: Spec, stage: int) -> Node:
    """A real, contiguous input of a stage."""
    return graph.add(INPUT, (), (spec, stage, object()))


def table(graph: Graph, constant: DeviceConstant, dtype: np.dtype | None = None) -> Node:
    """A real constant, which reaches a device only if a program needs it there."""
    spec = Spec(constant.shape, constant.dtype if dtype is None else dtype)
    return graph.add(STORED, (), Stored(constant, spec, constant))
