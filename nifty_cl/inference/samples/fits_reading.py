"""Find the image or the HEALPix map in a FITS file, and make a field of it."""

import io
import os
import warnings
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from ...base.checks import describe
from ...fields.field import Field
from ...spaces import RGSpace
from ..storage.errors import as_path, blamed_on
from . import fits_coordinates, fits_healpix
from .fits_image import FitsImage, carried_cards
from .outputs import extra

if TYPE_CHECKING:
    from astropy.io.fits import BinTableHDU, HDUList, Header, ImageHDU

_DISTORTION_TABLES = ("WCSDVARR", "D2IMARR")


def _is_image(hdu: "ImageHDU") -> bool:
    return bool(hdu.is_image and hdu.shape and all(hdu.shape))


def _listing(hdus: "HDUList") -> str:
    def contents(hdu: "ImageHDU") -> str:
        if _is_image(hdu):
            return f"an image of shape {hdu.shape}"
        if fits_healpix.is_healpix(hdu.header):
            return f"a HEALPix table with the columns {hdu.columns.names}"
        return "no data" if hdu.is_image else "a table that is not a HEALPix map"

    rows = (f"\n  {i}: {(hdu.name, hdu.ver)}, {contents(hdu)}" for i, hdu in enumerate(hdus))
    return "The file has these HDUs:" + "".join(rows)


def _default_index(hdus: "HDUList", usable: list[int]) -> int:
    found = [i for i in usable if hdus[i].name not in _DISTORTION_TABLES]
    names = {i: hdus[i].name.upper() for i in found}
    if "NSAMPLES" in hdus[0].header:  # From save_to_fits, where a map is an image as well.
        stems = {name: name.rpartition(".") for name in names.values()}
        main = {stems[name][0]: i for i, name in names.items() if stems[name][2] == "MEAN"}
        main |= {stems[name][0]: i for i, name in names.items() if stems[name][2] == "HEALPIX"}
        found = list(main.values()) or found
    found = [i for i in found if names[i] == "SCI"] or found
    if not found:
        raise ValueError(f"there is no image and no HEALPix map to read. {_listing(hdus)}")
    if len(found) > 1:
        raise ValueError(
            f"there are several images; pass one, such as hdu={found[0]}. {_listing(hdus)}"
        )
    return found[0]


def _chosen_index(hdus: "HDUList", hdu: object) -> int:
    usable = [i for i, h in enumerate(hdus) if _is_image(h) or fits_healpix.is_healpix(h.header)]
    if hdu is None:
        return _default_index(hdus, usable)
    match hdu:
        case Integral() if not isinstance(hdu, bool):
            found = [i for i in usable if hdu in (i, i - len(hdus))]
        case str(name) | (str(name), Integral()):
            found = [i for i in usable if hdus[i].name.upper() == name.strip().upper()]
            found = [i for i in found if isinstance(hdu, str) or hdus[i].ver == hdu[1]]
        case _:
            raise TypeError(
                f"hdu must be an index, a name, a pair (name, version) or None, got {describe(hdu)}"
            )
    if len(found) != 1:
        raise ValueError(
            f"hdu must select exactly one image or HEALPix map, got {hdu!r}. {_listing(hdus)}"
        )
    return found[0]


def _exported_column(hdus: "HDUList", name: str) -> tuple[int, str] | None:
    """The table and the column in which save_to_fits has put the map with this name."""
    stem, dot, label = name.strip().upper().rpartition(".")
    for index, hdu in enumerate(hdus if "NSAMPLES" in hdus[0].header else ()):
        is_its_table = hdu.name.upper().rstrip("0123456789") == f"{stem}{dot}HEALPIX"
        if is_its_table and fits_healpix.is_healpix(hdu.header) and label in hdu.columns.names:
            return index, label
    return None


def _unit_in(*texts: object) -> str | None:
    return next((text.strip() for text in texts if isinstance(text, str) and text.strip()), None)


def _map(table: "BinTableHDU", column: str | int | None, dtype: np.dtype) -> FitsImage:
    name = fits_healpix.chosen_column(table, column)
    field = Field(*fits_healpix.read_map(table, name, dtype))
    unit = _unit_in(table.columns[name].unit, table.header.get("BUNIT"))
    return FitsImage(field, table.header.copy(), unit)


def _header_of(hdus: "HDUList", index: int) -> "Header":
    header, primary = hdus[index].header.copy(), hdus[0].header
    if header.get("INHERIT") is True:
        header.extend(carried_cards(primary), unique=True)
        if "BUNIT" in primary:
            header.setdefault("BUNIT", primary["BUNIT"])
    return header


def _lookup_tables(hdus: "HDUList", header: "Header") -> bytes:
    """The extensions that the coordinates need, as a FITS file of their own."""
    fits, content = extra("astropy.io.fits", "fits"), io.BytesIO()
    names = {str(name).upper() for name in header["PS*_0*"].values()}
    if header["CPDIS*"] or header["D2IM*"]:
        names.update(_DISTORTION_TABLES)
    if tables := [hdu.copy() for hdu in hdus[1:] if hdu.name.upper() in names]:
        fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(content, output_verify="silentfix+warn")
    return content.getvalue()


