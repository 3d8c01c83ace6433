"""Which arrays go to memory, and which share a loop."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .graph import Node

_GIVEN = ("input", "constant")
_OWN_STEP = ("call", "scan", "sparse")
_REDUCTIONS = ("sum", "scatter")
_IN_MEMORY = (*_GIVEN, *_OWN_STEP, *_REDUCTIONS, "result", "pack")
_TOLERATED_REPEATS = 1.25
_HEAVIEST_EXPRESSION = 64
_HEAVIEST_KERNEL = 200


@dataclass(eq=False)
class Step:
    """One kernel for all `roots`, or the routine of a single call, scan or sparse product."""

    stage: int
    level: int
    roots: list[Node] = field(default_factory=list)
    #: The arrays in memory that it reads, and those that it writes.
    reads: dict[Node, None] = field(default_factory=dict)
    writes: list[Node] = field(default_factory=list)
    #: The loop nest must have an axis boundary at each of these numbers of elements.
    cuts: frozenset[int] = frozenset()
    weight: int = 0

    @property
    def is_loop(self) -> bool:
        return self.roots[0].op not in _OWN_STEP


def home_of(node: Node) -> tuple[Node, int]:
    """The node in whose memory a contiguous array lies, and its offset there in bytes."""
    offset = 0
    while node.is_contiguous_view:
        offset += node.attr[1] * node.dtype.itemsize
        node = node.args[0]
    return node, offset


def loop_size(root: Node) -> int:
    """The number of iterations that compute a root."""
    return root.args[0].size if root.op in (*_REDUCTIONS, "pack") else root.size


def memory_arguments(node: Node) -> Sequence[Node]:
    """The arguments that a node needs as contiguous arrays."""
    return node.args if node.op in _OWN_STEP else node.args[:1] if node.op == "gather" else ()


def _live(nodes: Sequence[Node], wanted: Iterable[Node]) -> list[Node]:
    live = set(wanted)
    for node in reversed(nodes):
        if node in live:
            live.update(node.args)
    # A call fills all of its results.
    return [n for n in nodes if n in live or (n.op == "result" and n.args[0] in live)]


def _is_cheap_to_repeat(node: Node) -> bool:
    """A lookup in a small table costs less than reading its stored result."""
    return node.op in ("view", "literal") or (
        node.op == "gather" and 4 * node.args[0].size <= node.size
    )


def _choose_stored(nodes: list[Node], outputs: Iterable[Node]) -> set[Node]:
    """Store what would otherwise be computed more than once."""
    stored = {node for node in nodes if node.op in _IN_MEMORY} | set(outputs)
    # For each loop's stage and way to a node: how many times, on average, it asks for an element.
    uses: dict[Node, dict[tuple[int, Any], float]] = defaultdict(dict)
    for node in reversed(nodes):
        own = uses.pop(node, {})
        if len(own) > _HEAVIEST_EXPRESSION:
            own = {(max(stage for stage, _ in own), node): sum(own.values())}
        if not _is_cheap_to_repeat(node):
            repeated = sum(own.values()) > _TOLERATED_REPEATS and node.size > 1
            if repeated or any(stage > node.stage for stage, _ in own):
                stored.add(node)
        if node in stored:
            own = {(node.stage, node): 1.0}
        stored.update(home_of(arg)[0] for arg in memory_arguments(node))
        for k, arg in enumerate(node.args):
            if node.op == "map" or node.is_reshape:
                uses[arg] |= own
            else:
                share = node.size / arg.size if node.op == "view" else 1.0
                uses[arg] |= {(s, (way, node, k)): times * share for (s, way), times in own.items()}
    weights: dict[Node, int] = {}
    for node in nodes:
        weight = 1 + sum(weights[arg] for arg in dict.fromkeys(node.args))
        if weight > _HEAVIEST_KERNEL:  # A kernel's buffers are limited, on a GPU to 512.
            stored.update(home_of(arg)[0] for arg in node.args if weights[arg] > 1)
        if weight > _HEAVIEST_EXPRESSION and not node.is_contiguous_view:
            stored.add(node)
        weights[node] = 1 if node in stored else weight
    return stored


def _suffix_products(lengths: Sequence[int]) -> set[int]:
    return {math.prod(lengths[axis:]) for axis in range(len(lengths))}


def _nested(cuts: Iterable[int]) -> bool:
    ordered = sorted(cuts)
    return all(outer % inner == 0 for inner, outer in zip(ordered, ordered[1:]))


class _Expression:
    """What the loop of one root reads, and which loop nest suits it."""

    def __init__(self, root: Node, stored: set[Node]) -> None:
        #: For each array in memory: whether iteration i reads just its element i.
        self.reads: dict[Node, bool] = {}
        self._stored, self._seen = stored, set[tuple[Node, bool]]()
        self._wanted_cuts: list[set[int]] = []
        self._needs_axes = root.op in _REDUCTIONS and root.size > 1
        self._size = loop_size(root)
        if root.op in _OWN_STEP:
            self.reads = {home_of(arg)[0]: False for arg in root.args}
        else:
            self._enter(root, True)
        self.weight = len(self._seen) + 1
        self.cuts: set[int] = set()
        for cuts in self._wanted_cuts if self._needs_axes else ():
            if _nested(self.cuts | cuts):
                self.cuts |= cuts

    def _visit(self, node: Node, aligned: bool) -> None:
        if (node, aligned) in self._seen:
            return
        self._seen.add((node, aligned))
        if node in self._stored:
            self.reads[node] = aligned and self.reads.get(node, True)
        else:
            self._enter(node, aligned)

    def _enter(self, node: Node, aligned: bool) -> None:
        lengths = node.args[0].shape if node.op in (*_REDUCTIONS, "pack") else node.shape
        if node.op == "view" and len(node.attr[0]) > 1:
            lengths, self._needs_axes = tuple(n for n, _ in node.attr[0]), True
        self._needs_axes |= node.op in ("concat", "gather") and node.shape[node.attr] < node.size
        if aligned:
            self._wanted_cuts.append(_suffix_products(lengths) - {1, self._size})
        keeps_order = node.op in ("map", "pack", *_REDUCTIONS) or node.is_reshape
        for k, arg in enumerate(node.args):
            self._visit(arg, aligned and keeps_order and not (node.op == "scatter" and k))


def schedule(nodes: Sequence[Node], outputs: Sequence[Node], opaque: Sequence[Node]) -> list[Step]:
    """Return the steps in the order in which they run.

    Each root runs as early as it can. Roots of one size that are ready together share a loop.
    """
    live = _live(nodes, [*outputs, *opaque])
    stored = _choose_stored(live, outputs)
    steps: list[Step] = []
    step_of: dict[Node, Step] = {}
    open_loops: dict[tuple[int, int, int], Step] = {}
    last_opaque: dict[int, int] = defaultdict(int)
    for root in live:
        if root.op == "result":
            step_of[root] = step_of[root.args[0]]
            step_of[root].writes.append(root)
        if root not in stored or root.op in (*_GIVEN, "result"):
            continue
        expression, level = _Expression(root, stored), 0
        for source, aligned in expression.reads.items():
            if source in step_of and source.stage == root.stage:
                in_same_loop = aligned and source.op not in _IN_MEMORY
                level = max(level, step_of[source].level + (not in_same_loop))
        if root.op == "call" and root.attr.opaque:
            level = last_opaque[root.stage] = max(level, last_opaque[root.stage])
        key = root.stage, level, loop_size(root)
        step = None if root.op in _OWN_STEP else open_loops.get(key)
        if (
            step is None
            or step.weight + expression.weight > _HEAVIEST_KERNEL
            or not _nested(step.cuts | expression.cuts)
        ):
            steps.append(step := Step(root.stage, level))
            if root.op not in _OWN_STEP:
                open_loops[key] = step
        step.reads.update((s, None) for s in expression.reads if step_of.get(s) is not step)
        step.roots.append(root)
        step.cuts |= expression.cuts
        step.weight += expression.weight
        step_of[root] = step
    needed = {*outputs, *(source for step in steps for source in step.reads)}
    for step in steps:
        step.writes += [root for root in step.roots if root in needed]
    # Calls first, so that the kernels of one level run back to back.
    steps.sort(key=lambda step: (step.stage, step.level, step.roots[0].op != "call"))
    return steps
