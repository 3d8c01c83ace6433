"""Building the graph's real operations, in the cheapest form that is known for each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays.any_array import AnyArray
from ..arrays.indexing import IndexMap, with_length
from ..arrays.magnitudes import Extent, reach
from ..backends.host import HOST
from ..backends.protocol import Backend, Shape
from ..base.dtypes import FLOAT64, to_real
from .graph import FOLDED, Graph, Node, Pair, Value, is_literal, uniform_source

BOOL = np.dtype(bool)
_DEEPEST_PULL = 24
_ARITHMETIC = ("add", "subtract", "multiply", "divide")
_ORDINARY_SHARE = 3 / 8  # Of a dtype's exponents: up to 2e14 in float32. Its square still fits.


class Factored(NamedTuple):
    """A product ``core · array · scalar`` whose factors are known before its core."""

    core: Node
    array: Node | None
    scalar: Node | None


class SimplifyingGraph(Graph):
    """A graph that drops neutral work, merges diagonals and cancels masks as it grows."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self._factors: dict[Node, Factored] = {}
        self._products: dict[tuple[int, ...], Node] = {}
        self._leaves: dict[Node, tuple[int, ...]] = {}
        # The binary logarithm of the largest entry of constants, and of products with them.
        self._sizes: dict[Node, float] = {}
        self._has_extreme_units = False

    def number(self, value: Any, dtype: np.dtype, shape: Shape = ()) -> Node:
        node = super().number(value, dtype)
        if node.op == "constant":
            self._sizes[node] = Extent.of_number(value).high
        return self.broadcast(node, shape)

    def _stored(self, array: AnyArray, shape: Shape, dtype: np.dtype) -> Node:
        node = self.add("constant", (), array.val, shape, dtype, self.backend.address(array.val))
        if dtype.kind == "f" and node not in self._sizes:
            self._sizes[node] = Extent.of_array(array).high
        return node

    def _size(self, node: Node) -> float:
        while node.op == "view":
            node = node.args[0]
        return self._sizes.get(node, 0.0)

    def _notice_units(self, *nodes: Node) -> None:
        self._has_extreme_units |= any(
            abs(self._size(node)) > _ORDINARY_SHARE * reach(node.dtype) for node in nodes
        )

    def constant(self, array: AnyArray) -> Value:
        """An array that no input affects."""
        repeated = [n > 1 and step == 0 for n, step in zip(array.shape, array.strides)]
        core = array
        if any(repeated):
            core = array[tuple(slice(1) if same else slice(None) for same in repeated)]
        known = core.size == 1 and (core.backend is HOST or any(repeated))
        if known and core.dtype.char in "?ilqfdFD":
            number = core.item()
            if core.dtype.kind != "c":
                return self.number(number, core.dtype, array.shape)
            parts = number.real, number.imag
            return Pair(*(self.number(part, to_real(core.dtype), array.shape) for part in parts))
        core = core.at(self.backend)
        if not (core.readonly and core.flags.c_contiguous):
            core = core.copy()
        if core.dtype.kind != "c":
            return self.broadcast(self._stored(core, core.shape, core.dtype), array.shape)
        node = self._stored(core, (*core.shape, 2), to_real(core.dtype))
        return Pair(*(self.broadcast(p, array.shape) for p in self.unpack(node, core.shape)))

    def table(self, array: AnyArray) -> Node:
        """A real constant."""
        return self.packed(self.constant(array))

    # Pointwise work

    def map(self, name: str, *args: Node, dtype: Any = None) -> Node:
        """A pointwise function, without simplification. Its dtype is the last argument's."""
        shape, dtype = args[0].shape, args[-1].dtype if dtype is None else dtype
        sources: list[Any] = [uniform_source(arg) for arg in args]
        if None in sources:
            node = self.add("map", args, name, shape, dtype)
        else:
            node = self.add("map", [self.reshape(s, ()) for s in sources], name, (), dtype)
        if name in _ARITHMETIC:
            self._notice_units(*args)
        if name == "multiply":
            self._sizes[node] = sum(map(self._size, args))
        return self.broadcast(node, shape)

    def cast(self, node: Node, dtype: np.dtype) -> Node:
        if node.dtype == dtype:
            return node
        source = uniform_source(node)
        if source is not None and source.op == "literal":
            return self.number(source.attr, dtype, node.shape)
        return self.map("cast", node, dtype=dtype)

    def zeros_as(self, node: Node) -> Node:
        return self.number(0, node.dtype, node.shape)

    def plus(self, a: Node, b: Node) -> Node:
        return a if is_literal(b, 0) else b if is_literal(a, 0) else self.map("add", a, b)

    def minus(self, a: Node, b: Node) -> Node:
        return a if is_literal(b, 0) else self.map("subtract", a, b)

    def negative(self, a: Node) -> Node:
        return self.times(a, self.number(-1, a.dtype, a.shape))

    def divide(self, a: Node, b: Node) -> Node:
        return a if is_literal(b, 1) else self.map("divide", a, b)

    def times(self, a: Node, b: Node) -> Node:
        """A product. Factors that are known earlier than the rest are multiplied first.

        In extreme units they keep their order, because their own product could leave the range.
        """
        if is_literal(a, 1) or is_literal(b, 1):
            return b if is_literal(a, 1) else a
        # A zero that depends on nothing is a missing key or part, not a measured number.
        if is_literal(a, 0) or is_literal(b, 0):
            return self.zeros_as(a)
        a, b = sorted((a, b), key=lambda n: (-n.stage, uniform_source(n) is not None, n.index))
        if a.stage == b.stage:
            return self.map("multiply", a, b)
        self._notice_units(b)
        core, array, scalar = (a, None, None) if self._has_extreme_units else self.factored(a)
        if uniform_source(b) is not None:
            if scalar is not None and FOLDED not in (scalar.stage, b.stage):
                # Nothing bounds a product of two measured numbers, and it would save no reads.
                core, scalar = self.map("multiply", core, scalar), None
            scalar = b if scalar is None else self.map("multiply", scalar, b)
        elif array is None:
            array = b
        elif (array is not b or b.stage == FOLDED) and (_is_dense(array) or _is_dense(b)):
            array = self._merged(array, b)
        else:  # Also a measured root that comes twice: it is read once, and its square may not fit.
            core, array = self.map("multiply", core, array), b
        product = core
        for factor in (array, scalar):
            product = product if factor is None else self.map("multiply", product, factor)
        self._factors[product] = Factored(core, array, scalar)
        return product

    def _merged(self, array: Node, factor: Node) -> Node:
        """The product of early factors. It is one array, in whichever order they come."""
        leaves = tuple(sorted([*self._leaves.get(array, [array.index]), factor.index]))
        if leaves not in self._products:
            ordered = sorted((array, factor), key=lambda n: n.index)
            self._products[leaves] = self.map("multiply", *ordered)
            self._leaves[self._products[leaves]] = leaves
        return self._products[leaves]

    def factored(self, node: Node) -> Factored:
        return self._factors.get(node) or Factored(node, None, None)

    def where(self, condition: Node, a: Node, b: Node) -> Node:
        return a if a is b else self.map("where", condition, a, b)

    # Work along axes

    def concat(self, parts: Sequence[Node], axis: int) -> Node:
        if len(parts) == 1:
            return parts[0]
        shape = with_length(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
        return self.linear("concat", parts, (), axis, shape, parts[0].dtype)

    def linear(
        self,
        op: str,
        operands: Sequence[Node],
        tables: Sequence[Node],
        attr: Any,
        shape: Shape,
        dtype: np.dtype,
    ) -> Node:
        """An operation that maps zeros to zeros."""
        if all(is_literal(operand, 0) for operand in operands):
            return self.number(0, dtype, shape)
        return self.add(op, [*operands, *tables], attr, shape, dtype)

    def sum(self, node: Node, axes: tuple[int, ...]) -> Node:
        """The sum in float64."""
        shape = tuple(n for axis, n in enumerate(node.shape) if axis not in axes)
        wide = self.cast(node, FLOAT64)
        if all(node.shape[axis] == 1 for axis in axes):
            return self.reshape(wide, shape)
        return self.linear("sum", [wide], (), axes, shape, FLOAT64)

    def gather(self, node: Node, positions: Node, axis: int) -> Node:
        shape = with_length(node.shape, axis, positions.size)
        if (source := uniform_source(node)) is not None:
            return self.broadcast(self.reshape(source, ()), shape)
        return self.add("gather", (node, positions), axis, shape, node.dtype)

    def positions(self, table: IndexMap) -> Node:
        return self.table(table.positions(self.backend, narrow=True))

    def place(self, node: Node, table: IndexMap, axis: int) -> Node:
        """Scatter by a table without repeats, which is a gather by its inverse.

        Pointwise work on a gather by the same table moves to the full array, so a mask and its
        adjoint around a weight leave one weight array.
        """
        inverse, positions = self.table(table.inverse.at(self.backend)), self.positions(table)
        zero = self.zeros_as(inverse)
        sources = self.map("maximum", inverse, zero)

        pulled = _Pull(self, positions, sources, axis, node.stage).full(node, 0)
        result = pulled or self.gather(node, sources, axis)
        if table.count == table.size:
            return result
        used = self.map("greater_equal", inverse, zero, dtype=BOOL)
        along = (table.size, *[1] * (len(node.shape) - axis - 1))
        used = self.broadcast(self.reshape(used, along), result.shape)
        return self.where(used, result, self.zeros_as(result))


class _Pull:
    """Moves pointwise work from a gather by `positions` to the array that it gathers from."""

    def __init__(
        self, graph: SimplifyingGraph, positions: Node, sources: Node, axis: int, stage: int
    ) -> None:
        self._graph, self._positions, self._sources = graph, positions, sources
        self._axis, self._stage = axis, stage
        self._seen: dict[Node, Node | None] = {}

    def full(self, node: Node, depth: int) -> Node | None:
        """The full array of which `node` is the gather, if it is known."""
        graph, axis = self._graph, self._axis
        if node.op == "gather" and node.args[1] is self._positions and node.attr == axis:
            return node.args[0]
        if node.op != "map" or node.stage != self._stage or depth == _DEEPEST_PULL:
            return None
        if node not in self._seen:
            args = [self.full(arg, depth + 1) for arg in node.args]
            self._seen[node] = None
            if any(args):
                full = [a or graph.gather(b, self._sources, axis) for a, b in zip(args, node.args)]
                self._seen[node] = (
                    graph.times(*full)
                    if node.attr == "multiply"
                    else graph.map(node.attr, *full, dtype=node.dtype)
                )
        return self._seen[node]


def _is_dense(node: Node) -> bool:
    return node.op != "view" or node.args[0].size >= node.size
