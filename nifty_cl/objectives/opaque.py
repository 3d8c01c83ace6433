"""Recording operators, and turning those that cannot be recorded into calls."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..algebra.constants import value_of
from ..algebra.host_calls import warn_of_host_calls
from ..algebra.interception import apply_of
from ..algebra.linear_combinations import identity
from ..algebra.linear_operator import LinearOperator, Needs
from ..algebra.linearization import Linearization
from ..algebra.operator import Operator
from ..arrays.any_array import AnyArray
from ..base.notes import Same
from ..compiler.graph import POSITION
from ..compiler.primitives.call import ChangedResult
from ..compiler.recording import Recording, concrete
from ..fields.multi_field import AnyField, arrays_of, from_arrays
from .fates import Fates
from .user_code import apply_alone, guarded

#: The Jacobians and metrics that the opaque calls of one evaluation returned.
Derivatives = dict[object, Any]
Apply = Callable[..., Any]


class RecordingFailed(Exception):
    """The model as a whole cannot be compiled. The message says why."""


def concrete_field(field: AnyField) -> AnyField:
    """The field with ordinary arrays in place of recorded ones."""
    return from_arrays(field.domain, map(concrete, arrays_of(field)))


def _start(field: AnyField, want_metric: bool) -> Linearization:
    """Unlike `make_var`, this leaves integers as they are."""
    return Linearization(field, identity(field.domain), None, want_metric)


def _caller(op: Operator, apply: Apply) -> Callable[..., Any]:
    """Calls the `apply` that `op` has at the time, which a user may replace between products."""
    # A parent's method, reached through super(), is not the operator's own.
    recorded = op.apply if getattr(op.apply, "__wrapped__", None) is apply else None

    def call(*args: object) -> Any:
        if recorded is None or op.apply == recorded:
            return apply_alone(op, apply, args, {})
        return guarded(lambda: apply_of(op)(*args))

    return call


class _OpaqueDerivative(LinearOperator):
    """Stands for the Jacobian or the metric that an opaque call returns in each replay."""

    recordable = False

    def __init__(self, example: LinearOperator, owner: str) -> None:
        self._domain, self._target = example.domain, example.target
        self._capability, self.owner = example.capability, owner
        #: The operator from the recording. A replay finds its own under `key`.
        self.example, self.key = example, object()

    def _needs(self, mode: int) -> Needs:
        return [(self.example, mode)]

    def apply(self, x: AnyField, mode: int) -> Any:
        return self.example.apply(x, mode)


class Call(NamedTuple):
    """``apply(op, x, *rest)``, as a recording meets it."""

    op: Operator
    apply: Apply
    x: Any
    rest: tuple[Any, ...]

    @property
    def name(self) -> str:
        op = self.op
        return op.owner if type(op) is _OpaqueDerivative else type(op._known_as()).__name__

    @property
    def is_linearized(self) -> bool:
        return isinstance(self.x, Linearization)

    @property
    def situation(self) -> tuple[object, ...]:
        """Calls that agree in this give results of one kind."""
        dtypes = (array.dtype for array in arrays_of(value_of(self.x)))
        return Same(self.op), self.is_linearized and (self.x.want_metric,), *self.rest, *dtypes

    def replayer(self) -> Callable[[AnyField, Derivatives], Any]:
        """The function that makes this call on other values."""
        op, rest = self.op, self.rest
        if type(op) is _OpaqueDerivative:
            key = op.key
            return lambda field, objects: guarded(lambda: apply_of(objects[key])(field, *rest))
        callee = _caller(op, self.apply)
        if not self.is_linearized:
            return lambda field, objects: callee(field, *rest)
        want_metric = self.x.want_metric
        return lambda field, objects: callee(_start(field, want_metric))


class Recorder:
    """The interceptor under which a model is recorded. What it cannot follow becomes a call."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.fates = Fates()
        self.derivatives: Derivatives = {}
        self._seen: dict[object, Any] = {}

    def __call__(
        self, op: Operator, apply: Apply, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        recording, refusal = self._recording, None
        if op._is_traceable:
            effects_before, fates_before = len(recording.effects), len(self.fates.entries)
            try:
                result = apply(op, *args, **kwargs)
                if recording.refused is None:
                    return result
            except Exception:  # Libraries turn the refusal into errors of their own.
                if recording.refused is None:
                    raise
            refusal, recording.refused = str(recording.refused), None
            del recording.effects[effects_before:], self.fates.entries[fates_before:]
        x, *rest = *args, *kwargs.values()
        return self._untraceable(Call(op, apply, x, tuple(rest)), refusal)

    def _untraceable(self, call: Call, refusal: str | None) -> Any:
        """Deal with a call of an operator that promises nothing, or has broken its promise."""
        if type(call.op) is not _OpaqueDerivative:
            self.fates.called(call.op, refusal or "it is not marked as recordable")
        return self._opaque(call, self._real(call)[0])

    def _now(self, function: Callable[..., Any], *args: object) -> Any:
        try:
            with self._recording.paused():
                result = function(*args)
            if self._recording.refused is None:
                return result
        except Exception:
            if self._recording.refused is None:
                raise
        reason, self._recording.refused = self._recording.refused, None
        raise RecordingFailed(reason)

    def _needs_real_call(self, call: Call) -> bool:
        # Linear maps are recorded on made-up input, of which users' code should see nothing.
        # Only the kind of its output matters, so an earlier one will do.
        is_real = self._recording.stage == POSITION or call.is_linearized
        return is_real or call.situation not in self._seen

    def _real(self, call: Call, again: bool = False) -> tuple[Any, bool]:
        """A real result of the call's kind, and whether it is that for the call's own input."""
        if is_fresh := again or self._needs_real_call(call):
            x = concrete_field(value_of(call.x))
            if again:  # Code that keeps its input then shows a change.
                x = from_arrays(x.domain, (array.copy() for array in arrays_of(x)))
            self._seen[call.situation] = self._now(call.replayer(), x, self.derivatives)
        return self._seen[call.situation], is_fresh

    def _recorded(
        self, replay: Callable[[AnyField, Derivatives], AnyField], call: Call, result: AnyField
    ) -> AnyField:
        x, name = value_of(call.x), call.name
        domain, target = x.domain, result.domain

        def function(arrays: Sequence[AnyArray], objects: Derivatives) -> list[AnyArray]:
            output = replay(from_arrays(domain, arrays), objects)
            if output.domain is not target:
                raise ChangedResult(f"{name} gave a field on {output.domain}, not on {target}")
            return arrays_of(output)

        arrays = self._recording.opaque_call(function, name, arrays_of(x), arrays_of(result))
        return from_arrays(target, arrays)

    def _opaque(
        self,
        call: Call,
        real: Any,
        afterwards: Callable[[Linearization, Derivatives], None] | None = None,
    ) -> Any:
        """Record a call that gave `real`. `afterwards` sees the Linearization of each replay."""
        warn_of_host_calls(call.op)
        callee = call.replayer()
        if not call.is_linearized:
            return self._recorded(callee, call, real)
        if not isinstance(real, Linearization):
            return real  # The caller reports it.
        jac = _OpaqueDerivative(real.jac, call.name)
        metric = None if real.metric is None else _OpaqueDerivative(real.metric, call.name)
        jac_key, metric_key = jac.key, metric and metric.key
        self.derivatives |= {jac_key: real.jac, metric_key: real.metric}
        self._seen[Call(jac, call.apply, call.x.val, (jac.TIMES,)).situation] = real.val

        def replay(field: AnyField, objects: Derivatives) -> Any:
            output = callee(field, objects)
            objects |= {jac_key: output.jac, metric_key: output.metric}
            if afterwards is not None:
                afterwards(output, objects)
            return output.val

        return call.x.new(self._recorded(replay, call, real.val), jac, metric)
