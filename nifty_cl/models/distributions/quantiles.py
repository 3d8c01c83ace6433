"""Tables from a standard normal variable to a gamma or beta variable of the same quantile.

They hold the logarithm or the logit, which neither underflows nor leaves the support.
"""

import functools
import math

import numpy as np

from ...base.checks import check_real
from .spline import SplineTable

REACH = 37.0  # Tail probabilities underflow a little further out.
_NEGLIGIBLE = -40.0  # Below this logarithm, the first term of a series is exact in float64.


def _narrow_log_gamma_quantile(shape: float, x: np.ndarray) -> np.ndarray:
    """Temme's uniform asymptotic inversion, as power series in ``η = x/√shape``."""
    eta = x / math.sqrt(shape)
    first = np.polyval([5 / 18144, -7 / 6480, 1 / 1620, 1 / 36, -1 / 3], eta)
    eta = eta + (first - (7 / 405 + 7 / 2592 * eta) / shape) / shape
    series = [-139 / 5443200, 1 / 17010, 1 / 4320, -1 / 270, 1 / 36, -1 / 6, 1, math.log(shape)]
    return np.polyval(series, eta)


def _log_gamma_quantile(shape: float, x: np.ndarray) -> np.ndarray:
    from scipy import special

    if shape > 5e4:  # SciPy's lower tail loses digits for larger shapes.
        return _narrow_log_gamma_quantile(shape, x)
    result = (special.log_ndtr(x) + special.gammaln(shape + 1)) / shape
    for side, inverse in (x <= 0, special.gammaincinv), (x > 0, special.gammainccinv):
        todo = side & (result > _NEGLIGIBLE)
        result[todo] = np.log(inverse(shape, special.ndtr(-abs(x[todo]))))
    return result


def _logit_below_half(a: float, b: float, x: np.ndarray) -> np.ndarray:
    """The logit of beta quantiles that are at most ½, by bisection of the logit itself."""
    from scipy import special

    result = (special.log_ndtr(x) + math.log(a) + special.betaln(a, b)) / a
    negligible = _NEGLIGIBLE - math.log1p(a + b)
    for sign, side, tail in (1, x <= 0, special.betainc), (-1, x > 0, special.betaincc):
        todo = side & (result > negligible)
        chance = special.ndtr(-abs(x[todo]))
        # SciPy's own inverse gives NaN or stops early in the far tails.
        width = -negligible / 2 + 1
        logit = np.full(chance.shape, 1 - width)
        while width > 1e-16:
            width /= 2
            logit -= sign * width * np.sign(tail(a, b, special.expit(logit)) - chance)
        result[todo] = logit
    return result


def _logit_beta_quantile(a: float, b: float, x: np.ndarray) -> np.ndarray:
    from scipy import special

    below, above = special.betainc(a, b, 0.5), special.betainc(b, a, 0.5)
    low = x <= (special.ndtri(below) if below < above else -special.ndtri(above))
    result = np.empty_like(x)
    result[low], result[~low] = _logit_below_half(a, b, x[low]), -_logit_below_half(b, a, -x[~low])
    return result


def _nodes(delta: float) -> tuple[int, int, float]:
    if not 1e-4 <= (step := check_real("delta", delta)) <= 1:
        raise ValueError(f"delta must be from 0.0001 to 1, got {delta}")
    return -int(REACH / step), int(REACH / step), step


@functools.lru_cache(maxsize=32)
def log_gamma_table(shape: float, delta: float) -> SplineTable:
    """``ln y`` for a gamma variable ``y`` of scale 1."""
    return SplineTable(lambda x: _log_gamma_quantile(shape, x), *_nodes(delta))


@functools.lru_cache(maxsize=32)
def log_inverse_gamma_table(shape: float, delta: float) -> SplineTable:
    """``ln y`` for an inverse-gamma variable ``y`` of scale 1."""
    return SplineTable(lambda x: -_log_gamma_quantile(shape, -x), *_nodes(delta))


@functools.lru_cache(maxsize=32)
def logit_beta_table(a: float, b: float, delta: float) -> SplineTable:
    """``ln(y / (1 − y))`` for a beta variable ``y``."""
    return SplineTable(lambda x: _logit_beta_quantile(a, b, x), *_nodes(delta))
