"""Which arrays go to memory, and which share a loop."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..backends.protocol import Capabilities
from .graph import Node, ancestors
from .primitive import Lowering
from .primitives.view import home_of, is_contiguous_view

_OWN_STEP = (Lowering.CALL, Lowering.KERNEL)
_TOLERATED_REPEATS = 1.25
_HEAVIEST_EXPRESSION = 64
_HEAVIEST_KERNEL = 200  # This keeps its buffers below `kernel.MOST_BUFFERS`.

Lowerings = dict[Node, Lowering]


@dataclass(eq=False)
class Step:
    """One loop for all `roots`, or the call or the own kernel of a single one."""

    stage: int
    level: int
    lowering: Lowering
    roots: list[Node] = field(default_factory=list)
    #: The arrays in memory that it reads, and those that it writes.
    reads: dict[Node, None] = field(default_factory=dict)
    writes: list[Node] = field(default_factory=list)
    #: The loop nest must have an axis boundary at each of these numbers of elements.
    cuts: frozenset[int] = frozenset()
    weight: int = 0


def loop_size(root: Node) -> int:
    """The number of iterations that compute a root."""
    return math.prod(root.op.loop_shape(root))


def _choose_stored(lowerings: Lowerings, outputs: Iterable[Node]) -> set[Node]:
    """Store what would otherwise be computed more than once."""
    stored = {node for node, own in lowerings.items() if own is not Lowering.INLINE} | set(outputs)
    # For each loop's stage and way to a node: how many times, on average, it asks for an element.
    uses: dict[Node, dict[tuple[int, object], float]] = defaultdict(dict)
    for node in reversed(lowerings):
        op, own = node.op, uses.pop(node, {})
        if len(own) > _HEAVIEST_EXPRESSION:
            own = {(max(stage for stage, _ in own), node): sum(own.values())}
        if not op.is_cheap_to_repeat(node):
            repeated = sum(own.values()) > _TOLERATED_REPEATS and node.size > 1
            if repeated or any(stage > node.stage for stage, _ in own):
                stored.add(node)
        if node in stored:
            own = {(node.stage, node): 1.0}
        in_memory = node.args if lowerings[node] in _OWN_STEP else op.reads_at_random(node)
        stored.update(home_of(arg)[0] for arg in in_memory)
        for k, arg in enumerate(node.args):
            if op.reads_in_order(node, k):
                uses[arg] |= own
            else:
                share = op.reads_per_element(node)
                uses[arg] |= {(s, (way, node, k)): times * share for (s, way), times in own.items()}
    weights: dict[Node, int] = {}
    for node in lowerings:
        weight = 1 + sum(weights[arg] for arg in dict.fromkeys(node.args))
        if weight > _HEAVIEST_KERNEL:
            stored.update(home_of(arg)[0] for arg in node.args if weights[arg] > 1)
        if weight > _HEAVIEST_EXPRESSION and not is_contiguous_view(node):
            stored.add(node)
        weights[node] = 1 if node in stored else weight
    return stored


def _suffix_products(lengths: Sequence[int]) -> set[int]:
    return {math.prod(lengths[axis:]) for axis in range(len(lengths))}


def _nested(cuts: Iterable[int]) -> bool:
    ordered = sorted(cuts)
    return all(outer % inner == 0 for inner, outer in zip(ordered, ordered[1:]))


class _Expression:
    """What the step of one root reads, and which loop nest suits it."""

    def __init__(self, root: Node, stored: set[Node], is_loop: bool) -> None:
        #: For each array in memory: whether iteration i reads just its element i.
        self.reads: dict[Node, bool] = {}
        self._stored, self._seen = stored, set[tuple[Node, bool]]()
        self._wanted_cuts: list[set[int]] = []
        self._needs_axes, self._size = False, loop_size(root)
        if is_loop:
            self._enter(root, True)
        else:
            self.reads = {home_of(arg)[0]: False for arg in root.args}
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
        self._needs_axes |= node.op.needs_axes(node)
        if aligned:
            self._wanted_cuts.append(_suffix_products(node.op.loop_shape(node)) - {1, self._size})
        for k, arg in enumerate(node.args):
            self._visit(arg, aligned and node.op.reads_in_order(node, k))


def schedule(
    nodes: Sequence[Node],
    outputs: Sequence[Node],
    effects: Sequence[Node],
    capabilities: Capabilities,
) -> list[Step]:
    """Return the steps in the order in which they run. `effects` keep their order.

    Each root runs as early as it can. Roots of one size that are ready together share a loop.
    """
    live, ordered = set(ancestors(nodes, [*outputs, *effects])), set(effects)
    lowerings = {
        node: own
        for node, own in ((node, node.op.lowering(node, capabilities)) for node in nodes)
        # A call fills all of its results.
        if node in live or (own is Lowering.RESULT and node.args[0] in live)
    }
    stored = _choose_stored(lowerings, outputs)
    steps: list[Step] = []
    step_of: dict[Node, Step] = {}
    open_loops: dict[tuple[int, int, int], Step] = {}
    last_effect: dict[int, int] = defaultdict(int)
    for root, lowering in lowerings.items():
        if lowering is Lowering.RESULT:
            step_of[root] = step_of[root.args[0]]
            step_of[root].writes.append(root)
        if root not in stored or lowering in (Lowering.GIVEN, Lowering.RESULT):
            continue
        is_loop = lowering not in _OWN_STEP
        expression, level = _Expression(root, stored, is_loop), 0
        for source, aligned in expression.reads.items():
            if source in step_of and source.stage == root.stage:
                in_same_loop = aligned and lowerings[source] is Lowering.INLINE
                level = max(level, step_of[source].level + (not in_same_loop))
        if root in ordered:
            level = last_effect[root.stage] = max(level, last_effect[root.stage])
        key = root.stage, level, loop_size(root)
        step = open_loops.get(key) if is_loop else None
        if (
            step is None
            or step.weight + expression.weight > _HEAVIEST_KERNEL
            or not _nested(step.cuts | expression.cuts)
        ):
            steps.append(step := Step(root.stage, level, Lowering.LOOP if is_loop else lowering))
            if is_loop:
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
    steps.sort(key=lambda step: (step.stage, step.level, step.lowering is not Lowering.CALL))
    return steps
