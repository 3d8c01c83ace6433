"""Real transforms in place of complex ones, which halves the work of ``ifft(fft(x) * k).real``."""

from collections.abc import Sequence

import numpy as np

from ...arrays.any_array import AnyArray
from ...backends.protocol import Backend, Shape, Transform
from ..graph import CONSTANT, Node, Pair
from ..primitive import Primitive
from ..primitives.arithmetic import ADD, DIVIDE, MULTIPLY, SUBTRACT
from ..primitives.complex import packed
from ..primitives.fourier import NUMPY_FOURIER
from ..primitives.layout import BROADCAST
from ..primitives.pointwise import Pointwise
from .array import Traced
from .basics import STEERED, fixed, from_parts, lift, node_of, parts, spread
from .shapes import along

_DEEPEST_SEARCH = 64


class _RealPart(Primitive):
    """A transform's real part, or its second argument if nothing uses the third, the other part.

    No program has it.
    """

    def evaluate(self, args: Sequence[AnyArray], params: None, backend: Backend) -> AnyArray:
        return args[0]


REAL_PART = _RealPart("real part")


def _mirrored(x: Traced, axes: Sequence[int]) -> Traced:
    """``x[−k]``."""
    return np.roll(np.flip(x, axes), 1, axes) if axes else x


def whole_spectrum(half: Traced, axes: Shape, length: int) -> Traced:
    """A real array's spectrum from its half, by ``F(−k) = conj F(k)``."""
    rest = _mirrored(along(half, axes[-1], slice((length - 1) // 2, 0, -1)), axes[:-1])
    whole = np.concatenate([half, rest.conj()], axes[-1])
    for own, stored, sign in zip(parts(whole), parts(half), (1, -1)):
        if length > 2:
            half.tracing.halves[node_of(own)] = node_of(stored), sign, axes
    return whole


class _Folding:
    """Finds ``x[k]`` and ``x[−k]`` on half of the frequencies, working on whole arrays only where
    they are not pointwise functions of constants, numbers and spectra of real arrays.

    The latter comes as a sign and an array, which is the same as the former if `x` is even or odd.
    """

    def __init__(self, like: Traced, axes: Shape) -> None:
        self._tracing, self._axes, self._shape = like.tracing, axes, like.shape
        self._seen: dict[Node, tuple[Node, int, Node]] = {}

    def _signed(self, sign: int, node: Node) -> Node:
        return node if sign > 0 else node_of(-Traced(self._tracing, node))

    def _directly(self, node: Node) -> tuple[Node, int, Node]:
        source = node.args[0] if node.op is BROADCAST else node
        x = Traced(self._tracing, source)
        x = x.reshape((1,) * (len(self._shape) - x.ndim) + x.shape)
        last = self._axes[-1]
        kept, values = slice(self._shape[last] // 2 + 1), x
        if node.stage == CONSTANT:
            values = fixed(x, "a constant")
        direct, opposite = along(values, last, kept), _mirrored(values, self._axes)
        opposite, sign = along(opposite, last, kept), 1
        if all(x.shape[axis] == 1 for axis in self._axes):
            opposite = direct
        elif node.stage == CONSTANT and x.dtype.kind == "f" and direct.any():
            sign = -1 if np.array_equal(direct, -opposite) else 1
            opposite = direct if sign < 0 else opposite
        shape = (*self._shape[:last], kept.stop, *self._shape[last + 1 :])
        first, second = (node_of(spread(lift(x.tracing, own), shape)) for own in (direct, opposite))
        return first, sign, second

    def _through(self, node: Node, depth: int) -> tuple[Node, int, Node]:
        graph, op = self._tracing.graph, node.op
        direct, signs, opposite = zip(*(self.halves(arg, depth + 1) for arg in node.args))
        if op in (MULTIPLY, DIVIDE):
            sign = signs[0] * signs[1]
        elif op in (ADD, SUBTRACT) and signs[0] == signs[1]:
            sign = signs[0]
        else:
            sign, opposite = 1, tuple(map(self._signed, signs, opposite))
        return graph.add(op, direct, node.params), sign, graph.add(op, opposite, node.params)

    def halves(self, node: Node, depth: int = 0) -> tuple[Node, int, Node]:
        if node not in self._seen:
            half, sign, axes = self._tracing.halves.get(node, (node, 1, ()))
            is_pointwise = isinstance(node.op, Pointwise) or node.op is STEERED
            if axes == self._axes:
                self._seen[node] = half, sign, half
            elif is_pointwise and node.stage > CONSTANT and depth < _DEEPEST_SEARCH:
                self._seen[node] = self._through(node, depth)
            else:
                self._seen[node] = self._directly(node)
        return self._seen[node]

    def part(self, x: Traced, parity: int) -> Traced:
        """The even or the odd part of `x`."""
        direct, sign, opposite = self.halves(node_of(x))
        first, second = Traced(x.tracing, direct), Traced(x.tracing, opposite)
        if direct is opposite and sign == parity:
            return first
        return (first + second if sign == parity else first - second) * 0.5


def with_cheap_real_part(result: Traced, spectrum: Traced, axes: Shape) -> Traced:
    """`result`, whose real part is that of the backward transform of `spectrum`."""
    folding, graph = _Folding(spectrum, axes), result.graph
    half = from_parts(*map(folding.part, parts(spectrum), (1, -1)))
    plan = Transform("c2r", axes, result.shape[axes[-1]])
    cheap = graph.add(NUMPY_FOURIER, [packed(graph, half.value)], plan)
    real, imag = map(node_of, parts(result))
    return Traced(result.tracing, Pair(graph.add(REAL_PART, (real, cheap, imag)), imag))
