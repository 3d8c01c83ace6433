"""From a step of the schedule to the description of its kernel."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays.indexing import around
from ..backends.protocol import Capabilities
from . import cuda_source, llvm_source
from .cuda_text import Launch
from .graph import Node
from .indices import Body, Index, Ranges, SplitLoop
from .kernel import MOST_BUFFERS, Kernel, Loop, parts_for
from .llvm_text import LlvmFunction
from .passes.validation import CompilerError
from .primitive import Lowering
from .schedule import Step, loop_size

_MOST_LOOPS = 48
# Each part of a kernel clears and adds its own copy of the sums, which must stay a small cost.
_TERMS_PER_SUM_AND_PART = 4


@dataclass(frozen=True)
class LoopKernel(Kernel):
    """Loops over separate parts of one index space."""

    buffers: tuple[np.dtype, ...]
    sums: tuple[tuple[int, int], ...]
    loops: tuple[Loop, ...]
    parts: int

    def write_llvm(self, f: LlvmFunction) -> None:
        llvm_source.write_loops(f, self.loops, self.parts)

    def summed_buffers(self) -> tuple[tuple[int, int], ...]:
        return self.sums

    def cuda_scratch_bytes(self) -> int:
        return cuda_source.scratch_bytes(len(self.sums))

    def cuda_launches(self) -> list[Launch]:
        return cuda_source.launches(self.buffers, [buffer for buffer, _ in self.sums], self.loops)


class LoopWriter:
    """Writes the body of a step's loop for one box of ranges. Primitives emit their own work."""

    def __init__(
        self, step: Step, buffer_of: Callable[[Node], int], ranges: Ranges, may_split: bool
    ) -> None:
        self._step, self._buffer_of, self.may_split = step, buffer_of, may_split
        self.body = Body(ranges)
        self._values: dict[tuple[Node, Index], int] = {}

    def loop(self, strides: tuple[int, ...]) -> Loop:
        body, here = self.body, Index(0)
        for counter, stride in zip(body.counters, strides):
            here = here.plus(counter.scaled(stride))
        # All loads come before the stores, so an output may replace an input.
        writes = [(n, *write) for n in self._step.writes for write in n.op.writes(self, n, here)]
        for root, index, value in writes:
            op = "store"
            if root.op.accumulates:
                op = "accumulate" if body.is_fixed_innermost(index) else "scatter"
            body.emit(op, root.dtype, (body.line_of(index), value), self._buffer_of(root))
        return Loop(body.loops, tuple(body.instructions))

    def value(self, node: Node, index: Index) -> int:
        """The line that holds one element of `node`."""
        if (node, index) not in self._values:
            if node in self._step.reads:
                place = (self.body.line_of(index),)
                line = self.body.emit("load", node.dtype, place, self._buffer_of(node))
            else:
                line = node.op.element(self, node, index)
            self._values[node, index] = line
        return self._values[node, index]

    def picked(self, index: Index, dims: Sequence[tuple[int, int]], offset: int) -> Index:
        """Where lengths and strides lead for element `index`."""
        result = Index(offset)
        for length, stride in reversed(dims[1:]):
            index, position = self.body.divided(index, length)
            result = result.plus(position.scaled(stride))
        return result.plus(index.scaled(dims[0][1])) if dims else result

    def around(self, index: Index, node: Node, axis: int) -> tuple[Index, Index, Index]:
        """An element's index before, along and after an axis of `node`."""
        before, length, after = around(node.shape, axis)
        rest, inner = self.body.divided(index, after)
        outer, position = self.body.divided(rest, length) if before > 1 else (Index(0), rest)
        return outer, position, inner

    @staticmethod
    def joined(node: Node, axis: int, outer: Index, position: Index, inner: Index) -> Index:
        """Undo `around`."""
        _, length, after = around(node.shape, axis)
        return outer.scaled(length).plus(position).scaled(after).plus(inner)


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
        return LoopWriter(step, buffer_of, ranges, may_split).loop(tuple(sizes[1:]))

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


def lowered(
    step: Step, memory_of: Callable[[Node], Hashable], capabilities: Capabilities
) -> tuple[Kernel, list[Node]]:
    """Return the kernel of a step, and its buffers. Nodes in one memory are one buffer."""
    root = step.roots[0]
    if step.lowering is Lowering.KERNEL:
        return root.op.kernel(root, capabilities), [*root.args, root]
    buffers: dict[Hashable, tuple[int, Node]] = {}

    def buffer_of(node: Node) -> int:
        return buffers.setdefault(memory_of(node), (len(buffers), node))[0]

    loops, size = _loops(step, buffer_of), loop_size(root)
    if len(buffers) >= MOST_BUFFERS:
        raise CompilerError(f"a kernel needs {len(buffers)} buffers, which is too many")
    sums = tuple((buffer_of(node), node.size) for node in step.writes if node.op.accumulates)
    most_parts = size // (_TERMS_PER_SUM_AND_PART * sum(n for _, n in sums) or 1)
    nodes = [node for _, node in buffers.values()]
    parts = min(parts_for(size, capabilities), parts_for(size, capabilities, most_parts))
    return LoopKernel(tuple(node.dtype for node in nodes), sums, loops, parts), nodes
