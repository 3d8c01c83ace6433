"""The world coordinates in the header of a FITS image. Axes are in FITS order and count from 0."""

import re
import warnings
from collections.abc import Callable, Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .outputs import extra

if TYPE_CHECKING:
    from astropy.io.fits import HDUList, Header
    from astropy.wcs import WCS

_COORDINATE = re.compile(r"(CTYPE|CRVAL|CDELT)\d+|CD\d+_\d+|PLTRAH")
_DISTORTION = re.compile(r"[AB]P?_(ORDER|\d+_\d+)|(CPDIS|CPERR|DP|D2IM)\w*(\..*)?|AXISCORR")
_PIXEL_SIZE = re.compile(r"LTV\d|LTM\d_\d|PIXAR_\w+|PIXSCAL\w*|SECPIX\d?|[AB]_DMAX")
_MATRIX = re.compile(r"(PC|CD)(?:(\d+)_(\d+)|0(\d\d)0(\d\d))([A-Z]?)")
_SIP_TERM = re.compile(r"([AB])P?_(\d+)_(\d+)")
_PER_AXIS = re.compile(r"(?:CTYPE|CRVAL|CRPIX|CDELT)\d+([A-Z]?)")

#: From an axis and pixel positions along it to their positions on another grid.
PixelMap = Callable[[int, np.ndarray], np.ndarray]


class Grid(NamedTuple):
    """The axes of an image that its field has, with the width of a pixel along each."""

    axes: list[int]
    distances: list[float]
    units: list[str]
    wcs: "WCS | None"
    #: The number of axes that have coordinates in the header, which can exceed the data's.
    naxis: int = 0


def shape_of(header: "Header") -> list[int]:
    """The lengths of all axes in the file."""
    return [header[f"NAXIS{axis + 1}"] for axis in range(header["NAXIS"])]


def has_coordinates(header: "Header") -> bool:
    """Whether a header says anything about world coordinates."""
    return any(map(_COORDINATE.fullmatch, header))


def _without(header: "Header", pattern: re.Pattern[str]) -> "Header":
    kept = [card for card in header.copy().cards if not pattern.fullmatch(card.keyword)]
    return type(header)(kept)


def _undistorted(header: "Header", tables: "HDUList") -> "WCS":
    """The coordinates of all axes, which astropy gives for a distorted cube only in this way."""
    plain = _without(header, _DISTORTION)
    if "A_ORDER" in header and "-TAN" in str(header.get("CTYPE1")):
        plain = _without(plain, re.compile(r"PV[12]_\d+"))  # SCAMP's copy of the distortion
    for key in ("CTYPE1", "CTYPE2"):
        if key in plain:
            plain[key] = str(plain[key]).removesuffix("-SIP")
    return extra("astropy.wcs", "fits").WCS(plain, tables)


def _pixel_width(wcs: "WCS", header: "Header", axis: int, angle_unit: str) -> tuple[float, str]:
    on_sky = (wcs.wcs.lng, wcs.wcs.lat)
    unit = wcs.wcs.cunit[axis]
    rows = [row for row in range(wcs.naxis) if (row in on_sky) == (axis in on_sky)]
    rows = [row for row in rows if str(wcs.wcs.cunit[row]) == str(unit)]
    width = float(np.linalg.norm(wcs.pixel_scale_matrix[rows, axis]))
    if not width > 0 or wcs.wcs.ctype[axis].endswith("-TAB"):
        return 1.0, "pixel"
    # astropy has turned spectral axes into SI units, where the header may say GHz or Å.
    wanted = angle_unit if axis in on_sky else str(header.get(f"CUNIT{axis + 1}", ""))
    if unit.is_equivalent(wanted):
        return width * unit.to(wanted), wanted
    return width, str(unit)


def _kept_axes(shape: Sequence[int], coupled: np.ndarray, squeeze: bool) -> list[int]:
    """An axis of length 1 stays if the coordinates of a longer one depend on it."""
    long = [axis for axis, n in enumerate(shape) if n > 1]
    if not squeeze or not long:
        return list(range(len(shape)))
    return [axis for axis in range(len(shape)) if coupled[axis, long].any()]


def plain_grid(shape: Sequence[int], squeeze: bool) -> Grid:
    """The grid of an image without coordinates."""
    axes = _kept_axes(shape, np.eye(len(shape), dtype=bool), squeeze)
    return Grid(axes, [1.0] * len(axes), ["pixel"] * len(axes), None)


def _wcs_of(
    header: "Header", tables: "HDUList", shape: Sequence[int], axes: list[int], naxis: int
) -> "WCS":
    """The coordinates of `axes` out of `naxis`, or with distortions those of the two sky axes."""
    module = extra("astropy.wcs", "fits")
    described = [0, 1] if any(map(_DISTORTION.fullmatch, header)) else axes
    is_part = len(described) < naxis
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", module.FITSFixedWarning)  # grid_of shows them.
        wcs = module.WCS(header, tables, naxis=[a + 1 for a in described] if is_part else None)
    if wcs.naxis <= len(shape):
        wcs.pixel_shape = [shape[axis] for axis in (described if is_part else range(wcs.naxis))]
    return wcs


