"""From a step of the schedule to the description of its kernel."""

import itertools
import math
from collections.abc import Callable
from typing import Any

from ..arrays.indexing import around
from .graph import Node, c_strides
from .indices import Body, Index, Ranges, SplitLoop
from .kernel import INDEX, Kernel, Loop, LoopKernel, ScanKernel, SparseKernel
from .placement import Place
from .schedule import Step, loop_size
from .simplify import BOOL

_MOST_LOOPS = 48


class _LoopWriter:
    """Writes the body of a step's loop for one box of ranges."""

    def __init__(
        self, step: Step, buffer_of: Callable[[Node], int], ranges: Ranges, may_split: bool
    ) -> None:
        self._step, self._buffer_of, self._may_split = step, buffer_of, may_split
        self._body = Body(ranges)
        self._values: dict[tuple[Node, Index], int] = {}

    def loop(self, strides: tuple[int, ...]) -> Loop:
        body, here = self._body, Index(0)
        for counter, stride in zip(body.counters, strides):
            here = here.plus(counter.scaled(stride))
        # All loads come before the stores, so an output may replace an input.
        writes = [write for root in self._step.writes for write in self._writes(root, here)]
        for op, root, index, value in writes:
            body.emit(op, root.dtype, (body.line_of(index), value), self._buffer_of(root))
        return Loop(body.loops, tuple(body.instructions))

    def _writes(self, root: Node, here: Index) -> list[tuple[str, Node, Index, int]]:
        if root.op == "pack":
            parts = enumerate(root.args)
            return [("store", root, here.scaled(2, k), self._value(arg, here)) for k, arg in parts]
        if root.op not in ("sum", "scatter"):
            return [("store", root, here, self._value(root, here))]
        terms = root.args[0]
        if root.op == "scatter":
            index = self._looked_up(here, terms, root, root.args[1], root.attr)
        else:
            strides = iter(c_strides(root.shape))
            dims = [(n, 0 if i in root.attr else next(strides)) for i, n in enumerate(terms.shape)]
            index = self._picked(here, dims, 0) if root.size > 1 else Index(0)
        op = "accumulate" if self._body.is_fixed_innermost(index) else "scatter"
        return [(op, root, index, self._value(terms, here))]

    def _value(self, node: Node, index: Index) -> int:
        if (node, index) not in self._values:
            self._values[node, index] = self._computed(node, index)
        return self._values[node, index]

    def _computed(self, node: Node, index: Index) -> int:
        body = self._body
        if node in self._step.reads:
            return body.emit("load", node.dtype, (body.line_of(index),), self._buffer_of(node))
        if node.op == "literal":
            return body.emit("literal", node.dtype, (), node.attr)
        if node.op == "map":
            args = tuple(self._value(arg, index) for arg in node.args)
            return args[0] if node.attr == "copy" else body.emit(node.attr, node.dtype, args)
        if node.op == "view":
            return self._value(node.args[0], self._picked(index, *node.attr))
        if node.op == "gather":
            source, positions = node.args
            return self._value(source, self._looked_up(index, node, source, positions, node.attr))
        return self._concatenated(node, index)

    def _picked(self, index: Index, dims: Any, offset: int) -> Index:
        result = Index(offset)
        for length, stride in reversed(dims[1:]):
            index, position = self._body.divided(index, length)
            result = result.plus(position.scaled(stride))
        return result.plus(index.scaled(dims[0][1])) if dims else result

    def _around(self, index: Index, node: Node, axis: int) -> tuple[Index, Index, Index]:
        before, length, after = around(node.shape, axis)
        rest, inner = self._body.divided(index, after)
        outer, position = self._body.divided(rest, length) if before > 1 else (Index(0), rest)
        return outer, position, inner

    @staticmethod
    def _joined(node: Node, axis: int, outer: Index, position: Index, inner: Index) -> Index:
        _, length, after = around(node.shape, axis)
        return outer.scaled(length).plus(position).scaled(after).plus(inner)

    def _looked_up(self, index: Index, own: Node, other: Node, table: Node, axis: int) -> Index:
        """The element of `other` at which `table` points for an element of `own`."""
        outer, position, inner = self._around(index, own, axis)
        entry = self._value(table, position)
        # Converting gives each table its own line, which can then carry its bounds.
        line = self._body.emit("cast", INDEX, (entry,), other.shape[axis])
        found = self._body.bounded(line, 0, other.shape[axis] - 1)
        return self._joined(other, axis, outer, found, inner)

    def _concatenated(self, node: Node, index: Index) -> int:
        body, axis = self._body, node.attr
        outer, position, inner = self._around(index, node, axis)
        low, high = body.bounds(position)
        starts = itertools.accumulate((part.shape[axis] for part in node.args), initial=0)
        reached = [
            (part, start)
            for part, start in zip(node.args, starts)
            if start <= high and low < start + part.shape[axis]
        ]
        if len(reached) > 1 and self._may_split:
            body.split_at(position, reached[1][1])
        result = -1
        for part, start in reached:
            local = position.scaled(1, -start)
            if len(reached) > 1:
                local = body.clamped(local, 0, part.shape[axis] - 1)
            value = self._value(part, self._joined(part, axis, outer, local, inner))
            if result >= 0:
                sides = body.line_of(position), body.line_of(Index(start))
                inside = body.emit("greater_equal", BOOL, sides)
                value = body.emit("where", node.dtype, (inside, value, result))
            result = value
        return result


