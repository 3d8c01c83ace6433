"""Tell this library's code from a user's, about which nothing may be assumed."""

from typing import Any

_PACKAGE = __name__.partition(".")[0] + "."


def is_built_in(definition: Any) -> bool:
    """Whether a class or function was defined in this package."""
    return (definition.__module__ or "").startswith(_PACKAGE)  # Code run by exec may have none.
