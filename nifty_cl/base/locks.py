"""Locks that a forked process never inherits in a locked state."""

import os
import threading
from collections.abc import Hashable
from typing import Any

from .notes import Notes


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


_locks: Notes["threading.RLock"] = Notes()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)


def lock_of(owner: object, purpose: Hashable = None) -> "threading.RLock":
    """A reentrant lock that belongs to an object, without changing the object or its copies."""
    return _locks.on(owner).setdefault(purpose, threading.RLock())
