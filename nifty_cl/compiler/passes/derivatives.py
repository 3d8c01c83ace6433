"""The passes `jvp` and `transpose`, which add a function's Jacobian and adjoint to its graph."""

from collections.abc import Mapping, Sequence

from ..graph import Graph, Node, Spec, ancestors
from ..primitive import zeros
from ..primitives.arithmetic import add


def jvp(graph: Graph, outputs: Sequence[Node], tangents: Mapping[Node, Node]) -> list[Node]:
    """The changes of `outputs`, given the `tangents` of some inputs as nodes of a later stage."""
    known = dict(tangents)
    for node in ancestors(graph.nodes, outputs):
        own = [known.get(arg) for arg in node.args]
        if node.dtype.kind == "f" and any(own) and (change := node.op.jvp(graph, node, own)):
            known[node] = change
    return [known.get(node) or zeros(graph, Spec.of(node)) for node in outputs]


def transpose(
    graph: Graph, inputs: Sequence[Node], cotangents: Sequence[tuple[Node, Node]]
) -> list[Node]:
    """The transpose of the linear map from `inputs` to some outputs, applied to their cotangents.

    `cotangents` are pairs of an output and a node of another stage. On the pairs that stand for
    complex numbers, the transpose is the adjoint.
    """
    stage, known = inputs[0].stage, dict[Node, Node]()

    def collect(node: Node, term: Node | None) -> None:
        if term is not None and node.stage == stage:
            known[node] = add(graph, known[node], term) if node in known else term

    for output, cotangent in cotangents:
        collect(output, cotangent)
    for node in reversed(ancestors(graph.nodes, list(known))):
        if node in known and node.args:
            for arg, term in zip(node.args, node.op.transpose(graph, node, known.pop(node))):
                collect(arg, term)
    return [known.get(node) or zeros(graph, Spec.of(node)) for node in inputs]
