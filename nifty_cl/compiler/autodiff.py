"""The Jacobian and its adjoint for a function of arrays, derived from its graph."""

from collections.abc import Callable, Sequence

import numpy as np

from ..arrays.any_array import AnyArray
from ..arrays.primitives import filled
from ..backends.host import HOST
from ..backends.protocol import Backend
from ..base import config
from .graph import CONSTANT, POSITION, Node, Spec, ancestors
from .passes.derivatives import jvp, transpose
from .passes.evaluation import Evaluator
from .primitive import Context
from .primitives.complex import as_real, as_spec, real_spec
from .primitives.leaves import new_input
from .recording import Recording


class Differentiated:
    """A function of arrays like `specs`, with derivatives that run on any device.

    Complex arrays count as pairs of real ones. All methods use only the primitives' eager forms,
    so a recording of a larger model can take them in and fuse them.
    """

    def __init__(self, function: Callable[[Sequence[AnyArray]], AnyArray], specs: Sequence[Spec]):
        recording, self.specs = Recording(HOST), specs
        graph = recording.graph
        on_host = config.override(fail_on_nontrivial_anyarray_creation_on_host=False)
        with on_host, np.errstate(all="ignore"):
            examples = (filled(shape, 1, dtype, HOST) for shape, dtype in map(real_spec, specs))
            arrays, self._inputs = zip(*map(recording.input, examples))
            result = function([*map(as_spec, arrays, specs)])
            self.result_spec, output = Spec.of(result), recording.value_of(as_real(result))
        self._tangents = [new_input(graph, Spec.of(node), POSITION + 1) for node in self._inputs]
        self._cotangent = new_input(graph, Spec.of(output), POSITION + 2)
        (change,) = jvp(graph, [output], dict(zip(self._inputs, self._tangents)))
        gradients = transpose(graph, self._tangents, [(change, self._cotangent)])
        results = [output, change, *gradients]
        nodes = ancestors(graph.nodes, results)

        def read_from(stage: int) -> list[Node]:
            later = (arg for node in nodes if node.stage > stage for arg in node.args)
            return [node for node in dict.fromkeys([*later, *results[1:]]) if node.stage == stage]

        self._fixed, self._kept = read_from(CONSTANT), read_from(POSITION)
        self._fixed_by_backend: dict[Backend, dict[Node, AnyArray]] = {}
        known = [*self._fixed, *self._kept]
        self._constants = Evaluator(nodes, [], self._fixed)
        self._linearize = Evaluator(nodes, [*self._fixed, *self._inputs], [output, *self._kept])
        self._jvp = Evaluator(nodes, [*known, *self._tangents], [change])
        self._vjp = Evaluator(nodes, [*known, self._cotangent], gradients)

    def _run(
        self, evaluator: Evaluator, nodes: Sequence[Node], arrays: Sequence[AnyArray]
    ) -> list[AnyArray]:
        context = Context(backend := arrays[-1].backend, {})
        if (fixed := self._fixed_by_backend.get(backend)) is None:
            fixed = dict(zip(self._fixed, self._constants({}, context)))
            self._fixed_by_backend[backend] = fixed
        return evaluator(fixed | dict(zip(nodes, map(as_real, arrays), strict=True)), context)

    def linearize(self, arguments: Sequence[AnyArray]) -> tuple[AnyArray, list[AnyArray]]:
        """The value, and the arrays that `jvp` and `vjp` need as `kept`."""
        value, *kept = self._run(self._linearize, self._inputs, arguments)
        return as_spec(value, self.result_spec), kept

    def jvp(self, kept: Sequence[AnyArray], tangents: Sequence[AnyArray]) -> AnyArray:
        """The change of the value, given that of each argument."""
        (change,) = self._run(self._jvp, [*self._kept, *self._tangents], [*kept, *tangents])
        return as_spec(change, self.result_spec)

    def vjp(self, kept: Sequence[AnyArray], cotangent: AnyArray) -> list[AnyArray]:
        """The adjoint of `jvp`."""
        gradients = self._run(self._vjp, [*self._kept, self._cotangent], [*kept, cotangent])
        return [*map(as_spec, gradients, self.specs)]
