"""The Faddeeva function ``w(z) = exp(−z²) erfc(−iz)``, which GPU libraries lack.

It is Weideman's rational series in ``(L + iz) / (L − iz)``, which holds in the upper half plane.
"""

import functools
import math

import numpy as np

from .array import Traced
from .basics import known_number, polynomial, sloped

_TERMS = 40
_SCALE = math.sqrt(_TERMS / math.sqrt(2))


@functools.cache
def _coefficients() -> np.ndarray:
    """The cosine series of ``(L² + t²) exp(−t²)`` in θ, for ``t = L tan(θ/2)``; highest first."""
    angles = np.pi * np.arange(1 - 2 * _TERMS, 2 * _TERMS) / (2 * _TERMS)
    t = _SCALE * np.tan(angles / 2)
    cosines = np.cos(np.outer(np.arange(_TERMS, 0, -1), angles))
    return (cosines * ((_SCALE**2 + t**2) * np.exp(-(t**2)))).sum(axis=1) / (4 * _TERMS)


def faddeeva(z: Traced) -> Traced:
    is_real, is_below = known_number(z.imag) == 0, z.imag < 0
    inverse = 1 / (_SCALE - 1j * (z if is_real else np.where(is_below, -z, z)))
    ratio = 2 * _SCALE * inverse - 1
    series, change = (polynomial(c, ratio) for c in (_coefficients(), np.polyder(_coefficients())))
    value = inverse * (2 * series * inverse + 1 / math.sqrt(math.pi))
    slope = 1j * inverse**2 * (4 * inverse * (_SCALE * inverse * change + series) + math.pi**-0.5)
    if not is_real:
        twice = 2 * np.exp(-z * z)
        value = np.where(is_below, twice - value, value)
        slope = np.where(is_below, slope - 2 * z * twice, slope)
    return sloped(value, (z, slope))
