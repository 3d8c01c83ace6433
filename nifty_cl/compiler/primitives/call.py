"""Calls of any function of arrays: NumPy functions without a rule, and users' own code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ...arrays.any_array import AnyArray, wrap
from ...backends.protocol import Backend, Capabilities, Raw
from ...base.dtypes import FLOAT64
from ..graph import CONSTANT, Graph, Node, Spec, Value
from ..primitive import Context, Lowering, Primitive, Routine, Tangents
from .complex import packed, real_spec, unpacked

#: It also gets the dict that the calls of one linearisation share.
ArrayFunction = Callable[[list[AnyArray], dict[object, Any]], Sequence[AnyArray]]


class ChangedResult(Exception):
    """A call gave another kind of array than it did in the recording."""


@dataclass(frozen=True, eq=False)
class Callee:
    """The params of a call. An opaque one, which may have side effects, has a `stage`."""

    function: ArrayFunction
    label: str
    inputs: Sequence[Spec]
    outputs: Sequence[Spec]
    stage: int = CONSTANT

    @property
    def is_opaque(self) -> bool:
        return self.stage != CONSTANT

    def results(self, arguments: list[AnyArray], context: Context) -> Sequence[AnyArray]:
        """Call the function, and see that its results are of the recorded kind."""
        if self.is_opaque and context.recorded is not None:
            return context.recorded[self]
        # Users' code gets copies, because it may keep them while the buffers are reused.
        own = [argument.copy() for argument in arguments] if self.is_opaque else arguments
        results = self.function(own, context.objects)
        if (found := [*map(Spec.of, results)]) != self.outputs:
            raise ChangedResult(f"{self.label} gave {found} in place of {self.outputs}")
        return results


class _Call(Primitive):
    """It has no values itself: each of its results is a node of its own."""

    def spec(self, args: Sequence[Node], params: Callee) -> Spec:
        return Spec((0,), FLOAT64)

    def jvp(self, graph: Graph, node: Node, tangents: Tangents) -> Node | None:
        return node  # It only tells its results that something changes. Integers ignore that.

    def stage(self, args: Sequence[Node], params: Callee) -> int:
        return max(params.stage, super().stage(args, params))

    def label(self, node: Node) -> str:
        return str(node.params.label)

    def memory_specs(self, node: Node) -> tuple[list[Spec], list[Spec]]:
        return list(node.params.inputs), list(node.params.outputs)

    def routine(self, params: Callee, inputs: Sequence[Spec], backend: Backend) -> Routine:
        def run(raws: list[Raw], outputs: list[Raw], spare: bool, context: Context) -> None:
            results = params.results([wrap(raw, backend) for raw in raws], context)
            for result, out in zip(results, outputs):
                backend.assign(
                    out, (result if result.backend is backend else result.at(backend)).val
                )

        return run


class _Result(Primitive):
    """Its params are its number among the results of a call."""

    def spec(self, args: Sequence[Node], params: int) -> Spec:
        return real_spec(args[0].params.outputs[params])

    def label(self, node: Node) -> str:
        return CALL.label(node.args[0])

    def lowering(self, node: Node, capabilities: Capabilities) -> Lowering:
        return Lowering.RESULT


CALL, RESULT = _Call("call"), _Result("result")


def results_of(graph: Graph, call: Node) -> list[Node]:
    return [graph.add(RESULT, [call], k) for k in range(len(call.params.outputs))]


def called(graph: Graph, callee: Callee, arguments: Sequence[Value]) -> tuple[Node, list[Value]]:
    """The node of a call, and its results."""
    call = graph.add(CALL, [packed(graph, value) for value in arguments], callee)
    results = zip(results_of(graph, call), callee.outputs)
    return call, [unpacked(graph, node) if out.dtype.kind == "c" else node for node, out in results]
