"""Arrays that compute as usual, and also write what is done to them into a graph."""

import functools
import inspect
import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..arrays import arguments, dispatch
from ..arrays.any_array import AnyArray, wrap
from ..backends import array_methods
from ..backends.protocol import Backend, Raw
from ..base.dtypes import weak
from .graph import POSITION, Computation, Entry, Graph, Node, Spec, Value, c_strides
from .primitive import RECORDING_RULES, NoRule, Primitive
from .primitives.call import ArrayFunction, Callee, called
from .primitives.leaves import new_input
from .primitives.operands import constant

_MOST_NODES = 100_000  # Compiling more takes longer than most runs.
# A replay would usually meet another shape. Rarer functions of this kind are found out by a replay.
_SHAPED_BY_VALUES = frozenset(
    {np.nonzero, np.flatnonzero, np.argwhere, np.unique, np.bincount, np.compress, np.extract}
)
# Calls of these can be dropped if nothing uses their values. Others may have told a shape.
_SHAPED_BY_SHAPES = frozenset(
    {np.min, np.sum, np.prod, np.mean, np.einsum, np.tensordot, np.dot, np.vdot, np.take}
    | {np.clip, np.where, np.concatenate, np.stack, np.pad, np.roll, *array_methods.ALL}
)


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
        if self.recording.lets_go():
            return self.concrete.val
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


class _Blank(NamedTuple):
    """All that is known of an array without values."""

    shape: tuple[int, ...]
    dtype: np.dtype
    ndim: int
    size: int


def replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    """Nested lists, tuples and dicts, with `replace` applied to all else in them."""
    if type(value) in (list, tuple):
        return type(value)(replaced(item, replace) for item in value)
    if type(value) is dict:
        return {key: replaced(item, replace) for key, item in value.items()}
    return replace(value)


def concrete(value: Any) -> Any:
    """The ordinary array behind a recorded one; anything else as it is."""
    return value.concrete if type(value) is RecordedArray else value


def _takes_any_arrays(function: Callable[..., Any]) -> bool:
    is_marked = inspect.isfunction(function) and hasattr(function, "__wrapped__")
    return is_marked or isinstance(function, Primitive)


