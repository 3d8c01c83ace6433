"""HEALPix maps in FITS tables."""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from ...base.checks import describe
from ...base.memory import require_memory
from ...spaces import HPSpace
from .outputs import extra

if TYPE_CHECKING:
    from astropy.io.fits import BinTableHDU, Header

UNSEEN = -1.6375e30
_MOST_COLUMNS = 999  # of a FITS table
_FRAME_CARDS = ("COORDSYS", "RADESYS", "EQUINOX", "POLCCONV")


def _word(header: "Header", key: str) -> str:
    return str(header.get(key, "")).strip().upper()


def is_healpix(header: "Header") -> bool:
    """Whether this is the header of a table with HEALPix maps."""
    marked = _word(header, "PIXTYPE") == "HEALPIX" or ("NSIDE" in header and "ORDERING" in header)
    return marked and _word(header, "XTENSION") in ("BINTABLE", "TABLE")


def ordering_of(header: "Header") -> str:
    """The order of the pixels in the table, which is "RING" or "NESTED"."""
    word = _word(header, "ORDERING")
    if word not in ("RING", "NESTED", "NEST"):
        raise ValueError(
            f"ORDERING must be RING or NESTED, got {header.get('ORDERING')!r}"
            + ("; flatten a multi-order map to one NSIDE first" if word == "NUNIQ" else "")
        )
    return "RING" if word == "RING" else "NESTED"


def _ring_indices(nside: int) -> np.ndarray:
    """For each pixel in nested order, its index in ring order."""
    if nside & (nside - 1):
        raise ValueError(f"NSIDE must be a power of 2 in NESTED order, got {nside}")
    base = extra("ducc0.healpix", "fits").Healpix_Base(nside, "NEST")
    return base.nest2ring(np.arange(12 * nside**2))


def _index_column(table: "BinTableHDU") -> str | None:
    """The column that lists the pixels of a partial map."""
    scheme = _word(table.header, "INDXSCHM")
    if scheme == "EXPLICIT" or (not scheme and _word(table.header, "OBJECT") == "PARTIAL"):
        names = table.columns.names
        return next((name for name in names if name.upper() in ("PIXEL", "PIX")), names[0])
    return None


def chosen_column(table: "BinTableHDU", column: str | int | None) -> str:
    """The name of the column to read."""
    index = _index_column(table)
    names = [name for name in table.columns.names if name != index]
    if column is None:
        found = ["MEAN"] if names[:2] == ["MEAN", "STD"] else names
    elif isinstance(column, str):
        found = [name for name in names if name == column]
        found = found or [name for name in names if name.upper() == column.upper()]
    elif isinstance(column, Integral) and not isinstance(column, bool):
        found = [names[column]] if -len(names) <= column < len(names) else []
    else:
        raise TypeError(f"column must be a name, an index or None, got {describe(column)}")
    if len(found) != 1:
        raise ValueError(
            f"column must be the name or the index of one of the maps {names}, got {column!r}"
        )
    return found[0]


def _pixels(table: "BinTableHDU", count: int, size: int) -> np.ndarray | slice:
    """Where the `count` values of a column lie among the `size` pixels of the sphere."""
    if (name := _index_column(table)) is None:
        first, last = table.header.get("FIRSTPIX", 0), table.header.get("LASTPIX", size - 1)
        if count == size:
            return slice(None)
        if count == last - first + 1 and 0 <= first <= last < size:
            return slice(first, last + 1)
        raise ValueError(f"the map must have 12·NSIDE² = {size} values, got {count}")
    pixels = np.ravel(table.data[name])
    valid = pixels.dtype.kind in "iuf" and np.all(
        (pixels >= 0) & (pixels < size) & ~(pixels % 1 > 0)
    )
    if not valid or pixels.size != count or np.unique(pixels).size != count:
        raise ValueError(
            f"the column {name} must hold {count} different pixel indices from 0 to {size - 1},"
            f" got {np.array2string(pixels, threshold=6)}"
        )
    return pixels.astype(np.int64)


def read_map(table: "BinTableHDU", name: str, dtype: np.dtype) -> tuple[HPSpace, np.ndarray]:
    """The sphere and the values of a column in ring order, with NaN where there are none."""
    header, column, stored = table.header, table.columns[name], np.ravel(table.data[name])
    nested = ordering_of(header) == "NESTED"
    if stored.dtype.kind not in "biuf":
        raise ValueError(f"the column {name} must hold real numbers, got {stored.dtype}")
    nside = header.get("NSIDE", None if _index_column(table) else math.isqrt(stored.size // 12))
    if not isinstance(nside, int | float) or nside < 1 or nside % 1:
        raise ValueError(f"NSIDE must be a positive integer, got {nside!r}")
    sphere, values = HPSpace(int(nside)), stored.astype(dtype)
    for mark in {UNSEEN, header.get("BAD_DATA", UNSEEN)}:
        if isinstance(mark, int | float):  # The tolerance allows for a mark in single precision.
            values[np.isclose(stored, mark, rtol=1e-5 if abs(mark) > 1e20 else 0, atol=0)] = np.nan
    if isinstance(column.null, int | np.integer):
        values[stored == column.null * (column.bscale or 1) + (column.bzero or 0)] = np.nan
    pixels = _pixels(table, stored.size, sphere.size)
    require_memory(f"a map with NSIDE {nside}", sphere.size * (dtype.itemsize + 16 * nested))
    whole = np.full(sphere.size, np.nan, dtype)
    whole[_ring_indices(sphere.nside)[pixels] if nested else pixels] = values
    return sphere, whole


def tables_of(
    maps: dict[str, np.ndarray], nside: int, unit: str | None, like: "Header | None"
) -> Iterator[tuple[str, "BinTableHDU"]]:
    """Tables and their names for maps in ring order, in the frame and the order of `like`."""
    fits = extra("astropy.io.fits", "fits")
    cards = {"PIXTYPE": "HEALPIX", "ORDERING": "RING", "NSIDE": nside, "INDXSCHM": "IMPLICIT"}
    cards |= {"OBJECT": "FULLSKY", "FIRSTPIX": 0, "LASTPIX": 12 * nside**2 - 1}
    if like is not None:
        cards |= {key: like[key] for key in _FRAME_CARDS if key in like}
        cards |= {"ORDERING": ordering_of(like), "BAD_DATA": UNSEEN}
        order = _ring_indices(nside) if cards["ORDERING"] == "NESTED" else slice(None)
        maps = {name: np.where(np.isnan(m), UNSEEN, m)[order] for name, m in maps.items()}
    columns = [
        fits.Column(name, "E" if values.dtype == np.float32 else "D", unit or None, array=values)
        for name, values in maps.items()
    ]
    for number, first in enumerate(range(0, len(columns), _MOST_COLUMNS)):
        table = fits.BinTableHDU.from_columns(columns[first : first + _MOST_COLUMNS])
        table.header.update(cards)
        yield f"HEALPIX{number or ''}", table
