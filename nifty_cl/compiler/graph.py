"""The record of array work: a graph of operations on real arrays, without repeats."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backends.protocol import Backend, Shape

#: A node's stage says what it depends on: nothing, the position, or (from 2) a later input too.
FOLDED, BASE = 0, 1

Dims = tuple[tuple[int, int], ...]


class Node:
    """One array, whose elements are numbered in C order. Its `op` is one of these:

    ``input``, ``constant``, ``literal``
        given at each call; the array `attr`; the number `attr`.
    ``view``
        elements of the argument, picked by ``attr = (((length, stride), …), offset)``.
    ``map``
        the pointwise function `attr` of arguments that all have the node's shape.
    ``concat``, ``gather``, ``scatter``, ``scan``, ``sparse``
        work along the axis `attr`; index tables are further arguments.
    ``sum``
        over the axes `attr`, in float64.
    ``pack``
        two arguments interleaved, as complex numbers lie in memory.
    ``call``, ``result``
        the `Call` in `attr`; its result number `attr`.
    """

    __slots__ = ("args", "attr", "dtype", "index", "op", "shape", "size", "stage")

    def __init__(
        self, op: str, args: tuple["Node", ...], attr: Any, shape: Shape, dtype: np.dtype
    ) -> None:
        self.op, self.args, self.attr, self.shape, self.dtype = op, args, attr, shape, dtype
        self.size = math.prod(shape)
        self.stage: int = max((arg.stage for arg in args), default=FOLDED)
        self.index = -1

    @property
    def nbytes(self) -> int:
        return int(self.size * self.dtype.itemsize)

    @property
    def is_contiguous_view(self) -> bool:
        return self.op == "view" and self.attr[0] in ((), ((self.size, 1),))

    @property
    def is_reshape(self) -> bool:
        return self.is_contiguous_view and self.size == self.args[0].size

    def __repr__(self) -> str:
        detail = self.attr if self.op in ("map", "view", "literal", "call") else ""
        return f"%{self.index}={self.op} {detail}{[a.index for a in self.args]} {self.shape}"


class Pair(NamedTuple):
    """A complex array."""

    real: Node
    imag: Node


Value = Node | Pair


def c_strides(shape: Shape) -> tuple[int, ...]:
    """The strides of a C-ordered array, in elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _coalesced(dims: Sequence[tuple[int, int]]) -> Dims:
    merged: list[tuple[int, int]] = []
    for length, stride in dims:
        if length == 1:
            continue
        if merged and merged[-1][1] == length * stride:
            length *= merged.pop()[0]
        merged.append((length, stride))
    return tuple(merged)


def uniform_source(node: Node) -> Node | None:
    """The one-element node that `node` repeats, if it is one."""
    source = node.args[0] if node.op == "view" else node
    return source if source.size == 1 else None


def is_literal(node: Node, value: float) -> bool:
    """Whether `node` is known to be `value` everywhere."""
    source = uniform_source(node)
    return source is not None and source.op == "literal" and source.attr == value


class Graph:
    """The nodes of one recording, each after its arguments."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.nodes: list[Node] = []
        self._known: dict[Any, Node] = {}

    def append(self, node: Node, stage: int | None = None) -> Node:
        """Add a node that is never merged with an equal one."""
        node.index = len(self.nodes)
        if stage is not None:
            node.stage = stage
        self.nodes.append(node)
        return node

    def add(
        self, op: str, args: Sequence[Node], attr: Any, shape: Shape, dtype: Any, key: Any = None
    ) -> Node:
        """Return the node, which may exist already. `key` stands in for an unhashable `attr`."""
        args, dtype = tuple(args), np.dtype(dtype)
        identity = op, args, attr if key is None else key, shape, dtype
        found = self._known.get(identity)
        if found is None:
            found = self._known[identity] = self.append(Node(op, args, attr, shape, dtype))
        return found

    def number(self, value: Any, dtype: np.dtype, shape: Shape = ()) -> Node:
        """One number everywhere."""
        if dtype.kind != "f" or value in (0, 1, -1, math.inf):
            node = self.add("literal", (), dtype.type(value).item(), (), dtype)
        else:
            # Other numbers are data, so that models which differ in them share their kernels.
            key = float(value).hex()
            node = self._known.get(("constant", (), key, (), dtype)) or self.add(
                "constant", (), self.backend.full((), value, dtype), (), dtype, key
            )
        return self.broadcast(node, shape)

    def view(self, node: Node, shape: Shape, dims: Sequence[tuple[int, int]], offset: int) -> Node:
        """Pick elements of `node` by lengths and strides."""
        dims = _coalesced(dims)
        whole = math.prod(shape) == node.size and dims in ((), ((node.size, 1),))
        if whole and shape == node.shape:
            return node
        if node.op == "view":
            inner_dims, inner_offset = node.attr
            if whole:
                return self.view(node.args[0], shape, inner_dims, inner_offset)
            if len(inner_dims) <= 1:
                step = inner_dims[0][1] if inner_dims else 0
                scaled = [(length, stride * step) for length, stride in dims]
                return self.view(node.args[0], shape, scaled, inner_offset + offset * step)
        return self.add("view", (node,), (dims, offset), shape, node.dtype)

    def reshape(self, node: Node, shape: Shape) -> Node:
        return self.view(node, shape, [(node.size, 1)], 0)

    def broadcast(self, node: Node, shape: Shape) -> Node:
        if node.shape == shape:
            return node
        own = (1,) * (len(shape) - len(node.shape)) + node.shape
        strides = [0 if length == 1 else step for length, step in zip(own, c_strides(own))]
        return self.view(node, shape, list(zip(shape, strides)), 0)

    def part(self, node: Node, axis: int, start: int, stop: int) -> Node:
        """``node[..., start:stop, ...]``."""
        shape = (*node.shape[:axis], stop - start, *node.shape[axis + 1 :])
        strides = c_strides(node.shape)
        return self.view(node, shape, list(zip(shape, strides)), start * strides[axis])

    def unpack(self, node: Node, shape: Shape) -> Pair:
        """The complex array that lies interleaved in `node`."""
        dims = [(node.size // 2, 2)]
        return Pair(self.view(node, shape, dims, 0), self.view(node, shape, dims, 1))

    def packed(self, value: Value) -> Node:
        """The array as it lies in memory."""
        if isinstance(value, Node):
            return value
        real, imag = value
        shape = (*real.shape, 2)
        if real.op == imag.op == "view" and real.args == imag.args:
            dims, offset = real.attr
            if dims in ((), ((real.size, 2),)) and imag.attr == (dims, offset + 1):
                return self.view(real.args[0], shape, [(2 * real.size, 1)], offset)
        return self.add("pack", value, None, shape, real.dtype)