def _row_by_row(boxes: list[Ranges]) -> list[Ranges]:
    """Cut the boxes so that those along one row agree in their outer ranges, and sort them."""
    if len(boxes) == 1:
        return boxes
    edges = [sorted({end for span in spans for end in span}) for spans in zip(*boxes)][:-1]
    cut: list[Ranges] = []
    for box in boxes:
        inside = ([e for e in own if a <= e <= b] for own, (a, b) in zip(edges, box))
        cut += itertools.product(*map(itertools.pairwise, inside), box[-1:])
    return sorted(cut if len(cut) <= _MOST_LOOPS else boxes)


def _loops(step: Step, buffer_of: Callable[[Node], int]) -> tuple[Loop, ...]:
    """Cut the index space into boxes in which each concatenation takes one branch."""
    sizes = sorted({loop_size(step.roots[0]), *step.cuts, 1}, reverse=True)

    def loop(ranges: Ranges, may_split: bool) -> Loop:
        return _LoopWriter(step, buffer_of, ranges, may_split).loop(tuple(sizes[1:]))

    pending: list[Ranges] = [tuple((0, a // b) for a, b in itertools.pairwise(sizes))]
    done: dict[Ranges, Loop] = {}
    while pending:
        ranges = pending.pop()
        try:
            done[ranges] = loop(ranges, len(done) + len(pending) < _MOST_LOOPS)
        except SplitLoop as split:
            k, (start, stop) = split.counter, ranges[split.counter]
            for part in ((split.at, stop), (start, split.at)):
                pending.append((*ranges[:k], part, *ranges[k + 1 :]))
    return tuple(
        (done.get(box) or loop(box, False))._replace(rows=box[:-1]) for box in _row_by_row([*done])
    )


def lowered(step: Step, place_of: Callable[[Node], Place]) -> tuple[Kernel, list[Place]]:
    """Return the kernel of a step, and the places of its buffers."""
    root = step.roots[0]
    if not step.is_loop:
        before, width, after = around(root.args[0].shape, root.attr)
        places = [place_of(node) for node in (*root.args, root)]
        if root.op == "scan":
            return ScanKernel(before, width, after), places
        rows, index_dtype = root.shape[root.attr], root.args[1].dtype
        return SparseKernel(before, width, after, rows, root.dtype, index_dtype), places
    buffers: dict[Place, Node] = {}

    def buffer_of(node: Node) -> int:
        buffers.setdefault(place_of(node), node)
        return list(buffers).index(place_of(node))

    loops = _loops(step, buffer_of)
    sums = tuple(
        (buffer_of(n), math.prod(n.shape)) for n in step.writes if n.op in ("sum", "scatter")
    )
    return LoopKernel(tuple(node.dtype for node in buffers.values()), sums, loops), list(buffers)
