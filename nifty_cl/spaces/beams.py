"""The Legendre transform of a radial profile on the sphere, whatever its width and shape.

The quadrature follows the profile and knows no pixels. Its panels get ever shorter towards the
centre, and are halved wherever a polynomial does not fit.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from ..backends import host_sphere
from ..base.checks import check_entries, describe
from .tables import real_table

Profile = Callable[[np.ndarray], np.ndarray]

# A panel's nodes include its ends, so that no step of the profile lies between two panels.
_NODES = (1 - np.cos(np.linspace(0, np.pi, 17))) / 2
_INNERMOST, _PANELS_PER_OCTAVE, _FEWEST_PANELS, _MOST_SPLITS = 1e-100, 4, 1024, 1 << 15
# Below this angle cos θ rounds to 1, and many a formula turns into 0/0.
_DEGENERATE = 1e-7
# As shares of the integral of |func|: a panel's error that ends the work, and the worst total.
_NEGLIGIBLE, _TOLERABLE = 1e-15, 1e-4


@functools.cache
def _rule() -> tuple[np.ndarray, np.ndarray]:
    """Clenshaw-Curtis weights on [0, 1], and the matrix that gives the highest Chebyshev terms."""
    to_terms = np.linalg.inv(np.polynomial.chebyshev.chebvander(2 * _NODES - 1, len(_NODES) - 1))
    even = np.arange(0, len(_NODES), 2)
    return 1 / (1 - even**2) @ to_terms[even], to_terms[-4:].T


def _first_panels(lmax: int) -> np.ndarray:
    """Rows of start and stop. No panel holds more than two radians of a Legendre polynomial."""
    even = np.linspace(0, np.pi, max(_FEWEST_PANELS, 2 * lmax) + 1)[8:]
    count = math.ceil(_PANELS_PER_OCTAVE * math.log2(even[0] / _INNERMOST))
    edges = np.r_[np.geomspace(_INNERMOST, even[0], count + 1)[:-1], even]
    return np.stack([edges[:-1], edges[1:]], axis=1)


def _angles(panels: np.ndarray) -> np.ndarray:
    return np.minimum(panels[:, :1] + np.diff(panels) * _NODES, panels[:, 1:])


def _integrand(func: Profile, panels: np.ndarray) -> np.ndarray:
    """``func(θ) sin θ`` at the nodes, times the length of their panel. NaN where it fails."""
    angles = _angles(panels).ravel()
    with np.errstate(all="ignore"):
        values = func(angles.copy())
    if np.shape(values) not in ((), angles.shape):
        raise ValueError(
            f"func must keep the shape {angles.shape} of its input, got {np.shape(values)}"
        )
    finite = True
    if np.result_type(getattr(values, "dtype", object)).kind in "bf":
        finite = np.isfinite(values)
        check_entries("the result of func", values, finite | (angles < _DEGENERATE), "finite")
        values = np.where(finite, values, 0.0)
    values = np.where(finite, real_table("the result of func", values), np.nan) * np.sin(angles)
    return values.reshape(len(panels), -1) * np.diff(panels)


def _quadrature(func: Profile, lmax: int) -> tuple[np.ndarray, np.ndarray]:
    """Angles, and the part of the profile's integral that each stands for."""
    weights, to_tail = _rule()
    panels = _first_panels(lmax)
    values, most = _integrand(func, panels), len(panels) + _MOST_SPLITS
    innermost = panels[np.isnan(values).any(axis=1), 1].max(initial=_INNERMOST)
    values = np.nan_to_num(values)
    while True:
        errors, sizes = np.abs(values @ to_tail).sum(axis=1), np.abs(values) @ weights
        middles = panels.mean(axis=1)
        open_errors = errors * ((panels[:, 0] < middles) & (middles < panels[:, 1]))
        split = open_errors > max(_NEGLIGIBLE * sizes.sum(), open_errors.max() / 100)
        if not split.any() or len(panels) >= most:
            break
        halves = np.r_[
            np.c_[panels[split, 0], middles[split]], np.c_[middles[split], panels[split, 1]]
        ]
        panels = np.r_[panels[~split], halves]
        values = np.r_[values[~split], np.nan_to_num(_integrand(func, halves))]
    # The very centre is left out, so the integral must have converged by there.
    errors += sizes * (middles < 10 * innermost)
    if not errors.sum() <= _TOLERABLE * sizes.sum():
        raise ValueError(
            "func must be integrable over the sphere, got a singularity or noise near an angle of"
            f" {middles[errors.argmax()]:.3g}"
        )
    return _angles(panels).ravel(), (values * weights).ravel()


def beam_gains(func: Profile, lmax: int) -> np.ndarray:
    """``∫ func(θ) P_l(cos θ) dΩ / ∫ func(θ) dΩ`` for the degrees up to `lmax`."""
    if not callable(func):
        raise TypeError(f"func must be a function of the distance, got {describe(func)}")
    angles, parts = _quadrature(func, lmax)
    total, size = parts.sum(), np.abs(parts).sum()
    if abs(total) <= 1e-13 * size:
        raise ValueError("func must have an integral other than zero to be normalised, got 0")
    used = np.abs(parts) > 1e-24 * size
    sums = host_sphere.legendre_sums(angles[used], parts[used] / total, lmax)
    return sums / sums[0]
