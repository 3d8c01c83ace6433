"""Fields, and the statistics of samples, as FITS images and HEALPix tables."""

import io
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ... import spaces
from ...base.checks import describe
from ...base.masks import with_nan_for_masked
from ...base.text import percent_encoded
from ...base.units import unit_of
from ...fields.field import Field
from ...fields.multi_field import MultiField
from .. import ranks
from ..storage.atomic import write_atomically
from ..storage.errors import as_path, refuse_existing
from ..storage.obstacles import check_writable
from .fits_healpix import tables_of
from .fits_image import FitsImage
from .fits_names import stems_of, unit_text
from .moments import as_inexact
from .outputs import Part, Transform, as_function, destination, extra, parts_of, stacked

if TYPE_CHECKING:
    from astropy.io.fits import BinTableHDU, Header, ImageHDU
    from astropy.wcs import WCS

#: Arrays of one shape, by the names that they get in the file.
Planes = dict[str, np.ndarray]

_ORDERS = (
    'Pass axis_order="astropy" if the field is indexed [y, x], like the arrays that astropy and'
    ' read_fits return, or axis_order="fits" if axis 0 of the field is the first FITS axis, x'
)


class Layout(NamedTuple):
    """Where the pixels lie, and what their values mean."""

    wcs: "WCS | None"
    like: FitsImage | None
    unit: str | None
    axis_order: str | None


def checked_layout(wcs: Any, like: object, unit: object, axis_order: str | None) -> Layout:
    """The arguments of the writers, checked before any work is done."""
    fits = extra("astropy.io.fits", "fits")
    if axis_order not in (None, "astropy", "fits"):
        raise ValueError(f'axis_order must be "astropy", "fits" or None, got {axis_order!r}')
    if like is not None:
        if not isinstance(like, FitsImage):
            raise TypeError(f"like must be a result of read_fits or None, got {describe(like)}")
        if wcs is not None or axis_order == "fits":
            given = "wcs" if wcs is not None else 'axis_order="fits"'
            raise ValueError(f"like sets the coordinates and the axis order, so leave out {given}")
        return Layout(None, like, like._unit if unit is None else unit_text(unit), "astropy")
    if wcs is not None:
        world = extra("astropy.wcs", "fits").WCS
        if not isinstance(wcs, world | fits.Header | dict):
            raise TypeError(
                f"wcs must be an astropy WCS, a header or None, got {describe(wcs)}"
                + ("; pass it as like=" if isinstance(wcs, FitsImage) else "")
            )
        wcs = wcs if isinstance(wcs, world) else world(wcs)
    return Layout(wcs, None, unit_text(unit), axis_order)


def _own_axes(part: Part) -> Iterator[tuple[str, float, bool]]:
    """For each axis: its type, its pixel width, and whether it is in FFT order."""
    for space in part.domain or ():
        if isinstance(space, spaces.RGSpace):
            yield from (("LINEAR", width, space.harmonic) for width in space.distances)
        else:
            yield from (("INDEX", 1.0, False) for _ in space.shape)
    if part.domain is None:
        yield from (("INDEX", 1.0, False) for _ in part.values.shape)


