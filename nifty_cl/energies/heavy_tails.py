"""The Student-t likelihood of residuals, and the inverse-gamma likelihood of variances."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..algebra.constants import Adder, field_or_number
from ..algebra.operator import Operator
from ..arrays.magnitudes import Extent
from ..base.containers import Alias
from ..base.random import current_rng
from ..domains.multi_domain import makeDomain
from . import units
from .inputs import DROP_PIXELS, check_data, check_parameter, require
from .pixelwise import PixelwiseLikelihood

_LARGEST_SQUARED = 2.0**40


def _without_excess(x: Any) -> tuple[Any, Any]:
    """An outlier as the product of a number whose square fits, and of a factor of at least 1."""
    excess = np.maximum(abs(x) * (1 / _LARGEST_SQUARED), 1)
    return x / excess, excess


class StudentTEnergy(PixelwiseLikelihood):
    """The negative log-likelihood of noise with Student's t distribution, which allows outliers.

    It is ``Σ (θ + 1)/2 · ln(1 + x²/θ)``, where the input ``x`` is the residual divided by the scale
    of the noise. The degrees of freedom `theta` are a number or a field. The metric is
    ``(θ + 1)/(θ + 3)``.
    """

    _input_is_residual = True
    # The names by which existing code reads these.
    _theta = Alias("_first_parameter")

    def __init__(self, domain: Any, theta: Any) -> None:
        super().__init__(domain, check_parameter("theta", theta, makeDomain(domain), 0))

    @property
    def _misfit_operator(self) -> Operator:
        return self.identity_operator(self._domain)

    def _energy(self, x: Any, theta: Any) -> Any:
        x, excess = _without_excess(x / theta**0.5)
        return (theta + 1) * (0.5 * np.log1p(x * x) + np.log(excess))

    def _slope(self, x: Any, theta: Any) -> Any:
        x, excess = _without_excess(x / theta**0.5)
        return (theta + 1) / theta**0.5 * (x / (1 + x * x)) / excess

    def _fisher(self, x: Any, theta: Any) -> Any:
        return (theta + 1) / (theta + 3)

    def _flattened(self, x: Any, theta: Any) -> Any:
        return self._fisher(x, theta) ** 0.5 * x

    _residual = _flattened

    def _draw(self, x: Any, theta: Any) -> Any:
        return x + current_rng().standard_t(theta, x.shape)


class InverseGammaEnergy(PixelwiseLikelihood):
    """The negative log-likelihood of the scale ``x`` of gamma-distributed data, such as a variance.

    It is ``Σ [(α + 1) ln x + β/x]``. The field `beta` holds the data, and their distribution has
    the shape parameter ``α + 1``, where `alpha` is a number or a field. With the default `alpha`,
    ``x`` is the variance of a Gaussian variable ``s``, and ``β = s²/2``. The metric is
    ``(α + 1)/x²``.
    """

    # The names by which existing code reads these.
    _beta = Alias("_first_parameter")

    def __init__(self, beta: Any, alpha: Any = -0.5) -> None:
        require("beta", check_data("beta", beta), lambda b: b >= 0, "non-negative", DROP_PIXELS)
        super().__init__(beta.domain, beta, check_parameter("alpha", alpha, beta.domain, -1) + 1.0)
        self._scales = units.sizes_of(self._parameters[0])

    @property
    def _misfit_operator(self) -> Operator:
        beta, shape = map(field_or_number, self._parameters)
        return Adder(beta / shape, neg=True)

    def _input_units(self) -> Extent:
        return self._scales

    def _evaluated(self, formula: Callable[..., Any], x: Any) -> Any:
        units.require_resolved("the largest entry of beta", self._scales.high, x)
        return super()._evaluated(formula, x)

    def _energy(self, x: Any, beta: Any, shape: Any) -> Any:
        return shape * np.log(x) + beta / x

    def _slope(self, x: Any, beta: Any, shape: Any) -> Any:
        return (shape - beta / x) / x

    def _fisher_root(self, x: Any, beta: Any, shape: Any) -> Any:
        return shape**0.5 / x

    def _flattened(self, x: Any, beta: Any, shape: Any) -> Any:
        return shape**0.5 * np.log(x)

    def _residual(self, x: Any, beta: Any, shape: Any) -> Any:
        return (shape - beta / x) / shape**0.5

    def _check_drawable(self, x: Any) -> None:
        require("the variances", x, lambda v: (v > 0) & np.isfinite(v), "finite and positive")

    def _draw(self, x: Any, beta: Any, shape: Any) -> Any:
        return current_rng().gamma(shape, x)
