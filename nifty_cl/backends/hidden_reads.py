"""The scalars that CuPy reads back unasked, mostly to learn the size of a result.

The figures hold for default options. Reads inside rarer functions, such as `histogramdd`
and `polyfit`, depend on the data and are not listed.
"""

from collections.abc import Callable
from typing import Any

from . import array_methods
from .naming import qualified_name

_COUNT, _FLAG, _INDEX = 4, 1, 8  # Bytes.
_FIXED = {
    name: reads
    for names, reads in [
        ("argwhere compress delete extract flatnonzero nonzero place putmask", (_COUNT,)),
        ("union1d unique unique_inverse unique_values linalg.lstsq linalg.pinv", (_COUNT,)),
        ("unique_counts tril_indices_from triu_indices_from", (_COUNT,) * 2),
        ("unique_all intersect1d setdiff1d setxor1d", (_COUNT,) * 3),
        ("nanmax nanmin linalg.cond", (_FLAG,)),
        ("choose", (_FLAG,) * 2),
        ("histogram", (_FLAG,) * 4),
        ("bincount", (_FLAG, _INDEX)),
        ("trim_zeros", (_INDEX,) * 2),
    ]
    for name in names.split()
}
_INDEXING = (array_methods.getitem, array_methods.setitem)


def reader_name(function: Callable[..., Any]) -> str:
    """What a user would call a function that has hidden reads."""
    name = qualified_name(function)
    return "A boolean mask" if function in _INDEXING or name.endswith(".at") else f"np.{name}"


def hidden_reads(
    function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> tuple[int, ...]:
    """The bytes of each read that a call with these raw arguments makes."""
    name = qualified_name(function)
    if function in _INDEXING or name.endswith(".at"):
        parts = args[1] if isinstance(args[1], tuple) else (args[1],)
        masks = [p for p in parts if getattr(p, "ndim", 0) and p.dtype.kind == "b" and p.size]
        return (_COUNT,) * len(masks)
    if name == "where":
        return (_COUNT,) if len(args) == 1 else ()
    if name in ("nanargmax", "nanargmin"):
        return (_FLAG,) if args[0].dtype.kind in "fc" and args[0].size else ()
    if name == "average":
        return () if kwargs.get("weights") is None else (_FLAG,)
    if name == "repeat":
        return (_INDEX, _INDEX) if getattr(args[1], "ndim", 0) else ()
    return _FIXED.get(name, ())
