"""The recorder that tries to fuse operators about which nobody has promised anything."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from ...algebra.constants import value_of
from ...algebra.host_calls import host_calls, own_copies
from ...algebra.interception import apply_of, is_interceptable
from ...algebra.linear_operator import LinearOperator
from ...algebra.linearization import Linearization
from ...algebra.naming import runs_users_code
from ...algebra.operator import Operator
from ...arrays.any_array import AnyArray
from ...backends.host import HOST
from ...base import config
from ...base.locks import lock_of
from ...compiler.graph import POSITION
from ...compiler.primitives.call import ArrayFunction
from ...compiler.recording import RecordedArray, Recording
from ...fields.multi_field import AnyField, arrays_of, from_arrays
from ...fields.packing import Packing
from ..opaque import Call, Derivatives, Recorder, concrete_field
from ..stopwatch import timing
from ..user_code import apply_locked, guarded, noticing
from .guards import CHECKS_VALUES, Change, Guard, Mistrust, Outdated, checks_values
from .measured import Measurement, measured
from .state import surroundings
from .tape import Derivative, Result, Tape, Writer, derivatives_of, map_of
from .watching import DRAWS, Unsuitable, Watch, random_state, without_draws

_SPLIT = (
    "Split it into simpler operators, such as a selection and a convolution, or write it as a"
    " NumpyOperator."
)
_REWRITE = "Written as a NumpyOperator, it would fuse and run on any device."
_KEEP_NO_STATE = "To be fused, a call must do nothing but return its result."
_DIFFERS = "on real input it differs from what the probes showed"


def _is_floating(x: AnyField) -> bool:
    arrays = arrays_of(x)
    return bool(x.size) and all(array.dtype.char in "fdFD" for array in arrays)


def _agree(found: AnyField, real: AnyField) -> bool:
    """Whether a recorded result is that of the real call, as far as rounding allows."""
    if found.domain is not real.domain:
        return False
    for own, wanted in zip(arrays_of(concrete_field(found)), arrays_of(real)):
        if own.dtype != wanted.dtype or own.dtype.kind not in "fc":
            return False
        with np.errstate(all="ignore"):
            sizes = np.where(np.isfinite(wanted), abs(wanted), 0)
            margin = np.finfo(own.dtype).eps ** 0.5 * sizes.max() if own.size else 0
            if not np.all((abs(own - wanted) <= margin) | ~np.isfinite(wanted)):
                return False
    return True


class ReplacingRecorder(Recorder):
    """Records users' code where that works, and else measures it or fuses its derivatives.

    Without `measures`, linear operators that cannot be recorded stay calls.
    """

    def __init__(self, recording: Recording, mistrust: Mistrust, measures: bool) -> None:
        super().__init__(recording)
        self._mistrust, self._measures = mistrust, measures
        #: What must hold for the program to be right, by what it is about.
        self.guards: dict[object, Guard] = {}
        self._watches: dict[int, Watch] = {}
        #: Why a way of replacing has failed, by the way and the situation.
        self._failures: dict[object, str] = {}
        self._measurements: dict[object, Measurement] = {}
        self._checked_modes: dict[int, object] = {}

    def _exclusion(self, call: Call) -> tuple[str, str] | None:
        """Why an operator is not even tried, and what would change that."""
        op = call.op
        if op.recordable is False:
            return "it says recordable = False", "Without that, the library would try to fuse it."
        if not config.get("replace_operators"):
            return "config 'replace_operators' is off", ""
        if is_interceptable(op.apply) and op.apply.__wrapped__ is not call.apply:  # type: ignore[attr-defined]
            return "it was reached through super()", ""
        return None

    def _untraceable(self, call: Call, refusal: str | None) -> Any:
        if not runs_users_code(call.op):
            return super()._untraceable(call, refusal)
        if (exclusion := self._exclusion(call)) is None:
            return self._tried(call, refusal)
        self.fates.called(call.op, refusal or exclusion[0], exclusion[1] * (refusal is None))
        return self._opaque(call, self._real(call)[0])

    def _tried(self, call: Call, refusal: str | None) -> Any:
        op, is_linear = call.op, isinstance(call.op, LinearOperator)
        # It may turn out to need no calls on the host after all.
        with host_calls("quiet"):
            real, is_fresh = self._watched(call)
        if (side_effect := self._failures.get(id(op))) is not None:
            self.fates.called(op, side_effect, _KEEP_NO_STATE)
            return self._opaque(call, real)
        reasons = [objection] if (objection := self._mistrust.objection(op, "operator")) else []
        attempts = [self._traced] * (refusal is None) + [self._measured] * is_linear
        reasons += filter(None, [refusal])
        for attempt in () if objection else attempts:
            key = attempt.__name__, call.situation
            try:
                if key in self._failures:
                    raise Unsuitable(self._failures[key])
                with self._undone_on_error():
                    return attempt(call, real if is_fresh else None, real)
            except Unsuitable as error:
                reasons.append(self._failures.setdefault(key, str(error)))
        if self._recording.has_escaped and is_fresh:
            real = self._real(call)[0]  # What the code has stored must be real again.
        reason = ", and ".join(dict.fromkeys(reasons))
        self.fates.called(op, reason, _SPLIT if is_linear else _REWRITE)
        if not isinstance(real, Linearization) or id(op) in self._failures:
            return self._opaque(call, real)
        return self._with_fused_derivatives(call, real)

    @contextmanager
    def _undone_on_error(self) -> Iterator[None]:
        recording, guards = self._recording, dict(self.guards)
        effects, fates = len(recording.effects), len(self.fates.entries)
        try:
            yield
        except Exception as error:
            reason, recording.refused = recording.refused, None
            del recording.effects[effects:], self.fates.entries[fates:]
            self.guards = guards
            if isinstance(error, Outdated | Unsuitable | MemoryError):
                raise
            text = str(error).partition("\n")[0]
            raise Unsuitable(
                reason or f"recording it raised {type(error).__name__} ({text})"
            ) from None

    def _watched(self, call: Call) -> tuple[Any, bool]:
        """The real result. A side effect of the call is noted, and ends all attempts."""
        op = call.op
        if id(op) in self._failures or not self._needs_real_call(call):
            return self._real(call)
        watch, streams = self._watches.setdefault(id(op), Watch()), random_state()
        with noticing(watch.take_in):
            real = self._real(call)
        try:
            if random_state() != streams:
                raise Unsuitable(DRAWS)
            if watch.require_unchanged():  # A cache is filled once, but a log in each call.
                real = self._real(call, again=True)
                watch.require_unchanged()
        except Unsuitable as error:
            self._failures[id(op)] = str(error)
        return real

    # Recording its code

    def _traced(self, call: Call, expected: Any, example: Any) -> Any:
        op, recording = call.op, self._recording
        if not isinstance(example, Linearization if call.is_linearized else AnyField):
            raise Unsuitable("it returns no result of the usual kind")
        tape = Tape(op, recording.backend, False)
        writer = Writer(tape, recording, self)

        def write(op: Operator, x: Result, *rest: object) -> Result:
            return writer.write(None, op, x, rest)

        try:
            result = apply_locked(op, write, (call.x, *call.rest), {})
        finally:
            stored = (item for item in surroundings(op).values() if type(item) is RecordedArray)
            escaped = any(array.recording is recording for array in stored)
            recording.has_escaped |= escaped
        if escaped:
            raise Unsuitable("it stores its arrays")
        if expected is not None and not _agree(value_of(result), value_of(expected)):
            raise Unsuitable("it gives another result when it is recorded")
        is_linear = isinstance(op, LinearOperator)
        if is_linear and writer.calls_library and self._is_measurable(call):
            raise Unsuitable("it uses functions that cannot be fused")
        guard = Guard(op, _rereading(tape, op), False, is_linear)
        self.guards.setdefault(("tape", call.situation) if is_linear else guard, guard)
        self.fates.replaced(op, "recorded and fused")

        def product(name: str, derivative: LinearOperator, y: AnyField, mode: int) -> Any:
            try:
                with self._undone_on_error():
                    return writer.write(name, derivative, y, [mode])
            except Unsuitable as error:
                raise Outdated(op, "operator", Change.AT_ONCE, f"in its Jacobian {error}") from None

        return _with_derivatives(call, result, result, product)

    # Measuring it

    def _measurement(self, call: Call) -> Measurement:
        op = call.op
        if call.situation not in self._measurements:
            if (failure := self._failures.get(("_measured", call.situation))) is not None:
                raise Unsuitable(failure)
            if not self._measures:
                raise Unsuitable("measuring it would gain nothing without a metric")
            if len(call.rest) != 1 or call.is_linearized or not _is_floating(call.x):
                raise Unsuitable("its input is not made of floating-point numbers")
            attributes, watch = dict(vars(op)), self._watches[id(op)]
            try:
                with timing(None), noticing(watch.take_in):
                    self._measurements[call.situation] = measured(op, call.rest[0], call.x)  # type: ignore[arg-type]
            finally:
                try:
                    watch.require_unchanged()
                except Unsuitable as error:
                    vars(op).update(attributes)  # Only its other mode has a side effect.
                    self._failures[id(op)] = str(error)
                    raise
        return self._measurements[call.situation]

    def _is_measurable(self, call: Call) -> bool:
        try:
            self._measurement(call)
        except Unsuitable as error:
            self._failures["_measured", call.situation] = str(error)
            return False
        return True

    def _measured(self, call: Call, expected: Any, example: Any) -> Any:
        op, x, backend = cast(LinearOperator, call.op), call.x, self._recording.backend
        if not (isinstance(example, AnyField) and _is_floating(example)):
            raise Unsuitable("its result is not made of floating-point numbers")
        measurement = self._measurement(call)
        target = Packing.of(example)
        target = Packing(target.domain, target.dtypes, (backend,) * len(target.dtypes))
        if not measurement.takes(target) or set(Packing.of(x).backends) != {backend}:
            raise Unsuitable("the kind of its result depends on the input")
        result = measurement.apply(x, target)
        given, found = concrete_field(x), concrete_field(result)
        if expected is not None and not measurement.explains(given, found, expected):
            raise Unsuitable(_DIFFERS)
        guard = Guard(op, lambda: measurement.holds_for(op), True, True)
        self.guards.setdefault(("probe", id(op), id(measurement)), guard)
        is_first = self._checked_modes.setdefault(id(op), call.rest) == call.rest
        if is_first and self._recording.stage == POSITION:
            check, arrays = _value_check(call, measurement, result), map(arrays_of, (x, result))
            self._recording.watcher(check, f"check of {call.name}", [*itertools.chain(*arrays)])
        self.fates.replaced(op, f"measured and replaced by {measurement.name}")
        return result

    # Fusing its derivatives

    def _with_fused_derivatives(self, call: Call, real: Linearization) -> Any:
        op, recording, key = call.op, self._recording, object()
        if (objection := self._mistrust.objection(op, "derivatives")) is not None:
            self.fates.add(op, f"So is its Jacobian, because {objection}.")
            return self._opaque(call, real)
        tape = Tape(op, recording.backend, True)

        def read(output: Linearization, objects: Derivatives) -> None:
            try:
                objects[key] = tape.reread(output)
            except Exception:
                reason = "its form depends on the position"
                raise Outdated(op, "derivatives", Change.WITHIN_EVALUATION, reason) from None

        def fetch(number: int, first: AnyArray) -> AnyArray:
            def take(_: Sequence[AnyArray], objects: Derivatives) -> list[AnyArray]:
                return [objects[key][number]]

            label = f"array of {call.name}'s Jacobian"
            return recording.opaque_call(take, label, [], [first], POSITION)[0]

        writer, result = Writer(tape, recording, self, fetch), self._opaque(call, real, read)

        def product(name: str, derivative: LinearOperator, y: AnyField, mode: int) -> Any:
            try:
                with self._undone_on_error():
                    (watch := Watch()).take_in(op)
                    image = writer.write(name, derivative, y, [mode], watch.require_unchanged)
            except Unsuitable as error:
                self.fates.add(op, f"So is its Jacobian, because {error}.")
                return apply_of(derivatives_of(result)[name])(y, mode)
            self.fates.add(op, "Its Jacobian is fused.")
            return image

        return _with_derivatives(call, result, real, product)


def _with_derivatives(
    call: Call,
    result: Result,
    source: Result,
    product: Callable[[str, LinearOperator, AnyField, int], AnyField],
) -> Result:
    """`result`, with derivatives whose products `product` makes from those of `source`."""
    maps = {
        name: Derivative(map_of(own), lambda y, mode, n=name, own=own: product(n, own, y, mode))  # type: ignore[misc]
        for name, own in derivatives_of(source).items()
    }
    return call.x.new(value_of(result), maps["jac"], maps.get("metric")) if maps else result


def _rereading(tape: Tape, op: Operator) -> Callable[[], bool]:
    def holds() -> bool:
        try:
            with lock_of(op), without_draws():
                tape.reread(op)
        except Exception:
            return False
        return True

    return holds


def _value_check(call: Call, measurement: Measurement, result: AnyField) -> ArrayFunction:
    """A function that holds the replacement against a real call on the real input."""
    op, rest, domains = call.op, call.rest, (call.x.domain, result.domain)
    count, site = len(arrays_of(call.x)), object()

    def check(arrays: list[AnyArray], objects: Derivatives) -> list[AnyArray]:
        if CHECKS_VALUES not in objects or site in objects or not checks_values(arrays[0].backend):
            return []
        objects[site] = None  # The other samples of a batch go unchecked.
        with own_copies():
            # A field locks its array, so the program's own will not do.
            arrays = [own.copy() if own.backend is HOST else own.at(HOST) for own in arrays]
            x = from_arrays(domains[0], arrays[:count])
            real = guarded(apply_of(op), x, *rest).at(HOST)
            if not measurement.explains(x, from_arrays(domains[1], arrays[count:]), real):
                raise Outdated(op, "operator", Change.WITHIN_EVALUATION, _DIFFERS)
        return []

    return check
