"""Complex arrays: pairs of real nodes in a graph, and interleaved in memory."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...arrays.any_array import AnyArray
from ...backends import array_methods
from ...backends.protocol import Backend, Capabilities, Shape
from ...base.dtypes import FLOATING, to_real
from ..graph import Graph, Node, Pair, Spec, Value
from ..primitive import Lowering, NoRule, Primitive, Tangents, records, zeros
from .layout import reshape, sliced
from .view import VIEW, is_literal, view

if TYPE_CHECKING:
    from ..indices import Index
    from ..lowering import LoopWriter


def _in_memory_already(graph: Graph, node: Node) -> Node | None:
    """Parts that were unpacked from one array are that array. This is exact."""
    real, imag = node.args
    if is_literal(real, 0) and is_literal(imag, 0):
        return zeros(graph, Spec.of(node))
    if real.op is imag.op is VIEW and real.args == imag.args:
        _, dims, offset = real.params
        if dims in ((), ((real.size, 2),)) and imag.params[1:] == (dims, offset + 1):
            return view(graph, real.args[0], node.shape, [(node.size, 1)], offset)
    return None


class _Pack(Primitive):
    """Two arrays along a new last axis, as the parts of complex numbers lie in memory."""

    linear_in = slice(2)
    simplifications = (_in_memory_already,)

    def spec(self, args: Sequence[Node], params: None) -> Spec:
        return Spec((*args[0].shape, 2), args[0].dtype)

    def evaluate(self, args: Sequence[AnyArray], params: None, backend: Backend) -> AnyArray:
        return np.stack(args, axis=-1)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        return unpacked(graph, cotangent)

    def lowering(self, node: Node, capabilities: Capabilities) -> Lowering:
        return Lowering.LOOP

    def writes(self, loop: "LoopWriter", node: Node, index: "Index") -> list[tuple["Index", int]]:
        return [(index.scaled(2, k), loop.value(part, index)) for k, part in enumerate(node.args)]

    def loop_shape(self, node: Node) -> Shape:
        return node.args[0].shape

    def reads_in_order(self, node: Node, k: int) -> bool:
        return True


PACK = _Pack("pack")


def packed(graph: Graph, value: Value) -> Node:
    """The array as it lies in memory."""
    return graph.add(PACK, value) if isinstance(value, Pair) else value


def unpacked(graph: Graph, x: Node) -> Pair:
    """The complex array whose parts lie along the last axis of `x`."""
    *shape, _ = x.shape
    parts = (sliced(graph, x, len(shape), range(k, k + 1)) for k in range(2))
    return Pair(*(reshape(graph, part, tuple(shape)) for part in parts))


def real_spec(spec: Spec) -> Spec:
    """The real array in which one that may be complex lies."""
    return Spec((*spec.shape, 2), to_real(spec.dtype)) if spec.dtype.kind == "c" else spec


def as_real(array: AnyArray) -> AnyArray:
    """An array that may be complex, in the form of `real_spec`."""
    if array.dtype.kind != "c":
        return array
    shape, dtype = real_spec(Spec.of(array))
    return _viewed(array, dtype).reshape(shape)


def as_spec(array: AnyArray, spec: Spec) -> AnyArray:
    """Undo `as_real`."""
    return _viewed(array, spec.dtype).reshape(spec.shape) if spec.dtype.kind == "c" else array


def _viewed(array: AnyArray, dtype: np.dtype) -> AnyArray:
    return array.reshape(-1).copy().view(dtype)


def floating(value: Value) -> Value:
    """`value`, if it has one of the four dtypes that all rules know."""
    if Spec.of(value).dtype not in FLOATING:
        raise NoRule
    return value


@records(np.real)
def _record_real(graph: Graph, out: Spec, x: Value) -> Value:
    return x.real if isinstance(x, Pair) else x


@records(np.imag)
def _record_imag(graph: Graph, out: Spec, x: Value) -> Value:
    return x.imag if isinstance(x, Pair) else zeros(graph, Spec.of(floating(x)))


@records(array_methods.view)
def _record_view(graph: Graph, out: Spec, x: Value, dtype: object) -> Value:
    if out.dtype not in FLOATING or to_real(out.dtype) != to_real(Spec.of(floating(x)).dtype):
        raise NoRule
    node = reshape(graph, packed(graph, x), real_spec(out).shape)
    return unpacked(graph, node) if out.dtype.kind == "c" else node
