"""The Student-t likelihood of residuals, and the inverse-gamma likelihood of variances."""

from typing import Any

import numpy as np

from ..base.random import current_rng
from ..domains.multi_domain import makeDomain
from .inputs import DROP_PIXELS, check_data, check_parameter, require
from .pixelwise import PixelwiseLikelihood


class StudentTEnergy(PixelwiseLikelihood):
    """``Σ (θ + 1)/2 · ln(1 + x²/θ)``, for residuals ``x`` in units of the noise's scale.

    The degrees of freedom `theta` are a number or a field. The metric is ``(θ + 1)/(θ + 3)``.
    """

    _input_is_residual = True

    def __init__(self, domain: Any, theta: Any) -> None:
        super().__init__(domain, check_parameter("theta", theta, makeDomain(domain), 0))

    def _energy(self, x: Any, theta: Any) -> Any:
        return (theta + 1) / 2 * np.log1p(x * x / theta)

    def _slope(self, x: Any, theta: Any) -> Any:
        return (theta + 1) * x / (theta + x * x)

    def _fisher(self, x: Any, theta: Any) -> Any:
        return (theta + 1) / (theta + 3)

    def _flattened(self, x: Any, theta: Any) -> Any:
        return self._fisher(x, theta) ** 0.5 * x

    _residual = _flattened

    def _draw(self, x: Any, theta: Any) -> Any:
        return x + current_rng().standard_t(theta, x.shape)


class InverseGammaEnergy(PixelwiseLikelihood):
    """``Σ (α + 1) ln x + β/x``, with the field `beta`, and the number or field `alpha`.

    This is the likelihood of the scale ``x`` of gamma-distributed data ``β`` of shape ``α + 1``.
    With the default `alpha`, ``x`` is the variance of a Gaussian ``s``, and ``β = s²/2``. The
    metric is ``(α + 1)/x²``.
    """

    def __init__(self, beta: Any, alpha: Any = -0.5) -> None:
        require("beta", check_data("beta", beta), lambda b: b >= 0, "non-negative", DROP_PIXELS)
        super().__init__(beta.domain, beta, check_parameter("alpha", alpha, beta.domain, -1) + 1.0)

    def _energy(self, x: Any, beta: Any, shape: Any) -> Any:
        return shape * np.log(x) + beta / x

    def _slope(self, x: Any, beta: Any, shape: Any) -> Any:
        return (shape - beta / x) / x

    def _fisher(self, x: Any, beta: Any, shape: Any) -> Any:
        return shape / x / x

    def _flattened(self, x: Any, beta: Any, shape: Any) -> Any:
        return shape**0.5 * np.log(x)

    def _residual(self, x: Any, beta: Any, shape: Any) -> Any:
        return (shape - beta / x) / shape**0.5

    def _check_drawable(self, x: Any) -> None:
        require("the variances", x, lambda v: (v > 0) & np.isfinite(v), "finite and positive")

    def _draw(self, x: Any, beta: Any, shape: Any) -> Any:
        return current_rng().gamma(shape, x)
