"""Arrays that compute as usual, and also write what is done to them into a graph."""

import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..arrays import arguments, dispatch
from ..arrays.any_array import AnyArray
from ..backends import array_methods
from ..backends.protocol import Backend, Raw
from ..base.dtypes import weak
from .array_rules import ArrayRules
from .calls import Function, FunctionCall, OpaqueCall, Spec
from .graph import BASE, Node, Value, c_strides
from .pointwise_rules import NoRule, ufunc_value
from .simplify import SimplifyingGraph

_MOST_NODES = 30_000  # Compiling more takes longer than most runs.
_SHAPED_BY_VALUES = (np.nonzero, np.flatnonzero, np.argwhere, np.unique, np.bincount, np.compress)


class Unrecordable(Exception):
    """Code did something that a replay could not repeat. The message says what."""


class TooLong(Exception):
    """The recording as a whole is not worth compiling."""


class RecordedArray(AnyArray):
    """An array in a recording. Its numbers are there, but reading them ends the recording."""

    __slots__ = ("concrete", "recording", "value")
    concrete: AnyArray
    recording: "Recording"
    value: Value

    @property
    def _raw(self) -> Raw:
        raise self.recording.refusal("it reads the values of an array")

    shape = property(lambda self: self.concrete.shape)
    dtype = property(lambda self: self.concrete.dtype)
    ndim = property(lambda self: self.concrete.ndim)
    size = property(lambda self: self.concrete.size)
    readonly = property(lambda self: True)
    strides = property(lambda self: tuple(n * self.itemsize for n in c_strides(self.shape)))

    def lock(self) -> "RecordedArray":
        return self

    def __repr__(self) -> str:
        return f"RecordedArray(shape={self.shape}, dtype={self.dtype})"

    def _execute(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        return self.recording.execute(function, args, kwargs)


def _replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_replaced(item, replace) for item in value)
    if type(value) is dict:
        return {key: _replaced(item, replace) for key, item in value.items()}
    return replace(value)


def concrete(value: Any) -> Any:
    """The ordinary array behind a recorded one; anything else as it is."""
    return value.concrete if type(value) is RecordedArray else value


