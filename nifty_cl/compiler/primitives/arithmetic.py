"""The four basic operations. Complex arithmetic becomes real arithmetic on pairs."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...base.dtypes import FLOAT64
from ..graph import CONSTANT, Graph, Node, Pair, Value
from ..primitive import PRIMITIVES, NoDerivative, NoRule, Tangents
from .layout import each_part
from .operands import number_like, records_ufunc
from .pointwise import Pointwise, computed_once
from .view import is_dense, is_literal, uniform_source

if TYPE_CHECKING:
    from ..llvm_text import LlvmFunction


class Arithmetic(Pointwise):
    def __init__(self, name: str, instruction: str, sign: str) -> None:
        super().__init__(name)
        self._instruction, self._sign = instruction, sign

    def llvm(self, f: "LlvmFunction", args: Sequence[str], dtype: np.dtype, first: np.dtype) -> str:
        return f.binary(self._instruction, dtype, *args)

    def cuda(self, args: Sequence[str], kind: str) -> str:
        return f" {self._sign} ".join(args)


def _without_zero_term(graph: Graph, node: Node) -> Node | None:
    """``x − 0`` is exactly ``x``. So is ``x + 0``, unless the sign of a zero counts."""
    a, b = node.args
    if is_literal(b, 0) and (node.op is SUBTRACT or graph.zeros_are_absent):
        return a
    return b if is_literal(a, 0) and node.op is ADD and graph.zeros_are_absent else None


class _Add(Arithmetic):
    linear_in = slice(2)
    simplifications = (_without_zero_term, computed_once)

    def jvp(self, graph: Graph, node: Node, tangents: Tangents) -> Node | None:
        return total_of(graph, tangents)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        return [cotangent, cotangent]


class _Subtract(_Add):
    def jvp(self, graph: Graph, node: Node, tangents: Tangents) -> Node | None:
        a, b = tangents
        return subtract(graph, a, b) if a and b else a or (b and negative(graph, b))

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        return [cotangent, negative(graph, cotangent)]


def _without_neutral_factor(graph: Graph, node: Node) -> Node | None:
    """``x · 1`` is exactly ``x``. An absent factor makes the product absent, even for ``x = ∞``."""
    for own, other in (node.args, node.args[::-1]):
        if is_literal(own, 1):
            return other
        if is_literal(own, 0) and graph.zeros_are_absent:
            return own
    return None


def _in_order(graph: Graph, node: Node) -> Node | None:
    """The factor that is known last comes first, so that equal products merge. This is exact."""
    ordered = sorted(node.args, key=lambda n: (-n.stage, uniform_source(n) is not None, n.index))
    return None if ordered[0] is node.args[0] else graph.add(MULTIPLY, ordered)


def early_factor(node: Node) -> tuple[Node, Node | None]:
    """Split a product whose second factor is known before its first."""
    is_such = node.op is MULTIPLY and node.args[1].stage < node.stage
    return (node.args[0], node.args[1]) if is_such else (node, None)


class _Factors(NamedTuple):
    core: Node
    earlier: Node
    later: Node


def _regroupable(graph: Graph, node: Node) -> _Factors | None:
    """The parts of ``(core · earlier) · later``, if the two factors can be moved safely.

    Their own product must not leave the range. That is certain for constants in ordinary units. For
    factors that depend on the position, only float64 has enough room to spare.
    """
    product, later = early_factor(node)
    core, earlier = early_factor(product)
    if later is None or earlier is None or graph.has_extreme_units:
        return None
    is_safe = node.dtype == FLOAT64 or earlier.stage == later.stage == CONSTANT
    return _Factors(core, earlier, later) if is_safe else None


def _early_factors_first(graph: Graph, node: Node) -> Node | None:
    """Bring a product into the form ``core · array · number``. This changes the rounding.

    Each replay then reads one array, however many diagonal operators stand in a row.
    """
    if (factors := _regroupable(graph, node)) is None:
        return None
    core, earlier, later = factors
    first_is_number, second_is_number = (uniform_source(f) is not None for f in (earlier, later))
    if first_is_number and not second_is_number:
        return multiply(graph, multiply(graph, core, later), earlier)
    # A root that comes twice is read only once anyway. Two broadcasts would make a full array.
    arrays_merge = earlier is not later and (is_dense(earlier) or is_dense(later))
    if first_is_number or (not second_is_number and arrays_merge):
        return multiply(graph, core, multiply(graph, earlier, later))
    return None


class _Multiply(Arithmetic):
    simplifications = (_without_neutral_factor, computed_once, _in_order, _early_factors_first)

    def passes_zeros(self, node: Node, k: int) -> bool:
        return True

    def jvp(self, graph: Graph, node: Node, tangents: Tangents) -> Node | None:
        pairs = zip(tangents, node.args[::-1])
        return total_of(graph, [own and multiply(graph, own, other) for own, other in pairs])

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        a, b = node.args
        if a.stage == b.stage:
            raise NoDerivative("a product of two changing factors has no transpose")
        return [multiply(graph, cotangent, min(a, b, key=lambda factor: factor.stage))] * 2


def _without_unit_divisor(graph: Graph, node: Node) -> Node | None:
    """``x / 1`` is exactly ``x``, and an absent ``x`` stays absent."""
    a, b = node.args
    return a if is_literal(b, 1) or (is_literal(a, 0) and graph.zeros_are_absent) else None


class _Divide(Arithmetic):
    linear_in = slice(1)
    simplifications = (_without_unit_divisor, computed_once)

    def jvp(self, graph: Graph, node: Node, tangents: Tangents) -> Node | None:
        # The square of the divisor might leave the range.
        top, bottom = tangents
        change = total_of(graph, [top, bottom and multiply(graph, bottom, negative(graph, node))])
        return change and divide(graph, change, node.args[1])

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        if node.args[1].stage == node.stage:
            raise NoDerivative("a quotient with a changing divisor has no transpose")
        return [divide(graph, cotangent, node.args[1]), None]


ADD, SUBTRACT = _Add("add", "fadd", "+"), _Subtract("subtract", "fsub", "-")
MULTIPLY, DIVIDE = _Multiply("multiply", "fmul", "*"), _Divide("divide", "fdiv", "/")


def add(graph: Graph, a: Node, b: Node) -> Node:
    return graph.add(ADD, (a, b))


def subtract(graph: Graph, a: Node, b: Node) -> Node:
    return graph.add(SUBTRACT, (a, b))


def multiply(graph: Graph, a: Node, b: Node) -> Node:
    return graph.add(MULTIPLY, (a, b))


def divide(graph: Graph, a: Node, b: Node) -> Node:
    return graph.add(DIVIDE, (a, b))


def scaled(graph: Graph, x: Node, factor: float) -> Node:
    return multiply(graph, x, number_like(graph, factor, x))


def negative(graph: Graph, x: Node) -> Node:
    return scaled(graph, x, -1)


def total_of(graph: Graph, terms: Tangents) -> Node | None:
    """The sum of the terms that are not None."""
    present = [term for term in terms if term is not None]
    return functools.reduce(functools.partial(add, graph), present) if present else None


for _ufunc, _function in ((np.add, add), (np.subtract, subtract), (np.negative, negative)):
    records_ufunc(_ufunc, kinds="fc")(
        lambda graph, *args, own=_function: each_part(functools.partial(own, graph), *args)
    )
records_ufunc(np.positive, kinds="fc")(lambda graph, x: x)
records_ufunc(np.reciprocal)(lambda graph, x: divide(graph, number_like(graph, 1, x), x))


@records_ufunc(np.conjugate, kinds="fc")
def _record_conjugate(graph: Graph, x: Value) -> Value:
    return Pair(x.real, negative(graph, x.imag)) if isinstance(x, Pair) else x


@records_ufunc(np.multiply, np.square, kinds="fc")
def _record_multiply(graph: Graph, *factors: Value) -> Value:
    a, b = factors[0], factors[-1]
    if isinstance(a, Node) and isinstance(b, Node):
        return multiply(graph, a, b)
    assert isinstance(a, Pair) and isinstance(b, Pair)
    return Pair(
        subtract(graph, multiply(graph, a.real, b.real), multiply(graph, a.imag, b.imag)),
        add(graph, multiply(graph, a.real, b.imag), multiply(graph, a.imag, b.real)),
    )


@records_ufunc(np.divide, kinds="fc")
def _record_divide(graph: Graph, a: Value, b: Value) -> Value:
    if isinstance(a, Node) and isinstance(b, Node):
        return divide(graph, a, b)
    assert isinstance(a, Pair) and isinstance(b, Pair)
    # Dividing by a complex number takes care against overflow, which is left to the library.
    if not is_literal(b.imag, 0):
        raise NoRule
    # NumPy mixes the parts with a zero of the divisor's sign, which decides the signs of zeros.
    signs = [number_like(graph, sign, b.real) for sign in (-1, 1)]
    is_negative = graph.add(PRIMITIVES["less"], (b.real, b.imag))
    zero = multiply(graph, graph.add(PRIMITIVES["where"], (is_negative, *signs)), b.imag)
    real = add(graph, a.real, multiply(graph, a.imag, zero))
    imag = subtract(graph, a.imag, multiply(graph, a.real, zero))
    return Pair(divide(graph, real, b.real), divide(graph, imag, b.real))
