"""The Jacobian and its adjoint for a function of arrays, derived from its graph."""

from collections.abc import Callable, Sequence

import numpy as np

from ..arrays.any_array import AnyArray
from ..arrays.primitives import filled
from ..backends.host import HOST
from ..backends.protocol import Backend
from ..base import config
from .graph import CONSTANT, POSITION, Entry, Graph, Node, Spec, ancestors
from .passes.derivatives import jvp, transpose
from .passes.evaluation import Evaluator
from .primitive import Context
from .primitives.complex import as_real, as_spec, real_spec
from .primitives.leaves import new_input
from .recording import Recording


class Derivatives:
    """Runs a graph's function, Jacobian and adjoint, which are `entries`, on any device.

    Complex arguments count as pairs of real ones, and results come as such. All methods use only
    the primitives' eager forms, so a recording of a larger model can take them in and fuse them.
    """

    def __init__(
        self, graph: Graph, entries: Sequence[Entry], evaluator: type[Evaluator] = Evaluator
    ) -> None:
        (self._inputs, values, _), *maps = entries
        (self._tangents, changes, _), (self._cotangents, gradients, _) = maps
        nodes = ancestors(graph.nodes, [*values, *changes, *gradients])

        def read_from(stage: int, results: list[Node]) -> list[Node]:
            later = (arg for node in nodes if node.stage > stage for arg in node.args)
            return [node for node in dict.fromkeys([*later, *results]) if node.stage == stage]

        self._fixed = read_from(CONSTANT, [*values, *changes, *gradients])
        self._kept, self._results = read_from(POSITION, [*changes, *gradients]), len(values)
        self._fixed_by_backend: dict[Backend, dict[Node, AnyArray]] = {}
        given, known = [*self._fixed, *self._inputs], [*self._fixed, *self._kept]
        self._constants = evaluator(nodes, [], self._fixed)
        self._values = evaluator(nodes, given, values)
        self._linearize = evaluator(nodes, given, [*values, *self._kept])
        self._jvp = evaluator(nodes, [*known, *self._tangents], changes)
        self._vjp = evaluator(nodes, [*known, *self._cotangents], gradients)

    def _run(
        self, evaluator: Evaluator, nodes: Sequence[Node], arrays: Sequence[AnyArray]
    ) -> list[AnyArray]:
        context = Context(backend := arrays[-1].backend, {})
        if (fixed := self._fixed_by_backend.get(backend)) is None:
            fixed = dict(zip(self._fixed, self._constants({}, context)))
            self._fixed_by_backend[backend] = fixed
        return evaluator(fixed | dict(zip(nodes, map(as_real, arrays), strict=True)), context)

    def values(self, arguments: Sequence[AnyArray]) -> list[AnyArray]:
        """The function's results."""
        return self._run(self._values, self._inputs, arguments)

    def linearize(self, arguments: Sequence[AnyArray]) -> tuple[list[AnyArray], list[AnyArray]]:
        """The results, and the arrays that `jvp` and `vjp` need as `kept`."""
        arrays = self._run(self._linearize, self._inputs, arguments)
        return arrays[: self._results], arrays[self._results :]

    def jvp(self, kept: Sequence[AnyArray], tangents: Sequence[AnyArray]) -> list[AnyArray]:
        """The change of each result, given that of each argument."""
        return self._run(self._jvp, [*self._kept, *self._tangents], [*kept, *tangents])

    def vjp(self, kept: Sequence[AnyArray], cotangents: Sequence[AnyArray]) -> list[AnyArray]:
        """The adjoint of `jvp`."""
        return self._run(self._vjp, [*self._kept, *self._cotangents], [*kept, *cotangents])


class Differentiated:
    """The `Derivatives` of a function that makes one array of AnyArrays like `specs`."""

    def __init__(self, function: Callable[[Sequence[AnyArray]], AnyArray], specs: Sequence[Spec]):
        recording, self.specs = Recording(HOST), specs
        graph = recording.graph
        on_host = config.override(fail_on_nontrivial_anyarray_creation_on_host=False)
        with on_host, np.errstate(all="ignore"):
            examples = (filled(shape, 1, dtype, HOST) for shape, dtype in map(real_spec, specs))
            arrays, inputs = zip(*map(recording.input, examples))
            result = function([*map(as_spec, arrays, specs)])
            self.result_spec, output = Spec.of(result), recording.value_of(as_real(result))
        tangents = [new_input(graph, Spec.of(node), POSITION + 1) for node in inputs]
        cotangent = new_input(graph, Spec.of(output), POSITION + 2)
        (change,) = jvp(graph, [output], dict(zip(inputs, tangents)))
        gradients = transpose(graph, tangents, [(change, cotangent)])
        maps = Entry(tangents, [change]), Entry([cotangent], gradients)
        self._derivatives = Derivatives(graph, [Entry(inputs, [output]), *maps])

    def linearize(self, arguments: Sequence[AnyArray]) -> tuple[AnyArray, list[AnyArray]]:
        """The value, and the arrays that `jvp` and `vjp` need as `kept`."""
        (value,), kept = self._derivatives.linearize(arguments)
        return as_spec(value, self.result_spec), kept

    def jvp(self, kept: Sequence[AnyArray], tangents: Sequence[AnyArray]) -> AnyArray:
        """The change of the value, given that of each argument."""
        return as_spec(self._derivatives.jvp(kept, tangents)[0], self.result_spec)

    def vjp(self, kept: Sequence[AnyArray], cotangent: AnyArray) -> list[AnyArray]:
        """The adjoint of `jvp`."""
        return [*map(as_spec, self._derivatives.vjp(kept, [cotangent]), self.specs)]
