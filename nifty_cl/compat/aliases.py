"""Builds the modules that stand in for ``nifty.cl`` and ``nifty8``."""

import importlib.abc
import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

import nifty_cl

from ..base import config
from . import internals, ndarrays, nifty8, pickles, private
from .paths import NAMES_BY_PATH, NIFTY8_NAMES_BY_PATH, SHARED_MODULES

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
        for helpers in (internals, private):
            if name in helpers.__all__:
                return getattr(helpers, name)
        raise AttributeError(f"module {self.__name__!r}, served by nifty_cl, has no name {name!r}")


class _Nifty8Alias(_Alias):
    """It prefers the names of NIFTy 8, and notes who uses it."""

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("__") and (user := sys._getframe().f_back) is not None:
            path = self.__name__
            # To load a pickle that names a submodule is no such use.
            if path == "nifty8" or path in user.f_code.co_names:
                ndarrays.note_user(user)
        return super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        return getattr(nifty8, name) if name in nifty8.__all__ else super().__getattr__(name)


def _tree(root: str, kind: type[_Alias], more: Mapping[str, str]) -> dict[str, ModuleType]:
    """All modules of one root, by their full names, each an attribute of its parent."""
    top = kind(root, [*vars(nifty_cl)["__all__"], *more.get("", "").split()])
    tree: dict[str, ModuleType] = {root: top}

    def offer(parent: ModuleType, name: str, module: ModuleType) -> None:
        # `ift.logger` and `ift.operator_spectrum` stay what their modules hold.
        if name not in parent.__all__:
            setattr(parent, name, module)
            parent.__all__.append(name)

    def attach(path: str, module: ModuleType) -> None:
        parent, _, name = path.rpartition(".")
        if parent not in tree:
            attach(parent, kind(parent))
        tree[path] = module
        offer(tree[parent], name, module)

    for path, names in NAMES_BY_PATH.items():
        module = kind(f"{root}.{path}", f"{names} {more.get(path, '')}".split())
        attach(module.__name__, module)
        if path.startswith("domains."):  # These are reached as `ift.rg_space` too.
            offer(top, path.removeprefix("domains."), module)
            tree[f"{root}.domains"].__all__.extend(module.__all__)
    for name in SHARED_MODULES:
        attach(f"{root}.{name}", getattr(nifty_cl, name))
    vars(top).update(__version__=_INTERFACE_VERSION, version=_version)
    return tree


class _Nifty8Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Serves ``nifty8`` once it is imported, since that makes ``Field.val`` slower."""

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "nifty8":
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def exec_module(self, placeholder: ModuleType) -> None:
        ndarrays.switch_on()
        ndarrays.note_importer()
        sys.modules.update(_tree("nifty8", _Nifty8Alias, NIFTY8_NAMES_BY_PATH))


_NIFTY8_IMPORTER = _Nifty8Importer()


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

    Call it before the first of these imports. Their submodules work too, such as
    ``nifty.cl.operators.linear_operator``. Nothing is written to disk, and a second call does
    nothing. Afterwards `pickle` can open fields that NIFTy saved, and code that imports ``nifty8``
    gets ndarrays as ``.val``.
    """
    loaded = {root: sys.modules.get(root) for root in ("nifty.cl", "nifty8")}
    for root, module in loaded.items():
        if module is not None and not isinstance(module, _Alias):
            raise RuntimeError(
                f"install() must be called before {root} is imported, since the fields of two"
                " libraries cannot mix. Move the call up, or use `python -m nifty_cl run script.py`"
            )
    if loaded["nifty.cl"] is None:
        modules = _tree("nifty.cl", _Alias, {})
        sys.modules.update(modules | _outer_package(modules["nifty.cl"]))
    if _NIFTY8_IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _NIFTY8_IMPORTER)
    pickles.switch_on()
