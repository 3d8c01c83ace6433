"""Gamma, inverse-gamma and beta priors, as functions of standard normal variables."""

import math
from typing import Any

import numpy as np

from ...base.checks import check_real
from ...domains.multi_domain import makeDomain
from ...energies.inputs import check_parameter
from ...fields.arithmetic import FieldArithmetic
from .base import QuantileMap
from .quantiles import log_gamma_table, log_inverse_gamma_table, logit_beta_table
from .spline import SplineTable


def _positive(name: str, value: Any) -> float:
    return check_real(name, value, positive=True)


def _given_pair(pairs: list[tuple[str, str]], **arguments: Any) -> tuple[str, str]:
    given = [name for name, value in arguments.items() if value is not None]
    for pair in pairs:
        if set(pair) == set(given):
            return pair
    wanted = ", or ".join(" and ".join(pair) for pair in pairs)
    raise ValueError(f"the distribution needs {wanted}; got {' and '.join(given) or 'none'}")


class _Tabulated(QuantileMap):
    """``ln y``, from a table for scale 1, and from the scale."""

    def __init__(self, domain: Any, table: SplineTable, scale: Any) -> None:
        is_field = isinstance(scale, FieldArithmetic)
        super().__init__(domain, scale.log() if is_field else math.log(scale))
        self._table = table

    def _mapped(self, x: Any, parameter: Any, with_slope: bool) -> tuple[Any, Any]:
        value, slope = (
            self._table.value_and_slope(x) if with_slope else (self._table.value(x), None)
        )
        return value + parameter, slope


class _Exponentiated(_Tabulated):
    def _mapped(self, x: Any, parameter: Any, with_slope: bool) -> tuple[Any, Any]:
        logarithm, slope = super()._mapped(x, parameter, with_slope)
        value = np.exp(logarithm)
        return value, value * slope if with_slope else None


class InverseGammaOperator(_Exponentiated):
    """Gives each pixel an inverse-gamma prior, whose heavy tail suits point sources and variances.

    It maps standard normal pixels to positive ones with the probability density
    ``q^α / Γ(α) · y^(−α−1) · exp(−q/y)``. Give either `alpha` and `q`, or `mode` and `mean`.

    Parameters
    ----------
    domain : domain
        The domain of the input and of the output.
    alpha : float, optional
        The positive shape parameter ``α``. The smaller it is, the heavier the tail.
    q : float or Field, optional
        The positive scale, in the unit of the output. Values far below it are unlikely.
    delta : float, default 0.01
        The map is interpolated from a table, and this is the table's spacing in the input.
    mode : float, optional
        The most probable value, ``q / (α + 1)``.
    mean : float, optional
        The mean, ``q / (α − 1)``. It must be greater than `mode`.

    Examples
    --------
    The median, and the values two standard deviations below and above it in the input:

    >>> prior = ift.InverseGammaOperator(ift.UnstructuredDomain(3), alpha=1.0, q=1.0)
    >>> x = ift.makeField(prior.domain, np.array([-2.0, 0.0, 2.0]))
    >>> print(prior(x).asnumpy().round(2))
    [ 0.26  1.44 43.45]
    """

    def __init__(
        self,
        domain: Any,
        alpha: Any = None,
        q: Any = None,
        delta: float = 0.01,
        mode: Any = None,
        mean: Any = None,
    ) -> None:
        pairs = [("alpha", "q"), ("mode", "mean")]
        if "mode" in _given_pair(pairs, alpha=alpha, q=q, mode=mode, mean=mean):
            mode, mean = _positive("mode", mode), _positive("mean", mean)
            if mean <= mode:
                raise ValueError(f"mean must be greater than mode ({mode}), got {mean}")
            alpha = (mean + mode) / (mean - mode)
            q = mode * (alpha + 1)
        self._alpha = _positive("alpha", alpha)
        self._q = check_parameter("q", q, makeDomain(domain), 0)
        table = log_inverse_gamma_table(self._alpha, _positive("delta", delta))
        super().__init__(domain, table, self._q)

    def _require_moment(self, name: str, order: int) -> None:
        if self._alpha <= order:
            raise ValueError(f"alpha must exceed {order} for a finite {name}, got {self._alpha}")

    @property
    def alpha(self) -> float:
        """The shape parameter ``α``."""
        return self._alpha

    @property
    def q(self) -> Any:
        """The scale parameter ``q``."""
        return self._q

    @property
    def mode(self) -> Any:
        """The most probable value, ``q / (α + 1)``."""
        return self._q / (self._alpha + 1)

    @property
    def mean(self) -> Any:
        """The mean, ``q / (α − 1)``. It exists only for ``α > 1``."""
        self._require_moment("mean", 1)
        return self._q / (self._alpha - 1)

    @property
    def var(self) -> Any:
        """The variance, ``mean² / (α − 2)``. It exists only for ``α > 2``."""
        self._require_moment("variance", 2)
        return self.mean**2 / (self._alpha - 2)


