"""NumPy's array functions and the library's primitives as nodes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..arrays import fourier, indexing
from ..arrays.any_array import AnyArray
from ..arrays.primitives import total
from ..backends import array_methods
from ..backends.cuda import CudaBackend
from ..backends.protocol import Transform
from ..base.dtypes import FLOAT64, FLOATING, to_real, with_precision
from .calls import FourierCall, FunctionCall, Spec
from .graph import Node, Pair, Value, c_strides, is_literal, uniform_source
from .pointwise_rules import KERNEL_DTYPES, NoRule, converted, each_part
from .simplify import BOOL, SimplifyingGraph

_MOST_PARTS = 24
_UNDONE_BY = {"forward": "backward", "backward": "forward", "r2c": "c2r"}
_BASIC_INDICES = (int, np.integer, slice, type(None), type(...))


def _floating(value: Value) -> Value:
    if Spec.of(value).dtype not in FLOATING:
        raise NoRule
    return value


class ArrayRules:
    """Each rule takes the kind of the result and the function's arguments, with Values for arrays.

    It raises `NoRule` for a form that it does not cover.
    """

    def __init__(self, graph: SimplifyingGraph) -> None:
        self._graph = graph
        self._on_gpu = isinstance(graph.backend, CudaBackend)
        self._transformed: dict[tuple[Any, Value], Value] = {}
        self.table: dict[Any, Callable[..., Value]] = {
            **dict.fromkeys((np.reshape, np.ravel, np.squeeze, np.expand_dims), self._reshape),
            **{f: self._strided(f) for f in (np.transpose, np.swapaxes, np.moveaxis, np.flip)},
            array_methods.getitem: self._getitem,
            array_methods.astype: self._astype,
            array_methods.view: self._reinterpret,
            np.broadcast_to: lambda out, x, shape: self._astype(out, x),
            np.copy: self._astype,
            np.real: lambda out, x: x.real if isinstance(x, Pair) else x,
            np.imag: lambda out, x: x.imag if isinstance(x, Pair) else self._astype(out, 0),
            np.zeros_like: lambda out, *_, **__: self._astype(out, 0),
            np.ones_like: lambda out, *_, **__: self._astype(out, 1),
            np.where: self._where,
            np.concatenate: self._concatenate,
            np.stack: self._stack,
            np.roll: self._roll,
            np.sum: self._sum,
            np.cumsum: self._cumsum,
            indexing.gather: self._gather,
            indexing.scatter_add: self._scatter_add,
            indexing.sparse_product: self._sparse_product,
            fourier.transform: self._transform,
            fourier.real_hartley: self._hartley,
        }

    # Views and conversions

    def _reshape(self, out: Spec, x: Value, *args: Any, order: str = "C", **kwargs: Any) -> Value:
        if order != "C" or any(isinstance(arg, str) and arg != "C" for arg in args):
            raise NoRule
        return each_part(lambda node: self._graph.reshape(node, out.shape), x)

    def _strided(self, function: Callable[..., Any]) -> Callable[..., Value]:
        """Let NumPy work out a view, on a stand-in with one-byte elements that is never read."""

        def rule(out: Spec, x: Value, *args: Any, **kwargs: Any) -> Value:
            shape, dtype = Spec.of(x)
            if dtype not in KERNEL_DTYPES:
                raise NoRule
            whole = np.lib.stride_tricks.as_strided(np.zeros(1, np.int8), shape, c_strides(shape))
            picked = function(whole, *args, **kwargs)
            if not isinstance(picked, np.ndarray):
                raise NoRule
            dims = list(zip(picked.shape, picked.strides))
            offset = picked.ctypes.data - whole.ctypes.data
            return each_part(lambda node: self._graph.view(node, out.shape, dims, offset), x)

        return rule

    def _getitem(self, out: Spec, x: Value, index: Any) -> Value:
        parts = index if type(index) is tuple else (index,)
        if not all(isinstance(p, _BASIC_INDICES) and not isinstance(p, bool) for p in parts):
            raise NoRule
        # The ellipsis keeps NumPy from reading a single element.
        return self._strided(array_methods.getitem)(
            out, x, parts if ... in parts else (*parts, ...)
        )

    def _astype(self, out: Spec, x: Any, *_: Any, **__: Any) -> Value:
        return converted(self._graph, x, out.dtype, out.shape)

    def _reinterpret(self, out: Spec, x: Value, dtype: Any) -> Value:
        if out.dtype not in FLOATING or to_real(out.dtype) != to_real(Spec.of(_floating(x)).dtype):
            raise NoRule
        node, graph = self._graph.packed(x), self._graph
        return (graph.unpack if out.dtype.kind == "c" else graph.reshape)(node, out.shape)

    def _where(self, out: Spec, condition: Any, a: Any, b: Any) -> Value:
        chosen = converted(self._graph, condition, BOOL, out.shape)
        choices = self._astype(out, a), self._astype(out, b)
        return each_part(lambda p, q: self._graph.where(chosen, p, q), *choices)

    def _concatenate(self, out: Spec, arrays: Any, axis: int | None = 0) -> Value:
        if axis is None or type(arrays) not in (list, tuple) or len(arrays) > _MOST_PARTS:
            raise NoRule
        if not all(isinstance(x, Node | Pair) for x in arrays):
            raise NoRule
        along = normalize_axis_index(axis, len(out.shape))
        shapes = [Spec.of(x).shape for x in arrays]
        parts = [self._astype(Spec(s, out.dtype), x) for x, s in zip(arrays, shapes) if s[along]]
        return each_part(lambda *nodes: self._graph.concat(nodes, along), *parts)

    def _stack(self, out: Spec, arrays: Any, axis: int = 0) -> Value:
        if type(arrays) not in (list, tuple) or not all(isinstance(x, Node | Pair) for x in arrays):
            raise NoRule
        along = normalize_axis_index(axis, len(out.shape))
        layer = Spec(indexing.with_length(out.shape, along, 1), out.dtype)
        return self._concatenate(out, [self._reshape(layer, x) for x in arrays], along)

    def _roll(self, out: Spec, a: Value, shift: Any, axis: Any = None) -> Value:
        if axis is None or isinstance(shift, Node) or out.dtype not in KERNEL_DTYPES:
            raise NoRule
        graph = self._graph

        def rolled(node: Node) -> Node:
            for steps, named in np.broadcast(shift, axis):
                along = normalize_axis_index(named, len(out.shape))
                length = out.shape[along]
                if cut := -int(steps) % length:
                    halves = graph.part(node, along, cut, length), graph.part(node, along, 0, cut)
                    node = graph.concat(halves, along)
            return node

        return each_part(rolled, a)

    # Sums. A GPU leaves all but full sums to routines that need no atomics.

    def _gpu_call(
        self, function: Callable[..., AnyArray], node: Node, shape: Any, *args: Any
    ) -> Any:
        if is_literal(node, 0):
            return self._graph.number(0, node.dtype, shape)
        call = FunctionCall(
            self._graph.backend, lambda arrays, _: [function(*arrays, *args)], function.__name__
        )
        call.capturable = True
        return call.recorded_in(self._graph, [node], [Spec(shape, node.dtype)], (function, args))[0]

    def _sum(
        self, out: Spec, a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
    ) -> Value:
        graph, shape = self._graph, Spec.of(_floating(a)).shape
        axes = tuple(
            sorted(normalize_axis_tuple(range(len(shape)) if axis is None else axis, len(shape)))
        )
        partial = 1 < math.prod(out.shape) < math.prod(shape)

        def summed(node: Node) -> Node:
            if self._on_gpu and partial:
                kept = tuple(n for i, n in enumerate(shape) if i not in axes)
                sums = self._gpu_call(total, graph.cast(node, FLOAT64), kept, axes)
            else:
                sums = graph.sum(node, axes)
            return graph.reshape(sums, out.shape)

        return self._astype(out, each_part(summed, a))

    def _cumsum(self, out: Spec, a: Value, axis: int | None = None, dtype: Any = None) -> Value:
        graph, along = self._graph, normalize_axis_index(axis or 0, len(out.shape))

        def scanned(node: Node) -> Node:
            terms = graph.cast(graph.reshape(node, out.shape), FLOAT64)
            return graph.linear("scan", [terms], (), along, out.shape, FLOAT64)

        return self._astype(out, each_part(scanned, _floating(a)))

    def _gather(self, out: Spec, x: Value, table: indexing.IndexMap, axis: int) -> Value:
        positions = self._graph.positions(table)
        return each_part(lambda node: self._graph.gather(node, positions, axis), _floating(x))

    def _scatter_add(self, out: Spec, x: Value, table: indexing.IndexMap, axis: int) -> Value:
        graph = self._graph

        def scattered(node: Node) -> Node:
            if table.injective:
                return graph.place(node, table, axis)
            if self._on_gpu:
                return self._gpu_call(indexing.scatter_add, node, out.shape, table, axis)
            terms, positions = [graph.cast(node, FLOAT64)], [graph.positions(table)]
            return graph.linear("scatter", terms, positions, axis, out.shape, FLOAT64)

        return self._astype(out, each_part(scattered, _floating(x)))

    def _sparse_product(
        self, out: Spec, x: Value, matrix: indexing.SparseMatrix, axis: int
    ) -> Value:
        graph, weights = self._graph, matrix.weights
        if weights is None or weights.dtype.kind == "c" or not weights.shape[0]:
            raise NoRule

        def product(node: Node) -> Node:
            if self._on_gpu:
                return self._gpu_call(indexing.sparse_product, node, out.shape, matrix, axis)
            entries = weights.at(graph.backend, with_precision(weights.dtype, node.dtype))
            arrays = matrix.starts.at(graph.backend), matrix.columns.at(graph.backend), entries
            tables = [graph.table(array) for array in arrays]
            return graph.linear("sparse", [node], tables, axis, out.shape, node.dtype)

        return each_part(product, _floating(x))

    # Transforms

    def _undone(self, kind: Any, x: Value, out: Spec, pixels: int) -> Value | None:
        """If `x` is a multiple of a transform that `kind` undoes: the result, without either."""
        graph = self._graph
        factored = [graph.factored(node) for node in (x if isinstance(x, Pair) else [x])]
        scalar = factored[0].scalar
        if any(f.array is not None or f.scalar is not scalar for f in factored):
            return None
        cores = [f.core for f in factored]
        original = self._transformed.get((kind, Pair(*cores) if len(cores) == 2 else cores[0]))
        if original is None or Spec.of(original) != out:
            return None

        def scaled(node: Node) -> Node:
            if scalar is not None and (source := uniform_source(scalar)) is not None:
                node = graph.times(node, graph.broadcast(graph.reshape(source, ()), out.shape))
            return graph.times(node, graph.number(pixels, node.dtype, out.shape))

        return each_part(scaled, original)

    def _transform(self, out: Spec, x: Value, plan: Transform) -> Value:
        if all(is_literal(node, 0) for node in (x if isinstance(x, Pair) else [x])):
            return self._astype(out, 0)
        pixels = math.prod(out.shape[axis] for axis in plan.axes)
        if (shortcut := self._undone((plan.kind, plan.axes), x, out, pixels)) is not None:
            return shortcut
        call = FourierCall(self._graph.backend, plan)
        result = call.recorded_in(self._graph, [x], [out], plan)[0]
        self._transformed[(_UNDONE_BY.get(plan.kind), plan.axes), result] = x
        return result

    def _hartley(self, out: Spec, x: Node, axes: tuple[int, ...], plus: bool) -> Value:
        """One real transform; the kernel that reads it applies ``F(−k) = conj F(k)``."""
        graph, kind = self._graph, ("hartley", axes, plus)
        pixels = math.prod(out.shape[axis] for axis in axes)
        if (shortcut := self._undone(kind, x, out, pixels)) is not None:
            return shortcut
        plan = Transform("r2c", axes)
        half: Any = self._transform(Spec(*plan.result(*out)), x, plan)
        *outer, last = axes
        direct, mirrored = (graph.plus, graph.minus) if plus else (graph.minus, graph.plus)
        result = direct(*half)
        if (count := (out.shape[last] - 1) // 2) > 0:
            mirror = [slice(None, None, -1 if axis in outer else 1) for axis in range(last)]
            spec = Spec(indexing.with_length(out.shape, last, count), out.dtype)
            rest: Any = mirrored(*self._getitem(spec, half, (*mirror, slice(count, 0, -1))))  # type: ignore[misc]
            result = graph.concat([result, self._roll(spec, rest, 1, outer)], last)  # type: ignore[list-item]
        self._transformed[kind, result] = x
        return result
