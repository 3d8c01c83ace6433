"""The memory that linearisations may keep on each device."""

import weakref
from collections import defaultdict

from ..backends.protocol import Backend
from ..base import config
from ..base.locks import fork_safe_lock

# Asking the system how much is free takes longer than evaluating a model this small.
_ALWAYS_FREE = 1 << 24

_lock = fork_safe_lock()
#: For each device: the bytes of each linearisation that is kept, under a weak reference to it.
_held: defaultdict[Backend, dict[weakref.ref[object], int]] = defaultdict(dict)


def is_negligible(nbytes: int) -> bool:
    """Whether even a great many linearisations of this size would fit."""
    budget = config.get("linearization_budget")
    return nbytes * 16 < _ALWAYS_FREE if budget is None else nbytes * 1024 < budget


def reserve(holder: object, nbytes: int, backend: Backend) -> bool:
    """Count `nbytes`, which are allocated already, for as long as `holder` lives, if they fit.

    This replaces what was counted for `holder` before. By default, as much must stay free as is
    kept, so linearisations take up to half of what would be free without them.
    """
    with _lock:
        held = _held[backend]
        held.pop(weakref.ref(holder), None)
        total, budget = sum(held.values()) + nbytes, config.get("linearization_budget")
        if budget is None:
            budget = total if total <= _ALWAYS_FREE else backend.free_memory()
        if total > budget:
            return False
        # A callback written in Python would swallow a Ctrl-C that arrives while it runs.
        held[weakref.ref(holder, held.pop)] = nbytes
    return True
