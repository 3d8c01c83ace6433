"""Keys and units as the values of FITS headers, which hold only printable ASCII."""

import re
from collections import Counter
from collections.abc import Collection

from ...base.checks import describe
from ...base.text import printable
from .outputs import extra


def _escaped(text: str) -> str:
    text = printable(text).encode("ascii", "backslashreplace").decode()
    return re.sub("'(?= */)", r"\\x27", text)  # astropy would end the value there.


def _as_looked_up(name: str) -> str:
    return name.lstrip().upper()


def stems_of(keys: Collection[str]) -> dict[str, str]:
    """For each key, the start of its extensions' names. FITS readers can tell them all apart.

    All keys that readers would confuse get a number, so that none of them finds another's image.
    """
    stems = {key: _escaped(key) for key in keys}
    taken = Counter(map(_as_looked_up, stems.values()))
    for key in sorted(stems):
        if taken[_as_looked_up(stem := stems[key])] > 1:
            number = 1
            while _as_looked_up(f"{stem}~{number}") in taken:
                number += 1
            stems[key] = f"{stem}~{number}"
            taken[_as_looked_up(stems[key])] = 1
    return stems


def unit_text(unit: object) -> str | None:
    """The value of BUNIT. Text that a header can hold stays as it is."""
    if unit is None or (isinstance(unit, str) and unit.isascii() and unit.isprintable()):
        return unit
    try:
        parsed = extra("astropy.units", "fits").Unit(unit)
    except (TypeError, ValueError):
        kind = ValueError if isinstance(unit, str) else TypeError
        raise kind(
            f"unit must be an astropy unit, printable ASCII text or None, got {describe(unit)}"
        ) from None
    try:
        return parsed.to_string("fits")
    except (TypeError, ValueError):  # The standard lacks some units, such as AB magnitudes.
        return _escaped(parsed.to_string())
