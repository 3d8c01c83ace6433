"""The equal-area map of the whole sphere."""

from typing import Any

import numpy as np

from ..backends.host_healpix import healpix_pixels
from ..spaces import HPSpace


def _directions(height: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which pixels of the map lie in its ellipse, and their colatitudes and longitudes."""
    x, y = np.meshgrid(*((np.arange(n) + 0.5) * 2 / n - 1 for n in (2 * height, height)))
    inside = x**2 + y**2 <= 1
    angle = np.arcsin(y[inside])
    colatitude = np.arccos((2 * angle + np.sin(2 * angle)) / np.pi)
    return inside, colatitude, (-np.pi * x[inside] / np.cos(angle)) % (2 * np.pi)


def _pixels(sphere: Any, colatitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    if isinstance(sphere, HPSpace):
        return healpix_pixels(sphere.nside, colatitude, longitude)
    rings = sphere.rings()["theta"]
    ring = np.searchsorted((rings[1:] + rings[:-1]) / 2, colatitude)
    along = np.rint(longitude * sphere.nlon / (2 * np.pi)).astype(int) % sphere.nlon
    return ring * sphere.nlon + along


def mollweide(sphere: Any, values: np.ndarray, height: int = 400) -> np.ndarray:
    """Project values on an HPSpace or a GLSpace; further axes are kept, and the corners are NaN.

    Rows run from south to north. Longitude zero is in the middle and grows to the left.
    """
    inside, colatitude, longitude = _directions(height)
    image = np.full(inside.shape + values.shape[1:], np.nan)
    image[inside] = values[_pixels(sphere, colatitude, longitude)]
    return image
