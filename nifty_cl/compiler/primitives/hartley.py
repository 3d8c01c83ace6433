"""The unnormalised Hartley transform of a real array."""

import math
from collections.abc import Sequence

from ...arrays import fourier
from ...arrays.any_array import AnyArray
from ...backends.protocol import Backend, Capabilities, Shape, Transform
from ..graph import Graph, Node, Rewrite, Spec
from ..primitive import Primitive, Tangents, records
from .arithmetic import add, early_factor, multiply, scaled, subtract
from .complex import PACK, unpacked
from .concatenate import concatenate, rolled
from .fourier import FOURIER, NUMPY_FOURIER, undone
from .layout import SLICE, broadcast, reshape, sliced
from .linear import zeros_stay_zeros
from .view import uniform_source

_Params = tuple[Shape, bool]


def _cancelled(graph: Graph, node: Node) -> Node | None:
    """It is its own inverse. That changes the rounding, and a NaN no longer spreads."""
    return undone(
        graph, node, node.params[0], lambda x: x.op is HARTLEY and x.params == node.params
    )


def _opposite(graph: Graph, x: Node, axes: Shape, kept: range) -> Node:
    """``x[−k]`` on all `axes` but the last, of which it takes the indices `kept`."""
    *outer, last = axes
    ranges = [range(n)[:: -1 if axis in outer else 1] for axis, n in enumerate(x.shape)]
    ranges[last] = kept
    x = graph.add(SLICE, [x], tuple(ranges))
    for axis in outer:
        x = rolled(graph, x, 1, axis)
    return x


def _multiple_of(x: Node, op: Primitive) -> tuple[Node, Node | None] | None:
    """If `x` is a result of `op`, or that times one number: both."""
    core, factor = early_factor(x)
    number = factor and uniform_source(factor)
    return (core, number) if core.op is op and (number or not factor) else None


def _times(graph: Graph, x: Node, number: Node | None, count: float) -> Node:
    if number is not None:
        x = multiply(graph, x, broadcast(graph, reshape(graph, number, ()), x.shape))
    return scaled(graph, x, count)


def _folded(graph: Graph, node: Node) -> Node | None:
    """The real Fourier transform of a Hartley transform is its argument's even and odd part.

    That changes the rounding, and a NaN no longer spreads.
    """
    (kind, axes, _), found = node.params, _multiple_of(node.args[0], HARTLEY)
    if kind != "r2c" or found is None or found[0].params[0] != axes:
        return None
    (x,), plus, last = found[0].args, found[0].params[1], axes[-1]
    length, half = x.shape[last], node.shape[last]
    spans = filter(None, (range(1), range(length - 1, length - half, -1)))
    opposite = concatenate(graph, [_opposite(graph, x, axes, span) for span in spans], last)
    pair = sliced(graph, x, last, range(half)), opposite
    parts = add(graph, *pair), subtract(graph, *pair[:: 1 if plus else -1])
    count = math.prod(x.shape[axis] for axis in axes) / 2
    return graph.add(PACK, [_times(graph, part, found[1], count) for part in parts])


def _unfolded(graph: Graph, node: Node) -> Node | None:
    """The transpose of `_folded`, with the same effects."""
    (axes, plus), found = node.params, _multiple_of(node.args[0], NUMPY_FOURIER)
    if found is None or found[0].params[:2] != ("c2r", axes):
        return None
    (spectrum,), last = found[0].args, axes[-1]
    parts = spectrum.args if spectrum.op is PACK else unpacked(graph, spectrum)
    direct, mirrored = (own(graph, *parts) for own in (add, subtract)[:: 1 if plus else -1])
    inside = range(1, (node.shape[last] + 1) // 2)

    def edge(span: range) -> Node:
        """Only the Hermitian part counts of the frequencies that are their own opposites."""
        terms = sliced(graph, direct, last, span), _opposite(graph, mirrored, axes, span)
        return scaled(graph, add(graph, *terms), 0.5)

    pieces = [edge(range(1))] + ([sliced(graph, direct, last, inside)] if inside else [])
    pieces += [edge(range(inside.stop, inside.stop + 1))] if node.shape[last] % 2 == 0 else []
    pieces += [_opposite(graph, mirrored, axes, inside[::-1])] if inside else []
    count = math.prod(node.shape[axis] for axis in axes)
    return _times(graph, concatenate(graph, pieces, last), found[1], count)


def _as_fourier(graph: Graph, node: Node) -> Node:
    """One real transform; the kernel that reads it applies ``F(−k) = conj F(k)``. This is exact."""
    axes, plus = node.params
    *outer, last = axes
    half = unpacked(graph, graph.add(FOURIER, node.args, Transform("r2c", axes)))
    direct, mirrored = (add, subtract) if plus else (subtract, add)
    if not (count := (node.shape[last] - 1) // 2):
        return direct(graph, *half)
    kept = [range(n)[:: -1 if axis in outer else 1] for axis, n in enumerate(node.shape)]
    kept[last] = range(count, 0, -1)
    rest = mirrored(graph, *(graph.add(SLICE, [part], tuple(kept)) for part in half))
    for axis in outer:
        rest = rolled(graph, rest, 1, axis)
    return concatenate(graph, [direct(graph, *half), rest], last)


class _Hartley(Primitive):
    """Its params are the axes, and whether it is ``Re F + Im F`` rather than ``Re F − Im F``."""

    linear_in = slice(1)
    simplifications = (zeros_stay_zeros, _cancelled, _unfolded)

    def evaluate(self, args: Sequence[AnyArray], params: _Params, backend: Backend) -> AnyArray:
        return fourier.real_hartley(args[0], *params)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        return [graph.add(self, [cotangent], node.params)]

    def legalizations(self, capabilities: Capabilities) -> Sequence[Rewrite]:
        return (_as_fourier,)


HARTLEY = _Hartley("hartley")
NUMPY_FOURIER.simplifications = (*FOURIER.simplifications, _folded)


@records(fourier.real_hartley)
def _record(graph: Graph, out: Spec, x: Node, axes: Shape, plus: bool) -> Node:
    return graph.add(HARTLEY, [x], (axes, plus))
