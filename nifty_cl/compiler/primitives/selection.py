"""Comparisons, logic, and functions that choose between their arguments."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..graph import Graph, Node, Spec, Value
from ..primitive import PRIMITIVES, Tangents, records
from .arithmetic import multiply, total_of
from .layout import each_part
from .operands import BOOL, converted, number_like, records_ufunc
from .pointwise import Pointwise, computed_once

if TYPE_CHECKING:
    from ..llvm_text import LlvmFunction


class _Test(Pointwise):
    """A function of two arguments whose result is true or false."""

    def __init__(self, name: str, sign: str, *others: np.ufunc, kinds: str = "f") -> None:
        super().__init__(name)
        self._sign = sign
        records_ufunc(getattr(np, name), *others, kinds=kinds)(lambda g, *args: g.add(self, args))

    def spec(self, args: Sequence[Node], params: None) -> Spec:
        return Spec(args[0].shape, BOOL)

    def llvm(self, f: "LlvmFunction", args: Sequence[str], dtype: np.dtype, first: np.dtype) -> str:
        if self.name.startswith("logical_"):
            return f.binary(self.name.removeprefix("logical_"), BOOL, *args)
        return f.compare(self.name, first, *args)

    def cuda(self, args: Sequence[str], kind: str) -> str:
        return f" {self._sign} ".join(args)


LESS, GREATER = _Test("less", "<"), _Test("greater", ">")
LESS_EQUAL, GREATER_EQUAL = _Test("less_equal", "<="), _Test("greater_equal", ">=")
EQUAL, NOT_EQUAL = _Test("equal", "=="), _Test("not_equal", "!=")
AND = _Test("logical_and", "&&", np.bitwise_and, kinds="b")
OR = _Test("logical_or", "||", np.bitwise_or, kinds="b")
XOR = _Test("logical_xor", "!=", np.bitwise_xor, kinds="b")


def _without_choice(graph: Graph, node: Node) -> Node | None:
    """Equal branches need no condition. This is exact."""
    return node.args[1] if node.args[1] is node.args[2] else None


class _Where(Pointwise):
    linear_in = slice(1, 3)
    simplifications = (_without_choice, computed_once)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        condition, zero = node.args[0], number_like(graph, 0, cotangent)
        chosen = [(cotangent, zero), (zero, cotangent)]
        return [None, *(where(graph, condition, *branches) for branches in chosen)]

    def llvm(self, f: "LlvmFunction", args: Sequence[str], dtype: np.dtype, first: np.dtype) -> str:
        return f.select(args[0], dtype, args[1], args[2])

    def cuda(self, args: Sequence[str], kind: str) -> str:
        return "{} ? {} : {}".format(*args)


class _Extremum(Pointwise):
    """The argument that passes `test` against the other. A NaN wins."""

    def __init__(self, name: str, test: _Test) -> None:
        super().__init__(name)
        self._test = test
        records_ufunc(getattr(np, name))(lambda graph, *args: graph.add(self, args))

    def jvp(self, graph: Graph, node: Node, tangents: Tangents) -> Node | None:
        """In a tie, each argument has half of the effect."""
        zero, half, one = (number_like(graph, share, node) for share in (0, 0.5, 1))
        unless_better = where(graph, graph.add(EQUAL, node.args), half, zero)
        terms = [
            multiply(graph, tangent, where(graph, graph.add(self._test, args), one, unless_better))
            for tangent, args in zip(tangents, (node.args, node.args[::-1]))
            if tangent is not None
        ]
        return total_of(graph, terms)

    def llvm(self, f: "LlvmFunction", args: Sequence[str], dtype: np.dtype, first: np.dtype) -> str:
        wins = f.compare(self._test.name, first, *args)
        is_nan = f.compare("not_equal", first, args[0], args[0])
        return f.select(f.binary("or", BOOL, wins, is_nan), dtype, *args)

    def cuda(self, args: Sequence[str], kind: str) -> str:
        a, b = args
        return f"({self._test.cuda(args, 'bool')} || {a} != {a}) ? {a} : {b}"


WHERE = _Where("where")
MAXIMUM, MINIMUM = _Extremum("maximum", GREATER), _Extremum("minimum", LESS)


def where(graph: Graph, condition: Node, a: Node, b: Node) -> Node:
    return graph.add(WHERE, (condition, a, b))


@records_ufunc(np.sign)
def sign(graph: Graph, x: Node) -> Node:
    zero, one, minus_one = (number_like(graph, value, x) for value in (0, 1, -1))
    unless_positive = where(graph, graph.add(LESS, (x, zero)), minus_one, x)
    signs = where(graph, graph.add(GREATER, (x, zero)), one, unless_positive)
    return where(graph, graph.add(EQUAL, (x, zero)), zero, signs)


@records(np.where)
def _record_where(graph: Graph, out: Spec, condition: object, a: object, b: object) -> Value:
    chosen = converted(graph, condition, Spec(out.shape, BOOL))
    branches = converted(graph, a, out), converted(graph, b, out)
    return each_part(lambda p, q: where(graph, chosen, p, q), *branches)


@records_ufunc(np.logical_not, np.invert, kinds="b")
def _record_not(graph: Graph, x: Node) -> Node:
    return graph.add(XOR, (x, number_like(graph, True, x)))


@records_ufunc(np.isnan)
def _record_isnan(graph: Graph, x: Node) -> Node:
    return graph.add(NOT_EQUAL, (x, x))


@records_ufunc(np.isfinite)
def _record_isfinite(graph: Graph, x: Node) -> Node:
    size = graph.add(PRIMITIVES["absolute"], [x])
    return graph.add(LESS, (size, number_like(graph, math.inf, x)))
