"""The product of two stacks of dense matrices."""

from collections.abc import Sequence

import numpy as np

from ...arrays.any_array import AnyArray
from ...backends.protocol import Backend, Raw
from ..graph import Graph, Node, Spec
from ..primitive import Context, NoDerivative, Primitive, Routine, Tangents
from .arithmetic import total_of

_Flips = tuple[bool, bool]


class _Matmul(Primitive):
    """Its params say which factors are transposed first, which then needs no copy."""

    def spec(self, args: Sequence[Node], params: _Flips) -> Spec:
        a, b = args
        rows, columns = a.shape[-1 if params[0] else -2], b.shape[-2 if params[1] else -1]
        return Spec((*a.shape[:-2], rows, columns), a.dtype)

    def accepts(self, node: Node) -> bool:
        (a, b), (flip_a, flip_b) = node.args, node.params
        inner = a.shape[-2 if flip_a else -1] == b.shape[-1 if flip_b else -2]
        return inner and (a.shape[:-2], a.dtype) == (b.shape[:-2], b.dtype)

    def evaluate(self, args: Sequence[AnyArray], params: _Flips, backend: Backend) -> AnyArray:
        return np.matmul(*(np.swapaxes(x, -1, -2) if flip else x for x, flip in zip(args, params)))

    def label(self, node: Node) -> str:
        return "matrix product"

    def jvp(self, graph: Graph, node: Node, tangents: Tangents) -> Node | None:
        (a, b), (by_a, by_b) = node.args, tangents
        first = by_a and graph.add(self, (by_a, b), node.params)
        return total_of(graph, [first, by_b and graph.add(self, (a, by_b), node.params)])

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        (a, b), (flip_a, flip_b) = node.args, node.params
        if a.stage == b.stage:
            raise NoDerivative("a product of two changing matrices has no transpose")
        if a.stage > b.stage and flip_a:
            return [graph.add(self, (b, cotangent), (flip_b, True)), None]
        if a.stage > b.stage:
            return [graph.add(self, (cotangent, b), (False, not flip_b)), None]
        if flip_b:
            return [None, graph.add(self, (cotangent, a), (True, flip_a))]
        return [None, graph.add(self, (a, cotangent), (not flip_a, False))]

    def batched(self, params: _Flips) -> tuple[_Flips]:
        return (params,)

    def routine(self, params: _Flips, inputs: Sequence[Spec], backend: Backend) -> Routine:
        def run(raws: list[Raw], outputs: list[Raw], spare: bool, context: Context) -> None:
            factors = [
                backend.call(np.swapaxes, (raw, -1, -2), {}) if flip else raw
                for raw, flip in zip(raws, params)
            ]
            backend.call(np.matmul, factors, {"out": outputs[0]})

        return run


MATMUL = _Matmul("matmul")
