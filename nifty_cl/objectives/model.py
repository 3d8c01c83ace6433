"""A function of fields that compiles itself on first use, and its linearisations."""

import contextvars
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from ..arrays.any_array import AnyArray
from ..base import config
from ..base.log import logger
from ..base.threads import in_turn, parallel_map, stop_if_cancelled
from ..compiler.fused import Work
from ..compiler.passes.validation import CompilerError
from ..compiler.primitives.call import ChangedResult
from ..compiler.program import Operand, rows_of
from ..fields.multi_field import AnyField
from ..fields.packing import Packing
from . import budget
from .cache import look_up
from .compiled import CompiledEvaluation, CompiledFunction
from .evaluation import Buffers, Evaluation, PlainEvaluation, Results
from .function import MapName, ModelFunction
from .opaque import RecordingFailed
from .references import Boundary, array_bytes
from .replacing.guards import CHECKS_VALUES, Change, Outdated, checks_values, require_current

Result = TypeVar("Result")

# A launch on this much memory fills a GPU, so a larger batch would gain nothing.
_BATCH_BYTES = 256 << 20
_MOST_SAMPLES_PER_LAUNCH = 1024
_repeatable = contextvars.ContextVar("nifty_cl.repeatable", default=False)

#: Makes a model's packed inputs, which nobody may write to any more. It can be pickled.
Inputs = Callable[[], Sequence[Operand]]


@contextmanager
def repeatable_bits() -> Iterator[None]:
    """Repeat the evaluation that compiles a model with opaque calls.

    Those calls saw uncompiled inputs, which round differently. So a result would depend on which
    sample came first, and on where a run resumed. Outside this block, a user's operator is spared
    the further call.
    """
    token = _repeatable.set(True)
    try:
        yield
    finally:
        _repeatable.reset(token)


