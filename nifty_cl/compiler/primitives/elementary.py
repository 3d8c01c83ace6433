"""Roots, exponentials, logarithms, trigonometry and rounding, of real numbers."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...backends.protocol import Backend, Capabilities, Raw
from ..graph import Graph, Node, Rewrite, Spec
from ..primitive import PRIMITIVES, Context, Lowering, Routine, Tangents
from .arithmetic import add, divide, multiply, negative, subtract, total_of
from .layout import reshape
from .operands import number_like, records_ufunc
from .pointwise import Pointwise
from .selection import EQUAL, sign, where
from .view import uniform_source

if TYPE_CHECKING:
    from ..llvm_text import LlvmFunction

#: Takes the graph, the argument and the result. None stands for a slope of zero.
Slope = Callable[[Graph, Node, Node], Node | None]


class _Elementary(Pointwise):
    """NumPy's function `name`, which is `c_name` in C and one instruction on a CPU."""

    def __init__(self, name: str, slope: Slope, c_name: str | None = None) -> None:
        super().__init__(name)
        self._slope, self._c_name = slope, c_name or name
        records_ufunc(getattr(np, name))(lambda graph, *args: graph.add(self, args))

    def jvp(self, graph: Graph, node: Node, tangents: Tangents) -> Node | None:
        slope = self._slope(graph, node.args[0], node)
        return slope and tangents[0] and multiply(graph, tangents[0], slope)

    def llvm(self, f: "LlvmFunction", args: Sequence[str], dtype: np.dtype, first: np.dtype) -> str:
        return f.call(f"llvm.{self._c_name}.f{8 * dtype.itemsize}", dtype, args)

    def cuda(self, args: Sequence[str], kind: str) -> str:
        return f"{self._c_name}{'f' * (kind == 'float')}({', '.join(args)})"


def _with_plain_numbers(graph: Graph, node: Node) -> Node | None:
    """A call can take a repeated number as it is, without an array of it. This is exact."""
    args = [reshape(graph, s, ()) if (s := uniform_source(arg)) else arg for arg in node.args]
    return None if args == list(node.args) else graph.add(node.op, args)


class _Transcendental(_Elementary):
    """Where kernels lack vector code for it, NumPy's own is the fastest."""

    def spec(self, args: Sequence[Node], params: None) -> Spec:
        return Spec(max((arg.shape for arg in args), key=len), args[0].dtype)

    def accepts(self, node: Node) -> bool:
        return all(arg.shape in ((), node.shape) and arg.dtype == node.dtype for arg in node.args)

    def lowering(self, node: Node, capabilities: Capabilities) -> Lowering:
        return Lowering.INLINE if capabilities.fuses_transcendentals else Lowering.CALL

    def legalizations(self, capabilities: Capabilities) -> Sequence[Rewrite]:
        return () if capabilities.fuses_transcendentals else (_with_plain_numbers,)

    def routine(self, params: None, inputs: Sequence[Spec], backend: Backend) -> Routine:
        ufunc = getattr(np, self.name)

        def run(raws: list[Raw], outputs: list[Raw], spare: bool, context: Context) -> None:
            backend.call(ufunc, raws, {"out": outputs[0]})

        return run

    def llvm(self, f: "LlvmFunction", args: Sequence[str], dtype: np.dtype, first: np.dtype) -> str:
        return f.call(self._c_name + "f" * (dtype.itemsize == 4), dtype, args)


class _Power(_Transcendental):
    def jvp(self, graph: Graph, node: Node, tangents: Tangents) -> Node | None:
        (base, exponent), (by_base, by_exponent) = node.args, tangents
        zero, one = (number_like(graph, value, node) for value in (0, 1))
        if by_base is not None:
            lower = where(graph, graph.add(EQUAL, (exponent, zero)), one, exponent)
            slope = multiply(graph, exponent, graph.add(self, (base, subtract(graph, lower, one))))
            by_base = multiply(graph, by_base, slope)
        if by_exponent is not None:
            logarithm = _of("log", graph, where(graph, graph.add(EQUAL, (base, zero)), one, base))
            by_exponent = multiply(graph, by_exponent, multiply(graph, node, logarithm))
        return total_of(graph, [by_base, by_exponent])


def _of(name: str, graph: Graph, x: Node) -> Node:
    return graph.add(PRIMITIVES[name], [x])


def _over(graph: Graph, top: float, x: Node) -> Node:
    return divide(graph, number_like(graph, top, x), x)


def _plus_one(graph: Graph, x: Node) -> Node:
    return add(graph, x, number_like(graph, 1, x))


def _squared(graph: Graph, x: Node) -> Node:
    return multiply(graph, x, x)


_Elementary("sqrt", lambda g, x, y: _over(g, 0.5, y))
_Elementary("absolute", lambda g, x, y: sign(g, x), "fabs")
_Elementary("floor", lambda g, x, y: None)
_Elementary("ceil", lambda g, x, y: None)
_Transcendental("exp", lambda g, x, y: y)
_Transcendental("expm1", lambda g, x, y: _of("exp", g, x))
_Transcendental("log", lambda g, x, y: _over(g, 1, x))
_Transcendental("log10", lambda g, x, y: _over(g, 1 / math.log(10), x))
_Transcendental("log1p", lambda g, x, y: _over(g, 1, _plus_one(g, x)))
_Transcendental("sin", lambda g, x, y: _of("cos", g, x))
_Transcendental("cos", lambda g, x, y: negative(g, _of("sin", g, x)))
_Transcendental("tan", lambda g, x, y: _plus_one(g, _squared(g, y)))
_Transcendental("arctan", lambda g, x, y: _over(g, 1, _plus_one(g, _squared(g, x))), "atan")
_Transcendental("sinh", lambda g, x, y: _of("cosh", g, x))
_Transcendental("cosh", lambda g, x, y: _of("sinh", g, x))
_Transcendental("tanh", lambda g, x, y: _squared(g, _over(g, 1, _of("cosh", g, x))))
_Power("power", lambda g, x, y: None, "pow")
