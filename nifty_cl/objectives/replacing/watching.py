"""Whether calling an operator does more than give its result."""

import itertools
import random as python_random
import types
import zlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...algebra.naming import users_functions
from ...algebra.operator import Operator
from ...arrays.any_array import AnyArray
from ...backends.host import HOST
from ...base import random
from ...base.notes import Same
from ...base.origin import is_built_in, is_users_file
from ..references import reachable

_DEPTH, _MOST_ITEMS = 4, 256
_VALUES = (str, bytes, int, float, complex, np.generic)
_GENERATORS = (np.random.Generator, np.random.RandomState, python_random.Random)
_SHARED = (type, types.ModuleType, types.FunctionType)

DRAWS = "it draws random numbers"


class Unsuitable(Exception):
    """An operator cannot be replaced in some way. The message continues "because ..."."""


def _state_of_generator(generator: np.random.Generator) -> str:
    bits = generator.bit_generator
    return repr((bits.state, getattr(bits.seed_seq, "n_children_spawned", 0)))


def _state_of_legacy(state: tuple[object, ...]) -> tuple[object, ...]:
    return tuple(part.tobytes() if isinstance(part, np.ndarray) else part for part in state)


def random_state() -> tuple[object, ...]:
    """That of the library's current stream, and of NumPy's and Python's global ones."""
    legacy = _state_of_legacy(np.random.get_state())
    return _state_of_generator(random.current_rng()), legacy, python_random.getstate()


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


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names(inner)


def surroundings(op: Operator) -> dict[int, Any]:
    """All that the code of `op` can be seen to reach, by id: through attributes and by name."""
    own = list(users_functions(op))
    homes = {id(function.__globals__) for function in own}

    def is_users(item: object) -> bool:
        """The names in other installed packages lead everywhere."""
        if type(item) is not types.FunctionType:
            return False
        file = item.__code__.co_filename
        return id(item.__globals__) in homes or (is_users_file(file) and "-packages" not in file)

    classes = (vars(cls).values() for cls in type(op).__mro__[:-1] if not is_built_in(cls))
    found: dict[int, Any] = {}
    roots = [op, *own, *itertools.chain(*classes)]
    while fresh := reachable(roots, found):
        found |= fresh
        functions = filter(is_users, fresh.values())
        roots = [f.__globals__.get(name) for f in functions for name in _names(f.__code__)]
    return found


class Watch:
    """What some operators' attributes hold, down to a few levels, and their generators."""

    def __init__(self) -> None:
        self._before: dict[int, tuple[Operator, dict[Hashable, object]]] = {}
        self._generators: list[tuple[object, object]] = []
        self._opted_out: Operator | None = None

    def take_in(self, op: Operator) -> None:
        """Watch an operator from now on."""
        if op.recordable is False and not op._is_pure_call:
            self._opted_out = op
        elif id(op) not in self._before:
            self._before[id(op)] = op, _snapshot(op)
            found = (item for item in surroundings(op).values() if isinstance(item, _GENERATORS))
            self._generators += [(item, _mark(item, 0)) for item in found]

    def require_unchanged(self) -> bool:
        """Raise `Unsuitable` for a change. Return whether gaps were filled, as in a cache."""
        if self._opted_out is not None:
            name = type(self._opted_out._known_as()).__name__
            raise Unsuitable(f"it uses {name}, which must be called as it is")
        if any(_mark(generator, 0) != state for generator, state in self._generators):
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
        return has_grown


def _mark(item: object, largest: int) -> object:
    if isinstance(item, _VALUES):
        return repr(item)
    if isinstance(item, np.random.Generator):
        return _state_of_generator(item)
    if isinstance(item, np.random.RandomState):
        return _state_of_legacy(item.get_state())
    if isinstance(item, python_random.Random):
        return item.getstate()
    values: Any = item.val if type(item) is AnyArray and item.backend is HOST else item
    if type(values) is np.ndarray and values.flags.writeable and values.size <= largest:
        return Same(item), zlib.crc32(values.tobytes())
    is_counted = hasattr(type(item), "append") or isinstance(item, set)
    return Same(item), len(item) if is_counted and hasattr(item, "__len__") else None


def _parts(item: object) -> dict[Hashable, object]:
    if isinstance(item, list | tuple | dict):
        if len(item) > _MOST_ITEMS:
            return {}
        return dict(item) if isinstance(item, dict) else dict(enumerate(item))
    if isinstance(item, _SHARED) or is_built_in(type(item)):
        return {}
    return dict(getattr(item, "__dict__", {}))


def _snapshot(op: Operator) -> dict[Hashable, object]:
    # Work arrays and running sums are about as large as a field. A matrix takes long to read.
    largest, marks = 8 * (op.domain.size + op.target.size), dict[Hashable, object]()
    level: list[tuple[tuple[Hashable, ...], object]] = [((k,), v) for k, v in vars(op).items()]
    seen = {id(op)}
    for _ in range(_DEPTH):
        level = [(path, item) for path, item in level if item is not None]
        marks.update((path, _mark(item, largest)) for path, item in level)
        fresh = {id(item): (path, item) for path, item in level if id(item) not in seen}
        seen.update(fresh)
        level = [((*path, k), v) for path, item in fresh.values() for k, v in _parts(item).items()]
    return marks
