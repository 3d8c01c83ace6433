"""A function of fields that compiles itself on first use."""

import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from typing import Any

from ..algebra.energy_sum import energies_are_wide
from ..arrays.any_array import AnyArray
from ..backends.protocol import Backend
from ..base import config
from ..base.locks import fork_safe_lock
from ..base.log import logger
from ..base.threads import in_turn, stop_if_cancelled
from ..compiler.fused import Work, worth_compiling
from ..compiler.passes.validation import CompilerError
from ..compiler.primitives.call import ChangedResult
from ..fields.packing import Packing
from .compiled import CompiledFunction, CompiledPoint
from .opaque import RecordingFailed
from .points import Function, PlainPoint, Point

_MOST_MODELS_PER_OPERATOR = 8
_SHARE_OF_FREE_MEMORY = 0.5

_lock = fork_safe_lock()
#: For each device: the bytes of each linearisation that is alive, under a weak reference to it.
_held: defaultdict[Backend, dict[weakref.ref[Point], int]] = defaultdict(dict)
_default_budgets: dict[Backend, int] = {}


def _reserve(point: Point, backend: Backend) -> bool:
    """Count a linearisation against the budget for as long as it lives, if it fits."""
    with _lock:
        budget = config.get("linearization_budget")
        if budget is None:
            if backend not in _default_budgets:
                _default_budgets[backend] = int(_SHARE_OF_FREE_MEMORY * backend.free_memory())
            budget = _default_budgets[backend]
        held = _held[backend]
        if sum(held.values()) + point.nbytes > budget:
            return False
        # A callback written in Python would swallow a Ctrl-C that arrives while it runs.
        held[weakref.ref(point, held.pop)] = point.nbytes
    return True


class _RecomputedPoint(Point):
    """Keeps the position only, and linearises again for each product. The bits are the same."""

    nbytes = 0

    def __init__(self, model: "Model", inputs: Sequence[AnyArray], point: Point) -> None:
        self._model, self._inputs = model, inputs
        self.packings, self.vectors = point.packings, point.vectors
        self.signatures = point.signatures

    def bind(self, k: int, source: AnyArray, target: AnyArray) -> Work:
        return lambda: self._model.evaluate(self._inputs).bind(k, source, target)()


class _Outcome:
    """What is kept of a model on its operator.

    The function is not, because it refers to the operator: that cycle would hold the program's
    memory until the next full garbage collection.
    """

    def __init__(self, packings: Sequence[Packing], size: int) -> None:
        self.compiled: CompiledFunction | None = None
        self.refusal: str | None = None
        backend = packings[0].backend
        if {own for p in packings for own in p.backends} != {backend}:
            self.refusal = "its input is not on one device"
        elif not config.get("compile"):
            self.refusal = "config 'compile' is off"
        elif not (worth_compiling(backend, size) and all(p.size for p in packings)):
            self.refusal = f"its {size} pixels are fewer than config 'compile_min_size'"


class Model:
    """`function` for inputs that are packed as `packings` say."""

    def __init__(self, function: Function, packings: Sequence[Packing], outcome: _Outcome) -> None:
        self._function, self.packings, self._outcome = function, packings, outcome
        self.backend = packings[0].backend

    @property
    def compiled(self) -> CompiledFunction | None:
        """The program, once there is one."""
        return self._outcome.compiled

    @property
    def refusal(self) -> str | None:
        """Why the function runs as it is, once that is known."""
        return self._outcome.refusal

    def _first(self, vectors: Sequence[AnyArray]) -> Point | None:
        outcome = self._outcome
        if outcome.compiled is not None or outcome.refusal is not None:
            return None
        compiled = CompiledFunction(self.packings)
        try:
            point = compiled.build(self._function, vectors)
        except (RecordingFailed, CompilerError) as error:
            if (is_fault := isinstance(error, CompilerError)) and config.get("compile") == "strict":
                raise
            outcome.refusal = str(error)
            report = logger.warning if is_fault else logger.info
            report(f"A model runs without the compiler, and so more slowly: {error}")
            return None
        outcome.compiled = compiled
        return point

    def evaluate(self, vectors: Sequence[AnyArray]) -> Point:
        """Like `at`, outside the memory budget."""
        stop_if_cancelled()
        outcome = self._outcome
        undecided = outcome.compiled is None and outcome.refusal is None
        # Taking turns saves the threads of one run from compiling the same model.
        if undecided and (point := in_turn(self._first, vectors)) is not None:
            return point
        if outcome.compiled is not None:
            try:
                return CompiledPoint(outcome.compiled, self._function, vectors, {})
            except ChangedResult as change:
                logger.info(f"One evaluation runs without the compiler: {change}")
        return PlainPoint(self._function, [*map(Packing.unpack, self.packings, vectors)])

    def at(self, *vectors: AnyArray) -> Point:
        """Evaluate at packed inputs, which nobody may write to any more."""
        point = self.evaluate(vectors)
        if not point.signatures or _reserve(point, self.backend):
            return point
        return _RecomputedPoint(self, vectors, point)


class _Models(OrderedDict[Any, _Outcome]):
    """The models of one operator. They live and die with it, and copies of it start afresh."""

    owner = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _Models, ()


def model_of(op: Any, purpose: Any, function: Function, packings: Sequence[Packing]) -> Model:
    """The Model of a `function` that depends on nothing but `op` and the hashable `purpose`."""
    settings = map(config.get, ("compile", "compile_min_size", "hartley_convention"))
    key = purpose, energies_are_wide(), *settings, *(packing.key for packing in packings)
    with _lock:
        models = vars(op).get("_compiled_models")
        if models is None or models.owner != id(op):
            models = vars(op)["_compiled_models"] = _Models()
            models.owner = id(op)
        if key not in models:
            models[key] = _Outcome(packings, op.domain.size)
            if len(models) > _MOST_MODELS_PER_OPERATOR:
                models.popitem(last=False)
        models.move_to_end(key)
        return Model(function, packings, models[key])
