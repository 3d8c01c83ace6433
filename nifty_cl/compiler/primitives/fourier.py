"""Unnormalised Fourier transforms."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ...arrays import fourier
from ...arrays.any_array import AnyArray
from ...arrays.constant import DeviceConstant
from ...backends.protocol import Backend, Raw, Transform
from ...base.dtypes import to_complex
from ..fft_plans import generated_transform
from ..graph import Graph, Node, Rewrite, Spec, Value
from ..primitive import Context, Primitive, Routine, Tangents, records
from .arithmetic import early_factor, multiply, scaled
from .complex import PACK, as_real, as_spec, packed, real_spec, unpacked
from .layout import broadcast, reshape
from .leaves import table
from .linear import zeros_stay_zeros
from .view import uniform_source

_UNDONE_BY = {"forward": "backward", "backward": "forward", "r2c": "c2r"}


def undone(
    graph: Graph, node: Node, axes: Sequence[int], is_inverse: Callable[[Node], bool]
) -> Node | None:
    """The result of a transform whose argument is a multiple of its inverse, without either."""
    (x,) = node.args
    parts = [early_factor(part) for part in (x.args if x.op is PACK else [x])]
    cores, (factor, *others) = zip(*parts)
    number = factor and uniform_source(factor)
    if any(other is not factor for other in others) or (factor and not number):
        return None
    inner = graph.add(PACK, cores) if x.op is PACK else cores[0]
    if not is_inverse(inner) or Spec.of(inner.args[0]) != Spec.of(node):
        return None

    def rescaled(part: Node) -> Node:
        if number is not None:
            part = multiply(graph, part, broadcast(graph, reshape(graph, number, ()), part.shape))
        return scaled(graph, part, math.prod(node.shape[axis] for axis in axes))

    original = inner.args[0]
    if original.op is PACK:
        return graph.add(PACK, map(rescaled, original.args))
    return rescaled(original)


def _cancelled(graph: Graph, node: Node) -> Node | None:
    """A transform cancels its inverse. That changes the rounding, and a NaN no longer spreads."""
    kind, axes, _ = node.params

    def is_inverse(inner: Node) -> bool:
        own = inner.params
        return isinstance(inner.op, _Fourier) and (_UNDONE_BY.get(own.kind), own.axes) == (
            kind,
            axes,
        )

    return undone(graph, node, axes, is_inverse)


def _source_spec(packed_spec: Spec, plan: Transform) -> Spec:
    shape, dtype = packed_spec
    return packed_spec if plan.kind == "r2c" else Spec(shape[:-1], to_complex(dtype))


def _times_multiplicity(graph: Graph, half: Node, axis: int, length: int, power: int) -> Node:
    """Weight half of a spectrum by a power of how often each entry stands in the whole."""
    counts = np.where(2 * np.arange(half.shape[axis]) % length, 2.0, 1.0) ** power
    column = table(graph, DeviceConstant(counts), half.dtype)
    column = reshape(graph, column, (len(counts), *[1] * (len(half.shape) - axis - 1)))
    return multiply(graph, half, broadcast(graph, column, half.shape))


class _Fourier(Primitive):
    """Its params are a Transform. Its complex argument and result are packed."""

    linear_in, capturable = slice(1), True
    simplifications: Sequence[Rewrite] = (zeros_stay_zeros, _cancelled)

    def spec(self, args: Sequence[Node], params: Transform) -> Spec:
        return real_spec(Spec(*params.result(*_source_spec(Spec.of(args[0]), params))))

    def evaluate(self, args: Sequence[AnyArray], params: Transform, backend: Backend) -> AnyArray:
        source = as_spec(args[0], _source_spec(Spec.of(args[0]), params))
        return as_real(fourier.transform(source, params))

    def label(self, node: Node) -> str:
        return f"Fourier transform ({node.params.kind})"

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        kind, axes, length = node.params
        if kind == "r2c":
            length = node.args[0].shape[axes[-1]]
            half = _times_multiplicity(graph, cotangent, axes[-1], length, -1)
            return [graph.add(self, [half], Transform("c2r", axes, length))]
        if kind == "c2r":
            half = graph.add(self, [cotangent], Transform("r2c", axes))
            return [_times_multiplicity(graph, half, axes[-1], length, 1)]
        return [graph.add(self, [cotangent], node.params._replace(kind=_UNDONE_BY[kind]))]

    def batched(self, params: Transform) -> tuple[Transform]:
        return (params._replace(axes=tuple(axis + 1 for axis in params.axes)),)

    def memory_specs(self, node: Node) -> tuple[list[Spec], list[Spec]]:
        source = _source_spec(Spec.of(node.args[0]), node.params)
        return [source], [Spec(*node.params.result(*source))]

    def routine(self, params: Transform, inputs: Sequence[Spec], backend: Backend) -> Routine:
        generates = backend.capabilities.generates_transforms
        generated = generated_transform(params, *inputs[0]) if generates else None

        def run(raws: list[Raw], outputs: list[Raw], spare: bool, context: Context) -> None:
            if generated is None:
                backend.fourier(params, raws[0], outputs[0], spare)
            else:
                generated(raws[0], outputs[0], spare)

        return run


FOURIER = _Fourier("fourier")
#: That of users' NumPy functions. It also cancels a Hartley transform, by rules in `hartley`.
NUMPY_FOURIER = _Fourier("numpy.fft")


@records(fourier.transform)
def _record(graph: Graph, out: Spec, x: Value, plan: Transform) -> Value:
    result = graph.add(FOURIER, [packed(graph, x)], plan)
    return unpacked(graph, result) if out.dtype.kind == "c" else result
