"""An array as it is, but always in memory, for readers that would be slower if they fused it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...arrays.any_array import AnyArray
from ...backends.protocol import Backend, Capabilities
from ..graph import Graph, Node
from ..primitive import Lowering, Primitive, Tangents
from .linear import zeros_stay_zeros

if TYPE_CHECKING:
    from ..indices import Index
    from ..lowering import LoopWriter


class _Barrier(Primitive):
    linear_in, only_moves = slice(1), True
    simplifications = (zeros_stay_zeros,)

    def evaluate(self, args: Sequence[AnyArray], params: None, backend: Backend) -> AnyArray:
        return args[0][...]

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        return [graph.add(self, [cotangent])]

    def lowering(self, node: Node, capabilities: Capabilities) -> Lowering:
        return Lowering.LOOP

    def writes(self, loop: "LoopWriter", node: Node, index: "Index") -> list[tuple["Index", int]]:
        return [(index, loop.value(node.args[0], index))]

    def reads_in_order(self, node: Node, k: int) -> bool:
        return True


BARRIER = _Barrier("barrier")
