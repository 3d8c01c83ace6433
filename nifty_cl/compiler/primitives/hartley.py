"""The unnormalised Hartley transform of a real array."""

from collections.abc import Sequence

from ...arrays import fourier
from ...arrays.any_array import AnyArray
from ...backends.protocol import Backend, Capabilities, Shape, Transform
from ..graph import Graph, Node, Rewrite, Spec
from ..primitive import Primitive, Tangents, records
from .arithmetic import add, subtract
from .complex import unpacked
from .concatenate import concatenate, rolled
from .fourier import FOURIER, undone
from .layout import SLICE
from .linear import zeros_stay_zeros

_Params = tuple[Shape, bool]


def _cancelled(graph: Graph, node: Node) -> Node | None:
    """It is its own inverse. That changes the rounding, and a NaN no longer spreads."""
    return undone(
        graph, node, node.params[0], lambda x: x.op is HARTLEY and x.params == node.params
    )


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
    simplifications = (zeros_stay_zeros, _cancelled)

    def evaluate(self, args: Sequence[AnyArray], params: _Params, backend: Backend) -> AnyArray:
        return fourier.real_hartley(args[0], *params)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        return [graph.add(self, [cotangent], node.params)]

    def legalizations(self, capabilities: Capabilities) -> Sequence[Rewrite]:
        return (_as_fourier,)


HARTLEY = _Hartley("hartley")


@records(fourier.real_hartley)
def _record(graph: Graph, out: Spec, x: Node, axes: Shape, plus: bool) -> Node:
    return graph.add(HARTLEY, [x], (axes, plus))