class Model(Boundary):
    """`function` for inputs that are packed as `packings` say."""

    def __init__(self, function: ModelFunction, packings: Sequence[Packing]) -> None:
        self._given, self.packings = function, packings
        self.function, self.compilation = look_up(function, packings)
        self.drop_if_changed()

    def drop_if_changed(self) -> None:
        """Forget the program if a user has changed an operator that it replaces."""
        if (compiled := self.compilation.compiled) is not None:
            try:
                require_current(compiled.guards)
            except Outdated as outdated:
                self.compilation.drop(compiled, outdated)

    def __reduce__(self) -> tuple[type, tuple[ModelFunction, Sequence[Packing]]]:
        return Model, (self._given, self.packings)

    def _build(
        self, vectors: Sequence[AnyArray], results: Results, into: Buffers
    ) -> Evaluation | None:
        compilation = self.compilation
        if not compilation.is_pending:
            return None
        for vector in vectors:
            _ = vector.val  # A solve inside a recording ends that, and not this model's chances.
        compiled = CompiledFunction(self.packings, compilation.mistrust)
        try:
            first = compiled.build(self.function, vectors, results, into)
        except Outdated as outdated:
            compilation.drop(None, outdated)
            return self._build(vectors, results, into)
        except (RecordingFailed, CompilerError) as error:
            if (is_fault := isinstance(error, CompilerError)) and config.get("compile") == "strict":
                raise
            results.clear()
            compilation.refusal = str(error)
            report = logger.warning if is_fault else logger.info
            report(f"A model runs without the compiler, and so more slowly: {error}")
            return None
        compilation.compiled = compiled
        if compiled.program.has_opaque_calls and _repeatable.get():
            results.clear()
            return None
        return first

    def batch_size(self, example: Callable[[], Sequence[AnyArray]]) -> int:
        """How many samples one launch should serve. It compiles at `example` to find out.

        The budget has no say, because a library may round a batch of transforms differently.
        """
        if not self.packings[0].backend.capabilities.batches_samples:
            return 1
        if self.compilation.is_pending:
            in_turn(self._build, example(), {}, {})
        if (compiled := self.compilation.compiled) is None or compiled.program.has_opaque_calls:
            return 1
        each = max(compiled.program.work_bytes, compiled.program.state_bytes, 1)
        return max(1, min(_BATCH_BYTES // each, _MOST_SAMPLES_PER_LAUNCH))

    def evaluate(
        self, inputs: Sequence[Operand], results: Results, into: Buffers, is_checked: bool = False
    ) -> Evaluation:
        """Evaluate outside the memory budget, and put the outputs into `results`.

        If `is_checked`, measured operators are also called on their real input.
        """
        stop_if_cancelled()
        results.clear()
        is_single = len(rows_of(inputs[0])) == 1
        if self.compilation.is_pending:
            vectors = [rows_of(operand)[0] for operand in inputs]
            # Taking turns saves the threads of one run from compiling the same model.
            first = in_turn(self._build, vectors, *((results, into) if is_single else ({}, {})))
            if first is not None and is_single:
                return first
        compiled = self.compilation.compiled
        if compiled is not None and (is_single or not compiled.program.has_opaque_calls):
            objects = {CHECKS_VALUES: True} if is_checked else {}
            try:
                return CompiledEvaluation(compiled, self.function, inputs, results, into, objects)
            except Outdated as outdated:
                self.compilation.drop(compiled, outdated)
                return self.evaluate(inputs, results, into, is_checked)
            except ChangedResult as change:
                logger.info(f"One evaluation runs without the compiler: {change}")
        return PlainEvaluation(self.function, self.packings, inputs, results, into)

    def _drop_if_disturbed(self) -> None:
        """An opaque call may have changed another operator. A check of values sees that itself."""
        compiled, is_seen = self.compilation.compiled, checks_values(self.packings[0].backend)
        if compiled is not None and compiled.program.has_opaque_calls:
            try:
                for guard in compiled.guards:
                    if not (guard.is_probe and is_seen):
                        guard.require(Change.WITHIN_EVALUATION)
            except Outdated as outdated:
                self.compilation.drop(compiled, outdated)

    def confirmed(self, work: Callable[[], Result]) -> Result:
        """Do `work`, which evaluates the model, until one program has served all of it."""
        compilation = self.compilation
        while True:
            revision, result = compilation.revision, work()
            self._drop_if_disturbed()
            if compilation.revision == revision:
                compilation.mistrust.note_evaluation()
                return result
            del result

    def bind(self, inputs: Sequence[Operand], into: Buffers) -> Work:
        """The work of evaluating at whatever `inputs` then hold, with all outputs going `into`.

        Users' operators are checked now, at the present values, and must not change afterwards.
        """

        def evaluate(is_checked: bool = False) -> Evaluation:
            # Users' code may keep its input.
            position = inputs[0].copy() if isinstance(inputs[0], AnyArray) else inputs[0]
            return self.evaluate([position, *inputs[1:]], {}, into, is_checked)

        def unbound() -> None:
            evaluate()

        first, compiled = self.confirmed(lambda: evaluate(True)), self.compilation.compiled
        if compiled is None or compiled.program.has_opaque_calls:
            return unbound
        if not isinstance(first, CompiledEvaluation):
            return unbound
        outputs = [into[name] for name in compiled.layout.packings]
        return compiled.program.bind(0, first.state._replace(objects={}), [*inputs, *outputs])

    def points(self, inputs: Sequence[Inputs], parallel: bool = False) -> list["Point"]:
        """Evaluate samples, or batches of them. The first is checked."""

        def point(k: int) -> Point:
            return Point(self, inputs[k], k == 0)

        return self.confirmed(lambda: parallel_map(point, range(len(inputs)), parallel))

    def at(self, *fields: AnyField) -> "Point":
        """Evaluate one sample."""
        vectors = tuple(own.pack(field, "position") for own, field in zip(self.packings, fields))
        return self.points([functools.partial(tuple, vectors)])[0]


class Point:
    """A model at the position of one sample, or at those of a batch.

    It keeps its evaluation while that fits the budget. Otherwise it evaluates again for each
    product, which gives the same bits. So does a pickle or a deep copy, once.
    """

    def __init__(self, model: Model, inputs: Inputs, is_checked: bool) -> None:
        self._model, self._inputs, self._is_due = model, inputs, False
        #: The outputs. Whoever uses them may take them out.
        self.results: Results = {}
        operands = inputs()
        evaluation = model.evaluate(operands, self.results, {}, is_checked)
        self.layout, self.samples = evaluation.layout, len(rows_of(operands[0]))
        self._keep(evaluation)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_kept": None, "_is_due": True}

    def _keep(self, evaluation: Evaluation) -> None:
        fits = self.layout.signatures and self._reserve(evaluation)
        self._kept = evaluation if fits else None

    def _reserve(self, evaluation: Evaluation) -> bool:
        nbytes, compilation = evaluation.state_bytes, self._model.compilation
        if evaluation.objects:
            most = compilation.object_bytes
            if most is None or not budget.is_negligible(most * self.samples):
                found = array_bytes(evaluation.objects, self._model.function) // self.samples
                most = compilation.object_bytes = max(most or 0, found)
            nbytes += most * self.samples
        return budget.reserve(evaluation, nbytes, self._model.packings[0].backend)

    def _evaluated_again(self) -> Evaluation:
        return self._model.evaluate(self._inputs(), {}, {})

    def bind(self, name: MapName, source: AnyArray, target: Operand) -> Work:
        """The work of applying each sample's linear map to `source`, into its row of `target`."""
        if self._is_due:
            self._keep(self._evaluated_again())
            self._is_due = False
        if self._kept is not None and not self._kept.objects:
            return self._kept.bind(name, source, target)
        bound: Work | None = None

        def work() -> None:
            nonlocal bound
            if (kept := self._kept) is None:
                bound = None
                self._evaluated_again().bind(name, source, target)()
            elif bound is not None:
                bound()
            else:
                (first := kept.bind(name, source, target))()
                self._keep(kept)  # Operators fill their caches in the first product.
                bound = None if self._kept is None else first

        return work


def follow_changes(points: Sequence[Point]) -> None:
    """Evaluate `points` anew if a user has changed a linear operator that their maps replace."""
    for first in points[:1]:
        if first._kept is None:
            first._model.drop_if_changed()
            return
        try:
            require_current(first._kept.guards)
        except Outdated:
            first._model.drop_if_changed()
            for point in points:
                point._is_due = True
