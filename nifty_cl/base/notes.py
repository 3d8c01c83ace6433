"""Objects as keys by identity, and notes that neither change them nor keep them alive."""

import functools
import weakref
from collections.abc import Hashable
from typing import Generic, TypeVar

Note = TypeVar("Note")


class Same:
    """Equal to another that holds the very same object."""

    def __init__(self, item: object) -> None:
        self.item = item

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.item is self.item

    def __hash__(self) -> int:
        return id(self.item)


class Notes(Generic[Note]):
    """One dict for each object. Objects count by identity, whatever their ``==`` does."""

    def __init__(self) -> None:
        self._by_owner: dict[int, tuple[weakref.ref[object], dict[Hashable, Note]]] = {}

    def on(self, owner: object) -> dict[Hashable, Note]:
        """The dict of `owner`, which goes with it."""
        key = id(owner)
        if (entry := self._by_owner.get(key)) is None:
            # A callback written in Python would swallow a Ctrl-C that arrives while it runs.
            watcher = weakref.ref(owner, functools.partial(self._by_owner.pop, key))
            entry = self._by_owner.setdefault(key, (watcher, {}))
        return entry[1]

    def clear(self) -> None:
        self._by_owner.clear()
