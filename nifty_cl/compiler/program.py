"""A recording turned into steps, and their replay over reused buffers."""

import contextvars
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..arrays.any_array import AnyArray
from ..backends.protocol import Raw
from ..base.memory import CACHE_LINE
from .calls import Call, Memory, Spec
from .graph import BASE, FOLDED, Graph, Node
from .lowering import lowered
from .machines import Addresses, Placed, machine_for
from .placement import FOLDED_CONSTANTS, LINEARISATION, WORK, Place, Placement
from .recording import Recording
from .schedule import Step, home_of, schedule

_BYTES = np.dtype(np.uint8)
_private: contextvars.ContextVar[dict[Any, Any] | None] = contextvars.ContextVar(
    "nifty_cl.private_workspaces", default=None
)


@contextmanager
def private_workspaces(kept: dict[Any, Any]) -> Iterator[None]:
    """Make programs use work space from `kept`, because a CUDA graph will remember it."""
    token = _private.set(kept)
    try:
        yield
    finally:
        _private.reset(token)


class Entry(NamedTuple):
    """One way into a program. Entry k is the stage ``BASE + k``."""

    inputs: Sequence[Node]
    outputs: Sequence[Node]
    #: For an output that overwrites an input: the number of that input.
    replaces: Sequence[int | None] = ()


class State(NamedTuple):
    """What the first entry leaves for the others."""

    regions: dict[int, Raw]
    objects: dict[Any, Any]


class _Workspace(NamedTuple):
    raw: Raw
    address: int
    views: dict[tuple[Place, Spec], Raw]


class _PlacedCall(NamedTuple):
    call: Call
    inputs: list[tuple[Place, Spec]]
    outputs: list[tuple[Place, Spec]]
    spare: bool


def _output_roots(graph: Graph, node: Node, stage: int, place: Place) -> dict[Node, Place]:
    """Nodes that write an output. The parts of a flat vector go straight to their places."""
    while node.is_reshape:
        node = node.args[0]
    if node.op == "concat" and node.attr == 0:
        roots: dict[Node, Place] = {}
        offset = place.offset
        for part in node.args:
            roots |= _output_roots(graph, part, stage, Place(place.region, offset))
            offset += part.nbytes
        return roots
    op, args, attr = ("pack", node.args, None) if node.op == "pack" else ("map", (node,), "copy")
    return {graph.append(Node(op, args, attr, node.shape, node.dtype), stage): place}