def _own_header(part: Part, step: int) -> "Header":
    header = extra("astropy.io.fits", "fits").Header()
    axes = list(zip(_own_axes(part), part.values.shape))[::step]
    for axis, ((kind, width, centred), n) in enumerate(axes, 1):
        header[f"CTYPE{axis}"], header[f"CDELT{axis}"] = kind, width
        header[f"CRPIX{axis}"], header[f"CRVAL{axis}"] = 1.0 + centred * (n // 2), 0.0
    return header


def _given_header(wcs: "WCS", shape: tuple[int, ...], step: int) -> "Header":
    if wcs.naxis != len(shape):
        raise ValueError(f"wcs must have the field's {len(shape)} axes, got {wcs.naxis}")
    if wcs.pixel_shape is not None and tuple(wcs.pixel_shape) != shape[::step]:
        raise ValueError(
            f"wcs must have (NAXIS1, …) = {shape[::step]} for a field of shape {shape} with"
            f' axis_order="{"fits" if step == 1 else "astropy"}", got {tuple(wcs.pixel_shape)}.'
            f" {_ORDERS}"
        )
    return wcs.to_header(relax=True)


def _is_order_in_doubt(layout: Layout, shape: tuple[int, ...]) -> bool:
    """Whether the check of the shape would pass with the axes the wrong way round too."""
    if (
        layout.wcs is None
        or layout.axis_order is not None
        or not 1 < len(shape) == layout.wcs.naxis
    ):
        return False
    return layout.wcs.pixel_shape is None or shape == shape[::-1] == tuple(layout.wcs.pixel_shape)


def _storable(values: np.ndarray) -> np.ndarray:
    values = as_inexact(values)
    return np.atleast_1d(values.astype(np.result_type(values, np.float32), copy=False))


def _images(
    name: str, part: Part, planes: Planes, layout: Layout
) -> Iterator[tuple[str, "ImageHDU"]]:
    fits, step = extra("astropy.io.fits", "fits"), -1 if layout.axis_order == "astropy" else 1
    shape, centred = None, []
    if layout.like is not None:
        header, shape = layout.like._placed(name, part)
    elif layout.wcs is not None:
        header = _given_header(layout.wcs, part.values.shape, step)
    else:
        header = _own_header(part, step)
        centred = [axis for axis, own in enumerate(_own_axes(part)) if own[2]]
    if layout.unit is not None:
        header["BUNIT"] = layout.unit
    for label, values in planes.items():
        values = _storable(np.fft.fftshift(values, centred) if centred else values)
        values = values.T if step == 1 else values.reshape(shape or values.shape)
        yield label, fits.ImageHDU(np.ascontiguousarray(values), header)


def _healpix_tables(
    part: Part, planes: Planes, layout: Layout
) -> Iterator[tuple[str, "BinTableHDU"]]:
    """For a field with one HPSpace: a column for each plane, and each index on its other axes."""
    places = [i for i, space in enumerate(part.domain or ()) if isinstance(space, spaces.HPSpace)]
    if len(places) != 1:
        return
    sphere, (axis,) = part.domain[places[0]], part.domain.axes[places[0]]
    columns = {}
    for label, values in planes.items():
        maps = np.moveaxis(_storable(values), axis, -1)
        for index in np.ndindex(maps.shape[:-1]):
            columns["_".join([label, *map(str, index)])] = maps[index]
    like = None if layout.like is None else layout.like.header
    yield from tables_of(columns, sphere.nside, layout.unit, like)


def _named(label: str, hdu: "ImageHDU", key: str | None, stem: str | None) -> "ImageHDU":
    """An image or a table, with the name that `label` has under `key`."""
    hdu.header["EXTNAME"] = label if key is None else f"{stem}.{label}"
    if key is not None and stem != key:
        hdu.header["NIFTYKEY"] = percent_encoded(key)
    return hdu


def _store(
    path: Path,
    contents: Mapping[str | None, tuple[Part, Planes]],
    layout: Layout,
    n_samples: int | None = None,
) -> None:
    """Write the planes of each key. The Part beside them stands for their domain and shape."""
    fits, like = extra("astropy.io.fits", "fits"), layout.like
    images, tables = [], []
    stems = stems_of([key for key in contents if key is not None])
    for key, (part, planes) in contents.items():
        name = "the field" if n_samples is None else "the output of op"
        name += "" if key is None else f" under the key {key!r}"
        if part.values.dtype.kind == "c":
            raise TypeError(
                f"FITS images must be real, got {part.values.dtype} in {name}; write its .real,"
                " .imag or .abs()"
            )
        owner, maps = (key, None if key is None else stems[key]), []
        if like is None or like.ordering:
            part = part if like is None else like._sphere_of(name, part)
            maps = [_named(*new, *owner) for new in _healpix_tables(part, planes, layout)]
        # Scripts rely on the images that save_to_fits writes for a sphere without `like`.
        if not maps or (like is None and n_samples is not None):
            images += [_named(*new, *owner) for new in _images(name, part, planes, layout)]
        tables += maps
    primary = fits.PrimaryHDU(images[0].data, images[0].header) if images else fits.PrimaryHDU()
    if n_samples is not None:
        primary.header["NSAMPLES"] = n_samples, "samples behind MEAN and STD"
    if like is not None:
        tables += [table.copy() for table in like._lookup_tables()[1:]]
    content = io.BytesIO()  # Writing to the file itself, astropy would hide a full disk.
    # The tables come last, because scripts also find the images by their position.
    hdus = fits.HDUList([primary, *images[1:], *tables])
    # A flawed card in the header of `like` must not cost the result.
    hdus.writeto(content, "exception" if like is None else "silentfix+warn", checksum=True)
    write_atomically(path, content.getbuffer())


def write(
    samples: Any, file_name: Any, op: Transform, each: bool, layout: Layout, overwrite: bool
) -> None:
    """See `SampleListBase.save_to_fits`."""
    path = destination(samples, file_name, overwrite)
    mean, spread = samples._mean_and_std(op)
    stacks = stacked(samples, as_function(op)) if each else {}
    with ranks.ensure_all_tasks_succeed(samples.comm):
        if not samples.MPI_master:
            return
        contents, spreads = {}, parts_of(spread)
        for key, part in parts_of(mean).items():
            planes = {"MEAN": part.values, "STD": spreads[key].values}
            if each:
                planes |= {f"SAMPLE{i}": values for i, values in enumerate(stacks[key].values)}
            contents[key] = part, planes
        if any(_is_order_in_doubt(layout, part.values.shape) for part, _ in contents.values()):
            warnings.warn(
                'save_to_fits assumes axis_order="fits", and the shape cannot tell whether that'
                f" suits wcs. If it does not, the sky in the file is transposed. {_ORDERS}.",
                stacklevel=3,
            )
        _store(path, contents, layout, samples.n_samples)


def write_fits(
    file_name: str | os.PathLike[str],
    field: Field | MultiField | ArrayLike,
    like: FitsImage | None = None,
    *,
    wcs: "WCS | Header | None" = None,
    unit: object = None,
    overwrite: bool = False,
) -> None:
    """Write one field or array as a FITS image, or as a HEALPix map if it is on an `HPSpace`.

    The axes are in astropy's order, ``[y, x]``, so `read_fits` and ``astropy.io.fits.getdata``
    return the array as it was. Only a harmonic grid is shifted, to put its zero mode in the centre.
    Under MPI, call this function on one rank only. It needs astropy.

    Parameters
    ----------
    file_name : str or path
        The file to write. It appears complete or not at all.
    field : Field, MultiField or array
        The real values to write. Each key of a MultiField gets an image of its own. Masked entries
        become NaN, and an astropy Quantity brings its unit.
    like : FitsImage, optional
        A result of `read_fits`, whose coordinates and unit the new file gets. `field` must have
        the shape of ``like.field``, or lie on ``like.finer_domain(factor)``.
    wcs : astropy.wcs.WCS or header, optional
        The coordinates, if there is no `like`. Without either, the axes start at 0 and have the
        distances of the field's grid.
    unit : str or astropy unit, optional
        The unit of the values. It replaces the unit of `like`. A Quantity is converted to it.
    overwrite : bool
        Whether an existing file may be replaced.

    Examples
    --------
    >>> ift.write_fits("data.fits", np.ones((2, 3)), unit="Jy")
    >>> image = ift.read_fits("data.fits")
    >>> ift.write_fits("doubled.fits", 2 * image.field, like=image)
    >>> ift.read_fits("doubled.fits").field.asnumpy()
    array([[2., 2., 2.],
           [2., 2., 2.]])
    """
    path, values = as_path("file_name", file_name), field
    if isinstance(field, Mapping) and not isinstance(field, MultiField):
        raise TypeError(f"field must be a field or an array, got {describe(field)}; use makeField")
    if (own := unit_of(field)) is not None:
        values = with_nan_for_masked(field)
        values, unit = (values, own) if unit is None else (own.to(unit, values), unit)
    layout = checked_layout(wcs, like, unit, "astropy")
    refuse_existing(path, overwrite)
    check_writable([path])
    try:
        parts = parts_of(values)
    except TypeError:
        parts = {}
    if not parts:
        raise TypeError(f"field must be a field or an array of numbers, got {describe(field)}")
    _store(path, {key: (part, {"DATA": part.values}) for key, part in parts.items()}, layout)