def grid_of(
    header: "Header", tables: "HDUList", shape: Sequence[int], squeeze: bool, angle_unit: str
) -> Grid:
    """The grid of an image with coordinates. `tables` are the lookup tables that they refer to."""
    module = extra("astropy.wcs", "fits")
    with warnings.catch_warnings():
        # Nearly every real file gets these remarks, and they move no pixel.
        warnings.filterwarnings("ignore", "'(dat|obs)fix'", module.FITSFixedWarning)
        whole = _undistorted(header, tables)
    depends = whole.axis_correlation_matrix
    axes = _kept_axes(shape, depends.T @ depends, squeeze)
    wcs = _wcs_of(header, tables, shape, axes, whole.naxis)
    widths = [_pixel_width(whole, header, axis, angle_unit) for axis in axes]
    return Grid(
        axes, [width for width, _ in widths], [unit for _, unit in widths], wcs, whole.naxis
    )


def _systems(header: "Header") -> list[str]:
    """The endings of the keywords: none, and a letter for each further system of coordinates."""
    return sorted({""} | {m[1] for m in map(_PER_AXIS.fullmatch, header) if m})


def _rescaled(header: "Header", factors: Sequence[int]) -> "Header":
    def factor(number: str) -> int:
        return factors[int(number) - 1] if 0 < int(number) <= len(factors) else 1

    new = _without(header, _PIXEL_SIZE)
    for key in list(new):
        if match := _MATRIX.fullmatch(key):
            row, column = map(factor, filter(None, match.groups()[1:5]))
            new[key] *= (row if match[1] == "PC" else 1) / column  # CDELT scales the rows of PC.
        elif match := _SIP_TERM.fullmatch(key):
            own = factors["AB".index(match[1])]
            new[key] *= own / (factors[0] ** int(match[2]) * factors[1] ** int(match[3]))
    for letter in _systems(header):
        has_cd = any(m and (m[1], m[6]) == ("CD", letter) for m in map(_MATRIX.fullmatch, header))
        for number, times in enumerate(factors, 1):
            centre, width = f"CRPIX{number}{letter}", f"CDELT{number}{letter}"
            if times > 1:
                new[centre] = times * (new.get(centre, 0.0) - 0.5) + 0.5
                if width in new or not has_cd:
                    new[width] = new.get(width, 1.0) / times
    return new


def _same_places(old: "WCS", new: "WCS", shape: Sequence[int], moved: PixelMap) -> bool:
    """Whether points all over the image agree to a small part of a pixel."""
    lengths = [*shape, *[1] * old.naxis][: old.naxis]
    points = np.array([*product(*({0.0, 0.3 * (n - 1), 0.5 * (n - 1), n - 1.0} for n in lengths))])
    wanted = old.all_pix2world(points, 0)
    for axis in range(min(old.naxis, len(shape))):
        points[:, axis] = moved(axis, points[:, axis])
    gap = np.abs(new.all_pix2world(points, 0) - wanted)
    if old.wcs.lng >= 0:
        gap[:, old.wcs.lng] = np.abs((gap[:, old.wcs.lng] + 180) % 360 - 180)
    allowed = 1e-5 * np.abs(old.pixel_scale_matrix).sum(1) + 1e-13 * np.abs(wanted)
    return bool(np.all((gap <= allowed) | np.isnan(wanted)))


def _same_sky(
    header: "Header", new: "Header", tables: "HDUList", shape: Sequence[int], moved: PixelMap
) -> bool:
    """Whether astropy finds each pixel of `header` in its old place under the header `new`."""
    module = extra("astropy.wcs", "fits")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", module.FITSFixedWarning)  # read_fits has shown them.
        pairs = [[_undistorted(each, tables) for each in (header, new)]]
        if any(map(_DISTORTION.fullmatch, header)):
            sky = 2 if pairs[0][0].naxis > 2 else None
            pairs.append([module.WCS(each, tables, naxis=sky) for each in (header, new)])
    return all(_same_places(one, other, shape, moved) for one, other in pairs)


def refined(
    header: "Header", tables: "HDUList", shape: Sequence[int], factors: Sequence[int]
) -> "Header":
    """The header for the same region, with each pixel split `factors` times along the axes."""
    if not has_coordinates(header):
        return _without(header, _PIXEL_SIZE)
    new = _rescaled(header, factors)
    if not _same_sky(header, new, tables, shape, lambda axis, x: (x + 0.5) * factors[axis] - 0.5):
        raise ValueError(
            "the coordinates of like cannot be carried over exactly to a finer grid, as happens"
            " with distortion tables and plate solutions; bin the result to the image's own pixels"
        )
    return new


def _shifted(header: "Header", kept: Sequence[range]) -> "Header":
    new, systems = header.copy(), _systems(header) if has_coordinates(header) else []
    for number, pixels in enumerate(kept, 1):
        new[f"NAXIS{number}"] = len(pixels)
        if pixels.start:
            for key in [*(f"CRPIX{number}{end}" for end in systems), *header[f"LTV{number}*"]]:
                new[key] = new.get(key, 0.0) - pixels.start
    return new


def cropped(
    header: "Header", tables: "HDUList", grid: Grid, parts: Sequence[slice]
) -> tuple["Header", Grid]:
    """The header and the grid of the pixels that `parts` keep, which are in the field's order."""
    shape = shape_of(header)
    kept = [range(n) for n in shape]
    for axis, part in zip(grid.axes[::-1], parts):
        kept[axis] = kept[axis][part]
    new = _shifted(header, kept)
    if not has_coordinates(header):
        return new, grid
    if grid.wcs is None:
        raise ValueError("the image cannot be cut, because astropy cannot use its coordinates")
    if not _same_sky(header, new, tables, shape, lambda axis, x: x - kept[axis].start):
        raise ValueError(
            "the coordinates of the image cannot be carried over exactly to a part of it, as"
            " happens with distortion tables and plate solutions; slice its values instead"
        )
    return new, grid._replace(wcs=_wcs_of(new, tables, shape_of(new), grid.axes, grid.naxis))