class Program:
    """The compiled form of a recording.

    The first entry takes the position. Each other one takes more input, and reads what it needs of
    the position's work from a `State`. Work that depends on no input is done once, here.
    """

    def __init__(self, recording: Recording, entries: Sequence[Entry]) -> None:
        self.backend, self._machine = recording.backend, machine_for(recording.backend)
        graph, regions = recording.graph, itertools.count(LINEARISATION + 1)
        inputs: dict[Node, Place] = {}
        outputs: dict[Node, Place] = {}
        self._regions: list[list[int]] = []
        for stage, entry in enumerate(entries, BASE):
            own = [next(regions) for _ in entry.inputs]
            inputs.update((node, Place(region, 0)) for node, region in zip(entry.inputs, own))
            for node, old in itertools.zip_longest(entry.outputs, entry.replaces):
                own.append(next(regions) if old is None else own[old])
                outputs |= _output_roots(graph, node, stage, Place(own[-1], 0))
            self._regions.append(own)
        opaque = [
            node for node in graph.nodes if node.op == "call" and node.attr in recording.opaque
        ]
        steps = schedule(graph.nodes, list(outputs), opaque)
        placement = Placement(steps, inputs | outputs, first_free := next(regions))
        placement.assign(steps, {step: self._machine.scratch_bytes(step) for step in steps})
        self._sizes = placement.sizes
        self._raws: list[Raw] = [None] * first_free + list(placement.constants.values())
        self._raws[FOLDED_CONSTANTS] = self._block(FOLDED_CONSTANTS)
        self._addresses = np.array(
            [0 if raw is None else self.backend.address(raw) for raw in self._raws], np.int64
        )
        self._idle: list[_Workspace] = []
        self._idle_by_queue: dict[Any, list[_Workspace]] = {}
        stages = [[s for s in steps if s.stage == k] for k in range(BASE + len(entries))]
        self._stages = [self._linked(own, placement) for own in stages]
        #: For each entry: how many kernels it has, and its calls by label.
        self.summaries = [_summary(own) for own in stages[BASE:]]
        self._kept_inputs = self._regions[0][: len(entries[0].inputs)]
        Replay(self, FOLDED, {}, Memory({}, None))()
        self.backend.synchronize()  # Any stream may read the folded constants from now on.

    @property
    def state_bytes(self) -> int:
        """The memory that one `State` holds, apart from the position."""
        return self._sizes[LINEARISATION]

    def _block(self, region: int) -> Raw:
        size = max(self._sizes[region], 1)
        raw = self.backend.empty((size + CACHE_LINE,), _BYTES)
        return self._machine.alias(
            raw, -self.backend.address(raw) % CACHE_LINE, Spec((size,), _BYTES)
        )

    def _linked(self, steps: list[Step], placement: Placement) -> list[Any]:
        """Calls, and between them functions that each launch a run of kernels."""
        items: list[Any] = []
        runs: list[list[Placed]] = []
        for is_call, group in itertools.groupby(steps, lambda step: step.roots[0].op == "call"):
            if is_call:
                items += [_placed_call(step, placement) for step in group]
                continue
            items.append(None)
            runs.append([])
            for step in group:
                kernel, places = lowered(step, placement.place_of)
                scratch = [placement.scratch[step]] if step in placement.scratch else []
                runs[-1].append((kernel, places + scratch))
        runners = iter(self._machine.runners(runs))
        return [item or next(runners) for item in items]

    def _idle_workspaces(self) -> list[_Workspace]:
        if (queue := self._machine.queue) is None:
            return self._idle
        if (private := _private.get()) is not None:
            return private.setdefault(self, [])
        # Queued kernels still use a work space that is handed back, so other streams must not.
        return self._idle_by_queue.setdefault(queue(), [])

    def _new_workspace(self) -> _Workspace:
        raw = self._block(WORK)
        return _Workspace(raw, self.backend.address(raw), {})

    def start(
        self, arrays: Sequence[AnyArray], objects: dict[Any, Any], recorded: Any = None
    ) -> State:
        """Run the first entry on contiguous arrays, its inputs and then its outputs."""
        regions = {LINEARISATION: self._block(LINEARISATION)}
        self.bind(0, State(regions, objects), arrays, recorded)()
        return State(regions | {r: a.val for r, a in zip(self._kept_inputs, arrays)}, objects)

    def bind(
        self, entry: int, state: State, arrays: Sequence[AnyArray], recorded: Any = None
    ) -> "Replay":
        """Tie an entry to contiguous arrays, its inputs and then its outputs."""
        own = {
            region: array.val for region, array in zip(self._regions[entry], arrays, strict=True)
        }
        return Replay(self, BASE + entry, state.regions | own, Memory(state.objects, recorded))


class Replay:
    """One stage of a program on fixed arrays. One thread at a time may call it."""

    def __init__(self, program: Program, stage: int, own: dict[int, Raw], memory: Memory) -> None:
        self._program, self._memory, self._items = program, memory, program._stages[stage]
        self._raws, self._addresses = program._raws.copy(), Addresses(program._addresses)
        for region, raw in own.items():
            if not raw.flags.c_contiguous:
                raise ValueError(f"a program needs contiguous arrays, got strides {raw.strides}")
            self._raws[region], self._addresses.table[region] = raw, program.backend.address(raw)
        self._views: dict[tuple[Place, Spec], Raw] = {}
        self.capturable = all(i.call.capturable for i in self._items if type(i) is _PlacedCall)

    def _view(self, key: tuple[Place, Spec], workspace: _Workspace) -> Raw:
        (region, offset), spec = key
        views = workspace.views if region == WORK else self._views
        view = views.get(key)
        if view is None:
            raw = workspace.raw if region == WORK else self._raws[region]
            view = views[key] = self._program._machine.alias(raw, offset, spec)
        return view

    def __call__(self) -> None:
        idle = self._program._idle_workspaces()
        try:
            workspace = idle.pop()
        except IndexError:
            workspace = self._program._new_workspace()
        addresses = self._addresses
        addresses.table[WORK] = workspace.address
        for item in self._items:
            if type(item) is _PlacedCall:
                inputs = [self._view(key, workspace) for key in item.inputs]
                outputs = [self._view(key, workspace) for key in item.outputs]
                item.call.run(inputs, outputs, item.spare, self._memory)
            else:
                item(addresses)
        idle.append(workspace)


def _placed_call(step: Step, placement: Placement) -> _PlacedCall:
    node = step.roots[0]
    inputs = list(zip(map(placement.place_of, node.args), node.attr.inputs))
    outputs = list(zip(map(placement.place_of, step.writes), node.attr.outputs))
    spare = bool(node.args) and placement.ends_in(home_of(node.args[0])[0], step)
    return _PlacedCall(node.attr, inputs, outputs, spare)


def _summary(steps: list[Step]) -> tuple[int, Counter[str]]:
    calls = Counter(step.roots[0].attr.label for step in steps if step.roots[0].op == "call")
    return len(steps) - calls.total(), calls
