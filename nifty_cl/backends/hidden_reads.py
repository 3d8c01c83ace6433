"""The scalars that CuPy reads back unasked, mostly to learn the size of a result."""

from collections.abc import Callable
from typing import Any

from . import array_methods
from .naming import qualified_name

_COUNT, _FLAG, _INDEX = 4, 1, 8  # Bytes.
_FIXED = {
    "argwhere": (_COUNT,),
    "bincount": (_FLAG, _INDEX),
    "compress": (_COUNT,),
    "extract": (_COUNT,),
    "flatnonzero": (_COUNT,),
    "histogram": (_FLAG,) * 4,
    "nonzero": (_COUNT,),
    "unique": (_COUNT,),
}
_INDEXING = (array_methods.getitem, array_methods.setitem)


def hidden_reads(function: Callable[..., Any], args: Any) -> tuple[int, ...]:
    """The bytes of each read that a call with these raw arguments makes."""
    name = qualified_name(function)
    if function in _INDEXING or name.endswith(".at"):
        parts = args[1] if isinstance(args[1], tuple) else (args[1],)
        masks = [p for p in parts if getattr(p, "ndim", 0) and p.dtype.kind == "b" and p.size]
        return (_COUNT,) * len(masks)
    if name == "where":
        return (_COUNT,) if len(args) == 1 else ()
    if name == "repeat":
        return (_INDEX, _INDEX) if getattr(args[1], "ndim", 0) else ()
    return _FIXED.get(name, ())
