"""Rewrites that several linear primitives share."""

from ...base.dtypes import FLOAT64
from ..graph import Graph, Node, Spec
from ..primitive import zeros
from .pointwise import cast
from .view import is_literal


def zeros_stay_zeros(graph: Graph, node: Node) -> Node | None:
    """A linear map of zeros is zero. This is exact but for the signs of those zeros."""
    if graph.zeros_are_absent and all(is_literal(x, 0) for x in node.args[node.op.linear_in]):
        return zeros(graph, Spec.of(node))
    return None


def in_double_precision(graph: Graph, node: Node) -> Node | None:
    """Kernels add in float64, as the primitive's eager form does. This is exact."""
    if node.dtype == FLOAT64:
        return None
    terms, *tables = node.args
    wide = graph.add(node.op, [cast(graph, terms, FLOAT64), *tables], node.params)
    return cast(graph, wide, node.dtype)
