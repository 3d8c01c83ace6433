"""Likelihoods of counts and of choices."""

from typing import Any

import numpy as np

from ..base.checks import check_integer, check_type
from ..base.containers import Alias
from ..base.random import current_rng
from ..fields.arithmetic import floating
from ..fields.field import Field
from .inputs import DROP_PIXELS, check_data, require
from .pixelwise import PixelwiseLikelihood, reciprocal_or_zero


def _unless_void(chance: Any, count: Any) -> Any:
    """`chance`, but 1 where it and `count` are both 0, so that ``0 · ln 0`` and ``0/0`` are 0."""
    return np.where((chance == 0) & (count == 0), 1, chance)


def _standardized(misfit: Any, variance: Any) -> Any:
    return misfit / np.sqrt(_unless_void(variance, misfit))


def _binary_data(d: Any) -> Any:
    require("d", check_data("d", d), lambda n: (n == 0) | (n == 1), "0 or 1", DROP_PIXELS)
    return d


def _require_chances(x: Any) -> None:
    require("the probabilities", x, lambda p: (p >= 0) & (p <= 1), "from 0 to 1")


class _RootLikelihood(PixelwiseLikelihood):
    """The geometry that Poisson rates and the chances of categories share."""

    # The names by which existing code reads these.
    _d = Alias("_first_parameter")

    def _fisher(self, x: Any, d: Any) -> Any:
        return reciprocal_or_zero(x)

    def _flattened(self, x: Any, d: Any) -> Any:
        return 2 * np.sqrt(x)

    def _residual(self, x: Any, d: Any) -> Any:
        return _standardized(x - d, x)


class PoissonianEnergy(_RootLikelihood):
    """The negative log-likelihood of counts that follow a Poisson distribution.

    It computes ``E(x) = Σ (x − d · ln x)``, where ``x`` are the expected counts, which the model
    must keep positive. Constants are left out, and the metric is ``1/x``. A pixel with
    ``x = d = 0`` adds nothing to the value or the metric.

    Parameters
    ----------
    d : Field
        The measured counts, as non-negative integers or as floats with whole values. Exposure and
        background belong in the model, not in the counts.

    Examples
    --------
    The energy is lowest where the expected counts equal the measured ones:

    >>> counts = ift.makeField(ift.UnstructuredDomain(1), np.array([3]))
    >>> energy = ift.PoissonianEnergy(counts)
    >>> for expected in (2.0, 3.0, 4.0):
    ...     print(expected, energy(ift.full(counts.domain, expected)).asnumpy().round(3))
    2.0 -0.079
    3.0 -0.296
    4.0 -0.159
    """

    def __init__(self, d: Any) -> None:
        counts = floating(check_data("d", d))
        require("the counts d", d, lambda n: n >= 0, "non-negative", DROP_PIXELS)
        remedy = "Pass the raw counts, and put exposure and background into the model"
        require("the counts d", counts, lambda n: n == np.floor(n), "integers", remedy)
        super().__init__(d.domain, counts)

    def _energy(self, x: Any, d: Any) -> Any:
        return x - d * np.log(_unless_void(x, d))

    def _slope(self, x: Any, d: Any) -> Any:
        return 1 - d / _unless_void(x, d)

    def _check_drawable(self, x: Any) -> None:
        require("the expected counts", x, lambda r: (r >= 0) & (r < 1e18), "from 0 to 1e18")

    def _draw(self, x: Any, d: Any) -> Any:
        return current_rng().poisson(x)


class BernoulliEnergy(PixelwiseLikelihood):
    """The negative log-likelihood of yes-or-no data `d`, which are 1 or 0.

    It is ``−Σ [d ln x + (1 − d) ln(1 − x)]``, where ``x`` is the probability of a 1. The metric is
    ``1 / (x (1 − x))``.
    """

    # The names by which existing code reads these.
    _d = Alias("_first_parameter")

    def __init__(self, d: Any) -> None:
        super().__init__(_binary_data(d).domain, d)

    def _energy(self, x: Any, d: Any) -> Any:
        return -(d * np.log(_unless_void(x, d)) + (1 - d) * np.log1p(np.where(x == d, 0, -x)))

    def _slope(self, x: Any, d: Any) -> Any:
        return 1 / np.where(d == 1, -x, 1 - x)

    def _fisher(self, x: Any, d: Any) -> Any:
        return reciprocal_or_zero(x * (1 - x))

    def _flattened(self, x: Any, d: Any) -> Any:
        return -2 * np.arctan2(np.sqrt(1 - x), np.sqrt(x))

    def _residual(self, x: Any, d: Any) -> Any:
        return _standardized(x - d, x * (1 - x))

    def _check_drawable(self, x: Any) -> None:
        _require_chances(x)

    def _draw(self, x: Any, d: Any) -> Any:
        return current_rng().binomial(1, x)


class CategoricalEnergy(_RootLikelihood):
    """The negative log-likelihood of data that each fall into one of several categories.

    The categories run along the array axis `axis`, on which `d` is 1 for the observed one and 0 for
    the others. The energy is ``−Σ d ln x``. The model must make the probabilities ``x`` sum to 1
    along that axis. The metric is ``1/x``.
    """

    def __init__(self, d: Field, axis: int = 0) -> None:
        rank = len(_binary_data(check_type("d", d, Field)).shape)
        self._axis = check_integer("axis", axis)
        if not -rank <= self._axis < rank:
            raise ValueError(f"axis must be one of the {rank} axes of d, got {axis}")
        require(self._sum_of("d"), self._totals(floating(d)), lambda n: n == 1, "1")
        super().__init__(d.domain, d)

    def _sum_of(self, name: str) -> str:
        return f"the sum of {name} along axis {self._axis}"

    def _totals(self, x: Field) -> Field:
        totals = np.sum(x.val, axis=self._axis, keepdims=True)
        return Field(x.domain, np.broadcast_to(totals, x.shape))

    def _energy(self, x: Any, d: Any) -> Any:
        return -d * np.log(_unless_void(x, d))

    def _slope(self, x: Any, d: Any) -> Any:
        return -d / _unless_void(x, d)

    def _check_drawable(self, x: Any) -> None:
        _require_chances(x)
        totals = self._totals(floating(x))
        require(self._sum_of("the probabilities"), totals, lambda p: abs(p - 1) < 1e-4, "1")

    def _draw(self, x: Any, d: Any) -> Any:
        chances = np.moveaxis(x, self._axis, -1)
        choices = current_rng().multinomial(1, chances / chances.sum(-1, keepdims=True))
        return np.moveaxis(choices, -1, self._axis)
