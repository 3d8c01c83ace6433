"""An image or a map from a FITS file, and how a result takes its place on the sky."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...base.checks import check_shape
from ...fields.field import Field
from ...spaces import HPSpace, RGSpace
from .fits_coordinates import Grid, cropped, has_coordinates, refined, shape_of
from .fits_healpix import ordering_of
from .outputs import Part, extra

if TYPE_CHECKING:
    from astropy.io.fits import HDUList, Header
    from astropy.units import UnitBase
    from astropy.wcs import WCS

# Cards about the stored numbers or their file, which would be wrong for other numbers.
_NOT_CARRIED = re.compile(
    r"SIMPLE|XTENSION|BITPIX|NAXIS\d*|EXTEND|[PG]COUNT|GROUPS|BSCALE|BZERO|Z?BLANK|BUNIT|DATE"
    r"|(DATA|GOOD|IRAF-)(MIN|MAX|MEAN)|CHECKSUM|DATASUM|EXT(NAME|VER|LEVEL)|HDU\w+|INHERIT|NEXTEND"
    r"|FILENAME|CASAMBM|NSAMPLES|NIFTYKEY|HISTORY|COMMENT|"
)
_SAME_EXTENT = 1e-2  # Pixel widths are often typed with few digits.
_FOR_A_PART = ". For a part of the image, pass that part, as in like=image[10:50, 20:80]"


def carried_cards(header: "Header") -> "Header":
    """The part of a header that also holds for other values on the same pixels."""
    cards = header.copy().cards
    return type(header)([card for card in cards if not _NOT_CARRIED.fullmatch(card.keyword)])


@dataclass(frozen=True, eq=False, repr=False)
class FitsImage:
    """An image or a HEALPix map with its place on the sky, as `read_fits` returns it.

    Pass it as ``like=`` to `write_fits` or `SampleListBase.save_to_fits`, and the result gets the
    same coordinates. It never changes: `header` and `wcs` return copies. ``image[10:50, 20:80]``
    cuts out a part, which keeps its place on the sky.
    """

    _field: Field
    _header: "Header"
    _unit: str | None
    #: None for a HEALPix map.
    _grid: Grid | None = None
    #: A FITS file with the lookup tables to which the coordinates refer.
    _tables: bytes = b""

    @property
    def field(self) -> Field:
        """The values, with NaN where the file has none.

        An image has astropy's axis order, ``[y, x]``. A HEALPix map is always in ring order.
        """
        return self._field

    @property
    def domain(self) -> RGSpace | HPSpace:
        """The space of `field`: an `RGSpace` for an image, and an `HPSpace` for a HEALPix map."""
        return self._field.domain[0]

    @property
    def header(self) -> "Header":
        """A copy of the header."""
        return self._header.copy()

    @property
    def wcs(self) -> "WCS | None":
        """A copy of the world coordinates of the field's axes, or None if there are none.

        ``wcs.array_index_to_world(i, j)`` is the position of ``field.asnumpy()[i, j]``. For a cube
        with distortions it covers the two sky axes only, because astropy can do no more.
        """
        wcs = self._grid and self._grid.wcs
        return None if wcs is None else wcs.deepcopy()

    @property
    def unit(self) -> "UnitBase | None":
        """The astropy unit of the values, or None if the file states none.

        Text that astropy does not know, such as "JY/BEAM", is kept as an ``UnrecognizedUnit``.
        """
        units = extra("astropy.units", "fits")
        return None if self._unit is None else units.Unit(self._unit, parse_strict="silent")

    @property
    def distance_units(self) -> tuple[str, ...]:
        """The unit of each entry of ``domain.distances``. It is empty for a HEALPix map."""
        return () if self._grid is None else tuple(self._grid.units[::-1])

    @property
    def coordsys(self) -> str | None:
        """The frame of a HEALPix map as the file names it, such as "G" for Galactic, or None."""
        return self._header.get("COORDSYS") if self._grid is None else None

    @property
    def ordering(self) -> str | None:
        """The pixel order of a HEALPix map in its file, "RING" or "NESTED". None for an image."""
        return ordering_of(self._header) if self._grid is None else None

    def finer_domain(self, factor: int | Sequence[int]) -> RGSpace | HPSpace:
        """Return a space that covers the same region with smaller pixels.

        A result on this space can be written with ``like=`` as well.

        Parameters
        ----------
        factor : int or sequence of int
            Into how many parts a pixel is split along each axis. Give one number for all axes, or
            one for each axis of `field`. For a HEALPix map, it multiplies ``nside``.
        """
        space, factors = self.domain, check_shape("factor", factor)
        if len(factors) not in (1, len(space.shape)):
            raise ValueError(
                f"factor must be one integer or one per axis of {space.shape}, got {factor}"
            )
        if isinstance(space, HPSpace):
            return HPSpace(space.nside * factors[0])
        return RGSpace(np.multiply(space.shape, factors), np.divide(space.distances, factors))

    def __getitem__(self, index: slice | tuple[slice, ...]) -> "FitsImage":
        grid, space = self._grid, self.domain
        parts = index if isinstance(index, tuple) else (index,)
        if grid is None or not isinstance(space, RGSpace):
            raise TypeError("only an image can be cut, got a HEALPix map")
        is_plain = all(isinstance(part, slice) and part.step in (None, 1) for part in parts)
        if not is_plain or len(parts) > len(space.shape):
            raise TypeError(
                f"the index must be up to {len(space.shape)} slices without a step, as in"
                f" image[10:50, 20:80], got {index!r}; single values are in image.field.asnumpy()"
            )
        if not (values := self._field.asnumpy()[parts]).size:
            raise ValueError(f"the slices must keep a pixel of {space.shape}, got {index!r}")
        header, grid = cropped(self._header, self._lookup_tables(), grid, parts)
        field = Field(RGSpace(values.shape, space.distances), values)
        return FitsImage(field, header, self._unit, grid, self._tables)

    def __repr__(self) -> str:
        if self._grid is None:
            place = f"ordering={self.ordering!r}, coordsys={self.coordsys!r}"
        else:
            place = f"distance_units={self.distance_units}"
        return f"FitsImage({self.domain}, {place}, unit={self._unit!r})"

    def _lookup_tables(self) -> "HDUList":
        lists = extra("astropy.io.fits", "fits").HDUList
        return lists.fromstring(self._tables) if self._tables else lists()

    def _factors(self, name: str, part: Part) -> list[int]:
        """How many pixels of a result lie in one of the image, along each axis of `field`."""
        own, shape = self.domain, part.values.shape
        assert isinstance(own, RGSpace)
        spaces = list(part.domain or ())
        if any(getattr(space, "harmonic", False) for space in spaces):
            raise ValueError(f"{name} must be in position space as like is, got {part.domain}")
        if (
            len(shape) != len(own.shape)
            or any(n % m for n, m in zip(shape, own.shape))
            or 0 in shape
        ):
            raise ValueError(
                f"{name} must have the shape {own.shape} of like.field, or lie on"
                f" like.finer_domain(factor), got the shape {shape}"
                + (". Its axes seem to be reversed" if shape == own.shape[::-1] else _FOR_A_PART)
            )
        factors = [n // m for n, m in zip(shape, own.shape)]
        widths = [w for s in spaces for w in getattr(s, "distances", [np.nan] * len(s.shape))]
        # By its shape alone, a padded grid would pass for a finer one.
        for times, width, whole in zip(factors, widths or [np.nan] * len(shape), own.distances):
            if times > 1 and not abs(times * width / whole - 1) < _SAME_EXTENT:
                raise ValueError(
                    f"{name} has the shape {shape} and like has {own.shape}, so it must be a field"
                    f" on like.finer_domain({tuple(factors)}), which is"
                    f" {self.finer_domain(factors)}, got {part.domain or 'an array'}. If it covers"
                    " the same region with smaller pixels, put it on that domain. If it is padded,"
                    " cut the padding off"
                )
        return factors

    def _placed(self, name: str, part: Part) -> tuple["Header", tuple[int, ...]]:
        """The header of a result, and its shape with the axes that `read_fits` has dropped."""
        assert self._grid is not None
        shape = shape_of(self._header)
        factors = [1] * len(shape)
        for axis, times in zip(self._grid.axes, self._factors(name, part)[::-1]):
            factors[axis] = times
        header = self._header
        if max(factors) > 1:
            if self._grid.wcs is None and has_coordinates(header):
                raise ValueError(
                    f"{name} must have the shape {self.domain.shape} of like.field, because astropy"
                    f" cannot use its coordinates, got the shape {part.values.shape}"
                )
            header = refined(header, self._lookup_tables(), shape, factors)
        return carried_cards(header), tuple(np.multiply(shape, factors)[::-1])

    def _sphere_of(self, name: str, part: Part) -> Part:
        """A result for a HEALPix map, with its domain."""
        own = self.domain
        assert isinstance(own, HPSpace)
        if part.domain is None and part.values.shape == own.shape:
            return Part(self._field.domain, part.values)
        spheres = [space for space in part.domain or () if isinstance(space, HPSpace)]
        if len(spheres) != 1 or spheres[0].nside % own.nside:
            got = part.domain or f"the shape {part.values.shape}"
            raise ValueError(
                f"{name} must lie on {own} as like does, or on like.finer_domain(factor), got {got}"
            )
        return part
