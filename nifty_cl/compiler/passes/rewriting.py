"""The passes that copy a graph through the rewrites which each primitive lists."""

import functools
from collections.abc import Sequence

from ...arrays.magnitudes import Extent, reach
from ...backends.protocol import Capabilities
from ..graph import POSITION, Computation, Graph, Node
from ..primitives.arithmetic import MULTIPLY, Arithmetic
from ..primitives.call import CALL, results_of
from ..primitives.leaves import NUMBER, STORED
from .toeplitz import as_convolution, may_convolve
from .validation import validated

_ORDINARY_SHARE = 3 / 8  # Of a dtype's exponents: up to 2e14 in float32. Its square still fits.


def _feeding_linear_maps(nodes: Sequence[Node], results: Sequence[Node]) -> set[Node]:
    """The nodes in which the sign of a zero can change no result but a zero of a linear map."""
    sensitive = {node for node in results if node.stage <= POSITION}
    for node in reversed(nodes):
        sensitive.update(
            arg
            for k, arg in enumerate(node.args)
            if arg.stage <= POSITION and (node in sensitive or not node.op.passes_zeros(node, k))
        )
    return set(nodes) - sensitive


def _has_extreme_units(nodes: Sequence[Node]) -> bool:
    """Whether arithmetic meets a constant, or a product with constants, of an unusual size."""
    sizes: dict[Node, float] = {}  # The binary logarithm of the constants' share.
    for node in nodes:
        own = [sizes.get(arg, 0.0) for arg in node.args]
        if node.dtype.kind != "f":
            continue
        if isinstance(node.op, Arithmetic) and max(map(abs, own)) > _ORDINARY_SHARE * reach(
            node.dtype
        ):
            return True
        if node.op is NUMBER:
            sizes[node] = Extent.of_number(NUMBER.value(node.params)).high
        elif node.op is STORED:
            array = node.params.array
            sizes[node] = Extent.of_array(array.at(array.backend)).high
        elif node.op is MULTIPLY:
            sizes[node] = sum(own)
        elif node.op.only_moves:
            sizes[node] = own[0]
    return False


def _copied(old: Computation, graph: Graph) -> Computation:
    nodes, new = old.live_nodes(), dict[Node, Node]()
    outputs = [node for entry in old.entries for node in entry.outputs]
    linear = _feeding_linear_maps(nodes, [*outputs, *old.effects])
    for node in [*(node for entry in old.entries for node in entry.inputs), *nodes]:
        graph.zeros_are_absent = node in linear
        new[node] = graph.add(node.op, (new[arg] for arg in node.args), node.params)
        if node.op is CALL:
            results_of(graph, new[node])
    entries = [
        entry._replace(
            inputs=[new[n] for n in entry.inputs], outputs=[new[n] for n in entry.outputs]
        )
        for entry in old.entries
    ]
    return validated(Computation(graph, entries, [new[node] for node in old.effects]))


def simplify(computation: Computation) -> Computation:
    """Drop neutral and dead work, merge diagonals, and cancel or join masks and transforms."""
    graph = Graph(lambda op: op.simplifications)
    graph.has_extreme_units = _has_extreme_units(validated(computation).live_nodes())
    simple = _copied(computation, graph)
    # In such units a likelihood rescales its energy, which then hides the data's precision.
    if graph.has_extreme_units or not any(map(may_convolve, graph.nodes)):
        return simple
    convolution = functools.partial(as_convolution, computation.graph.nodes)
    return _copied(simple, Graph(lambda op: [convolution, *op.simplifications]))


def legalize(computation: Computation, capabilities: Capabilities) -> Computation:
    """Leave only nodes that a device with these capabilities can lower."""
    graph = Graph(lambda op: [*op.legalizations(capabilities), *op.simplifications])
    graph.has_extreme_units = computation.graph.has_extreme_units
    return _copied(computation, graph)
