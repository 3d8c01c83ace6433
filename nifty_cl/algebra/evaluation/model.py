"""A function of fields that compiles itself on first use."""

import threading
import weakref
from collections import Counter, OrderedDict
from collections.abc import Sequence
from typing import Any

from ...arrays.any_array import AnyArray
from ...backends.protocol import Backend
from ...base import config
from ...base.log import logger
from ...compiler.calls import ChangedResult
from ...compiler.fused import Work, worth_compiling
from ...fields.packing import Packing
from .compiled import CompiledFunction, CompiledPoint, Mismatch
from .opaque import RecordingFailed
from .points import Function, PlainPoint, Point

_MOST_MODELS_PER_OPERATOR = 8
_SHARE_OF_FREE_MEMORY = 0.5

_lock = threading.RLock()
_held: Counter[Backend] = Counter()
_default_budgets: dict[Backend, int] = {}


def _release(backend: Backend, nbytes: int) -> None:
    with _lock:
        _held[backend] -= nbytes


def _reserve(point: Point, backend: Backend) -> bool:
    """Count a linearisation against the budget for as long as it lives, if it fits."""
    with _lock:
        budget = config.get("linearization_budget")
        if budget is None:
            if backend not in _default_budgets:
                _default_budgets[backend] = int(_SHARE_OF_FREE_MEMORY * backend.free_memory())
            budget = _default_budgets[backend]
        if _held[backend] + point.nbytes > budget:
            return False
        _held[backend] += point.nbytes
    weakref.finalize(point, _release, backend, point.nbytes)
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


class Model:
    """`function` for inputs that are packed as `packings` say.

    `size` is the number of pixels by which to judge whether compiling pays.
    """

    def __init__(self, function: Function, packings: Sequence[Packing], size: int) -> None:
        self._function, self.packings = function, packings
        self.backend, self._building = packings[0].backend, threading.Lock()
        self.compiled: CompiledFunction | None = None
        #: Why the function runs as it is, once that is known.
        self.refusal: str | None = None
        if {backend for p in packings for backend in p.backends} != {self.backend}:
            self.refusal = "its input is not on one device"
        elif not config.get("compile"):
            self.refusal = "config 'compile' is off"
        elif not (worth_compiling(self.backend, size) and all(p.size for p in packings)):
            self.refusal = f"its {size} pixels are fewer than config 'compile_min_size'"

    def _first(self, vectors: Sequence[AnyArray]) -> Point | None:
        with self._building:
            if self.compiled is not None or self.refusal is not None:
                return None
            compiled = CompiledFunction(self._function, self.packings)
            try:
                point = compiled.build(vectors)
            except RecordingFailed as error:
                self.refusal = str(error)
                report = logger.warning if isinstance(error, Mismatch) else logger.info
                report(f"A model runs without the compiler, and so more slowly: {error}")
                return None
            self.compiled = compiled
            return point

    def evaluate(self, vectors: Sequence[AnyArray]) -> Point:
        """Like `at`, outside the memory budget."""
        if self.compiled is None and (point := self._first(vectors)) is not None:
            return point
        if self.compiled is not None:
            try:
                return CompiledPoint(self.compiled, vectors, {})
            except ChangedResult as change:
                logger.info(f"One evaluation runs without the compiler: {change}")
        return PlainPoint(self._function, [*map(Packing.unpack, self.packings, vectors)])

    def at(self, *vectors: AnyArray) -> Point:
        """Evaluate at packed inputs, which nobody may write to any more."""
        point = self.evaluate(vectors)
        if not point.signatures or _reserve(point, self.backend):
            return point
        return _RecomputedPoint(self, vectors, point)


class _Models(OrderedDict[Any, Model]):
    """The models of one operator. They live and die with it, and copies of it start afresh."""

    owner = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _Models, ()


def model_of(op: Any, purpose: Any, function: Function, packings: Sequence[Packing]) -> Model:
    """The Model of a `function` that depends on nothing but `op` and the hashable `purpose`."""
    settings = map(config.get, ("compile", "compile_min_size", "hartley_convention"))
    key = purpose, *settings, *(packing.key for packing in packings)
    with _lock:
        models = vars(op).get("_compiled_models")
        if models is None or models.owner != id(op):
            models = vars(op)["_compiled_models"] = _Models()
            models.owner = id(op)
        if key not in models:
            models[key] = Model(function, packings, op.domain.size)
            if len(models) > _MOST_MODELS_PER_OPERATOR:
                models.popitem(last=False)
        models.move_to_end(key)
        return models[key]
