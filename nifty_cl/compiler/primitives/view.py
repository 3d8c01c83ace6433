"""Elements picked by lengths and strides. `simplify` turns every change of layout into one."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...arrays.any_array import AnyArray
from ...backends.protocol import Backend, Capabilities, Shape
from ..graph import Graph, Node, Spec
from ..primitive import Lowering, Primitive
from .leaves import LITERAL

if TYPE_CHECKING:
    from ..indices import Index
    from ..lowering import LoopWriter

Dims = tuple[tuple[int, int], ...]


class Strided(NamedTuple):
    """The params of a view. `dims` are lengths and strides, with no more axes than needed."""

    shape: Shape
    dims: Dims
    offset: int


def _composed(graph: Graph, node: Node) -> Node | None:
    """A view of a view is one view, if either of them has a single stride. This is exact."""
    (source,), (shape, dims, offset) = node.args, node.params
    if is_reshape(node) and shape == source.shape:
        return source
    if source.op is not VIEW:
        return None
    _, inner_dims, inner_offset = source.params
    if is_reshape(node):
        return view(graph, source.args[0], shape, inner_dims, inner_offset)
    if len(inner_dims) > 1:
        return None
    step = inner_dims[0][1] if inner_dims else 0
    scaled = [(length, stride * step) for length, stride in dims]
    return view(graph, source.args[0], shape, scaled, inner_offset + offset * step)


class _View(Primitive):
    linear_in, only_moves = slice(1), True
    simplifications = (_composed,)

    def spec(self, args: Sequence[Node], params: Strided) -> Spec:
        return Spec(params.shape, args[0].dtype)

    def accepts(self, node: Node) -> bool:
        _, dims, offset = node.params
        reaches = [(length - 1) * stride for length, stride in dims]
        low, high = (offset + sum(pick(own, 0) for own in reaches) for pick in (min, max))
        return 0 <= low <= high < node.args[0].size and math.prod(n for n, _ in dims) == node.size

    def evaluate(self, args: Sequence[AnyArray], params: Strided, backend: Backend) -> AnyArray:
        steps = np.ix_(*(stride * np.arange(length) for length, stride in params.dims))
        positions = np.reshape(params.offset + sum(steps), params.shape)
        return np.take(args[0].reshape(-1), AnyArray(positions).at(backend))

    def lowering(self, node: Node, capabilities: Capabilities) -> Lowering:
        return Lowering.INLINE

    def element(self, loop: "LoopWriter", node: Node, index: "Index") -> int:
        return loop.value(node.args[0], loop.picked(index, node.params.dims, node.params.offset))

    def loop_shape(self, node: Node) -> Shape:
        return tuple(n for n, _ in node.params.dims) if self.needs_axes(node) else node.shape

    def needs_axes(self, node: Node) -> bool:
        return len(node.params.dims) > 1

    def reads_in_order(self, node: Node, k: int) -> bool:
        return is_reshape(node)

    def reads_per_element(self, node: Node) -> float:
        return node.size / node.args[0].size

    def is_cheap_to_repeat(self, node: Node) -> bool:
        return True


VIEW = _View("view")


def view(
    graph: Graph, x: Node, shape: Shape, dims: Sequence[tuple[int, int]], offset: int = 0
) -> Node:
    """The elements of `x` that lengths and strides pick, arranged in `shape`."""
    merged: list[tuple[int, int]] = []
    for length, stride in dims:
        if length == 1:
            continue
        if merged and merged[-1][1] == length * stride:
            length *= merged.pop()[0]
        merged.append((length, stride))
    return graph.add(VIEW, [x], Strided(shape, tuple(merged), offset))


def is_contiguous_view(node: Node) -> bool:
    return node.op is VIEW and node.params.dims in ((), ((node.size, 1),))


def is_reshape(node: Node) -> bool:
    return is_contiguous_view(node) and node.size == node.args[0].size


def is_dense(node: Node) -> bool:
    """Whether `node` is no broadcast."""
    return node.op is not VIEW or node.args[0].size >= node.size


def home_of(node: Node) -> tuple[Node, int]:
    """The node in whose memory a contiguous array lies, and its offset there in bytes."""
    offset = 0
    while is_contiguous_view(node):
        offset += node.params.offset * node.dtype.itemsize
        node = node.args[0]
    return node, offset


def uniform_source(node: Node) -> Node | None:
    """The one-element node that `node` repeats, if it is one."""
    source = node.args[0] if node.op is VIEW or node.op.name == "broadcast" else node
    return source if source.size == 1 else None


def is_literal(node: Node, value: float) -> bool:
    """Whether `node` is known to be `value` everywhere. A literal zero is never −0."""
    source = uniform_source(node)
    return source is not None and source.op is LITERAL and source.params[0] == value
