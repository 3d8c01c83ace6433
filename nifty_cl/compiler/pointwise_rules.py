"""NumPy's ufuncs as nodes. Complex arithmetic becomes real arithmetic on pairs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends.cuda import CudaBackend
from ..backends.host import HOST
from ..backends.protocol import Shape
from ..base.dtypes import FLOATING, to_real
from .calls import Spec, UfuncCall
from .graph import Node, Pair, Value, is_literal, uniform_source
from .simplify import BOOL, SimplifyingGraph

#: The dtypes that kernels can read.
KERNEL_DTYPES = frozenset(map(np.dtype, "?ilqfdFD"))

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_LOGIC = {
    "bitwise_and": "and",
    "logical_and": "and",
    "bitwise_or": "or",
    "logical_or": "or",
    "invert": "not",
    "logical_not": "not",
}
_EXACT = ("sqrt", "absolute", "maximum", "minimum", "floor", "ceil")
_TRANSCENDENTAL = (
    *("exp", "expm1", "log", "log10", "log1p", "power"),
    *("sin", "cos", "tan", "arctan", "sinh", "cosh", "tanh"),
)


class NoRule(Exception):
    """The operation stays a library call."""


def each_part(function: Callable[..., Node], *values: Any) -> Value:
    """Apply a real-linear function to real arrays, or to both parts of complex ones."""
    if isinstance(values[0], Pair):
        return Pair(*map(function, *values))
    return function(*values)


def converted(graph: SimplifyingGraph, operand: Any, dtype: np.dtype, shape: Shape) -> Any:
    """A Value or a Python number, cast to `dtype` and broadcast to `shape`."""
    if dtype not in KERNEL_DTYPES or not isinstance(operand, Node | Pair | int | float | complex):
        raise NoRule
    if dtype.kind == "c":
        parts = (operand, 0) if isinstance(operand, Node) else (operand.real, operand.imag)
        return Pair(*(converted(graph, part, to_real(dtype), shape) for part in parts))
    if isinstance(operand, bool | int | float):
        return graph.number(operand, dtype, shape)
    if not isinstance(operand, Node) or operand.dtype not in KERNEL_DTYPES:
        raise NoRule
    if operand.dtype != dtype and dtype.kind != "f":
        raise NoRule
    return graph.broadcast(graph.cast(operand, dtype), shape)


def _complex_product(graph: SimplifyingGraph, a: Pair, b: Pair) -> Pair:
    times = graph.times
    return Pair(
        graph.minus(times(a.real, b.real), times(a.imag, b.imag)),
        graph.plus(times(a.real, b.imag), times(a.imag, b.real)),
    )


def _arithmetic(graph: SimplifyingGraph, name: str, args: list[Any]) -> Value | None:
    a, b = args[0], args[-1]
    linear: dict[str, Callable[..., Node]] = {
        "add": graph.plus,
        "subtract": graph.minus,
        "negative": graph.negative,
        "positive": lambda node: node,
    }
    if name in linear:
        return each_part(linear[name], *args)
    if name in ("multiply", "square"):
        return _complex_product(graph, a, b) if isinstance(a, Pair) else graph.times(a, b)
    if name == "conjugate":
        return Pair(a.real, graph.negative(a.imag)) if isinstance(a, Pair) else a
    if name == "divide":
        # Dividing by a complex number takes care against overflow, which is left to the library.
        if isinstance(b, Pair) and not is_literal(b.imag, 0):
            raise NoRule
        divisor = b.real if isinstance(b, Pair) else b
        return each_part(lambda part: graph.divide(part, divisor), a)
    return None


def _real_function(graph: SimplifyingGraph, ufunc: np.ufunc, args: list[Node]) -> Value:
    name, a = ufunc.__name__, args[0]
    if name in _EXACT:
        return graph.map(name, *args)
    if name in _COMPARISONS:
        return graph.map(name, *args, dtype=BOOL)
    if name == "isnan":
        return graph.map("not_equal", a, a, dtype=BOOL)
    if name == "isfinite":
        infinity = graph.number(math.inf, a.dtype, a.shape)
        return graph.map("less", graph.map("absolute", a), infinity, dtype=BOOL)
    if name == "reciprocal":
        return graph.divide(graph.number(1, a.dtype, a.shape), a)
    if name == "sign":
        zero, one, minus_one = (graph.number(n, a.dtype, a.shape) for n in (0, 1, -1))
        rest = graph.where(graph.map("less", a, zero, dtype=BOOL), minus_one, a)
        return graph.where(graph.map("greater", a, zero, dtype=BOOL), one, rest)
    if name not in _TRANSCENDENTAL:
        raise NoRule
    if isinstance(graph.backend, CudaBackend):
        return graph.map(name, *args)
    if graph.backend is not HOST:
        raise NoRule
    compact = [graph.reshape(s, ()) if (s := uniform_source(arg)) else arg for arg in args]
    spec = Spec(max((arg.shape for arg in compact), key=len), a.dtype)
    result: Any = UfuncCall(ufunc).recorded_in(graph, compact, [spec], ufunc)[0]
    return graph.broadcast(result, a.shape)


def ufunc_value(graph: SimplifyingGraph, ufunc: np.ufunc, operands: list[Any], out: Spec) -> Value:
    """The result of a ufunc on Values and Python numbers."""
    name = ufunc.__name__
    kinds = (Spec.of(o).dtype if isinstance(o, Node | Pair) else o for o in operands)
    dtype = np.result_type(*kinds) if out.dtype == BOOL else out.dtype
    if dtype == BOOL and name in _LOGIC:
        return graph.map(_LOGIC[name], *(converted(graph, o, BOOL, out.shape) for o in operands))
    if dtype not in FLOATING:
        raise NoRule
    args = [converted(graph, operand, dtype, out.shape) for operand in operands]
    if (result := _arithmetic(graph, name, args)) is not None:
        return result
    if dtype.kind == "c":
        raise NoRule
    return _real_function(graph, ufunc, args)