class LogInverseGammaOperator(_Tabulated):
    """The logarithm of `InverseGammaOperator`. It stays finite where that overflows."""

    def __init__(self, domain: Any, alpha: float, q: Any, delta: float = 0.01) -> None:
        table = log_inverse_gamma_table(_positive("alpha", alpha), _positive("delta", delta))
        super().__init__(domain, table, check_parameter("q", q, makeDomain(domain), 0))


class GammaOperator(_Exponentiated):
    """Gives each pixel a gamma prior.

    It maps standard normal pixels to positive ones with the probability density
    ``y^(α−1) · exp(−y/θ) / (Γ(α) θ^α)``. Give `alpha` with the scale `theta` or the rate `beta`,
    which may be fields, or give `mean` and `var`. The map is interpolated from a table with the
    spacing `delta`.
    """

    def __init__(
        self,
        domain: Any,
        alpha: Any = None,
        beta: Any = None,
        theta: Any = None,
        mean: Any = None,
        var: Any = None,
        delta: float = 0.01,
    ) -> None:
        pairs = [("alpha", "theta"), ("alpha", "beta"), ("mean", "var")]
        given = _given_pair(pairs, alpha=alpha, beta=beta, theta=theta, mean=mean, var=var)
        if "mean" in given:
            theta = _positive("var", var) / _positive("mean", mean)
            alpha = mean / theta
        elif "beta" in given:
            theta = 1 / check_parameter("beta", beta, makeDomain(domain), 0)
        self._alpha = _positive("alpha", alpha)
        self._theta = check_parameter("theta", theta, makeDomain(domain), 0)
        table = log_gamma_table(self._alpha, _positive("delta", delta))
        super().__init__(domain, table, self._theta)

    @property
    def alpha(self) -> float:
        """The shape parameter ``α``."""
        return self._alpha

    @property
    def theta(self) -> Any:
        """The scale parameter ``θ``."""
        return self._theta

    @property
    def beta(self) -> Any:
        """The rate, ``1/θ``."""
        return 1 / self._theta

    @property
    def mode(self) -> Any:
        """The most probable value: ``(α − 1) θ``, or 0 for ``α < 1``."""
        return max(self._alpha - 1, 0.0) * self._theta

    @property
    def mean(self) -> Any:
        """The mean, ``α θ``."""
        return self._alpha * self._theta

    @property
    def var(self) -> Any:
        """The variance, ``α θ²``."""
        return self._alpha * self._theta**2


class BetaOperator(_Tabulated):
    """Gives each pixel a beta prior, between 0 and 1.

    It maps standard normal pixels to ones with the probability density
    ``y^(a−1) (1 − y)^(b−1) / B(a, b)``. The map is interpolated from a table with the spacing
    `delta`.
    """

    def __init__(self, domain: Any, a: float, b: float, delta: float = 0.01) -> None:
        table = logit_beta_table(_positive("a", a), _positive("b", b), _positive("delta", delta))
        super().__init__(domain, table, 1.0)

    def _mapped(self, x: Any, parameter: Any, with_slope: bool) -> tuple[Any, Any]:
        logit, slope = super()._mapped(x, parameter, with_slope)
        decay = np.exp(-abs(logit))
        larger = 1 / (1 + decay)
        smaller = decay * larger
        return np.where(
            logit < 0, smaller, larger
        ), smaller * larger * slope if with_slope else None
