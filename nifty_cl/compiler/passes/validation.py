"""A check of a graph's consistency, which config ``compile="strict"`` runs after each pass."""

from ...base import config
from ..graph import POSITION, Computation, Node
from ..primitives.leaves import INPUT


class CompilerError(RuntimeError):
    """The compiler has made a mistake."""


def _fault(node: Node, earlier: set[Node], inputs: set[Node]) -> str | None:
    if not earlier.issuperset(node.args):
        return "an argument comes later, or from another graph"
    if node.op is INPUT and node not in inputs:
        return "no entry has this input"
    if len({arg.stage for arg in node.args if arg.stage > POSITION}) > 1:
        return "it mixes two linear maps"
    return None if node.op.accepts(node) else "its arguments do not fit"


def validated(computation: Computation) -> Computation:
    """Return `computation`. In strict mode, raise `CompilerError` if it is malformed."""
    if config.get("compile") == "strict":
        earlier = set[Node]()
        inputs = {node for entry in computation.entries for node in entry.inputs}
        for node in computation.live_nodes():
            if fault := _fault(node, earlier, inputs):
                raise CompilerError(f"the node {node} of {list(node.args)} is malformed: {fault}")
            earlier.add(node)
        for stage, entry in enumerate(computation.entries, POSITION):
            if any(n not in earlier or n.stage not in (0, POSITION, stage) for n in entry.outputs):
                raise CompilerError(f"the outputs {entry.outputs} do not belong to stage {stage}")
    return computation
