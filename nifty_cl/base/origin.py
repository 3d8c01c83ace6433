"""Tell this library's code from a user's, about which nothing may be assumed."""

import os
from collections.abc import Callable

import numpy as np

_PACKAGE = __name__.partition(".")[0]
_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NUMPY = os.path.dirname(np.__file__) + os.sep
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen ")


def is_built_in(definition: type | Callable[..., object], folder: str = "") -> bool:
    """Whether a class or function was defined in this package, or in its dotted `folder`."""
    module = getattr(definition, "__module__", None) or ""  # Code run by exec may have none.
    return f"{module}.".startswith(f"{_PACKAGE}.{folder}." if folder else f"{_PACKAGE}.")


def is_built_in_file(path: str) -> bool:
    """Whether a source file belongs to this package."""
    return path.startswith(_FOLDER)


def is_users_file(path: str) -> bool:
    """Whether a source file belongs neither to this package, nor to NumPy or Python."""
    # Installed packages may lie below the standard library's folder.
    standard = path.startswith(_STANDARD_LIBRARY) and "-packages" + os.sep not in path
    return not (standard or path.startswith(_NUMPY) or is_built_in_file(path))
