"""Following Python's references, to find the operators and arrays that an object holds."""

import functools
import gc
import logging
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..arrays.any_array import AnyArray
from ..backends.protocol import Backend
from ..domains.domain import Domain
from ..domains.domain_tuple import DomainTuple
from ..domains.multi_domain import MultiDomain


class Boundary:
    """The base of objects whose contents belong to no model, such as caches of programs."""


_SHARED = (type, types.ModuleType, types.FrameType, logging.Logger, Backend, Boundary)
_DOMAINS = (Domain, DomainTuple, MultiDomain)
_ATOMS = (str, bytes, int, float, complex, types.NoneType, np.generic, np.dtype)


@functools.lru_cache(maxsize=1024)
def _is_followed(kind: type) -> bool:
    return not issubclass(kind, _SHARED + _DOMAINS + _ATOMS)


@functools.lru_cache(maxsize=1024)
def _is_raw_array(kind: type) -> bool:
    """True for the arrays of NumPy, CuPy, JAX and their like."""
    is_array = hasattr(kind, "__dlpack__") and hasattr(kind, "nbytes")
    return is_array and not issubclass(kind, AnyArray)


def _referents(item: object) -> Iterable[object]:
    if type(item) is types.FunctionType:  # Its globals are everybody's.
        return item.__closure__, item.__defaults__, item.__kwdefaults__
    if _is_raw_array(type(item)):  # type: ignore[arg-type]
        return [getattr(item, "base", None)]
    return gc.get_referents(item)


def reachable(roots: Iterable[object], without: Iterable[int] = ()) -> dict[int, Any]:
    """All that `roots` refer to, by id. The search stops at the ids in `without`."""
    found: dict[int, Any] = {}
    pending, seen = list(roots), set(without)
    while pending:
        item = pending.pop()
        if _is_followed(type(item)) and id(item) not in seen:  # type: ignore[arg-type]
            seen.add(id(item))
            found[id(item)] = item
            pending += _referents(item)
    return found


def array_bytes(roots: Iterable[object], owner: object) -> int:
    """The memory of the arrays that `roots` hold and `owner` does not. A view counts in full."""
    shared = reachable([owner])
    return sum(
        item.nbytes
        for item in reachable(roots, shared).values()
        if _is_raw_array(type(item)) and not _is_raw_array(type(getattr(item, "base", None)))  # type: ignore[arg-type]
    )
