"""Finds the HEALPix pixels of directions."""

import numpy as np
from ducc0 import healpix


def healpix_pixels(nside: int, colatitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """The index, in ring order, of the pixel that holds each direction."""
    return healpix.Healpix_Base(nside, "RING").ang2pix(np.stack([colatitude, longitude], axis=-1))
