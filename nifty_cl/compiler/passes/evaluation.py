"""Computing nodes one by one, by the eager forms of their primitives."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...arrays.any_array import AnyArray
from ..graph import Node
from ..primitive import Context
from ..primitives.call import CALL, RESULT
from ..primitives.complex import as_real, as_spec


class Evaluator:
    """Computes the `wanted` ones of a graph's `nodes` from the arrays of those `given`."""

    def __init__(
        self, nodes: Sequence[Node], given: Sequence[Node], wanted: Sequence[Node]
    ) -> None:
        self._wanted, needed, known = wanted, set(wanted), set(given)
        #: Each node to compute, with the arguments that nothing needs after it.
        self._steps: list[tuple[Node, set[Node]]] = []
        for node in reversed(nodes):
            if node in needed and node not in known:
                self._steps.append((node, set(node.args) - needed))
                needed.update(node.args)
        self._steps.reverse()

    def _computed(self, node: Node, args: list[AnyArray], context: Context) -> AnyArray:
        return node.op.evaluate(args, node.params, context.backend)

    def __call__(self, given: Mapping[Node, AnyArray], context: Context) -> list[AnyArray]:
        values: dict[Node, Any] = dict(given)
        for node, finished in self._steps:
            args = [values[arg] for arg in node.args]
            if node.op is CALL:
                arrays = [*map(as_spec, args, node.params.inputs)]
                values[node] = node.params.results(arrays, context)
            elif node.op is RESULT:
                values[node] = as_real(args[0][node.params].at(context.backend))
            else:
                values[node] = self._computed(node, args, context).lock()
            for arg in finished:
                del values[arg]
        return [values[node] for node in self._wanted]


class VerbatimEvaluator(Evaluator):
    """A recording gets the very primitives from it, not the NumPy calls of their eager forms."""

    def _computed(self, node: Node, args: list[AnyArray], context: Context) -> AnyArray:
        if not args:
            return super()._computed(node, args, context)
        return node.op(*args, params=node.params)
