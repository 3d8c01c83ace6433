"""A value that derivatives treat as a constant."""

from collections.abc import Sequence

from ...arrays.any_array import AnyArray
from ...backends.protocol import Backend
from ..graph import Graph, Node
from ..primitive import Primitive, Tangents


def _dropped(graph: Graph, node: Node) -> Node:
    """Derivatives are taken before a graph is simplified, so it has no more use. This is exact."""
    return node.args[0]


class _StopGradient(Primitive):
    simplifications = (_dropped,)

    def evaluate(self, args: Sequence[AnyArray], params: None, backend: Backend) -> AnyArray:
        return args[0]

    def jvp(self, graph: Graph, node: Node, tangents: Tangents) -> Node | None:
        return None


stop_gradient = _StopGradient("stop_gradient")
