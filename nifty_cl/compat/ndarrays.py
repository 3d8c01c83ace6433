"""Hands the values of host fields to NIFTy 8 code as ndarrays.

All three ways of importing share one `Field` class, so it is the module that reads ``.val`` which
decides. Nothing is changed before ``nifty8`` is imported.
"""

import dis
import functools
import sys
import traceback
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..arrays.any_array import AnyArray
from ..backends.host import HOST
from ..base.containers import Alias
from ..fields.field import Field
from ..fields.multi_field import MultiField

_ONLY_OF_ANY_ARRAY = frozenset(dir(AnyArray)) - frozenset(dir(np.ndarray))
_MOST_CODES = 1024

# The names of the modules that have imported nifty8, or have taken something from it.
_users: set[str | None] = set()
# By module: how many globals it had, and the packages that they came from.
_imports: dict[str | None, tuple[int, set[str]]] = {}
# By id, since hashing code is slow. Each entry keeps its code alive.
_codes: dict[int, tuple[CodeType, set[int]]] = {}


def _is_library(module: str | None) -> bool:
    return str(module).startswith("nifty_cl.")


def note_user(frame: FrameType) -> None:
    """Count the module of `frame` as NIFTy 8 code. The library only inspects what users hold."""
    if not _is_library(name := frame.f_globals.get("__name__")):
        _users.add(name)


def note_importer() -> None:
    """Count the module that is importing ``nifty8`` by name, and not by loading a pickle."""
    callee = ""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = str(frame.f_globals.get("__name__"))
        if module.partition(".")[0] not in ("nifty_cl", "importlib", "sitecustomize"):
            roots = (name.partition(".")[0] for name in frame.f_code.co_names)
            if callee == "import_module" or "nifty8" in roots:
                note_user(frame)
            return
        callee = frame.f_code.co_name


def _package_of(thing: object) -> str:
    kind = type(thing)  # isinstance would wake lazy proxies.
    attribute = "__name__" if issubclass(kind, ModuleType) else "__module__"
    is_defined = issubclass(kind, ModuleType | type | FunctionType)
    return str(getattr(thing, attribute, "")).partition(".")[0] if is_defined else ""


def _goes_with_nifty8(namespace: dict[str, Any]) -> bool:
    """Whether a module holds ``nifty8``, or holds no version while another module uses that one."""
    name = namespace.get("__name__")
    size, packages = _imports.get(name, (-1, None))
    if packages is None or size != len(namespace):
        held = list(namespace.values())
        packages = {"nifty_cl"} if _is_library(name) else {*map(_package_of, held)}
        _imports[name] = len(namespace), packages
    if "nifty8" in packages:
        return True
    return "nifty_cl" not in packages and "nifty" not in packages and bool(_users)


def _examined(code: CodeType) -> tuple[CodeType, set[int]]:
    """Find where an expression goes on as in ``.val.asnumpy()``, which no ndarray can answer."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    offsets = {
        offset
        for step, after in zip(steps, steps[1:])
        if after.opname in ("LOAD_ATTR", "LOAD_METHOD") and after.argval in _ONLY_OF_ANY_ARRAY
        for offset in range(step.offset, after.offset)
    }
    if len(_codes) >= _MOST_CODES:
        _codes.clear()
    return _codes.setdefault(id(code), (code, offsets))


def _wants_ndarrays(reader: FrameType) -> bool:
    namespace = reader.f_globals
    if namespace.get("__name__") not in _users and not _goes_with_nifty8(namespace):
        return False
    code = reader.f_code
    offsets = (_codes.get(id(code)) or _examined(code))[1]
    return not offsets or reader.f_lasti not in offsets


def _as_ndarrays(values: object) -> object:
    if type(values) is AnyArray and values._backend is HOST:
        # A view lets nobody change the shape or the read-only flag of a field's array.
        return values._raw.view() if values._locked else values._raw
    if type(values) is dict:
        return {key: _as_ndarrays(array) for key, array in values.items()}
    return values


def _by_reader(read: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(read)
    def values(*args: object) -> object:
        found = read(*args)
        return _as_ndarrays(found) if _wants_ndarrays(sys._getframe(1)) else found

    return values


def _values_of(field: Field) -> object:
    """The values, locked, on their device. On the host, NIFTy 8 code gets them as an ndarray."""
    return _as_ndarrays(field._val) if _wants_ndarrays(sys._getframe(1)) else field._val


@functools.cache
def switch_on() -> None:
    """Let ``val``, ``val_rw`` and private arrays such as ``_ldiag`` depend on who reads them."""
    replacements = [
        (Field, "val", property(_values_of)),  # Loops read it, so it saves a call.
        (Field, "val_rw", _by_reader(Field.val_rw)),
        (MultiField, "val", property(_by_reader(vars(MultiField)["val"].fget))),
        (MultiField, "val_rw", _by_reader(MultiField.val_rw)),
        (Alias, "__get__", _by_reader(Alias.__get__)),
    ]
    for kind, name, member in replacements:
        setattr(kind, name, member)
