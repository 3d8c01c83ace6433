"""Picking entries along an axis by a fixed table, and its transpose, which adds them back."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...arrays import indexing
from ...arrays.any_array import AnyArray
from ...arrays.indexing import IndexMap, with_length
from ...backends.protocol import Backend, Capabilities, Shape
from ..graph import Graph, Node, Rewrite, Spec, Value
from ..kernel import INDEX
from ..primitive import Lowering, Primitive, Routine, Tangents, records
from .complex import floating
from .layout import broadcast, each_part, reshape
from .leaves import table
from .linear import in_double_precision, zeros_stay_zeros
from .operands import number_like
from .pointwise import Pointwise
from .selection import GREATER_EQUAL, MAXIMUM, where
from .sparse import sparse_routine
from .view import uniform_source

if TYPE_CHECKING:
    from ..indices import Index
    from ..lowering import LoopWriter

_DEEPEST_SEARCH = 24


class Lookup(NamedTuple):
    """The params of both primitives. Their second argument holds the positions of `table`."""

    #: None for a gather whose positions were computed.
    table: IndexMap | None
    axis: int


def _looked_up(loop: "LoopWriter", index: "Index", node: Node, own: Node, other: Node) -> "Index":
    """The element of `other` at which the node's positions point for an element of `own`."""
    axis = node.params.axis
    outer, position, inner = loop.around(index, own, axis)
    # Converting gives each table its own line, which can then carry its bounds.
    line = loop.body.emit("cast", INDEX, (loop.value(node.args[1], position),), other.shape[axis])
    return loop.joined(other, axis, outer, loop.body.bounded(line, 0, other.shape[axis] - 1), inner)


class _Indexed(Primitive):
    linear_in = slice(1)

    def along(self, graph: Graph, x: Node, indices: IndexMap, axis: int) -> Node:
        positions = table(graph, indices.stored_positions, indexing.index_dtype(indices.size))
        return graph.add(self, (x, positions), Lookup(indices, axis))

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        other = SCATTER if self is GATHER else GATHER
        return [graph.add(other, (cotangent, node.args[1]), node.params), None]


def _of_one_number(graph: Graph, node: Node) -> Node | None:
    """Any entry of a repeated number is that number. This is exact."""
    source = uniform_source(node.args[0])
    return source and broadcast(graph, reshape(graph, source, ()), node.shape)


class _Gather(_Indexed):
    only_moves = True
    simplifications = (_of_one_number,)

    def spec(self, args: Sequence[Node], params: Lookup) -> Spec:
        return Spec(with_length(args[0].shape, params.axis, args[1].size), args[0].dtype)

    def accepts(self, node: Node) -> bool:
        indices, axis = node.params
        return indices is None or indices.size == node.args[0].shape[axis]

    def evaluate(self, args: Sequence[AnyArray], params: Lookup, backend: Backend) -> AnyArray:
        if params.table is None:
            return np.take(args[0], args[1], axis=params.axis)
        return indexing.gather(args[0], params.table, params.axis)

    def lowering(self, node: Node, capabilities: Capabilities) -> Lowering:
        return Lowering.INLINE

    def element(self, loop: "LoopWriter", node: Node, index: "Index") -> int:
        return loop.value(node.args[0], _looked_up(loop, index, node, node, node.args[0]))

    def needs_axes(self, node: Node) -> bool:
        return node.shape[node.params.axis] < node.size

    def reads_at_random(self, node: Node) -> Sequence[Node]:
        return node.args[:1]

    def is_cheap_to_repeat(self, node: Node) -> bool:
        return 4 * node.args[0].size <= node.size  # A small table stays in the cache.


