"""The product of the chain rule, in which zero times anything is zero."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...arrays.any_array import AnyArray
from ...backends.host import HOST
from ...backends.protocol import Backend
from ..graph import Graph, Node
from ..llvm_text import literal
from ..primitive import Tangents
from .arithmetic import multiply
from .operands import BOOL, number_in
from .pointwise import Pointwise, computed_once
from .view import is_literal

if TYPE_CHECKING:
    from ..llvm_text import LlvmFunction


def _with_known_factor(graph: Graph, node: Node) -> Node | None:
    """A zero is the result, and another finite number needs no care. This is exact."""
    for factor in node.args:
        if is_literal(factor, 0):
            return factor
    slope = number_in(node.args[1])
    return multiply(graph, *node.args) if slope and math.isfinite(slope) else None


class _Chain(Pointwise):
    """A change times a slope. So a branch that is not chosen cannot spread its NaN or ∞."""

    linear_in = slice(1)
    simplifications = (_with_known_factor, computed_once)

    def evaluate(self, args: Sequence[AnyArray], params: None, backend: Backend) -> AnyArray:
        a, b = args
        product = a * b
        if backend is HOST and not np.isnan(product.val).any():
            return product
        return np.where((a == 0) | (b == 0), 0, product)

    def passes_zeros(self, node: Node, k: int) -> bool:
        return True

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        return [graph.add(self, (cotangent, node.args[1])), None]

    def llvm(self, f: "LlvmFunction", args: Sequence[str], dtype: np.dtype, first: np.dtype) -> str:
        zero = literal(0, dtype)
        vanishes = f.binary("or", BOOL, *(f.compare("equal", dtype, arg, zero) for arg in args))
        return f.select(vanishes, dtype, zero, f.binary("fmul", dtype, *args))

    def cuda(self, args: Sequence[str], kind: str) -> str:
        a, b = args
        return f"({a} == 0 || {b} == 0) ? ({kind})0 : {a} * {b}"


CHAIN = _Chain("chain")
