"""The graph of a function: primitives applied to real arrays. It knows nothing of devices."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..backends.protocol import Shape

if TYPE_CHECKING:
    from .primitive import Primitive

#: A node's stage says what it depends on: nothing, the position, or (from 2) a later input too.
#: Each later stage is a linear map of its input.
CONSTANT, POSITION = 0, 1


class Spec(NamedTuple):
    """The shape and dtype of an array."""

    shape: Shape
    dtype: np.dtype

    @staticmethod
    def of(value: Any) -> "Spec":
        """That of an array, a Node or a Pair."""
        if isinstance(value, Pair):
            return Spec(value.real.shape, np.dtype(value.real.dtype.char.upper()))
        return Spec(value.shape, value.dtype)


class Node:
    """The array that the primitive `op` makes of the arrays `args` and its fixed `params`.

    Its elements are numbered in C order.
    """

    __slots__ = ("args", "dtype", "index", "op", "params", "shape", "size", "stage")

    def __init__(self, op: "Primitive", args: tuple["Node", ...], params: Any) -> None:
        self.op, self.args, self.params = op, args, params
        self.shape, self.dtype = op.spec(args, params)
        self.size: int = math.prod(self.shape)
        self.stage: int = op.stage(args, params)
        self.index = -1

    @property
    def nbytes(self) -> int:
        return int(self.size * self.dtype.itemsize)

    def __repr__(self) -> str:
        return f"%{self.index} = {self.op.name}{[arg.index for arg in self.args]} {self.shape}"


class Pair(NamedTuple):
    """A complex array."""

    real: Node
    imag: Node


Value = Node | Pair
#: Gets a node that is about to be added, and returns a better one or None.
Rewrite = Callable[["Graph", Node], Node | None]


class Graph:
    """Nodes without repeats, each after its arguments.

    A pass copies one graph into another whose `rewrites` give the rules for each primitive.
    """

    def __init__(self, rewrites: Callable[["Primitive"], Sequence[Rewrite]] | None = None) -> None:
        self.nodes: list[Node] = []
        self._rewrites = rewrites
        self._known: dict[Hashable, Node] = {}
        #: Whether the nodes that are being added only feed linear maps. The sign of a zero is then
        #: of no account, and a constant zero is a missing key or part rather than a number.
        self.zeros_are_absent = False
        #: Whether constants are so large or small that products of factors might leave the range.
        self.has_extreme_units = False

    def append(self, node: Node) -> Node:
        """Add a node as it is, even if an equal one exists."""
        node.index = len(self.nodes)
        self.nodes.append(node)
        return node

    def add(self, op: "Primitive", args: Iterable[Node] = (), params: Hashable = None) -> Node:
        """The node for this work, which may exist already or be replaced by a better one."""
        args = tuple(args)
        plain, in_context = (op, args, params), (op, args, params, self.zeros_are_absent)
        if (found := self._known.get(in_context)) is None:
            node = Node(op, args, params)
            for rewrite in self._rewrites(op) if self._rewrites else ():
                if (found := rewrite(self, node)) is not None:
                    break
            else:
                if (found := self._known.setdefault(plain, node)) is node:
                    self.append(node)
            self._known[in_context] = found
        return found


def ancestors(nodes: Sequence[Node], wanted: Iterable[Node]) -> list[Node]:
    """Those of a graph's `nodes` that are `wanted` or needed for them, in order."""
    needed = set(wanted)
    for node in reversed(nodes):
        if node in needed:
            needed.update(node.args)
    return [node for node in nodes if node in needed]


class Entry(NamedTuple):
    """One way into a function. Entry k is the stage ``POSITION + k``."""

    inputs: Sequence[Node]
    outputs: Sequence[Node]
    #: For an output that overwrites an input: the number of that input.
    replaces: Sequence[int | None] = ()


class Computation(NamedTuple):
    """A graph with its entries. Passes turn one into another."""

    graph: Graph
    entries: Sequence[Entry]
    #: Calls that are made even if nothing uses their results.
    effects: Sequence[Node] = ()

    def live_nodes(self) -> list[Node]:
        """The nodes that an output or an effect needs."""
        outputs = (node for entry in self.entries for node in entry.outputs)
        return ancestors(self.graph.nodes, [*outputs, *self.effects])


def c_strides(shape: Shape) -> tuple[int, ...]:
    """The strides of a C-ordered array, in elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
