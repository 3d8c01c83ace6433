"""Tell this library's code from a user's, about which nothing may be assumed."""

import os
from collections.abc import Callable

_PACKAGE = __name__.partition(".")[0]
_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


def is_built_in(definition: type | Callable[..., object], folder: str = "") -> bool:
    """Whether a class or function was defined in this package, or in its dotted `folder`."""
    module = getattr(definition, "__module__", None) or ""  # Code run by exec may have none.
    return f"{module}.".startswith(f"{_PACKAGE}.{folder}." if folder else f"{_PACKAGE}.")


def is_built_in_file(path: str) -> bool:
    """Whether a source file belongs to this package."""
    return path.startswith(_FOLDER)
