"""The mean, the standard deviation and the samples as FITS images and HEALPix tables."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import spaces
from ...base.checks import describe
from ...base.text import percent_encoded
from .. import ranks
from ..storage.atomic import write_atomically
from .fits_names import stems_of, unit_text
from .moments import as_inexact
from .outputs import Part, Transform, as_function, destination, extra, parts_of, stacked

_MOST_COLUMNS = 999  # of a FITS table


def _own_axes(part: Part) -> Iterator[tuple[str, float, bool]]:
    """For each axis: its type, its pixel width, and whether it is in FFT order."""
    for space in part.domain or ():
        if isinstance(space, spaces.RGSpace):
            yield from (("LINEAR", width, space.harmonic) for width in space.distances)
        else:
            yield from (("INDEX", 1.0, False) for _ in space.shape)
    if part.domain is None:
        yield from (("INDEX", 1.0, False) for _ in part.values.shape)


def _own_header(fits: Any, part: Part) -> Any:
    header = fits.Header()
    for axis, ((kind, width, centred), n) in enumerate(zip(_own_axes(part), part.values.shape), 1):
        header[f"CTYPE{axis}"], header[f"CDELT{axis}"] = kind, width
        header[f"CRPIX{axis}"], header[f"CRVAL{axis}"] = 1.0 + centred * (n // 2), 0.0
    return header


def _given_header(fits: Any, wcs: Any, shape: tuple[int, ...]) -> Any:
    world = extra("astropy.wcs", "fits").WCS
    if not isinstance(wcs, world | fits.Header | dict):
        raise TypeError(f"wcs must be an astropy WCS, a header or None, got {describe(wcs)}")
    wcs = wcs if isinstance(wcs, world) else world(wcs)
    if wcs.naxis != len(shape):
        raise ValueError(f"wcs must have the field's {len(shape)} axes, got {wcs.naxis}")
    if wcs.pixel_shape is not None and tuple(wcs.pixel_shape) != shape:
        raise ValueError(
            f"wcs must describe the field's shape {shape}, got (NAXIS1, …) = {wcs.pixel_shape}."
            " Axis 0 of the field is the first FITS axis, the reverse of astropy's arrays"
        )
    return wcs.to_header(relax=True)


def _storable(values: np.ndarray) -> np.ndarray:
    values = as_inexact(values)
    return np.atleast_1d(values.astype(np.result_type(values, np.float32), copy=False))


def _images(
    fits: Any, part: Part, planes: dict[str, Any], wcs: Any, unit: str | None
) -> Iterator[tuple[str, Any]]:
    if part.values.dtype.kind == "c":
        raise TypeError(
            f"FITS images must be real, got {part.values.dtype}; use op.real, op.imag or op.abs()"
        )
    shape = part.values.shape
    header = _own_header(fits, part) if wcs is None else _given_header(fits, wcs, shape)
    if unit is not None:
        header["BUNIT"] = unit
    centred = [axis for axis, own in enumerate(_own_axes(part)) if own[2] and wcs is None]
    for label, values in planes.items():
        values = _storable(np.fft.fftshift(values, centred) if centred else values)
        yield label, fits.ImageHDU(np.ascontiguousarray(values.T), header)


def _healpix_tables(
    fits: Any, part: Part, planes: dict[str, Any], unit: str | None
) -> Iterator[tuple[str, Any]]:
    """For a field with one HPSpace: a column for each plane, and each index on its other axes."""
    places = [i for i, space in enumerate(part.domain or ()) if isinstance(space, spaces.HPSpace)]
    if len(places) != 1:
        return
    sphere, (axis,) = part.domain[places[0]], part.domain.axes[places[0]]
    columns = []
    for label, values in planes.items():
        maps = np.moveaxis(_storable(values), axis, -1)
        code = "E" if maps.dtype == np.float32 else "D"
        for index in np.ndindex(maps.shape[:-1]):
            name = "_".join([label, *map(str, index)])
            columns.append(fits.Column(name, code, array=maps[index]))
    for number, first in enumerate(range(0, len(columns), _MOST_COLUMNS)):
        table = fits.BinTableHDU.from_columns(columns[first : first + _MOST_COLUMNS])
        for column in table.columns if unit else ():
            column.unit = unit
        table.header.update(PIXTYPE="HEALPIX", ORDERING="RING", NSIDE=sphere.nside)
        table.header.update(
            INDXSCHM="IMPLICIT", OBJECT="FULLSKY", FIRSTPIX=0, LASTPIX=sphere.size - 1
        )
        yield f"HEALPIX{number or ''}", table


def _named(label: str, hdu: Any, key: str | None, stem: str | None) -> Any:
    """An image or a table, with the name that `label` has under `key`."""
    hdu.header["EXTNAME"] = label if key is None else f"{stem}.{label}"
    if key is not None and stem != key:
        hdu.header["NIFTYKEY"] = percent_encoded(key)
    return hdu


def write(
    samples: Any,
    file_name: Any,
    op: Transform,
    each: bool,
    wcs: Any,
    unit: object,
    overwrite: bool,
) -> None:
    """See `SampleListBase.save_to_fits`."""
    fits, unit = extra("astropy.io.fits", "fits"), unit_text(unit)
    path = destination(samples, file_name, overwrite)
    mean, spread = samples._mean_and_std(op)
    stacks = stacked(samples, as_function(op)) if each else {}
    with ranks.ensure_all_tasks_succeed(samples.comm):
        if not samples.MPI_master:
            return
        images: list[Any] = []
        tables: list[Any] = []
        spreads = parts_of(spread)
        stems = stems_of(spreads.keys() - {None})
        for key, part in parts_of(mean).items():
            planes = {"MEAN": part.values, "STD": spreads[key].values}
            if each:
                planes |= {f"SAMPLE{i}": values for i, values in enumerate(stacks[key].values)}
            owner = key, stems.get(key)
            images += [_named(*new, *owner) for new in _images(fits, part, planes, wcs, unit)]
            tables += [_named(*new, *owner) for new in _healpix_tables(fits, part, planes, unit)]
        primary = fits.PrimaryHDU(images[0].data, images[0].header)
        primary.header["NSAMPLES"] = samples.n_samples, "samples behind MEAN and STD"
        content = io.BytesIO()  # Writing to the file itself, astropy would hide a full disk.
        # The tables come last, because scripts also find the images by their position.
        fits.HDUList([primary, *images[1:], *tables]).writeto(content, checksum=True)
        write_atomically(path, content.getbuffer())
