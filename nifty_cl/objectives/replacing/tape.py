"""The steps that a user's code took in a recording, to see later whether it still takes them.

Such code reads no values, so it can run again on arrays that have none. That costs no arithmetic,
and shows any change of its state, also one that would matter only at some other position.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from ...algebra.constants import value_of
from ...algebra.energy_sum import energies_are_wide, wide_energies
from ...algebra.interception import Interceptor, apply_of, intercepted_call
from ...algebra.linear_combinations import identity
from ...algebra.linear_operator import LinearOperator
from ...algebra.linearization import Linearization
from ...algebra.operator import Operator, is_identity, is_operator
from ...arrays.any_array import AnyArray
from ...arrays.constant import DeviceConstant
from ...arrays.indexing import IndexMap, SparseMatrix
from ...backends.protocol import Backend
from ...base.notes import Same
from ...compiler.graph import Spec
from ...compiler.recording import RecordedArray, Recording, replaced
from ...domains.multi_domain import AnyDomain
from ...fields.multi_field import AnyField, arrays_of, from_arrays
from .state import SETS_STATE, SharedState, counters_between
from .watching import without_draws

_MOST_STEPS = 2000
_ARITHMETIC = (np.add, np.subtract, np.multiply, np.divide)

Result = AnyField | Linearization
#: Gives the recorded array that stands for the constant with this number, and this first value.
Fetch = Callable[[int, AnyArray], AnyArray]


class Differs(Exception):
    """The code took another step than the tape holds."""


class Derivative(LinearOperator):
    """A Jacobian or a metric whose products are made by `function`."""

    def __init__(self, like: "_Map", function: Callable[[AnyField, int], AnyField]) -> None:
        self._domain, self._target, self._capability = like
        self._function = function

    def apply(self, x: AnyField, mode: int) -> AnyField:
        self._check_input(x, mode)
        return self._function(x, mode)


class _Map(NamedTuple):
    domain: AnyDomain
    target: AnyDomain
    capability: int


def map_of(op: LinearOperator) -> _Map:
    """What a `Derivative` needs to know of the operator that it stands for."""
    return _Map(op.domain, op.target, op.capability)


class _Kind(NamedTuple):
    """A field or a Linearization, without its values."""

    domain: AnyDomain
    specs: Sequence[Spec]
    maps: dict[str, _Map]
    want_metric: bool

    @staticmethod
    def of(x: Result) -> "_Kind":
        maps = {name: map_of(op) for name, op in derivatives_of(x).items()}
        field = value_of(x)
        specs = [*map(Spec.of, arrays_of(field))]
        return _Kind(field.domain, specs, maps, bool(maps and x.want_metric))


def derivatives_of(x: Result) -> dict[str, LinearOperator]:
    """The Jacobian and the metric, as far as there are any."""
    both = {"jac": x.jac, "metric": x.metric} if isinstance(x, Linearization) else {}
    return {name: op for name, op in both.items() if op is not None}


def _arrays(x: Result) -> list[AnyArray]:
    return arrays_of(value_of(x))


class _Symbol(NamedTuple):
    """An array that an earlier step gave."""

    part: int
    number: int


class _Slot(NamedTuple):
    """A constant that may be another one each time."""

    number: int
    spec: Spec


class _Part(NamedTuple):
    """One call: of the operator itself if `name` is None, else of a derivative in its result."""

    name: str | None
    x: _Kind
    rest: Sequence[object]
    is_wide: bool
    #: What each step did, and the kind of its result.
    steps: list[tuple[object, Any]]


def _same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if isinstance(a, AnyArray | np.ndarray) and isinstance(b, AnyArray | np.ndarray):
        return Spec.of(a) == Spec.of(b) and bool(np.all((a == b) | ((a != a) & (b != b))))
    if type(a) is not type(b):
        return False
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, IndexMap | SparseMatrix | DeviceConstant):
        return _same(a.__getstate__(), b.__getstate__())
    return repr(a) == repr(b) if isinstance(a, float | complex | np.generic) else bool(a == b)


def _kept(item: object) -> object:
    """A constant as it is now."""
    if isinstance(item, AnyArray):
        return item if item.readonly and not item._aliased else item.copy()
    return np.array(item) if isinstance(item, np.ndarray) else item


class Tape:
    """The steps of an operator and of its derivatives.

    A call of another operator that `op` holds is a single step. With `has_slots`, floating and
    boolean constants may differ from one run to the next.
    """

    def __init__(self, op: Operator, backend: Backend, has_slots: bool) -> None:
        self.state, self.backend, self.has_slots = SharedState(op), backend, has_slots
        found = self.state.objects.items()
        self.operators = {key: own for key, own in found if is_operator(own) and own is not op}
        self.state.objects = {}
        #: Whether one of those may read what the code assigns.
        self.has_readers = not all(own._is_stateless for own in self.operators.values())
        self.parts: list[_Part] = []

    def reread(self, subject: Operator | Linearization) -> list[AnyArray]:
        """Run an operator again, or the derivatives of a result. Return what fills the slots.

        Any error means that the tape does not hold.
        """
        reader = _Reader(self)
        result: Any = subject
        for part in self.parts:
            op = derivatives_of(result)[part.name] if part.name else result
            with wide_energies() if part.is_wide else nullcontext():
                output = reader.run(part, op, reader.blanks(part.x.specs))
            result = result if part.name else output
        return reader.constants


class _Pass:
    """What writing a tape and reading it have in common."""

    def __init__(self, tape: Tape, recording: Recording) -> None:
        self._tape, self._recording = tape, recording
        self._symbols: dict[int, tuple[AnyArray, _Symbol]] = {}
        #: What fills each slot.
        self.constants: list[AnyArray] = []
        self._slots: dict[int, tuple[object, _Slot]] = {}
        self._part_number = -1
        # A Jacobian is read for each sample, so it is spared the look where nobody could tell.
        self._is_watched = tape.has_readers or not tape.has_slots

    def _step(self, what: object, work: Callable[[], Any]) -> Any:
        """Note or compare a step. `work` gives its result: kind, arrays and derivatives."""
        raise NotImplementedError(f"{type(self).__name__} must define _step")

    def _named(self, arrays: Sequence[AnyArray]) -> list[AnyArray]:
        """New objects, so that an array which passes a step unchanged has two names."""
        named = [self._recording.renamed(array) for array in arrays]
        for array in named:
            self._symbols[id(array)] = array, _Symbol(self._part_number, self._count)
            self._count += 1
        return named

    def _slot(self, array: AnyArray | np.ndarray) -> _Slot:
        _, slot = self._slots.get(id(array), (None, None))
        is_fixed = isinstance(array, AnyArray) and _kept(array) is array
        if slot is None or not (is_fixed or _same(self.constants[slot.number], array)):
            slot = _Slot(len(self.constants), Spec.of(array))
            self._slots[id(array)] = array, slot
            self.constants.append(AnyArray(_kept(array)))
        return slot

    def _token(self, item: Any) -> object:
        if type(item) is RecordedArray:
            if id(item) not in self._symbols:
                raise self._recording.refusal("it keeps an array from another call")
            return self._symbols[id(item)][1]
        is_array = type(item) in (AnyArray, np.ndarray)
        if is_array and self._tape.has_slots and item.size and item.dtype.char in "?fdFD":
            return self._slot(item)
        return item

    def _tokens(self, function: object, args: Any, kwargs: dict[str, Any]) -> Any:
        if self._tape.has_slots and function in _ARITHMETIC and not kwargs:
            dtypes = [a.dtype for a in args if isinstance(a, AnyArray) and a.dtype.kind in "fc"]
            args = [
                np.asarray(a, np.result_type(a, *(d.char.lower() for d in dtypes)))
                if dtypes and isinstance(a, int | float | complex | np.number)
                else a
                for a in args
            ]
        return replaced((tuple(args), kwargs), self._token)

    def _built(self, kind: _Kind, arrays: Sequence[AnyArray], maps: dict[str, Any]) -> Result:
        field = from_arrays(kind.domain, arrays)
        if not kind.maps:
            return field
        return Linearization(field, maps["jac"], maps.get("metric"), kind.want_metric)

    def _whole(self, who: object, x: Result, rest: Sequence[object], call: Any) -> Result:
        """A call of an operator as one step. `call` takes the input, and is None in a reader."""
        if x.jac is not None and not (is_identity(x.jac) and x.metric is None):
            raise self._recording.refusal("it passes a Jacobian to the apply of an operator")
        kind, tokens = _Kind.of(x), [*map(self._token, _arrays(x))]

        def work() -> Any:
            given = self._built(kind, self._filled(tokens, _arrays(x)), {"jac": x.jac})
            result = self._unobserved(call, given, *rest)
            return _Kind.of(result), _arrays(result), derivatives_of(result)

        counters = self._counters() if self._tape.has_readers else None
        made, arrays, inner = self._step((who, kind, tokens, tuple(rest), counters), work)
        if self._tape.has_readers:
            self._marks = self._tape.state.marks()
        origin = self._part_number, self._steps

        def derivative(name: str) -> Derivative:
            def product(y: AnyField, mode: int) -> Any:
                return self._whole((origin, name), y, [mode], inner and apply_of(inner[name]))

            return Derivative(made.maps[name], product)

        return self._built(made, self._named(arrays), {n: derivative(n) for n in made.maps})

    def _counters(self) -> set[Hashable]:
        """What the code has counted up since the last look. It may assign nothing else.

        They are part of a step, since a number that does not rise in each run is no counter.
        """
        if (counters := counters_between(self._marks, self._tape.state.marks())) is None:
            raise self._recording.refusal(SETS_STATE)
        return counters

    def _filled(self, tokens: Any, originals: Any) -> Any:
        return originals

    def _unobserved(self, function: Callable[..., Any], *args: object) -> Any:
        return function(*args)

    def _intercept(
        self, op: Operator, apply: Callable[..., Any], args: Any, kwargs: dict[str, Any]
    ) -> Any:
        if self._tape.operators.get(id(op)) is op:
            given = [*args, *kwargs.values()]
            return self._whole(Same(op), given[0], given[1:], apply_of(op))
        if op.recordable is False:
            raise self._recording.refusal(f"it makes a new {type(op).__name__} in each call")
        return apply(op, *args, **kwargs)

    def _observe(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        tokens = self._tokens(function, args, kwargs)

        def work() -> Any:
            filled = self._filled(tokens, (tuple(args), kwargs))
            result = self._unobserved(self._recording.execute, function, *filled)
            arrays = list(result) if isinstance(result, list | tuple) else [result]
            maker = getattr(result, "_make", type(result)) if arrays[0] is not result else None
            return (maker, [*map(Spec.of, arrays)]), arrays, None

        (maker, _), arrays, _ = self._step((function, tokens), work)
        return maker(self._named(arrays)) if maker else self._named(arrays)[0]

    def run(self, part: _Part, op: Operator, arrays: Sequence[AnyArray]) -> Result:
        """Apply `op` to arrays of the part's kind, and write or read the part's steps."""
        self._part, self._count, self._steps = part, 0, 0
        self._part_number += 1
        self._marks = self._tape.state.marks() if self._is_watched else {}
        x = self._built(part.x, self._named(arrays), {"jac": identity(part.x.domain)})
        with self._recording.observed(self._observe):
            result = intercepted_call(self._intercept, apply_of(op), x, *part.rest)
            if self._recording.refused is not None:  # The code has swallowed the refusal.
                raise self._recording.refusal(self._recording.refused)
            # What it returns is the last step, so that slots in it are filled too.
            return self._returned(result)

    def _returned(self, result: Result) -> Result:
        kind, tokens = _Kind.of(result), [*map(self._token, _arrays(result))]
        counters = self._counters() if self._is_watched else None
        _, arrays, _ = self._step(
            (kind, tokens, counters), lambda: (kind, self._filled(tokens, _arrays(result)), None)
        )
        return self._built(kind, arrays, derivatives_of(result))


class _Reader(_Pass):
    def __init__(self, tape: Tape) -> None:
        super().__init__(tape, Recording(tape.backend))

    def blanks(self, specs: Sequence[Spec]) -> list[AnyArray]:
        return [*map(self._recording.blank, specs)]

    def _step(self, what: object, work: Callable[[], Any]) -> Any:
        steps, self._steps = self._part.steps, self._steps + 1
        if self._steps > len(steps) or not _same(steps[self._steps - 1][0], what):
            self._recording.refused = "it takes other steps"
            raise Differs(self._recording.refused)
        kind = steps[self._steps - 1][1]
        return kind, self.blanks(kind[1]), None


class Writer(_Pass):
    """Runs code in a recording, and writes its steps on a tape.

    `recorder` records the operators that are single steps, and `fetch` brings in the slots.
    """

    def __init__(
        self, tape: Tape, recording: Recording, recorder: Interceptor, fetch: Fetch | None = None
    ) -> None:
        super().__init__(tape, recording)
        self._recorder, self._fetch = recorder, fetch
        self._fetched: list[AnyArray] = []
        #: Whether a step had no rule, and so stays a call of NumPy or CuPy.
        self.calls_library = False

    def _unobserved(self, function: Callable[..., Any], *args: object) -> Any:
        with self._recording.observed(None):
            return intercepted_call(self._recorder, function, *args)

    def _observe(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        before = self._recording.library_calls
        result = super()._observe(function, args, kwargs)
        self.calls_library |= self._recording.library_calls > before
        return result

    def _filled(self, tokens: Any, originals: Any) -> Any:
        """The `originals`, with a recorded array wherever `tokens` have a slot."""
        if type(tokens) is _Slot:
            assert self._fetch is not None
            for number in range(len(self._fetched), tokens.number + 1):
                self._fetched.append(self._fetch(number, self.constants[number]))
            return self._fetched[tokens.number]
        if type(tokens) in (list, tuple):
            return type(tokens)(map(self._filled, tokens, originals))
        if type(tokens) is dict:
            return {key: self._filled(tokens[key], value) for key, value in originals.items()}
        return originals

    def _step(self, what: object, work: Callable[[], Any]) -> Any:
        if (steps := self._steps + 1) > _MOST_STEPS:
            raise self._recording.refusal(f"it takes more than {_MOST_STEPS} steps")
        result = work()
        self._part.steps.append((replaced(what, _kept), result[0]))
        self._steps = steps
        return result

    def write(
        self,
        name: str | None,
        op: Operator,
        x: Result,
        rest: Sequence[object],
        check: Callable[[], object] = bool,
    ) -> Result:
        """Record ``op.apply(x, *rest)`` as a new part.

        If that raises, or `check` afterwards, the tape stays as it was.
        """
        part = _Part(name, _Kind.of(x), tuple(rest), energies_are_wide(), [])
        known = len(self.constants)
        try:
            with without_draws():
                result = self.run(part, op, _arrays(x))
            check()
        except Exception:
            del self.constants[known:], self._fetched[known:]
            self._slots = {key: own for key, own in self._slots.items() if own[1].number < known}
            self._part_number -= 1
            raise
        self._tape.parts.append(part)
        return result