class _Ungather:
    """Moves pointwise work from the entries that a table picks to the array that they come from."""

    def __init__(self, graph: Graph, scatter: Node, sources: Node) -> None:
        self._graph, self._scatter, self._sources = graph, scatter, sources
        self._seen: dict[Node, Node | None] = {}

    def spread(self, node: Node) -> Node:
        """An array of the full size from which the table picks `node`."""
        lookup = Lookup(None, self._scatter.params.axis)
        return self._graph.add(GATHER, (node, self._sources), lookup)

    def whole(self, node: Node, depth: int = 0) -> Node | None:
        """Such an array that needs no lookup in what changes, if there is one."""
        if node.op is GATHER and node.params == self._scatter.params:
            return node.args[0]
        is_pointwise = isinstance(node.op, Pointwise) and node.stage == self._scatter.stage
        if not is_pointwise or depth == _DEEPEST_SEARCH:
            return None
        if node not in self._seen:
            args = [self.whole(arg, depth + 1) for arg in node.args]
            self._seen[node] = None
            if any(args):
                args = [whole or self.spread(arg) for whole, arg in zip(args, node.args)]
                self._seen[node] = self._graph.add(node.op, filter(None, args), node.params)
        return self._seen[node]


def _as_gather(graph: Graph, node: Node) -> Node | None:
    """A scatter by a table without repeats is a gather by its inverse. This is exact.

    Pointwise work on a gather by the same table moves to the full array, so a mask and its adjoint
    around a weight leave one weight array.
    """
    indices, axis = node.params
    if not indices.injective:
        return None
    inverse = table(graph, indices.inverse)
    zero = number_like(graph, 0, inverse)
    ungather = _Ungather(graph, node, graph.add(MAXIMUM, (inverse, zero)))
    result = ungather.whole(node.args[0]) or ungather.spread(node.args[0])
    if indices.count == indices.size:
        return result
    column = (indices.size, *[1] * (len(node.shape) - axis - 1))
    used = reshape(graph, graph.add(GREATER_EQUAL, (inverse, zero)), column)
    return where(graph, broadcast(graph, used, node.shape), result, number_like(graph, 0, node))


class _Scatter(_Indexed):
    accumulates, capturable = True, True
    simplifications = (zeros_stay_zeros, _as_gather)

    def spec(self, args: Sequence[Node], params: Lookup) -> Spec:
        assert params.table is not None
        return Spec(with_length(args[0].shape, params.axis, params.table.size), args[0].dtype)

    def evaluate(self, args: Sequence[AnyArray], params: Lookup, backend: Backend) -> AnyArray:
        assert params.table is not None
        return indexing.scatter_add(args[0], params.table, params.axis)

    def batched(self, params: Lookup) -> tuple[Lookup]:
        return (params._replace(axis=params.axis + 1),)

    def routine(self, params: Lookup, inputs: Sequence[Spec], backend: Backend) -> Routine:
        assert params.table is not None
        return sparse_routine(params.table.segments, params.axis, backend)

    def lowering(self, node: Node, capabilities: Capabilities) -> Lowering:
        return Lowering.LOOP if capabilities.adds_anywhere else Lowering.CALL

    def legalizations(self, capabilities: Capabilities) -> Sequence[Rewrite]:
        return (in_double_precision if capabilities.adds_anywhere else _without_positions,)

    def writes(self, loop: "LoopWriter", node: Node, index: "Index") -> list[tuple["Index", int]]:
        terms = node.args[0]
        return [(_looked_up(loop, index, node, terms, node), loop.value(terms, index))]

    def loop_shape(self, node: Node) -> Shape:
        return node.args[0].shape

    def needs_axes(self, node: Node) -> bool:
        return node.size > 1

    def reads_in_order(self, node: Node, k: int) -> bool:
        return k == 0


def _without_positions(graph: Graph, node: Node) -> Node | None:
    """As a call it is a sparse product, which has tables of its own. This is exact."""
    return graph.add(SCATTER, node.args[:1], node.params) if node.args[1:] else None


GATHER, SCATTER = _Gather("gather"), _Scatter("scatter")


def _records(function: object, op: _Indexed) -> None:
    @records(function)  # type: ignore[arg-type]
    def rule(graph: Graph, out: Spec, x: Value, indices: IndexMap, axis: int) -> Value:
        return each_part(lambda node: op.along(graph, node, indices, axis), floating(x))


_records(indexing.gather, GATHER)
_records(indexing.scatter_add, SCATTER)
