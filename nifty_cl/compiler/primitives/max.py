"""The largest entry along axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...arrays.any_array import AnyArray
from ...backends.protocol import Backend, Raw, Shape
from ..graph import Graph, Node, Spec, Value
from ..primitive import Context, NoRule, Primitive, Routine, Tangents, records
from .arithmetic import divide, multiply
from .layout import broadcast, reshape
from .pointwise import cast
from .selection import EQUAL
from .sum import SUM


class _Max(Primitive):
    """Its params are the axes, which the result keeps with a length of one."""

    capturable = True

    def spec(self, args: Sequence[Node], params: Shape) -> Spec:
        shape = (1 if axis in params else length for axis, length in enumerate(args[0].shape))
        return Spec(tuple(shape), args[0].dtype)

    def evaluate(self, args: Sequence[AnyArray], params: Shape, backend: Backend) -> AnyArray:
        return AnyArray(np.max(args[0], axis=params, keepdims=True))

    def jvp(self, graph: Graph, node: Node, tangents: Tangents) -> Node | None:
        """In a tie, each of the largest entries has an equal share of the effect."""
        (x,), (change,) = node.args, tangents
        assert change is not None
        wins = cast(graph, graph.add(EQUAL, (x, broadcast(graph, node, x.shape))), x.dtype)
        sums = (graph.add(SUM, [own], node.params) for own in (multiply(graph, change, wins), wins))
        return reshape(graph, divide(graph, *sums), node.shape)

    def batched(self, params: Shape) -> tuple[Shape]:
        return (tuple(axis + 1 for axis in params),)

    def routine(self, params: Shape, inputs: Sequence[Spec], backend: Backend) -> Routine:
        def run(raws: list[Raw], outputs: list[Raw], spare: bool, context: Context) -> None:
            backend.call(np.max, (raws[0],), {"axis": params, "keepdims": True, "out": outputs[0]})

        return run


MAX = _Max("max")


@records(np.max)
def _record(graph: Graph, out: Spec, a: Value, axis: Any = None, *, keepdims: bool = False) -> Node:
    if not isinstance(a, Node) or a.dtype.char not in "fd":
        raise NoRule
    axes = normalize_axis_tuple(range(len(a.shape)) if axis is None else axis, len(a.shape))
    return reshape(graph, graph.add(MAX, [a], tuple(sorted(axes))), out.shape)
