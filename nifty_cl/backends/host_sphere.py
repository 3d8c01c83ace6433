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


def synthesis(coefficients: np.ndarray, rings: Rings, lmax: int, mmax: int) -> np.ndarray:
    """``Σ a_lm Y_lm`` at the pixels, for each row of `coefficients`."""
    rows, zonal = len(coefficients), lmax + 1
    pairs = (coefficients.shape[1] - zonal) // 2
    alm = np.empty((rows, 1, zonal + pairs), to_complex(coefficients.dtype))
    alm[:, 0, :zonal] = coefficients[:, :zonal]
    parts = alm.view(coefficients.dtype)[:, 0, 2 * zonal :]
    np.multiply(coefficients[:, zonal:], math.sqrt(0.5), out=parts)
    settings = _settings(rings, lmax, mmax)
    maps = np.empty((rows, 1, int(rings["nphi"].sum())), coefficients.dtype)
    for row, pixels in zip(alm, maps):  # A batched call would pick its method by thread count.
        sht.synthesis(alm=row, map=pixels, **settings)
    return maps[:, 0]


def adjoint_synthesis(maps: np.ndarray, rings: Rings, lmax: int, mmax: int) -> np.ndarray:
    """The transpose of `synthesis`, for each row of `maps`."""
    zonal, settings = lmax + 1, _settings(rings, lmax, mmax)
    coefficients = np.empty((len(maps), zonal + mmax * (2 * lmax - mmax + 1)), maps.dtype)
    for pixels, row in zip(maps, coefficients):
        alm = sht.adjoint_synthesis(map=pixels[None], **settings)[0]
        row[:zonal] = alm[:zonal].real
        np.multiply(alm[zonal:].view(maps.dtype), math.sqrt(2), out=row[zonal:])
    return coefficients


def legendre_sums(angles: np.ndarray, weights: np.ndarray, lmax: int) -> np.ndarray:
    """``Σ weights · P_l(cos angles)`` for the degrees up to `lmax`."""
    count = len(angles)
    rings: Rings = {
        "theta": angles,
        "phi0": np.zeros(count),
        "nphi": np.ones(count, np.uint64),
        "ringstart": np.arange(count, dtype=np.uint64),
    }
    sums = adjoint_synthesis(weights[None], rings, lmax, 0)[0]
    return sums * np.sqrt(4 * math.pi / (2 * np.arange(lmax + 1) + 1))
