"""Polynomials that follow the coefficients of a driven Hamiltonian through one step.

This is work on a few host numbers, so even a search for a sudden switch costs no matrix product.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

DEGREE = 12
# The Chebyshev terms that the samples give beyond DEGREE measure the error.
_NODES = (1 - np.cos(np.linspace(0, np.pi, DEGREE + 5))) / 2
WIDEST_GAP = float(np.diff(_NODES).max())
# The terms beyond DEGREE oscillate, so less than this share of them is left in an integral.
_INTEGRATED = 0.25
# A smooth function with an error this far within the tolerance allows no much longer window.
_NEARLY_USED_UP = 1e-4
_NEGLIGIBLE, _SHORT_GAP = 0.01, 1e-3
# From this degree on, powers magnify noise so much that terms are kept only if they are needed.
_DELICATE_DEGREE = 9
# A series that falls off less fits only because its window is short. Its mean then does as well.
_LEAST_DECAY = 20

# The coefficients by time, then term.
Sampler = Callable[[list[float]], np.ndarray]


@functools.cache
def _transforms() -> tuple[np.ndarray, np.ndarray]:
    """The matrices from samples to Chebyshev terms, and from those to powers on [0, 1]."""
    to_samples = np.polynomial.chebyshev.chebvander(2 * _NODES - 1, len(_NODES) - 1)
    to_powers = np.zeros((DEGREE + 1, DEGREE + 1))
    for degree in range(DEGREE + 1):
        term = np.polynomial.Chebyshev.basis(degree, domain=[0, 1])
        to_powers[: degree + 1, degree] = term.convert(kind=np.polynomial.Polynomial).coef
    return np.linalg.inv(to_samples).astype(complex), to_powers.astype(complex)


class _Trial(NamedTuple):
    stop: float
    chebyshev: np.ndarray
    #: By degree and term, the effect on the state of dropping all from there up, in tolerances.
    effects: np.ndarray
    error: float


class Window(NamedTuple):
    """A span of time in which all coefficients are smooth."""

    stop: float
    #: The last time before a switch that the window ends with, or else `stop`.
    last: float
    #: By power, then term, in the fraction of the window that has passed.
    polynomials: np.ndarray


class CoefficientFit:
    """`sizes` bound the norms of the terms, and `tolerance` the relative error of the state."""

    def __init__(self, sample: Sampler, sizes: list[float], tolerance: float) -> None:
        self._sample, self._weights = sample, np.array(sizes) * (_INTEGRATED / tolerance)
        #: Whether a window has ended at a switch.
        self.met_switch = False

    def _try(self, start: float, stop: float) -> _Trial:
        times = (start + (stop - start) * _NODES).tolist()
        times[-1] = stop
        try:
            samples = self._sample(times)
        except ZeroDivisionError:  # Bisection homes in on a pole, where the steps then collapse.
            samples = np.full((len(times), len(self._weights)), math.nan)
        chebyshev = _transforms()[0] @ samples
        effects = abs(chebyshev[::-1]).cumsum(axis=0)[::-1] * (self._weights * (stop - start))
        return _Trial(stop, chebyshev, effects, float(effects[DEGREE + 1].sum()))

    def _shorter(self, start: float, bad: _Trial) -> tuple[_Trial | None, float]:
        """Bisect for a long window that fits. Return its fit and how far that may be used."""
        good, stop = None, start
        while stop < (middle := (stop + bad.stop) / 2) < bad.stop:
            trial = self._try(start, middle)
            if _NEARLY_USED_UP <= trial.error <= 1:
                return trial, middle
            if trial.error <= 1:
                good, stop = trial, middle
            else:
                bad = trial
            gap = (bad.stop - stop) / (bad.stop - start)
            if gap < _SHORT_GAP and gap * bad.error < _NEGLIGIBLE:
                break
        # A switch lies in a gap too short to matter or to resolve, so the window may pass it.
        passable = math.isfinite(bad.error) and bad.stop - stop < _SHORT_GAP * (stop - start)
        self.met_switch |= passable
        return good, bad.stop if passable else stop

    def window(self, start: float, stop: float) -> Window | None:
        """A window from `start` that ends by `stop`, or None if not even the shortest fits."""
        fit: _Trial | None = self._try(start, stop)
        if fit and not fit.error <= 1:
            fit, stop = self._shorter(start, fit)
        if fit is None:
            return None
        kept, delicate = fit.chebyshev[: DEGREE + 1], slice(_DELICATE_DEGREE, DEGREE + 1)
        kept[delicate] *= fit.effects[delicate] > _NEGLIGIBLE
        kept[1:] *= fit.effects[1] > _LEAST_DECAY * fit.effects[DEGREE + 1]
        powers = _transforms()[1] @ kept
        if stop != fit.stop:
            powers *= ((stop - start) / (fit.stop - start)) ** np.arange(DEGREE + 1)[:, None]
        return Window(stop, fit.stop, powers)
