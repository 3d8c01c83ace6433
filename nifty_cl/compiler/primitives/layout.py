"""Reshaping, transposing, slicing and broadcasting, which only renumber elements."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...arrays.any_array import AnyArray
from ...arrays.indexing import IndexMap, with_length
from ...backends import array_methods
from ...backends.protocol import Backend, Shape
from ..graph import Graph, Node, Pair, Spec, Value, c_strides
from ..kernel import KERNEL_DTYPES
from ..primitive import PRIMITIVES, NoRule, Primitive, Tangents, records, zeros
from .view import view

_BASIC_INDICES = (int, np.integer, slice, type(None), type(...))


def each_part(function: Callable[..., Node], *values: Any) -> Value:
    """Apply a real-linear function to real arrays, or to both parts of complex ones."""
    if isinstance(values[0], Pair):
        return Pair(*map(function, *values))
    return function(*values)


def _as_view(graph: Graph, node: Node) -> Node:
    """Views compose, and kernels turn them into index arithmetic. This is exact."""
    assert isinstance(node.op, _Layout)
    strides, offset = node.op.strides(node, c_strides(node.args[0].shape))
    return view(graph, node.args[0], node.shape, [*zip(node.shape, strides)], offset)


class _Layout(Primitive):
    """Its params are the result's shape, unless a subclass says otherwise."""

    linear_in, only_moves = slice(1), True
    simplifications = (_as_view,)

    def spec(self, args: Sequence[Node], params: Any) -> Spec:
        return Spec(params, args[0].dtype)

    def strides(self, node: Node, old: Shape) -> tuple[Sequence[int], int]:
        """The result's strides and its offset, given the strides of the argument."""
        raise NotImplementedError(f"{self.name} must define strides")


class _Reshape(_Layout):
    def evaluate(self, args: Sequence[AnyArray], params: Shape, backend: Backend) -> AnyArray:
        return args[0].reshape(params)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        return [reshape(graph, cotangent, node.args[0].shape)]

    def strides(self, node: Node, old: Shape) -> tuple[Sequence[int], int]:
        return c_strides(node.shape), 0


class _Broadcast(_Layout):
    def evaluate(self, args: Sequence[AnyArray], params: Shape, backend: Backend) -> AnyArray:
        return np.broadcast_to(args[0], params)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        strides = self.strides(node, c_strides(node.args[0].shape))[0]
        if axes := tuple(k for k, stride in enumerate(strides) if not stride and node.shape[k] > 1):
            cotangent = graph.add(PRIMITIVES["sum"], [cotangent], axes)
        return [reshape(graph, cotangent, node.args[0].shape)]

    def strides(self, node: Node, old: Shape) -> tuple[Sequence[int], int]:
        own = [stride * (length > 1) for length, stride in zip(node.args[0].shape, old)]
        return [0] * (len(node.shape) - len(own)) + own, 0


class _Transpose(_Layout):
    """Its params are the old axes in their new order."""

    def spec(self, args: Sequence[Node], params: Shape) -> Spec:
        return Spec(tuple(args[0].shape[axis] for axis in params), args[0].dtype)

    def evaluate(self, args: Sequence[AnyArray], params: Shape, backend: Backend) -> AnyArray:
        return np.transpose(args[0], params)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        return [graph.add(self, [cotangent], tuple(np.argsort(node.params).tolist()))]

    def strides(self, node: Node, old: Shape) -> tuple[Sequence[int], int]:
        return [old[axis] for axis in node.params], 0


