"""Holding a program's first results against those of the operators that it was recorded from."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..arrays.any_array import AnyArray
from ..arrays.primitives import running_sum
from ..backends.protocol import Backend
from .graph import Computation, Node, ancestors
from .passes.evaluation import Evaluator
from .passes.validation import CompilerError
from .primitive import Context
from .primitives.call import ChangedResult
from .program import Recorded

_NUDGE = 16  # In units of the last place.
_NOISE_MARGIN = 100


def probe(size: int, dtype: np.dtype, backend: Backend) -> AnyArray:
    """Irregular numbers, made on the device and without touching users' random streams."""
    steps = running_sum(AnyArray.full(size, 1.0, backend))
    return np.sin(steps * steps * 0.7853).astype(dtype)


def _nudged(values: AnyArray, epsilon: float, for_zero: int = 1) -> AnyArray:
    """Each number moved by a few roundings. A zero moves as if it were `for_zero`."""
    if values.dtype.kind not in "fc":
        return values
    noise = probe(values.size, values.real.dtype, values.backend).reshape(values.shape)
    return values + np.where(values == 0, for_zero, values) * noise * (_NUDGE * epsilon)


class _NudgingSums(Evaluator):
    """A program adds in another order, and a nudge of the input may be rounded away before that."""

    def _computed(self, node: Node, args: list[AnyArray], context: Context) -> AnyArray:
        if node.op.accumulates and args[0].dtype.kind == "f":
            args = [_nudged(args[0], float(np.finfo(args[0].dtype).eps), 0), *args[1:]]
        return super()._computed(node, args, context)


def _largest(values: AnyArray, counted: AnyArray) -> float:
    """The largest magnitude where `counted` is true. A NaN counts as infinite."""
    sizes = np.where(np.isnan(values), np.inf, abs(values))
    return float(np.where(counted, sizes, 0).max())


class ResultCheck:
    """Knows how far rounding can move the outputs of a recorded computation.

    Neither the program nor its error has a say in that, so garbage cannot widen the margin.
    """

    def __init__(
        self, computation: Computation, inputs: Mapping[Node, AnyArray], recorded: Recorded
    ) -> None:
        self._nodes, self._inputs, self._recorded = computation.graph.nodes, inputs, recorded

    def _epsilon(self, output: Node) -> float:
        """That of the lowest precision or accuracy on the way to `output`."""
        nodes = [n for n in ancestors(self._nodes, [output]) if n.size and n.dtype.kind == "f"]
        rounding = max(float(np.finfo(dtype).eps) for dtype in {node.dtype for node in nodes})
        return max(rounding, *(node.op.accuracy(node) for node in nodes))

    def _noise(self, output: Node, backend: Backend, epsilon: float) -> float:
        """Where terms cancel, rounding is all that is left. Nudging the input shows its size."""
        inputs = {node: _nudged(array, epsilon) for node, array in self._inputs.items()}
        # Users' code is not called again, so the nudge does not reach its results by itself.
        results = {call: [_nudged(a, epsilon) for a in own] for call, own in self._recorded.items()}
        plain, nudging = (
            kind(self._nodes, list(inputs), [output]) for kind in (Evaluator, _NudgingSums)
        )
        try:
            (still,) = plain(self._inputs, Context(backend, {}, self._recorded))
            (moved,) = nudging(inputs, Context(backend, {}, results))
        except ChangedResult:
            return 0.0
        change = moved - still
        return _largest(change, np.isfinite(change))

    def verify(
        self, outputs: Sequence[Node], found: Sequence[AnyArray], wanted: Sequence[AnyArray]
    ) -> None:
        """Raise `CompilerError` unless rounding explains the differences in all finite entries."""
        for output, own, expected in zip(outputs, found, wanted, strict=True):
            finite, epsilon = np.isfinite(expected), self._epsilon(output)
            error = _largest(own - expected, finite)
            if error <= epsilon**0.5 * _largest(expected, finite):
                continue
            if not error <= _NOISE_MARGIN * self._noise(output, own.backend, epsilon):
                raise CompilerError(f"a compiled result differs from the plain one by {error:.3g}")
