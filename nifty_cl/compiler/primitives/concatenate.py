"""Joining arrays along an axis, and what is made of that: stacking and rolling."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...arrays.any_array import AnyArray
from ...arrays.indexing import with_length
from ...backends.protocol import Backend, Capabilities
from ..graph import Graph, Node, Pair, Spec, Value
from ..kernel import KERNEL_DTYPES
from ..primitive import Lowering, NoRule, Primitive, Tangents, records
from .layout import each_part, record_reshape, sliced
from .linear import zeros_stay_zeros
from .operands import BOOL, converted
from .view import VIEW

if TYPE_CHECKING:
    from ..indices import Index
    from ..lowering import LoopWriter

_MOST_PARTS = 24


def _starts(node: Node) -> list[int]:
    return [*itertools.accumulate((part.shape[node.params] for part in node.args), initial=0)]


class _Concatenate(Primitive):
    """Its params are the axis."""

    linear_in = slice(None)
    simplifications = (zeros_stay_zeros,)

    def spec(self, args: Sequence[Node], params: int) -> Spec:
        length = sum(part.shape[params] for part in args)
        return Spec(with_length(args[0].shape, params, length), args[0].dtype)

    def accepts(self, node: Node) -> bool:
        return len({(with_length(a.shape, node.params, 1), a.dtype) for a in node.args}) == 1

    def evaluate(self, args: Sequence[AnyArray], params: int, backend: Backend) -> AnyArray:
        return np.concatenate(args, params)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        spans = itertools.starmap(range, itertools.pairwise(_starts(node)))
        return [sliced(graph, cotangent, node.params, span) for span in spans]

    def lowering(self, node: Node, capabilities: Capabilities) -> Lowering:
        return Lowering.INLINE

    def needs_axes(self, node: Node) -> bool:
        return node.shape[node.params] < node.size

    def is_cheap_to_repeat(self, node: Node) -> bool:
        """An array beside views of itself takes less memory traffic than the stored whole."""
        return len({part.args[0] if part.op is VIEW else part for part in node.args}) == 1

    def element(self, loop: "LoopWriter", node: Node, index: "Index") -> int:
        """Ask for loops that each stay within one part. Failing that, compute all and choose."""
        body, axis = loop.body, node.params
        outer, position, inner = loop.around(index, node, axis)
        low, high = body.bounds(position)
        reached = [
            (part, start)
            for part, start in zip(node.args, _starts(node))
            if start <= high and low < start + part.shape[axis]
        ]
        if len(reached) > 1 and loop.may_split:
            body.split_at(position, reached[1][1])
        result = -1
        for part, start in reached:
            local = position.scaled(1, -start)
            if len(reached) > 1:
                local = body.clamped(local, 0, part.shape[axis] - 1)
            value = loop.value(part, loop.joined(part, axis, outer, local, inner))
            if result >= 0:
                sides = body.line_of(position), body.line_of(position.scaled(0, start))
                inside = body.emit("greater_equal", BOOL, sides)
                value = body.emit("where", node.dtype, (inside, value, result))
            result = value
        return result


CONCATENATE = _Concatenate("concatenate")


def concatenate(graph: Graph, parts: Sequence[Node], axis: int) -> Node:
    return parts[0] if len(parts) == 1 else graph.add(CONCATENATE, parts, axis)


def rolled(graph: Graph, x: Node, steps: int, axis: int) -> Node:
    indices = range(x.shape[axis])
    if not (cut := -steps % len(indices)):
        return x
    return concatenate(
        graph, [sliced(graph, x, axis, r) for r in (indices[cut:], indices[:cut])], axis
    )


def _values(arrays: Any) -> Sequence[Value]:
    if type(arrays) not in (list, tuple) or len(arrays) > _MOST_PARTS:
        raise NoRule
    if not all(isinstance(x, Node | Pair) for x in arrays):
        raise NoRule
    return arrays


@records(np.concatenate)
def _record_concatenate(graph: Graph, out: Spec, arrays: object, axis: int | None = 0) -> Value:
    if axis is None:
        raise NoRule
    along = normalize_axis_index(axis, len(out.shape))
    shapes = [(x, Spec.of(x).shape) for x in _values(arrays)]
    parts = [converted(graph, x, Spec(shape, out.dtype)) for x, shape in shapes if shape[along]]
    return each_part(lambda *nodes: concatenate(graph, nodes, along), *parts)


@records(np.stack)
def _record_stack(graph: Graph, out: Spec, arrays: object, axis: int = 0) -> Value:
    along = normalize_axis_index(axis, len(out.shape))
    layer = Spec(with_length(out.shape, along, 1), out.dtype)
    layers = [record_reshape(graph, layer, x) for x in _values(arrays)]
    return _record_concatenate(graph, out, layers, along)


@records(np.roll)
def _record_roll(graph: Graph, out: Spec, a: Value, shift: object, axis: object = None) -> Value:
    if axis is None or isinstance(shift, Node) or out.dtype not in KERNEL_DTYPES:
        raise NoRule

    def roll(node: Node) -> Node:
        for steps, named in np.broadcast(shift, axis):
            node = rolled(graph, node, int(steps), normalize_axis_index(named, len(out.shape)))
        return node

    return each_part(roll, a)
