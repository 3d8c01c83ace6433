"""The sum over axes, which is accumulated in float64."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...arrays.any_array import AnyArray
from ...arrays.primitives import total
from ...backends.protocol import Backend, Capabilities, Raw, Shape
from ...base.dtypes import FLOAT64, with_precision
from ..graph import Graph, Node, Rewrite, Spec, Value, c_strides
from ..primitive import Context, Lowering, NoRule, Primitive, Routine, Tangents, records
from .arithmetic import add
from .complex import floating
from .layout import broadcast, each_part, reshape
from .linear import in_double_precision, zeros_stay_zeros
from .operands import converted, number_like

if TYPE_CHECKING:
    from ..indices import Index
    from ..lowering import LoopWriter


def _of_one_term(graph: Graph, node: Node) -> Node | None:
    """A sum of one term is that term added to zero, as in NumPy. This is exact."""
    if node.size < node.args[0].size:
        return None
    return add(graph, reshape(graph, node.args[0], node.shape), number_like(graph, 0, node))


class _Sum(Primitive):
    """Its params are the axes."""

    linear_in, accumulates, capturable = slice(1), True, True
    simplifications = (zeros_stay_zeros, _of_one_term)

    def spec(self, args: Sequence[Node], params: Shape) -> Spec:
        kept = (length for axis, length in enumerate(args[0].shape) if axis not in params)
        return Spec(tuple(kept), args[0].dtype)

    def evaluate(self, args: Sequence[AnyArray], params: Shape, backend: Backend) -> AnyArray:
        return total(args[0], params)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        shape = node.args[0].shape
        column = tuple(1 if axis in node.params else length for axis, length in enumerate(shape))
        return [broadcast(graph, reshape(graph, cotangent, column), shape)]

    def batched(self, params: Shape) -> tuple[Shape]:
        return (tuple(axis + 1 for axis in params),)

    def routine(self, params: Shape, inputs: Sequence[Spec], backend: Backend) -> Routine:
        def run(raws: list[Raw], outputs: list[Raw], spare: bool, context: Context) -> None:
            backend.call(np.sum, (raws[0],), {"axis": params, "out": outputs[0]})

        return run

    def lowering(self, node: Node, capabilities: Capabilities) -> Lowering:
        return Lowering.LOOP if node.size == 1 or capabilities.adds_anywhere else Lowering.CALL

    def legalizations(self, capabilities: Capabilities) -> Sequence[Rewrite]:
        return (in_double_precision,)

    def writes(self, loop: "LoopWriter", node: Node, index: "Index") -> list[tuple["Index", int]]:
        (terms,), strides = node.args, iter(c_strides(node.shape))
        dims = [(n, 0 if k in node.params else next(strides)) for k, n in enumerate(terms.shape)]
        return [(loop.picked(index, dims if node.size > 1 else (), 0), loop.value(terms, index))]

    def loop_shape(self, node: Node) -> Shape:
        return node.args[0].shape

    def needs_axes(self, node: Node) -> bool:
        return node.size > 1

    def reads_in_order(self, node: Node, k: int) -> bool:
        return True


SUM = _Sum("sum")


def terms_for(graph: Graph, x: Value, out: Spec) -> Value:
    """The terms of a sum with the result `out`, in float64 if either is."""
    shape, dtype = Spec.of(floating(x))
    if out.dtype.kind != dtype.kind:
        raise NoRule
    is_wide = out.dtype == with_precision(dtype, FLOAT64)
    return converted(graph, x, Spec(shape, out.dtype if is_wide else dtype))


@records(np.sum)
def _record_sum(
    graph: Graph,
    out: Spec,
    a: Value,
    axis: Any = None,
    dtype: object = None,
    *,
    keepdims: bool = False,
) -> Value:
    ndim = len(Spec.of(a).shape)
    axes = tuple(sorted(normalize_axis_tuple(range(ndim) if axis is None else axis, ndim)))
    sums = each_part(
        lambda node: reshape(graph, graph.add(SUM, [node], axes), out.shape),
        terms_for(graph, a, out),
    )
    return converted(graph, sums, out)
