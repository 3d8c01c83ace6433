"""Recording operators, and turning those that cannot be recorded into calls."""

from collections.abc import Callable, Sequence
from typing import Any

from ..algebra.interception import apply_of
from ..algebra.linear_combinations import identity
from ..algebra.linear_operator import LinearOperator
from ..algebra.linearization import Linearization
from ..algebra.operator import Operator
from ..arrays.any_array import AnyArray
from ..compiler.graph import POSITION
from ..compiler.primitives.call import ChangedResult
from ..compiler.recording import Recording, concrete
from ..fields.multi_field import AnyField, arrays_of, from_arrays
from .user_code import apply_alone, guarded

#: The Jacobians and metrics that the opaque calls of one evaluation returned.
Derivatives = dict[object, Any]
Apply = Callable[..., Any]


class RecordingFailed(Exception):
    """The model as a whole cannot be compiled. The message says why."""


def _concrete_field(field: AnyField) -> AnyField:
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

    def apply(self, x: AnyField, mode: int) -> Any:
        return self.example.apply(x, mode)


class Recorder:
    """The interceptor under which a model is recorded."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        #: Why each kind of operator stayed a call.
        self.reasons: dict[str, str] = {}
        self.derivatives: Derivatives = {}
        self._seen: dict[Any, Any] = {}

    def __call__(
        self, op: Operator, apply: Apply, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        recording = self._recording
        reason = "it is not marked as recordable"
        if op._is_traceable:
            effects_before = len(recording.effects)
            try:
                result = apply(op, *args, **kwargs)
                if recording.refused is None:
                    return result
            except Exception:  # Libraries turn the refusal into errors of their own.
                if recording.refused is None:
                    raise
            reason, recording.refused = str(recording.refused), None
            del recording.effects[effects_before:]
        name = op.owner if type(op) is _OpaqueDerivative else type(op).__name__
        self.reasons.setdefault(name, reason)
        x, *rest = list(args) + list(kwargs.values())
        if isinstance(x, Linearization):
            return self._linearised(op, apply, x, name)
        return self._applied(op, apply, x, rest, name)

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

    def _recorded(
        self,
        replay: Callable[[AnyField, Derivatives], AnyField],
        name: str,
        x: AnyField,
        result: AnyField,
    ) -> AnyField:
        domain, target = x.domain, result.domain

        def call(arrays: Sequence[AnyArray], objects: Derivatives) -> list[AnyArray]:
            output = replay(from_arrays(domain, arrays), objects)
            if output.domain is not target:
                raise ChangedResult(f"{name} gave a field on {output.domain}, not on {target}")
            return arrays_of(output)

        arrays = self._recording.opaque_call(call, name, arrays_of(x), arrays_of(result))
        return from_arrays(target, arrays)

    @staticmethod
    def _situation(op_id: int, x: AnyField, rest: Sequence[object]) -> tuple[object, ...]:
        return op_id, *rest, *(array.dtype for array in arrays_of(x))

    def _applied(
        self, op: Operator, apply: Apply, x: AnyField, rest: Sequence[object], name: str
    ) -> Any:
        key = op.key if type(op) is _OpaqueDerivative else None
        callee = _caller(op, apply) if key is None else None

        def replay(field: AnyField, objects: Derivatives) -> Any:
            if callee is not None:
                return callee(field, *rest)
            return guarded(lambda: apply_of(objects[key])(field, *rest))

        # Linear maps are recorded on made-up input, of which users' code should see nothing.
        # Only the kind of its output matters, so an earlier one will do.
        situation = self._situation(id(op), x, rest)
        if self._recording.stage == POSITION or situation not in self._seen:
            self._seen[situation] = self._now(replay, _concrete_field(x), self.derivatives), op
        return self._recorded(replay, name, x, self._seen[situation][0])

    def _linearised(self, op: Operator, apply: Apply, x: Linearization, name: str) -> Linearization:
        want_metric, callee = x.want_metric, _caller(op, apply)
        result = self._now(callee, _start(_concrete_field(x.val), want_metric))
        if not isinstance(result, Linearization):
            return result  # The caller reports it.
        jac = _OpaqueDerivative(result.jac, name)
        metric = None if result.metric is None else _OpaqueDerivative(result.metric, name)
        jac_key, metric_key = jac.key, metric and metric.key
        self.derivatives |= {jac_key: result.jac, metric_key: result.metric}
        self._seen[self._situation(id(jac), x.val, [jac.TIMES])] = result.val, jac

        def replay(field: AnyField, objects: Derivatives) -> Any:
            output = callee(_start(field, want_metric))
            objects |= {jac_key: output.jac, metric_key: output.metric}
            return output.val

        return x.new(self._recorded(replay, name, x.val, result.val), jac, metric)