def _image(
    path: Path, hdus: "HDUList", index: int, dtype: np.dtype, squeeze: bool, angle_unit: str
) -> FitsImage:
    fits = extra("astropy.io.fits", "fits")
    with blamed_on(path):
        header = _header_of(hdus, index)  # Before astropy rewrites it to scale the data.
        values, tables = hdus[index].data.astype(dtype), _lookup_tables(hdus, header)
        scale, zero, blank = header.get("BSCALE", 1), header.get("BZERO", 0), header.get("BLANK")
        # astropy scales these in single precision.
        is_rounded = header["BITPIX"] in (8, 16, -32) and (scale, zero) != (1, 0)
        # astropy overlooks BLANK in unsigned images, and where it is 0.
        has_blank = header["BITPIX"] > 0 and isinstance(blank, int)
        if is_rounded or has_blank:
            with fits.open(path, memmap=False, do_not_scale_image_data=True) as raw:
                stored = raw[index].data
            if is_rounded:
                values = (stored.astype(float) * scale + zero).astype(dtype)
            if has_blank:
                values[stored == blank] = np.nan
    shape = values.shape[::-1]
    grid = fits_coordinates.plain_grid(shape, squeeze)
    if fits_coordinates.has_coordinates(header):
        try:
            grid = fits_coordinates.grid_of(header, hdus, shape, squeeze, angle_unit)
        except (ValueError, KeyError, MemoryError) as error:  # wcslib raises all of these.
            warnings.warn(
                f"astropy cannot use the coordinates in {path}, so wcs is None and distances count"
                f" pixels. like= still copies the header. The reason: {error}",
                stacklevel=3,
            )
    space = RGSpace([shape[axis] for axis in grid.axes[::-1]], grid.distances[::-1])
    field = Field(space, values.reshape(space.shape))
    return FitsImage(field, header, _unit_in(header.get("BUNIT")), grid, tables)


def read_fits(
    file_name: str | os.PathLike[str],
    hdu: int | str | tuple[str, int] | None = None,
    *,
    column: str | int | None = None,
    squeeze: bool = True,
    angle_unit: str = "arcsec",
    dtype: DTypeLike = np.float64,
) -> FitsImage:
    """Read an image or a HEALPix map from a FITS file, together with its place on the sky.

    An image becomes a field on an `RGSpace`. Its axes are in astropy's order, ``[y, x]``, and its
    distances are the pixel widths at the reference point, or 1 if the file has no coordinates. A
    HEALPix map becomes a field on an `HPSpace`, in ring order. Pixels that the file marks as
    missing, or that a partial map leaves out, are NaN. This function needs astropy.

    Parameters
    ----------
    file_name : str or path
        The file, which may be compressed.
    hdu : int, str or (str, int), optional
        The part of the file to read: its index, its name, or its name and version. By default it
        is the only image or map, the only one named "SCI", or the mean in a file from
        `SampleListBase.save_to_fits`. If that leaves a choice, the error lists all parts. In such a
        file, "STD" selects the standard deviation, of an image and of a map alike.
    column : str or int, optional
        Which map of a HEALPix table to read: its name, or its index among the maps. It is needed
        if there are several, except that "MEAN" is the default in a file from ``save_to_fits``.
    squeeze : bool
        Whether to drop axes of length 1, such as the Stokes and frequency axes of a radio image.
        Writing with ``like=`` puts them back.
    angle_unit : str
        The unit of the distances along sky axes. Other axes keep the unit of the header.
    dtype : numpy.float64 or numpy.float32
        The precision of the field, whatever the file holds.

    Returns
    -------
    FitsImage
        It has the attributes ``field``, ``domain``, ``wcs``, ``unit`` and ``header``.

    Examples
    --------
    >>> ift.write_fits("data.fits", np.arange(6.0).reshape(2, 3), unit="Jy")
    >>> image = ift.read_fits("data.fits")
    >>> image.field.asnumpy()
    array([[0., 1., 2.],
           [3., 4., 5.]])
    >>> image.unit
    Unit("Jy")
    """
    fits, units = extra("astropy.io.fits", "fits"), extra("astropy.units", "fits")
    path, dtype = as_path("file_name", file_name), np.dtype(dtype)
    if dtype not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float64 or float32, got {dtype}")
    if not isinstance(angle_unit, str | units.UnitBase) or not units.deg.is_equivalent(angle_unit):
        raise ValueError(f"angle_unit must be an angle's unit such as 'deg', got {angle_unit!r}")
    with blamed_on(path):
        hdus = fits.open(path, memmap=False, lazy_load_hdus=False)
    with hdus:
        if isinstance(hdu, str) and column is None:
            hdu, column = _exported_column(hdus, hdu) or (hdu, None)
        try:
            index = _chosen_index(hdus, hdu)
            if not hdus[index].is_image:
                with blamed_on(path):
                    hdus[index].data  # noqa: B018  (Loading it shows whether the file is whole.)
                return _map(hdus[index], column, dtype)
            if column is not None:
                raise ValueError(f"column must be None for an image, got {column!r}")
        except ValueError as error:
            raise ValueError(f"In {path}, {error}") from None
        return _image(path, hdus, index, dtype, squeeze, str(angle_unit))
