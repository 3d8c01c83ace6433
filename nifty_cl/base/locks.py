"""Locks that a forked process never inherits in a locked state."""

import functools
import os
import threading
import weakref
from collections.abc import Hashable
from typing import Any


def fork_safe_lock() -> Any:
    """A reentrant lock for module-level state. A fork waits until no other thread holds it.

    A thread may take such locks only in the reverse of the order in which they were made.
    """
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock


_by_owner: dict[int, tuple[weakref.ref[object], dict[Hashable, Any]]] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_by_owner.clear)


def lock_of(owner: object, purpose: Hashable = None) -> "threading.RLock":
    """A reentrant lock that belongs to an object, without changing the object or its copies."""
    key = id(owner)
    if (entry := _by_owner.get(key)) is None:
        # A callback written in Python would swallow a Ctrl-C that arrives while it runs.
        watcher = weakref.ref(owner, functools.partial(_by_owner.pop, key))
        entry = _by_owner.setdefault(key, (watcher, {}))
    return entry[1].setdefault(purpose, threading.RLock())
