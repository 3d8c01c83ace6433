"""Domains as JSON values, and back, without running anything that a file names."""

import base64
import sys
from typing import Any

import numpy as np

from ... import spaces
from ...base.log import logger
from ...base.origin import is_built_in
from ...domains.domain import Domain, UnstructuredDomain
from ...domains.domain_tuple import DomainTuple
from ...domains.multi_domain import MultiDomain
from .errors import MOST_NESTING, UnsupportedFileError, require

# The library's domains are stored as their constructor's arguments: by name, with the attribute.
_ARGUMENTS = {
    "UnstructuredDomain": {"shape": "shape"},
    "RGSpace": {"shape": "shape", "distances": "_position_distances", "harmonic": "harmonic"},
    "PowerSpace": {"harmonic_partner": "harmonic_partner", "binbounds": "binbounds"},
    "DOFSpace": {"dof_weights": "dvol"},
    "LMSpace": {"lmax": "lmax", "mmax": "mmax"},
    "GLSpace": {"nlat": "nlat", "nlon": "nlon"},
    "HPSpace": {"nside": "nside"},
}
_SEQUENCES = {"tuple": tuple, "list": list, "set": set, "frozenset": frozenset}


def _library_class(name: str) -> Any:
    return UnstructuredDomain if name == "UnstructuredDomain" else getattr(spaces, name)


def library_domain(name: str, **arguments: Any) -> Domain:
    """Build one of the library's domains. An RGSpace takes the distances in position space."""
    require(name in _ARGUMENTS, f"there is no domain named {name!r}")
    require(arguments.keys() == _ARGUMENTS[name].keys(), f"{name} has other arguments")
    if name == "RGSpace" and arguments.pop("harmonic"):
        return spaces.RGSpace(**arguments).get_default_codomain()
    return _library_class(name)(**arguments)


def defined_domain_class(module: str, name: str) -> Any:
    """Find a subclass of Domain among those that this process has defined. Nothing is imported."""
    found, pending = [], [Domain]
    while pending:
        kind = pending.pop(0)
        pending += kind.__subclasses__()
        if kind.__qualname__ == name and not is_built_in(kind):
            found.append(kind)
    exact = [kind for kind in found if kind.__module__ == module]
    # A script's class is in "__main__" when the script runs, and elsewhere when it is imported.
    moved = [kind for kind in found if "__main__" in (module, kind.__module__)]
    if not exact and len({kind.__module__ for kind in moved}) != 1:
        raise UnsupportedFileError(
            f"it names {module}.{name}, which is not a Domain class that this program has defined."
            " If it is your own domain, import or define it before loading"
        )
    candidates = exact or moved
    current = [c for c in candidates if getattr(sys.modules.get(c.__module__), name, None) is c]
    return (current or candidates)[-1]


def restored_domain(kind: Any, state: Any) -> Domain:
    """Make an instance of a user's Domain class from its state, without its constructor."""
    domain: Any = object.__new__(kind)
    if hasattr(kind, "__setstate__"):
        domain.__setstate__(state)
    else:
        attributes, slots = state if isinstance(state, tuple) else (state, None)
        for name, value in (attributes or {}).items():
            vars(domain)[name] = value
        for name, value in (slots or {}).items():
            require(not name.startswith("__"), f"a domain cannot have the slot {name!r}")
            object.__setattr__(domain, name, value)
    return domain


def _encode_user_domain(domain: Domain, depth: int) -> dict[str, Any]:
    kind, state = type(domain), domain.__getstate__()
    if isinstance(state, dict):
        state = {name: value for name, value in state.items() if not name.startswith("_memo_")}
        for name, value in list(state.items()):
            try:
                encode(value, depth + 2)
            except TypeError as error:
                if name in domain._needed_for_hash:
                    raise TypeError(f"{kind.__name__}.{name} cannot be saved: {error}") from None
                logger.warning(f"{kind.__name__}.{name} is left out of the saved domain: {error}")
                del state[name]
    names = {"module": kind.__module__, "name": kind.__qualname__}
    return {"type": "user domain", **names, "state": encode(state, depth + 1)}


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def encode(value: Any, depth: int = 0) -> Any:
    """Return a domain, or one of its attributes, as a value that `json` can write."""
    if depth > MOST_NESTING:
        raise ValueError(f"a domain must not refer to itself or exceed {MOST_NESTING} levels")
    kind, name, below = type(value), type(value).__name__, depth + 1
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in _SEQUENCES.values() or kind is DomainTuple:
        return {"type": name, "items": [encode(item, below) for item in value]}
    if kind in (dict, MultiDomain):
        pairs = [[encode(key, below), encode(item, below)] for key, item in value.items()]
        return {"type": name, "items": pairs}
    if kind is complex:
        return {"type": name, "items": [value.real, value.imag]}
    if kind is bytes:
        return {"type": name, "data": _text(value)}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufcSU":
        layout = {"dtype": value.dtype.str, "shape": value.shape, "data": _text(value.tobytes())}
        return {"type": "array" if isinstance(value, np.ndarray) else "scalar", **layout}
    if name in _ARGUMENTS and kind is _library_class(name):
        arguments = _ARGUMENTS[name].items()
        return {"type": name, **{a: encode(getattr(value, own), below) for a, own in arguments}}
    if isinstance(value, Domain):
        return _encode_user_domain(value, depth)
    raise TypeError(f"only numbers, text, arrays, domains and their containers can, got a {name}")


def decode(stored: Any, depth: int = 0) -> Any:
    """Undo `encode`."""
    require(depth <= MOST_NESTING, f"a domain is nested more than {MOST_NESTING} levels deep")
    if not isinstance(stored, dict):
        require(not isinstance(stored, list), "a domain holds a list without a type")
        return stored
    name, below = stored["type"], depth + 1
    if name in (*_SEQUENCES, "DomainTuple", "complex"):
        items = [decode(item, below) for item in stored["items"]]
        return complex(*items) if name == "complex" else _SEQUENCES.get(name, DomainTuple)(items)
    if name in ("dict", "MultiDomain"):
        entries = {decode(key, below): decode(item, below) for key, item in stored["items"]}
        return entries if name == "dict" else MultiDomain(entries)
    if name == "bytes":
        return base64.b64decode(stored["data"])
    if name in ("array", "scalar"):
        dtype = np.dtype(stored["dtype"])
        require(dtype.kind in "biufcSU", f"a domain holds an array of {dtype}")
        array = np.frombuffer(base64.b64decode(stored["data"]), dtype).reshape(stored["shape"])
        return array.copy() if name == "array" else array[()]
    if name == "user domain":
        kind = defined_domain_class(stored["module"], stored["name"])
        return restored_domain(kind, decode(stored["state"], below))
    return library_domain(name, **{k: decode(v, below) for k, v in stored.items() if k != "type"})