class _Slice(_Layout):
    """Its params are the range of indices that it keeps of each axis."""

    def spec(self, args: Sequence[Node], params: Sequence[range]) -> Spec:
        return Spec(tuple(map(len, params)), args[0].dtype)

    def evaluate(self, args: Sequence[AnyArray], params: Any, backend: Backend) -> AnyArray:
        cuts = (slice(r.start, None if r.stop < 0 else r.stop, r.step) for r in params)
        return args[0][(*cuts, ...)]

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        for axis, (kept, length) in enumerate(zip(node.params, node.args[0].shape)):
            if abs(kept.step) > 1:
                cotangent = PRIMITIVES["scatter"].along(  # type: ignore[attr-defined]
                    graph, cotangent, IndexMap(kept, length), axis
                )
                continue
            if kept.step < 0:
                cotangent = sliced(graph, cotangent, axis, range(len(kept))[::-1])
            first, last = sorted((kept[0], kept[-1]))
            before, after = (
                [zeros(graph, Spec(with_length(cotangent.shape, axis, n), node.dtype))] if n else []
                for n in (first, length - 1 - last)
            )
            if before or after:
                cotangent = graph.add(PRIMITIVES["concatenate"], [*before, cotangent, *after], axis)
        return [cotangent]

    def strides(self, node: Node, old: Shape) -> tuple[Sequence[int], int]:
        pairs = list(zip(node.params, old))
        return [r.step * stride for r, stride in pairs], sum(r[0] * stride for r, stride in pairs)


RESHAPE, BROADCAST = _Reshape("reshape"), _Broadcast("broadcast")
TRANSPOSE, SLICE = _Transpose("transpose"), _Slice("slice")


def reshape(graph: Graph, x: Node, shape: Shape) -> Node:
    return x if x.shape == shape else graph.add(RESHAPE, [x], shape)


def broadcast(graph: Graph, x: Node, shape: Shape) -> Node:
    return x if x.shape == shape else graph.add(BROADCAST, [x], shape)


def sliced(graph: Graph, x: Node, axis: int, kept: range) -> Node:
    """The indices `kept` of one axis."""
    return graph.add(
        SLICE, [x], tuple(kept if k == axis else range(n) for k, n in enumerate(x.shape))
    )


def _kernel_shape(x: Value) -> Shape:
    shape, dtype = Spec.of(x)
    if dtype not in KERNEL_DTYPES:
        raise NoRule
    return shape


@records(np.reshape, np.ravel, np.squeeze, np.expand_dims)
def record_reshape(graph: Graph, out: Spec, x: Value, *args: object, **kwargs: object) -> Value:
    if any(isinstance(arg, str) and arg != "C" for arg in (*args, *kwargs.values())):
        raise NoRule
    return each_part(lambda node: reshape(graph, node, out.shape), x)


def _records_by_strides(function: Callable[..., np.ndarray]) -> None:
    """Let NumPy work out which axes a function moves or reverses, on a small stand-in."""

    @records(function)
    def rule(graph: Graph, out: Spec, x: Value, *args: object, **kwargs: object) -> Value:
        whole = np.empty((2,) * len(_kernel_shape(x)), np.int8)
        strides = np.asarray(function(whole, *args, **kwargs)).strides
        order = tuple(whole.strides.index(abs(stride)) for stride in strides)
        kept = tuple(range(n)[:: int(math.copysign(1, s))] for n, s in zip(out.shape, strides))
        if min(strides, default=0) < 0:
            return each_part(lambda node: graph.add(SLICE, [node], kept), x)
        return each_part(lambda node: graph.add(TRANSPOSE, [node], order), x)


for _function in (np.transpose, np.swapaxes, np.moveaxis, np.flip):
    _records_by_strides(_function)


@records(array_methods.getitem)
def _record_getitem(graph: Graph, out: Spec, x: Value, index: object) -> Value:
    shape, parts = _kernel_shape(x), index if type(index) is tuple else (index,)
    if not all(isinstance(p, _BASIC_INDICES) and not isinstance(p, bool) for p in parts):
        raise NoRule
    cuts = [part for part in parts if part is not None]
    gap = cuts.index(...) if ... in cuts else len(cuts)
    cuts[gap : gap + 1] = [slice(None)] * (len(shape) - len(cuts) + (... in cuts))
    picked = (range(length)[cut] for length, cut in zip(shape, cuts))
    kept = tuple(own if isinstance(own, range) else range(own, own + 1) for own in picked)
    return each_part(lambda node: reshape(graph, graph.add(SLICE, [node], kept), out.shape), x)
