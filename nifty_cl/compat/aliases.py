"""Builds the modules that stand in for ``nifty.cl`` and ``nifty8``."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import nifty_cl

from ..base import config
from . import internals
from .paths import NAMES_BY_PATH, SHARED_MODULES

_ROOTS = ("nifty.cl", "nifty8")
_INTERFACE_VERSION = "9.2.0"


class _Alias(ModuleType):
    """A package that lists `names`, and also yields any other public name of the library."""

    def __init__(self, path: str, names: Iterable[str] = ()) -> None:
        super().__init__(path, f"The names of {path}, served by nifty_cl.")
        self.__spec__ = importlib.machinery.ModuleSpec(path, None, is_package=True)
        self.__package__, self.__path__ = path, []
        self.__all__ = list(names)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.__all__})

    # Scripts also import a name from a module that merely uses it.
    def __getattr__(self, name: str) -> Any:
        if name[0] != "_" and hasattr(nifty_cl, name):
            return getattr(nifty_cl, name)
        if name in internals.__all__:
            return getattr(internals, name)
        raise AttributeError(f"module {self.__name__!r}, served by nifty_cl, has no name {name!r}")


def _tree(root: str) -> dict[str, ModuleType]:
    """All modules of one root, by their full names, each an attribute of its parent."""
    tree: dict[str, ModuleType] = {root: _Alias(root, vars(nifty_cl)["__all__"])}

    def attach(path: str, module: ModuleType) -> None:
        parent, _, name = path.rpartition(".")
        if parent not in tree:
            attach(parent, _Alias(parent))
        tree[path] = module
        # `ift.logger` and `ift.operator_spectrum` stay what their modules hold.
        if name not in tree[parent].__all__:
            setattr(tree[parent], name, module)

    for path, names in NAMES_BY_PATH.items():
        attach(f"{root}.{path}", _Alias(f"{root}.{path}", names.split()))
    for name in SHARED_MODULES:
        attach(f"{root}.{name}", getattr(nifty_cl, name))
    # These are reached as `ift.rg_space` too.
    for path in NAMES_BY_PATH:
        if path.startswith("domains."):
            setattr(tree[root], path.removeprefix("domains."), tree[f"{root}.{path}"])
    vars(tree[root]).update(__version__=_INTERFACE_VERSION, version=_version)
    return tree


def _version() -> str:
    return _INTERFACE_VERSION


def _outer_package(cl: ModuleType) -> dict[str, ModuleType]:
    """``nifty`` and its settings. An installed ``nifty.re`` stays importable, and shares them."""
    settings = ModuleType("nifty.config")
    vars(settings).update(update=config.update, _config=config._values)
    spec = importlib.machinery.ModuleSpec("nifty", None, is_package=True)
    if installed := importlib.machinery.PathFinder.find_spec("nifty"):
        spec.submodule_search_locations = installed.submodule_search_locations or []
    package = importlib.util.module_from_spec(spec)
    vars(package).update(cl=cl, config=settings, version=_version, __version__=_INTERFACE_VERSION)
    return {"nifty": package, "nifty.config": settings}


def install() -> None:
    """Make ``import nifty.cl`` and ``import nifty8`` give this library, in this process.

    Their module paths work too, such as ``nifty.cl.operators.linear_operator``. Nothing is written
    to disk, and a second call does nothing. It must come before the first of these imports.
    """
    if all(isinstance(sys.modules.get(root), _Alias) for root in _ROOTS):
        return
    if loaded := [root for root in _ROOTS if sys.modules.get(root)]:
        raise RuntimeError(
            f"install() must be called before {loaded[0]} is imported, since the fields of two"
            " libraries cannot mix. Move the call up, or use `python -m nifty_cl run script.py`"
        )
    modules = {path: module for root in _ROOTS for path, module in _tree(root).items()}
    sys.modules.update(modules | _outer_package(modules["nifty.cl"]))