def _reason_to_refuse(
    function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> str | None:
    if isinstance(function, Primitive):
        return None
    if dispatch.written_by(function, args, kwargs):
        return "it writes into an array"
    masks = dispatch.leaves(args[1:], []) if function is array_methods.getitem else []
    if (
        function in _SHAPED_BY_VALUES
        or (function is np.where and len(args) == 1)
        or any(type(mask) is RecordedArray and mask.dtype == bool for mask in masks)
    ):
        return "it makes an array whose shape depends on values"
    # In a replay all arrays are in C order, whatever views they were here.
    orders = (arg for arg in (*args, *kwargs.values()) if isinstance(arg, str))
    if function in (np.ravel, np.reshape) and any(order.upper() in "KA" for order in orders):
        return "it depends on the order of an array in memory"
    return None


def _plain_call(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    if _takes_any_arrays(function):
        return function(*args, **kwargs)
    first = dispatch.leaves((args, tuple(kwargs.values())), [])[0]
    return first._execute(function, args, kwargs)


def _arrays_in(result: Any) -> list[AnyArray]:
    results = result if isinstance(result, list | tuple) else [result]
    if not all(isinstance(item, AnyArray | np.generic) for item in results):
        return []
    return [AnyArray(item) for item in results]


_signature = functools.cache(inspect.signature)
#: Takes the place of `Recording.execute`.
Observer = Callable[[Callable[..., Any], Any, dict[str, Any]], Any]


class Recording:
    """The graph of one function on one device, while it is being recorded."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.graph, self.stage = backend, Graph(), POSITION
        #: The calls that each replay must make, used or not.
        self.effects: list[Node] = []
        #: What each opaque call gave.
        self.opaque: dict[Callee, Sequence[AnyArray]] = {}
        self._thread = threading.get_ident()
        #: Set by `refusal`, in case users' code swallows the exception.
        self.refused: str | None = None
        self._paused = False
        #: Whether users' code has stored an array. It becomes an ordinary one afterwards.
        self.has_escaped = self._is_closed = False
        #: How many calls had no rule.
        self.library_calls = 0
        self._observer: Observer | None = None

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

    @contextmanager
    def observed(self, observer: Observer | None) -> Iterator[None]:
        """Hand each NumPy call in a block to `observer`."""
        before, self._observer = self._observer, observer
        try:
            yield
        finally:
            self._observer = before

    def close(self) -> None:
        """Refuse the recorded arrays that someone has kept against a promise."""
        self._paused = self._is_closed = True

    def lets_go(self) -> bool:
        """Whether recorded arrays act as ordinary ones for the caller."""
        if self._is_closed:
            return self.has_escaped
        if threading.get_ident() == self._thread:
            return False
        # An error in a user's thread could leave the operator waiting for ever.
        self.refusal("it works in threads of its own")
        return True

    def computation(self, entries: Sequence[Entry]) -> Computation:
        """What was recorded, with these ways into it."""
        return Computation(self.graph, entries, self.effects)

    def _recorded(self, array: AnyArray, value: Value) -> AnyArray:
        if array.size == 0:
            return array
        recorded = object.__new__(RecordedArray)
        recorded._backend, recorded._locked, recorded._aliased = self.backend, True, False
        recorded.concrete, recorded.recording, recorded.value = array, self, value
        return recorded

    def renamed(self, array: AnyArray) -> AnyArray:
        """A new recorded array with the values of any array."""
        if type(array) is RecordedArray:
            return self._recorded(array.concrete, self.value_of(array))
        if array.size:
            array = array.at(self.backend)
            return self._recorded(array, self.value_of(array))
        return array

    def blank(self, spec: Spec) -> AnyArray:
        """An array without values, which only an observer can work on."""
        if not (size := math.prod(spec.shape)):
            return wrap(self.backend.empty(*spec), self.backend)
        return self._recorded(_Blank(*spec, len(spec.shape), size), None)  # type: ignore[arg-type]

    def input(self, array: AnyArray) -> tuple[AnyArray, Node]:
        """Declare a real, contiguous input of the current stage."""
        node = new_input(self.graph, Spec.of(array), self.stage)
        return self._recorded(array, node), node

    def value_of(self, item: Any) -> Any:
        """The Value of an array. NumPy's numbers keep their dtype, and other things pass."""
        if type(item) is RecordedArray:
            if item.recording is not self:
                raise self.refusal("it kept an array from another recording")
            return item.value
        if isinstance(item, AnyArray | np.ndarray):
            return constant(self.graph, AnyArray(item))
        return item

    def execute(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Do one NumPy call, and record it."""
        if self.lets_go():
            return _plain_call(function, *replaced((args, kwargs), concrete))
        if self._paused:
            raise self.refusal("an opaque call uses an array of the recording")
        if self._observer is not None:
            return self._observer(function, args, kwargs)
        if len(self.graph.nodes) > _MOST_NODES:
            raise TooLong(f"its graph has more than {_MOST_NODES} nodes")
        if reason := _reason_to_refuse(function, args, kwargs):
            raise self.refusal(reason)
        result = _plain_call(function, *replaced((args, kwargs), concrete))
        arrays = _arrays_in(result)
        if not arrays:
            raise self.refusal(f"it reads values with {function.__name__}")
        if any(array.backend is not self.backend for array in arrays):
            raise self.refusal("it moves an array to another device")
        if isinstance(function, Primitive):
            node = self.graph.add(function, map(self.value_of, args), kwargs["params"])
            return self._recorded(arrays[0], node)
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
        if (rule := RECORDING_RULES.get(function)) is None or not results[0].size:
            raise NoRule
        if isinstance(function, np.ufunc) and not kwargs:
            operands = (
                AnyArray(a) if isinstance(a, np.generic | list | tuple | range) else a for a in args
            )
            return rule(self.graph, out, *map(self.value_of, operands))
        try:
            _signature(rule).bind(self.graph, out, *args, **kwargs)
        except TypeError:
            raise NoRule from None
        args, kwargs = replaced((args, kwargs), lambda item: self.value_of(weak(item)))
        return rule(self.graph, out, *args, **kwargs)

    def _library_call(
        self, function: Any, args: Any, kwargs: Any, results: list[AnyArray]
    ) -> list[Value]:
        inputs: list[Value] = []
        self.library_calls += 1

        def slot(item: Any) -> Any:
            if type(item) is RecordedArray:
                inputs.append(self.value_of(item))
                return RecordedArray
            if isinstance(item, AnyArray | np.ndarray):
                array = AnyArray(item).at(self.backend)
                return array if array.readonly else array.copy()
            return item

        template = replaced((args, kwargs), slot)

        def replay(arrays: list[AnyArray], _: Any) -> list[AnyArray]:
            counter = itertools.count()
            filled = replaced(
                template, lambda x: arrays[next(counter)] if x is RecordedArray else x
            )
            return _arrays_in(_plain_call(function, *filled))

        specs = [*map(Spec.of, inputs)], [*map(Spec.of, results)]
        call, values = called(self.graph, Callee(replay, function.__name__, *specs), inputs)
        is_ufunc = isinstance(getattr(function, "__self__", function), np.ufunc)
        is_known = function in _SHAPED_BY_SHAPES or function in RECORDING_RULES
        if not (is_ufunc or is_known or _takes_any_arrays(function)):
            self.effects.append(call)
        return values

    def opaque_call(
        self,
        function: ArrayFunction,
        label: str,
        inputs: Sequence[AnyArray],
        results: Sequence[AnyArray],
        stage: int | None = None,
    ) -> list[AnyArray]:
        """Record that `function` turned `inputs` into `results`, and must do so in each replay."""
        specs = [*map(Spec.of, inputs)], [*map(Spec.of, results)]
        callee = Callee(function, label, *specs, stage or self.stage)
        call, outputs = called(self.graph, callee, [*map(self.value_of, inputs)])
        self.effects.append(call)
        self.opaque[callee] = results
        return [self._recorded(r.at(self.backend), value) for r, value in zip(results, outputs)]

    def watcher(self, function: ArrayFunction, label: str, inputs: Sequence[AnyArray]) -> None:
        """Show `inputs` to a function in each replay. It must not keep them, and returns none."""
        callee = Callee(function, label, [*map(Spec.of, inputs)], [])
        call, _ = called(self.graph, callee, [*map(self.value_of, inputs)])
        if call.stage == self.stage:
            self.effects.append(call)
