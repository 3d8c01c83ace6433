"""The variables and objects that an operator's code can reach, and what they hold."""

import gc
import itertools
import random as python_random
import sys
import types
import zlib
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from ...algebra.naming import users_functions
from ...algebra.operator import Operator
from ...arrays.any_array import AnyArray
from ...backends.host import HOST
from ...base.notes import Same
from ...base.origin import is_built_in, is_users_file
from ..references import reachable

_MOST_ITEMS, _MOST_HOLDERS = 256, 2000
_VALUES = (str, bytes, int, float, complex, np.generic)
_FOREIGN = sys.stdlib_module_names | {"numpy", "scipy"}

SETS_STATE = "it assigns to a variable that outlives the call"
#: For each holder's id and each place in it: a number, or something else that can be compared.
Marks = dict[tuple[int, Hashable], object]


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names(inner)


def _search(op: Operator) -> tuple[dict[int, Any], list[types.FunctionType]]:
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
    all_functions: list[types.FunctionType] = []
    roots = [op, *own, *itertools.chain(*classes)]
    while fresh := reachable(roots, found):
        found |= fresh
        all_functions += (functions := [*filter(is_users, fresh.values())])
        roots = [f.__globals__.get(name) for f in functions for name in _names(f.__code__)]
    return found, all_functions


def surroundings(op: Operator) -> dict[int, Any]:
    """All that the code of `op` can be seen to reach, by id: through attributes and by name."""
    return _search(op)[0]


def _state_of_generator(generator: np.random.Generator) -> str:
    bits = generator.bit_generator
    return repr((bits.state, getattr(bits.seed_seq, "n_children_spawned", 0)))


def state_of_legacy(state: tuple[object, ...]) -> tuple[object, ...]:
    """That of a `numpy.random.RandomState`, in a form that can be compared."""
    return tuple(part.tobytes() if isinstance(part, np.ndarray) else part for part in state)


def largest_array(op: Operator) -> int:
    """Work arrays and running sums are about as large as a field. A matrix takes long to read."""
    return int(8 * (op.domain.size + op.target.size))


def mark_of(item: object, largest: int) -> object:
    """What shows a change of `item`. Arrays up to the size `largest` count by their contents."""
    if isinstance(item, _VALUES):
        return repr(item)
    if isinstance(item, np.random.Generator):
        return _state_of_generator(item)
    if isinstance(item, np.random.RandomState):
        return state_of_legacy(item.get_state())
    if isinstance(item, python_random.Random):
        return item.getstate()
    values: Any = item.val if type(item) is AnyArray and item.backend is HOST else item
    if type(values) is np.ndarray and values.flags.writeable and values.size <= largest:
        return Same(item), zlib.crc32(values.tobytes())
    is_counted = hasattr(type(item), "append") or isinstance(item, set)
    return Same(item), len(item) if is_counted and hasattr(item, "__len__") else None


class SharedState:
    """The globals, closures, attributes and small containers that an operator's code can reach.

    Code that assigns to them may be setting up another operator, which a replay would miss.
    """

    def __init__(self, op: Operator) -> None:
        self.objects, functions = _search(op)
        self._largest = largest_array(op)
        self._globals = {
            (id(f.__globals__), name): f.__globals__
            for f in functions
            for name in _names(f.__code__)
        }
        objects = list(self.objects.values())
        own = [item for item in objects if not is_built_in(type(item))]
        kinds = {
            base: None for item in own for base in type(item).__mro__ if _is_class_of_user(base)
        }
        holders = [item for item in own if isinstance(item, dict | list | types.CellType)]
        holders += [vars(item) for item in own if type(item) in kinds and hasattr(item, "__dict__")]
        self._holders = [*map(vars, kinds), *holders][:_MOST_HOLDERS]

    def _items(self) -> Iterator[tuple[tuple[int, Hashable], object]]:
        yield from ((key, names.get(key[1])) for key, names in self._globals.items())
        for holder in self._holders:
            items: Any = ()
            if isinstance(holder, types.CellType):
                items = [("", own) for own in gc.get_referents(holder)]  # It may be empty.
            elif len(holder) <= _MOST_ITEMS:
                items = list(holder.items() if isinstance(holder, Mapping) else enumerate(holder))
            yield from (((id(holder), place), item) for place, item in items)

    def _mark(self, item: object) -> object:
        if type(item) in (int, float):
            return item
        is_data = isinstance(item, (*_VALUES, np.ndarray, AnyArray))
        return mark_of(item, self._largest) if is_data else Same(item)

    def marks(self) -> Marks:
        """What they hold now."""
        return {key: self._mark(item) for key, item in self._items() if item is not None}


def _is_class_of_user(kind: type) -> bool:
    return kind.__module__.partition(".")[0] not in _FOREIGN and not is_built_in(kind)


def counters_between(before: Marks, after: Marks) -> set[Hashable] | None:
    """The places whose number has risen, or None if something else was assigned."""
    changed = {key: (old, after.get(key, old)) for key, old in before.items()}
    changed = {key: (a, b) for key, (a, b) in changed.items() if a is not b and a != b}
    rises = (type(a) is type(b) in (int, float) and b > a for a, b in changed.values())  # type: ignore[operator]
    return set(changed) if all(rises) else None
