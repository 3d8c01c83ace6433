"""The mean, the standard deviation and the samples as FITS images with world coordinates."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import spaces
from ...base.checks import describe
from .. import ranks
from ..storage.atomic import write_atomically
from ..storage.errors import as_path, refuse_existing
from .moments import as_inexact
from .outputs import Part, Transform, as_function, extra, parts_of, stacked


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


def _images(
    fits: Any, key: Any, part: Part, planes: dict[str, Any], wcs: Any, unit: str | None
) -> Iterator[Any]:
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
        values = as_inexact(np.fft.fftshift(values, centred) if centred else values)
        values = np.atleast_1d(values.astype(np.result_type(values, np.float32), copy=False))
        name = label if key is None else f"{key}.{label}".encode("ascii", "backslashreplace")
        image = fits.ImageHDU(np.ascontiguousarray(values.T), header)
        image.header["EXTNAME"] = name if isinstance(name, str) else name.decode()
        yield image


def write(
    samples: Any,
    file_name: Any,
    op: Transform,
    each: bool,
    wcs: Any,
    unit: str | None,
    overwrite: bool,
) -> None:
    """See `SampleListBase.save_to_fits`."""
    fits, path = extra("astropy.io.fits", "fits"), as_path("file_name", file_name)
    with ranks.ensure_all_tasks_succeed(samples.comm):
        refuse_existing(path, overwrite or not samples.MPI_master)
    mean, variance = samples.sample_stat(op)
    stacks = stacked(samples, as_function(op)) if each else {}
    with ranks.ensure_all_tasks_succeed(samples.comm):
        if not samples.MPI_master:
            return
        images: list[Any] = []
        variances = parts_of(variance)
        for key, part in parts_of(mean).items():
            planes = {"MEAN": part.values, "STD": np.sqrt(variances[key].values)}
            if each:
                planes |= {f"SAMPLE{i}": values for i, values in enumerate(stacks[key].values)}
            images += _images(fits, key, part, planes, wcs, unit)
        primary = fits.PrimaryHDU(images[0].data, images[0].header)
        primary.header["NSAMPLES"] = samples.n_samples, "samples behind MEAN and STD"
        content = io.BytesIO()  # Writing to the file itself, astropy would hide a full disk.
        fits.HDUList([primary, *images[1:]]).writeto(content, checksum=True)
        write_atomically(path, content.getbuffer())
