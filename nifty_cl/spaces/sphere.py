"""The unit sphere: two pixelisations, and their harmonic partner."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends import host_sphere
from ..base.checks import check_integer, check_real, check_type
from ..domains.domain import StructuredDomain
from ..fields.field import Field
from .beams import beam_gains


class LMSpace(StructuredDomain):
    """The spherical harmonic coefficients of a real field, up to degree `lmax` and order `mmax`.

    They are stored as real numbers: ``a_l0`` for all ``l``, then ``√2·Re a_lm, √2·Im a_lm`` in
    pairs, ordered by ``m`` and then ``l``. `mmax` is `lmax` by default. ``|k|`` means ``l``.
    """

    _needed_for_hash = ("_lmax", "_mmax")

    def __init__(self, lmax: int, mmax: int | None = None) -> None:
        self._lmax = check_integer("lmax", lmax, 0)
        self._mmax = self._lmax if mmax is None else check_integer("mmax", mmax, 0)
        if self._mmax > self._lmax:
            raise ValueError(f"mmax must be at most lmax, which is {lmax}, got {mmax}")

    @property
    def lmax(self) -> int:
        """The highest degree."""
        return self._lmax

    @property
    def mmax(self) -> int:
        """The highest order."""
        return self._mmax

    @property
    def shape(self) -> tuple[int, ...]:
        return (host_sphere.coefficient_count(self._lmax, self._mmax),)

    @property
    def harmonic(self) -> bool:
        return True

    @property
    def scalar_dvol(self) -> float:
        return 1.0

    def _per_coefficient(self, per_degree: np.ndarray) -> Field:
        pairs = np.repeat(per_degree, 2)
        orders = [pairs[2 * m :] for m in range(1, self._mmax + 1)]
        return Field(self, np.concatenate([per_degree, *orders]))

    def get_k_length_array(self) -> Field:
        return self._per_coefficient(self.get_unique_k_lengths())

    def get_unique_k_lengths(self) -> np.ndarray:
        return np.arange(self._lmax + 1.0)

    def get_fft_smoothing_kernel_function(self, sigma: float) -> Callable[[Any], Any]:
        """Return the function ``exp(−σ² l(l+1)/2)``, which blurs by `sigma` radians."""
        rate = -0.5 * check_real("sigma", sigma, signed=False) ** 2

        def kernel(degree: Any) -> Any:
            exponent = rate * degree * (degree + 1)
            return exponent.exp() if isinstance(exponent, Field) else np.exp(exponent)

        return kernel

    def get_conv_kernel_from_func(self, func: Callable[[np.ndarray], np.ndarray]) -> Field:
        """Return the harmonic coefficients of a beam with the profile ``func(θ)``, as a Field.

        Each mode of degree ``l`` holds ``a_l0 / a_00``, whatever its order. A convolution with the
        normalised profile multiplies the mode by this number, divided by ``√(2l+1)``. The integrals
        are adaptive, so the profile may be narrow and may have steps.
        """
        degrees = self.get_unique_k_lengths()
        return self._per_coefficient(beam_gains(func, self._lmax) * np.sqrt(2 * degrees + 1))

    def get_default_codomain(self) -> "GLSpace":
        """The smallest Gauss-Legendre grid that holds these modes exactly."""
        return GLSpace(self._lmax + 1, 2 * self._mmax + 1)

    def check_codomain(self, codomain: Any) -> None:
        """Raise an error unless `codomain` is a `GLSpace` or an `HPSpace`."""
        check_type("the codomain", codomain, (GLSpace, HPSpace))


class _PixelisedSphere(StructuredDomain):
    @property
    def harmonic(self) -> bool:
        return False

    @property
    def total_volume(self) -> float:
        return 4 * math.pi

    def check_codomain(self, codomain: Any) -> None:
        """Raise an error unless `codomain` is an `LMSpace`."""
        check_type("the codomain", codomain, LMSpace)


class GLSpace(_PixelisedSphere):
    """The unit sphere, sampled on rings at the Gauss-Legendre latitudes.

    A field on it is a one-dimensional array that lists the rings from north to south. The pixel
    volumes are the weights of the Gauss-Legendre quadrature, in steradians.

    Parameters
    ----------
    nlat : int
        The number of rings.
    nlon : int, optional
        The number of pixels in each ring. The default is ``2·nlat − 1``.

    Examples
    --------
    >>> sphere = ift.GLSpace(3)
    >>> sphere.shape
    (15,)

    The pixels on the equator are larger than those of the other two rings:

    >>> print(sphere.dvol[::5].round(3))
    [0.698 1.117 0.698]
    """

    _needed_for_hash = ("_nlat", "_nlon")

    def __init__(self, nlat: int, nlon: int | None = None) -> None:
        self._nlat = check_integer("nlat", nlat, 1)
        self._nlon = 2 * self._nlat - 1 if nlon is None else check_integer("nlon", nlon, 1)

    @property
    def nlat(self) -> int:
        """The number of rings."""
        return self._nlat

    @property
    def nlon(self) -> int:
        """The number of pixels in a ring."""
        return self._nlon

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._nlat * self._nlon,)

    @property
    def scalar_dvol(self) -> None:
        return None

    @property
    def dvol(self) -> np.ndarray:
        return np.repeat(host_sphere.gauss_legendre_areas(self._nlat, self._nlon), self._nlon)

    def rings(self) -> host_sphere.Rings:
        """Each ring's colatitude, first longitude, number of pixels and first pixel."""
        return host_sphere.gauss_legendre_rings(self._nlat, self._nlon)

    def get_default_codomain(self) -> LMSpace:
        """Return the LMSpace with ``mmax = nlon // 2`` and ``lmax = max(nlat − 1, mmax)``.

        The grid can tell modes apart only up to degree ``nlat − 1`` and below order ``nlon / 2``.
        """
        return LMSpace(max(self._nlat - 1, self._nlon // 2), self._nlon // 2)


class HPSpace(_PixelisedSphere):
    """The unit sphere as a HEALPix map, whose pixels all have the same area.

    A field on it is a one-dimensional array in HEALPix's ring order. Areas are in steradians.

    Parameters
    ----------
    nside : int
        The resolution: the map has ``12·nside²`` pixels. It need not be a power of 2.

    Examples
    --------
    >>> sky = ift.HPSpace(4)
    >>> sky.shape
    (192,)
    >>> print(np.round(ift.full(sky, 1.0).s_integrate() / np.pi, 6))
    4.0
    """

    _needed_for_hash = ("_nside",)

    def __init__(self, nside: int) -> None:
        self._nside = check_integer("nside", nside, 1)

    @property
    def nside(self) -> int:
        """The resolution parameter."""
        return self._nside

    @property
    def shape(self) -> tuple[int, ...]:
        return (12 * self._nside**2,)

    @property
    def scalar_dvol(self) -> float:
        return math.pi / (3 * self._nside**2)

    def rings(self) -> host_sphere.Rings:
        """Each ring's colatitude, first longitude, number of pixels and first pixel."""
        return host_sphere.healpix_rings(self._nside)

    def get_default_codomain(self) -> LMSpace:
        """Return the LMSpace of all modes up to degree ``2·nside``."""
        return LMSpace(2 * self._nside)
