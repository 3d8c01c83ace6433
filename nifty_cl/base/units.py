"""The units of astropy, and the warning that one is lost. Astropy itself is never imported."""

import sys
import warnings
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from astropy.units import UnitBase

_PLAIN = frozenset({np.ndarray, float, int, complex, bool})
_PASSING_THROUGH = frozenset({__name__.partition(".")[0], "numpy", "astropy", "functools"})


def unit_of(value: object) -> "UnitBase | None":
    """The astropy unit of `value`, also inside one of NumPy's masked arrays."""
    if isinstance(value, np.ma.MaskedArray) and not hasattr(value, "unit"):
        value = value.data
    unit = getattr(value, "unit", None)
    return unit if hasattr(unit, "to_string") else None


def _units(value: object) -> Iterator[str]:
    if isinstance(value, list | tuple):
        if not _PLAIN.issuperset(map(type, value)):
            for item in value:
                yield from _units(item)
    elif (unit := unit_of(value)) is not None:
        yield str(unit)


def warn_of_unit(value: object, name: str) -> None:
    """Warn, at the user's line, if `value` or an entry of it has a unit other than 1."""
    if type(value) in _PLAIN or "astropy.units" not in sys.modules:
        return
    if units := " and ".join(dict.fromkeys(filter(None, _units(value)))):
        level = 1
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _PASSING_THROUGH:
            level, frame = level + 1, frame.f_back
        warnings.warn(
            f"The unit {units} of {name} is dropped, and its numbers are taken as they are."
            " Pass quantity.to_value(unit) to choose the unit.",
            stacklevel=level,
        )
