"""A computation turned into steps on one device, and their replay over reused buffers."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays.any_array import AnyArray, wrap
from ..backends.protocol import Backend, Raw
from ..base.memory import CACHE_LINE
from .capture import Graphs
from .graph import CONSTANT, POSITION, Computation, Graph, Node, Spec
from .lowering import lowered
from .machines import Memory, PlacedKernel, Runner, machine_for
from .passes.rewriting import legalize, simplify
from .placement import FOLDED_CONSTANTS, LINEARIZATION, WIDEST_ELEMENT, WORK, Place, Placement
from .primitive import Context, Lowering, Routine
from .primitives.call import Callee
from .primitives.complex import PACK
from .primitives.concatenate import CONCATENATE
from .primitives.leaves import NUMBER, STORED
from .primitives.pointwise import COPY
from .primitives.view import home_of, is_reshape
from .schedule import Step, schedule

_BYTES = np.dtype(np.uint8)
_numbers = itertools.count()
_FEWEST_IN_GRAPH = 3

#: What users' code returned in the recording.
Recorded = dict[Callee, Sequence[AnyArray]]


class Rows:
    """One vector for each of several samples, in one block of memory."""

    def __init__(
        self, samples: int, size: int, dtype: np.dtype, backend: Backend, role: Hashable = None
    ) -> None:
        step = size + -size % (WIDEST_ELEMENT // dtype.itemsize)
        self.block = wrap(backend.reusable(role, (samples * step,), dtype), backend)
        self.stride: int = step * dtype.itemsize
        self.vectors: list[AnyArray] = [self.block[k * step :][:size] for k in range(samples)]


#: An input or output of a program. All samples share an AnyArray.
Operand = AnyArray | Rows


def rows_of(operand: Operand) -> list[AnyArray]:
    """The vector of each sample."""
    return operand.vectors if isinstance(operand, Rows) else [operand]


class State(NamedTuple):
    """What the first entry leaves for the others."""

    regions: dict[int, Operand]
    objects: dict[object, Any]
    samples: int = 1


class _Workspace(NamedTuple):
    raw: Raw
    address: int
    views: dict[Hashable, Raw]
    number: int


def _block(backend: Backend, nbytes: int, role: str | None = None) -> Raw:
    shape = (max(nbytes, 1) + CACHE_LINE,)
    raw = backend.empty(shape, _BYTES) if role is None else backend.reusable(role, shape, _BYTES)
    return backend.alias(raw, -backend.address(raw) % CACHE_LINE, (max(nbytes, 1),), _BYTES)


def _workspace(backend: Backend, nbytes: int, role: str | None = None) -> _Workspace:
    raw = _block(backend, nbytes, role)
    return _Workspace(raw, backend.address(raw), {}, next(_numbers))


class _Kernels(NamedTuple):
    """Kernels in a row."""

    run: Runner
    launches: int
    capturable: bool = True


class _Call:
    """A call with the places of its arrays."""

    launches = 1

    def __init__(self, step: Step, placement: Placement, backend: Backend) -> None:
        node = step.roots[0]
        self.op, self._params, self._backend = node.op, node.params, backend
        inputs, outputs = node.op.memory_specs(node)
        self.inputs = list(zip(map(placement.place_of, node.args), inputs))
        self.outputs = list(zip(map(placement.place_of, step.writes), outputs))
        self.spare = bool(node.args) and placement.ends_in(home_of(node.args[0])[0], step)
        self.capturable = node.op.capturable
        self.routine = node.op.routine(node.params, inputs, backend)

    def for_all_samples(self, memory: Memory) -> Routine | None:
        """The routine that takes a leading axis of samples, if the arrays have no gaps for it."""
        arrays, batched = self.inputs + self.outputs, self.op.batched(self._params)
        if batched is None or any(
            memory.stride_of(place) != math.prod(shape) * dtype.itemsize
            for place, (shape, dtype) in arrays
        ):
            return None
        inputs = [Spec((memory.samples, *shape), dtype) for _, (shape, dtype) in self.inputs]
        return self.op.routine(*batched, inputs, self._backend)


def _output_roots(graph: Graph, node: Node, stage: int, place: Place) -> dict[Node, Place]:
    """Nodes that write an output. The parts of a flat vector go straight to their places."""
    while is_reshape(node):
        node = node.args[0]
    if node.op is CONCATENATE and node.params == 0:
        roots: dict[Node, Place] = {}
        for part in node.args:
            roots |= _output_roots(graph, part, stage, place)
            place = place._replace(offset=place.offset + part.nbytes)
        return roots
    root = Node(PACK, node.args, None) if node.op is PACK else Node(COPY, (node,), None)
    root.stage = stage
    return {graph.append(root): place}


class Program:
    """The compiled form of a computation.

    The first entry takes the position. Each other one takes more input, and reads what it needs of
    the position's work from a `State`. Work that depends on no input is done once, here.
    """

    def __init__(self, computation: Computation, backend: Backend) -> None:
        self.backend, self._machine = backend, machine_for(backend)
        graph, entries, effects = legalize(simplify(computation), backend.capabilities)
        #: Whether it calls users' code, which takes one sample at a time.
        self.has_opaque_calls = any(effect.params.is_opaque for effect in effects)
        #: Whether a call in a later entry may give another kind of result than in the recording.
        self.has_later_effects = any(effect.stage > POSITION for effect in effects)
        regions = itertools.count(FOLDED_CONSTANTS + 1)
        fixed: dict[Node, Place] = {}
        outputs: dict[Node, Place] = {}
        self._regions: list[list[int]] = []
        for stage, entry in enumerate(entries, POSITION):
            own = [next(regions) for _ in entry.inputs]
            fixed.update(zip(entry.inputs, map(Place, own)))
            for node, old in itertools.zip_longest(entry.outputs, entry.replaces):
                own.append(next(regions) if old is None else own[old])
                outputs |= _output_roots(graph, node, stage, Place(own[-1]))
            self._regions.append(own)
        self._kept_inputs = self._regions[0][: len(entries[0].inputs)]
        steps = schedule(graph.nodes, list(outputs), effects, backend.capabilities)
        self._raws: list[Raw] = [None] * next(regions)
        for node in {source: None for step in steps for source in step.reads}:
            if node.op in (NUMBER, STORED):
                fixed[node] = Place(len(self._raws))
                self._raws.append(node.op.evaluate((), node.params, backend).val)
        self._stages = self._linked(steps, fixed | outputs, POSITION + len(entries))
        #: For each entry: how many kernels it has, and its calls by label.
        self.summaries = [_summary(steps, stage) for stage in range(POSITION, len(self._stages))]
        self._raws[FOLDED_CONSTANTS] = _block(backend, self._sizes[FOLDED_CONSTANTS])
        self._addresses = np.array(
            [0 if raw is None else backend.address(raw) for raw in self._raws], np.int64
        )
        self._idle: dict[int, list[_Workspace]] = {}
        self.number = next(_numbers)
        self.graphs = Graphs(backend)
        folding, workspace = (
            Replay(self, CONSTANT, State({}, {}), None),
            _workspace(backend, self.work_bytes),
        )
        folding.run(folding.items, workspace)
        backend.synchronize()  # Any stream may read the folded constants from now on.

    @property
    def state_bytes(self) -> int:
        """The memory that a `State` holds for each sample, apart from the position."""
        return self._sizes[LINEARIZATION]

    @property
    def work_bytes(self) -> int:
        """The memory that a replay needs for each sample while it runs."""
        return self._sizes[WORK]

    def _linked(
        self, steps: list[Step], fixed: dict[Node, Place], stages: int
    ) -> list[list[_Call | _Kernels]]:
        """For each stage: its calls, and the kernels between them."""
        kernels = {
            step: lowered(step, lambda node: fixed.get(node, node), self.backend.capabilities)
            for step in steps
            if step.lowering is not Lowering.CALL
        }
        scratch = {step: self._machine.scratch_bytes(own) for step, (own, _) in kernels.items()}
        placement = Placement(steps, fixed, scratch)
        self._sizes = placement.sizes

        def placed(step: Step) -> PlacedKernel:
            kernel, buffers = kernels[step]
            own = [placement.scratch[step]] if scratch[step] else []
            return PlacedKernel(kernel, [*map(placement.place_of, buffers)], own)

        groups = [[*own] for _, own in itertools.groupby(steps, lambda s: (s.stage, s in kernels))]
        runs = [[*map(placed, group)] for group in groups if group[0] in kernels]
        runners = iter(self._machine.runners(runs))
        linked: list[list[_Call | _Kernels]] = [[] for _ in range(stages)]
        for group in groups:
            if group[0] in kernels:
                linked[group[0].stage].append(_Kernels(next(runners), len(group)))
            else:
                linked[group[0].stage] += [_Call(step, placement, self.backend) for step in group]
        return linked

    def start(
        self,
        arrays: Sequence[Operand],
        objects: dict[object, Any],
        recorded: Recorded | None = None,
    ) -> State:
        """Run the first entry on contiguous arrays, its inputs and then its outputs."""
        samples = max((len(own.vectors) for own in arrays if isinstance(own, Rows)), default=1)
        if samples > 1 and not self.backend.capabilities.batches_samples:
            raise ValueError(f"{self.backend} takes one sample at a time, got {samples}")
        kept = wrap(_block(self.backend, self.state_bytes * samples, "state"), self.backend)
        state = State({LINEARIZATION: kept}, objects, samples)
        self.bind(0, state, arrays, recorded)()
        state.regions.update(zip(self._kept_inputs, arrays))
        return state

    def bind(
        self, entry: int, state: State, arrays: Sequence[Operand], recorded: Recorded | None = None
    ) -> "Replay":
        """Tie an entry to contiguous arrays, its inputs and then its outputs."""
        regions = state.regions | dict(zip(self._regions[entry], arrays, strict=True))
        return Replay(self, POSITION + entry, state._replace(regions=regions), recorded)


class Replay:
    """One stage of a program on fixed arrays. One thread at a time may call it."""

    def __init__(
        self, program: Program, stage: int, state: State, recorded: Recorded | None
    ) -> None:
        self._program, self.items, backend = program, program._stages[stage], program.backend
        self._context = Context(backend, state.objects, recorded)
        memory = Memory(program._raws.copy(), program._addresses.copy(), state.samples)
        for region, array in state.regions.items():
            if isinstance(array, Rows):
                memory.strides[region], array = array.stride, array.block
            if not (raw := array.val).flags.c_contiguous:
                raise ValueError(f"a program needs contiguous arrays, got strides {raw.strides}")
            memory.raws[region], memory.addresses[region] = raw, backend.address(raw)
        self._memory, self._views = memory, dict[Hashable, Raw]()
        calls = [item for item in self.items if isinstance(item, _Call)]
        self._batched = {c: c.for_all_samples(memory) for c in calls} if state.samples > 1 else {}
        self._bound: dict[int, list[Callable[[], None]]] = {}
        self._stage, self.is_graphed = stage, backend.capabilities.captures_graphs

    def _view(self, place: Place, spec: Spec, sample: int | None, workspace: _Workspace) -> Raw:
        """The array of one sample, or with None that of all."""
        views, memory = workspace.views if place.region == WORK else self._views, self._memory
        if (view := views.get(key := (place, spec, sample, memory.samples))) is None:
            byte = place.byte(memory.samples) + (sample or 0) * memory.stride_of(place)
            shape = (memory.samples, *spec.shape) if sample is None else spec.shape
            raw = memory.raws[place.region]
            view = views[key] = self._program.backend.alias(raw, byte, shape, spec.dtype)
        return view

    def _steps(self, item: _Call | _Kernels, workspace: _Workspace) -> Iterator[Callable[[], None]]:
        if isinstance(item, _Kernels):
            yield functools.partial(item.run, self._memory)
            return
        together: Callable[..., None] | None = self._batched.get(item)
        for sample in range(self._memory.samples) if together is None else [None]:
            inputs = [self._view(place, spec, sample, workspace) for place, spec in item.inputs]
            outputs = [self._view(place, spec, sample, workspace) for place, spec in item.outputs]
            routine = together or item.routine
            yield functools.partial(routine, inputs, outputs, item.spare, self._context)

    def layout(self) -> tuple[Hashable, bytes]:
        """What decides which launches it makes, and their addresses but for the work space."""
        memory = self._memory
        kind = self._program.number, self._stage, memory.samples, *sorted(memory.strides.items())
        return kind, memory.addresses[WORK + 1 :].tobytes()

    def run(self, items: Iterable[_Call | _Kernels], workspace: _Workspace) -> None:
        """Issue some of its kernels and calls."""
        memory = self._memory
        memory.raws[WORK], memory.addresses[WORK] = workspace.raw, workspace.address
        # For a small model, finding the arrays again would take as long as some of the calls.
        if items is not self.items or (steps := self._bound.get(workspace.number)) is None:
            steps = [step for item in items for step in self._steps(item, workspace)]
            if items is self.items:
                self._bound[workspace.number] = steps
        for step in steps:
            step()
        memory.raws[WORK] = None

    def __call__(self) -> None:
        if self.is_graphed:
            return Graphed([self])()
        program, samples = self._program, self._memory.samples
        idle = program._idle.setdefault(samples, [])
        try:
            workspace = idle.pop()
        except IndexError:
            workspace = _workspace(program.backend, program.work_bytes * samples)
        self.run(self.items, workspace)
        return idle.append(workspace)


class Graphed:
    """Replays in a row on a GPU. They share a work space, and only calls that a CUDA graph cannot
    contain divide them into several graphs."""

    def __init__(self, replays: Sequence[Replay]) -> None:
        first = replays[0]._program
        nbytes = max(own._program.work_bytes * own._memory.samples for own in replays)
        workspace = _workspace(first.backend, nbytes, "work")
        kinds, places = zip(*(own.layout() for own in replays))
        items = ((own, item) for own in replays for item in own.items)
        self._steps: list[Callable[[], None]] = []
        for k, (capturable, group) in enumerate(
            itertools.groupby(items, lambda own: own[1].capturable)
        ):
            step = functools.partial(_issue, pairs := [*group], workspace)
            if capturable and sum(item.launches for _, item in pairs) >= _FEWEST_IN_GRAPH:
                step = functools.partial(
                    first.graphs.run, (kinds, k), (workspace.address, places), step
                )
            self._steps.append(step)

    def __call__(self) -> None:
        for step in self._steps:
            step()


def _issue(pairs: Sequence[tuple[Replay, _Call | _Kernels]], workspace: _Workspace) -> None:
    for replay, item in pairs:
        replay.run([item], workspace)


def _summary(steps: list[Step], stage: int) -> tuple[int, Counter[str]]:
    own = [step for step in steps if step.stage == stage]
    roots = (step.roots[0] for step in own if step.lowering is Lowering.CALL)
    calls = Counter(root.op.label(root) for root in roots)
    return len(own) - calls.total(), calls
