"""The Faddeeva function ``w(z) = exp(−z²) erfc(−iz)``, which GPU libraries lack.

It is Weideman's rational series in ``(L + iz) / (L − iz)``, which holds in the upper half plane.
"""

import functools
import math

import numpy as np

from .array import Traced
from .basics import polynomial, sloped

_TERMS = 40
_SCALE = math.sqrt(_TERMS / math.sqrt(2))


@functools.cache
def _coefficients() -> np.ndarray:
    """The cosine series of ``(L² + t²) exp(−t²)`` in θ, for ``t = L tan(θ/2)``; highest first."""
    angles = np.pi * np.arange(1 - 2 * _TERMS, 2 * _TERMS) / (2 * _TERMS)
    t = _SCALE * np.tan(angles / 2)
    cosines = np.cos(np.outer(np.arange(_TERMS, 0, -1), angles))
    return (cosines * ((_SCALE**2 + t**2) * np.exp(-(t**2)))).sum(axis=1) / (4 * _TERMS)


def _with_slope(z: Traced) -> tuple[Traced, Traced]:
    inverse = 1 / (_SCALE - 1j * z)
    ratio = 2 * _SCALE * inverse - 1
    series, change = (polynomial(c, ratio) for c in (_coefficients(), np.polyder(_coefficients())))
    value = inverse * (2 * series * inverse + 1 / math.sqrt(math.pi))
    slope = 1j * inverse**2 * (4 * inverse * (_SCALE * inverse * change + series) + math.pi**-0.5)
    return value, slope


def faddeeva_above(z: Traced) -> Traced:
    """For arguments whose imaginary part is not negative."""
    value, slope = _with_slope(z)
    return sloped(value, (z, slope))


def faddeeva(z: Traced) -> Traced:
    is_below = z.imag < 0
    value, slope = _with_slope(np.where(is_below, -z, z))
    twice = 2 * np.exp(np.where(is_below, -z * z, 0.0))
    slope = np.where(is_below, slope - 2 * z * twice, slope)
    return sloped(np.where(is_below, twice - value, value), (z, slope))
