"""Python runs this at the start of each process below ``python -m nifty_cl run``.

The library is imported only when the process asks for NIFTy. Others start as quickly as ever, and
a worker can still set the variables that NumPy reads on import.
"""

# The child may be an older Python, which has nothing to do with NIFTy.
from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_FOLDER = os.path.dirname(os.path.abspath(__file__))


class _InstallOnImport:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == "nifty_cl":  # The parent's copy, also if it was found in the current folder.
            package = os.path.dirname(os.path.dirname(_FOLDER))
            return PathFinder.find_spec(name, [os.path.dirname(package)])
        if name in ("nifty", "nifty8"):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        # An import yields whatever is in sys.modules once this has returned.
        del sys.modules[placeholder.__name__]
        importlib.import_module("nifty_cl.compat").install()
        importlib.import_module(placeholder.__name__)


def _run_hidden_sitecustomize() -> None:
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != _FOLDER]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _InstallOnImport())
    _run_hidden_sitecustomize()
