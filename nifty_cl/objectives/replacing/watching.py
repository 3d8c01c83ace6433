"""Whether calling an operator does more than give its result."""

import random as python_random
import types
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

import numpy as np

from ...algebra.operator import Operator
from ...base import random
from ...base.origin import is_built_in
from .state import (
    SETS_STATE,
    Marks,
    SharedState,
    counters_between,
    largest_array,
    mark_of,
    state_of_legacy,
)

_DEPTH, _MOST_ITEMS = 4, 256
_GENERATORS = (np.random.Generator, np.random.RandomState, python_random.Random)
_SHARED = (type, types.ModuleType, types.FunctionType)

DRAWS = "it draws random numbers"


class Unsuitable(Exception):
    """An operator cannot be replaced in some way. The message continues "because ..."."""


def random_state() -> tuple[object, ...]:
    """That of the library's current stream, and of NumPy's and Python's global ones."""
    legacy = state_of_legacy(np.random.get_state())
    return mark_of(random.current_rng(), 0), legacy, python_random.getstate()


@contextmanager
def without_draws() -> Iterator[None]:
    """Keep a block off the user's random streams, and raise `Unsuitable` if it tried them."""
    numpy_state = np.random.get_state()
    with random.PrivateContext(0):
        before = random_state()
        try:
            yield
        finally:
            if (after := random_state())[1:] != before[1:]:
                np.random.set_state(numpy_state)
                python_random.setstate(before[2])  # type: ignore[arg-type]
    if after != before:
        raise Unsuitable(DRAWS)


class Watch:
    """What some operators' attributes hold, down to a few levels, and their generators."""

    def __init__(self) -> None:
        self._before: dict[int, tuple[Operator, dict[Hashable, object]]] = {}
        self._generators: list[tuple[object, object]] = []
        self._shared: list[tuple[SharedState, Marks]] = []
        self._opted_out: Operator | None = None

    def take_in(self, op: Operator) -> None:
        """Watch an operator from now on."""
        if op.recordable is False and not op._is_pure_call:
            self._opted_out = op
        elif id(op) not in self._before:
            self._before[id(op)] = op, _snapshot(op)
            self._shared.append((state := SharedState(op), state.marks()))
            found = (item for item in state.objects.values() if isinstance(item, _GENERATORS))
            self._generators += [(item, mark_of(item, 0)) for item in found]

    def require_unchanged(self) -> bool:
        """Raise `Unsuitable` for a change. Return whether gaps were filled, as in a cache."""
        if self._opted_out is not None:
            name = type(self._opted_out._known_as()).__name__
            raise Unsuitable(f"it uses {name}, which must be called as it is")
        if any(mark_of(generator, 0) != state for generator, state in self._generators):
            raise Unsuitable(DRAWS)
        has_grown = False
        for op, before in list(self._before.values()):
            after = _snapshot(op)
            for path, mark in before.items():
                if after.get(path) != mark:
                    owner = type(op).__name__
                    raise Unsuitable(f"it changes {owner}.{path[0]} in a call")  # type: ignore[index]
            has_grown |= len(after) > len(before)
            self._before[id(op)] = op, after
        for k, (state, earlier) in enumerate(self._shared):
            self._shared[k] = state, (now := state.marks())
            if counters_between(earlier, now) is None:
                raise Unsuitable(SETS_STATE)
            has_grown |= any(not isinstance(key[1], int) for key in now.keys() - earlier.keys())
        return has_grown


def _parts(item: object) -> dict[Hashable, object]:
    if isinstance(item, list | tuple | dict):
        if len(item) > _MOST_ITEMS:
            return {}
        return dict(item) if isinstance(item, dict) else dict(enumerate(item))
    if isinstance(item, _SHARED) or is_built_in(type(item)):
        return {}
    return dict(getattr(item, "__dict__", {}))


def _snapshot(op: Operator) -> dict[Hashable, object]:
    largest, marks = largest_array(op), dict[Hashable, object]()
    level: list[tuple[tuple[Hashable, ...], object]] = [((k,), v) for k, v in vars(op).items()]
    seen = {id(op)}
    for _ in range(_DEPTH):
        level = [(path, item) for path, item in level if item is not None]
        marks.update((path, mark_of(item, largest)) for path, item in level)
        fresh = {id(item): (path, item) for path, item in level if id(item) not in seen}
        seen.update(fresh)
        level = [((*path, k), v) for path, item in fresh.values() for k, v in _parts(item).items()]
    return marks
