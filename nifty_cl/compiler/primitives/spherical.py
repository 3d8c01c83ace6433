"""The synthesis of maps from spherical harmonics, and its adjoint, along the last axis."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import gate
from ...arrays.any_array import AnyArray, wrap
from ...backends.host import HOST
from ...backends.protocol import Backend, Capabilities, Raw, Shape
from ...backends.sphere import Geometry, synthesis_on
from ..graph import Graph, Node, Rewrite, Spec
from ..primitive import Context, Primitive, Routine, Tangents
from .barrier import BARRIER
from .linear import zeros_stay_zeros


class Synthesis(NamedTuple):
    """``Σ a_lm Y_lm`` at the pixels, or the transpose of that."""

    geometry: Geometry
    adjoint: bool

    def result_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], self.geometry.coefficients if self.adjoint else self.geometry.pixels)

    def on(self, backend: Backend) -> Callable[[Raw, Raw], None]:
        upload = functools.partial(gate.transfer, source=HOST, target=backend)
        return synthesis_on(backend, self.geometry, self.adjoint, upload)


def _from_own_memory(graph: Graph, node: Node) -> Node | None:
    """A slice has gaps between its samples, which would cost a call each. This is exact."""
    (x,) = node.args
    return None if x.op is BARRIER else graph.add(node.op, [graph.add(BARRIER, [x])], node.params)


class _Spherical(Primitive):
    """Its params are a Synthesis."""

    linear_in, capturable = slice(1), True
    simplifications = (zeros_stay_zeros,)

    def spec(self, args: Sequence[Node], params: Synthesis) -> Spec:
        return Spec(params.result_shape(args[0].shape), args[0].dtype)

    def evaluate(self, args: Sequence[AnyArray], params: Synthesis, backend: Backend) -> AnyArray:
        (x,) = args
        out = backend.empty(params.result_shape(x.shape), x.dtype)
        if out.size:
            params.on(backend)(backend.call(np.ascontiguousarray, (x.val,), {}), out)
        return wrap(out, backend)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        return [graph.add(self, [cotangent], node.params._replace(adjoint=not node.params.adjoint))]

    def batched(self, params: Synthesis) -> tuple[Synthesis]:
        return (params,)

    def legalizations(self, capabilities: Capabilities) -> Sequence[Rewrite]:
        return (_from_own_memory,) if capabilities.batches_samples else ()

    def routine(self, params: Synthesis, inputs: Sequence[Spec], backend: Backend) -> Routine:
        transform = params.on(backend)

        def run(raws: list[Raw], outputs: list[Raw], spare: bool, context: Context) -> None:
            if outputs[0].size:
                transform(raws[0], outputs[0])

        return run


SPHERICAL = _Spherical("spherical transform")
