"""Spherical harmonic transforms of real fields on the host.

Coefficients are real: first ``a_l0`` for all l, then ``√2·Re a_lm, √2·Im a_lm`` in pairs, ordered
by m and then l. ducc0 gives each order and each ring to one thread, so the number of threads
changes no bit.
"""

import math
from typing import Any

import numpy as np
from ducc0 import healpix, misc, sht

from ..base.dtypes import to_complex
from ..base.threads import threads_here

Rings = dict[str, np.ndarray]

_PIXELS_WORTH_THREADS = 1 << 13


def gauss_legendre_rings(nlat: int, nlon: int) -> Rings:
    """Where the pixels of a Gauss-Legendre grid lie, from north to south."""
    return {
        "theta": misc.GL_thetas(nlat),
        "phi0": np.zeros(nlat),
        "nphi": np.full(nlat, nlon, np.uint64),
        "ringstart": np.arange(0, nlat * nlon, nlon, dtype=np.uint64),
    }


def gauss_legendre_areas(nlat: int, nlon: int) -> np.ndarray:
    """The quadrature weight of one pixel in each ring."""
    return misc.GL_weights(nlat, nlon)


def healpix_rings(nside: int) -> Rings:
    """Where the pixels of a HEALPix map in ring order lie."""
    return dict(healpix.Healpix_Base(nside, "RING").sht_info())


def _settings(rings: Rings, lmax: int, mmax: int) -> dict[str, Any]:
    threads = threads_here() if rings["nphi"].sum() >= _PIXELS_WORTH_THREADS else 1
    return {**rings, "lmax": lmax, "mmax": mmax, "spin": 0, "nthreads": threads}


def coefficient_count(lmax: int, mmax: int) -> int:
    """How many real numbers hold the harmonics up to a degree and an order."""
    return lmax + 1 + mmax * (2 * lmax - mmax + 1)


def synthesis(
    coefficients: np.ndarray, maps: np.ndarray, rings: Rings, lmax: int, mmax: int
) -> None:
    """Fill each row of `maps` with the ``Σ a_lm Y_lm`` of a row of `coefficients`."""
    zonal, settings = lmax + 1, _settings(rings, lmax, mmax)
    alm = np.empty((coefficients.shape[1] + zonal) // 2, to_complex(maps.dtype))
    # A batched call would pick its method by thread count.
    for row, pixels in zip(coefficients, maps):
        alm[:zonal] = row[:zonal]
        np.multiply(row[zonal:], math.sqrt(0.5), out=alm[zonal:].view(maps.dtype))
        sht.synthesis(alm=alm[None], map=pixels[None], **settings)


def adjoint_synthesis(
    maps: np.ndarray, coefficients: np.ndarray, rings: Rings, lmax: int, mmax: int
) -> None:
    """The transpose of `synthesis`."""
    zonal, settings = lmax + 1, _settings(rings, lmax, mmax)
    for pixels, row in zip(maps, coefficients):
        alm = sht.adjoint_synthesis(map=pixels[None], **settings)[0]
        row[:zonal] = alm[:zonal].real
        np.multiply(alm[zonal:].view(maps.dtype), math.sqrt(2), out=row[zonal:])


def legendre_sums(angles: np.ndarray, weights: np.ndarray, lmax: int) -> np.ndarray:
    """``Σ weights · P_l(cos angles)`` for the degrees up to `lmax`."""
    count = len(angles)
    rings: Rings = {
        "theta": angles,
        "phi0": np.zeros(count),
        "nphi": np.ones(count, np.uint64),
        "ringstart": np.arange(count, dtype=np.uint64),
    }
    sums = np.empty(lmax + 1, weights.dtype)
    adjoint_synthesis(weights[None], sums[None], rings, lmax, 0)
    return sums * np.sqrt(4 * math.pi / (2 * np.arange(lmax + 1) + 1))
