"""An immutable mapping, a method cache, and second names for attributes."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any


class frozendict(Mapping[Any, Any]):
    """A dict that cannot be changed, and is hashable if its values are."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._entries = dict(*args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self._entries[key]

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[Any]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __hash__(self) -> int:
        return hash(frozenset(self._entries.items()))

    def __repr__(self) -> str:
        return f"frozendict({self._entries!r})"

    def copy(self, **add_or_replace: Any) -> "frozendict":
        """Return a copy with some entries added or replaced."""
        return type(self)(self, **add_or_replace)


def memo(f: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Decorate a method without arguments so that it runs once per object."""
    slot = f"_memo_{f.__qualname__}"

    @functools.wraps(f)
    def remembered(self: Any) -> Any:
        state = vars(self)
        if slot not in state:
            state[slot] = f(self)
        return state[slot]

    return remembered


class Alias:
    """A second name for an attribute. Unlike a property, it lets a subclass assign its own."""

    def __init__(self, path: str) -> None:
        self._read = operator.attrgetter(path)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self._read(instance)