def _plain_call(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    if getattr(function, "__wrapped__", None) and inspect.isfunction(function):
        return function(*args, **kwargs)  # A primitive, which takes AnyArrays.
    first = dispatch.leaves((args, tuple(kwargs.values())), [])[0]
    return first._execute(function, args, kwargs)


def _arrays_in(result: Any) -> list[AnyArray]:
    results = result if isinstance(result, list | tuple) else [result]
    if not all(isinstance(item, AnyArray | np.generic) for item in results):
        return []
    return [AnyArray(item) for item in results]


class Recording:
    """The graph of one function on one device, while it is being recorded."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.graph = backend, SimplifyingGraph(backend)
        self._rules = ArrayRules(self.graph).table
        self.stage = BASE
        #: The opaque calls so far, and what each gave.
        self.opaque: dict[OpaqueCall, Sequence[AnyArray]] = {}
        #: Set by `refusal`, in case users' code swallows the exception.
        self.refused: str | None = None
        self._paused = False

    def refusal(self, reason: str) -> Unrecordable:
        self.refused = reason
        return Unrecordable(reason)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Refuse any use of recorded arrays, whose work would be lost to the replay."""
        before, self._paused = self._paused, True
        try:
            yield
        finally:
            self._paused = before

    def close(self) -> None:
        """Refuse the recorded arrays that someone has kept."""
        self._paused = True
        self._rules.clear()  # Its methods form a cycle, which would hold the graph's constants.

    def _recorded(self, array: AnyArray, value: Value) -> AnyArray:
        if array.size == 0:
            return array
        recorded = object.__new__(RecordedArray)
        recorded._backend, recorded._locked, recorded._aliased = self.backend, True, False
        recorded.concrete, recorded.recording, recorded.value = array, self, value
        return recorded

    def input(self, array: AnyArray) -> tuple[AnyArray, Node]:
        """Declare a real, contiguous input of the current stage."""
        node = self.graph.append(Node("input", (), None, array.shape, array.dtype), self.stage)
        return self._recorded(array, node), node

    def value_of(self, item: Any) -> Any:
        """The Value of an array. NumPy's numbers keep their dtype, and other things pass."""
        if type(item) is RecordedArray:
            if item.recording is not self:
                raise self.refusal("it kept an array from another recording")
            return item.value
        if isinstance(item, AnyArray | np.ndarray):
            return self.graph.constant(AnyArray(item))
        return item

    def execute(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Do one NumPy call, and record it."""
        if self._paused:
            raise self.refusal("an opaque call uses an array of the recording")
        if len(self.graph.nodes) > _MOST_NODES:
            raise TooLong(f"it has more than {_MOST_NODES} array operations")
        if dispatch.written_by(function, args, kwargs):
            raise self.refusal("it writes into an array")
        masks = dispatch.leaves(args[1:], []) if function is array_methods.getitem else []
        if (
            function in _SHAPED_BY_VALUES
            or (function is np.where and len(args) == 1)
            or any(type(mask) is RecordedArray and mask.dtype == bool for mask in masks)
        ):
            raise self.refusal("it makes an array whose shape depends on values")
        result = _plain_call(function, *_replaced((args, kwargs), concrete))
        arrays = _arrays_in(result)
        if not arrays:
            raise self.refusal(f"it reads values with {function.__name__}")
        if any(array.backend is not self.backend for array in arrays):
            raise self.refusal("it moves an array to another device")
        if not any(array.size for array in arrays):
            return result
        args, kwargs = arguments.with_plain_settings(function, args, kwargs)
        try:
            values = [self._by_rule(function, args, kwargs, arrays)]
        except NoRule:
            values = self._library_call(function, args, kwargs, arrays)
        recorded = list(map(self._recorded, arrays, values))
        if isinstance(result, list | tuple):
            return getattr(result, "_make", type(result))(recorded)
        return recorded[0]

    def _by_rule(self, function: Any, args: Any, kwargs: Any, results: list[AnyArray]) -> Value:
        out = Spec.of(results[0])
        if isinstance(function, np.ufunc) and not kwargs and len(results) == 1:
            operands = [
                AnyArray(a) if isinstance(a, np.generic | list | tuple | range) else a for a in args
            ]
            return ufunc_value(self.graph, function, [*map(self.value_of, operands)], out)
        if (rule := self._rules.get(function)) is None:
            raise NoRule
        try:
            inspect.signature(rule).bind(out, *args, **kwargs)
        except TypeError:
            raise NoRule from None
        args, kwargs = _replaced((args, kwargs), lambda item: self.value_of(weak(item)))
        return rule(out, *args, **kwargs)

    def _library_call(
        self, function: Any, args: Any, kwargs: Any, results: list[AnyArray]
    ) -> list[Value]:
        inputs: list[Value] = []

        def slot(item: Any) -> Any:
            if type(item) is RecordedArray:
                inputs.append(self.value_of(item))
                return RecordedArray
            if isinstance(item, AnyArray | np.ndarray):
                array = AnyArray(item).at(self.backend)
                return array if array.readonly else array.copy()
            return item

        template = _replaced((args, kwargs), slot)

        def replay(arrays: list[AnyArray], _: Any) -> list[AnyArray]:
            counter = itertools.count()
            filled = _replaced(
                template, lambda x: arrays[next(counter)] if x is RecordedArray else x
            )
            return _arrays_in(_plain_call(function, *filled))

        call = FunctionCall(self.backend, replay, function.__name__)
        return call.recorded_in(self.graph, inputs, [*map(Spec.of, results)])

    def opaque_call(
        self,
        function: Function,
        label: str,
        inputs: Sequence[AnyArray],
        results: Sequence[AnyArray],
    ) -> list[AnyArray]:
        """Record that `function` turned `inputs` into `results`, and must do so in each replay."""
        call = OpaqueCall(self.backend, function, label)
        values = [self.value_of(array) for array in inputs]
        outputs = call.recorded_in(self.graph, values, [*map(Spec.of, results)], stage=self.stage)
        self.opaque[call] = results
        return [self._recorded(r.at(self.backend), value) for r, value in zip(results, outputs)]
