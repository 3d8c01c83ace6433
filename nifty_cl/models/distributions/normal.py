"""Normal and lognormal priors, as functions of standard normal variables."""

from typing import Any

import numpy as np

from ...algebra.constants import Adder
from ...algebra.diagonal import DiagonalOperator, ScalingOperator
from ...algebra.operator import Operator
from ...base.checks import check_entries, check_integer, check_type, describe
from ...base.errors import ArgumentError
from ...base.units import warn_of_unit
from ...domains import UnstructuredDomain
from ...domains.domain_tuple import SCALAR, DomainTuple
from ...fields.field import Field


def _per_copy(name: str, value: Any, copies: int) -> np.ndarray:
    if isinstance(value, Field):
        value = value.asnumpy()
    warn_of_unit(value, name)
    if np.ma.is_masked(value):
        raise ValueError(f"{name} must have no masked entries, got {value}")
    values = np.asarray(value)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be a real number or an array of them, got {describe(value)}")
    if values.shape in ((), (1,)):
        return np.full((copies,) if copies else (), values.item(), np.float64)
    if values.shape != (copies,) or not copies:
        wanted = f"one number or {copies} of them" if copies > 1 else "one number"
        raise ArgumentError(f"{name} must be {wanted}, got shape {values.shape}")
    return values.astype(np.float64)


def _require(name: str, values: np.ndarray, good: Any, requirement: str) -> None:
    good = good & np.isfinite(values)
    if values.ndim == 0 and not good:
        raise ValueError(f"{name} must be {requirement}, got {values}")
    check_entries(name, values, good, requirement)


def value_reshaper(x: Any, N: int) -> np.ndarray:
    """Return `x`, one number or `N` of them, as a float array of shape ``(N,)``.

    For ``N=0`` the shape is ``()``.
    """
    return _per_copy("x", x, check_integer("N", N, 0))


def _log_moments(mean: Any, sigma: Any, copies: int, owner: str) -> tuple[Any, Any]:
    means = _per_copy(f"mean{owner}", mean, copies)
    sigmas = _per_copy(f"sigma{owner}", sigma, copies)
    _require(f"mean{owner}", means, means > 0, "finite and positive")
    _require(f"sigma{owner}", sigmas, sigmas > 0, "finite and positive")
    with np.errstate(over="ignore", under="ignore"):
        ratio = sigmas / means
        variance = np.log1p(ratio**2)
    # Where the square leaves the range, the 1 beside it is all, or nothing.
    variance = np.where(ratio > 1e100, 2 * (np.log(sigmas) - np.log(means)), variance)
    return np.log(means) - variance / 2, np.where(ratio < 1e-100, ratio, np.sqrt(variance))[()]


def lognormal_moments(mean: Any, sigma: Any, N: int = 0) -> tuple[Any, Any]:
    """Return the mean and standard deviation of ``ln y``, from those of a lognormal ``y``.

    They are ``ln(mean) − q/2`` and ``√q``, with ``q = ln(1 + sigma²/mean²)``. `N` sets their shape,
    as in `value_reshaper`.
    """
    return _log_moments(mean, sigma, check_integer("N", N, 0), "")


class _Normal(Operator):
    """``mean + sigma · x``, or its exponential. One node, so that summaries can find the prior."""

    def __init__(self, mean: Any, sigma: Any, exponentiated: bool) -> None:
        self._domain = self._target = SCALAR
        if np.ndim(mean):
            self._domain = self._target = DomainTuple.make(UnstructuredDomain(len(mean)))
            self._spread: Any = DiagonalOperator(Field(self._domain, sigma))
            self._shift = Adder(Field(self._domain, mean))
        else:
            self._spread = ScalingOperator(SCALAR, float(sigma))
            self._shift = Adder(float(mean), domain=SCALAR)
        self._exponentiated = exponentiated

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        normal = self._shift(self._spread(x))
        return normal.exp() if self._exponentiated else normal

    def __repr__(self) -> str:
        return "LognormalTransform" if self._exponentiated else "NormalTransform"


def NormalTransform(mean: Any, sigma: Any, key: str, N_copies: int = 0) -> Any:
    """Return the model of a parameter that has a normal prior.

    It computes ``y = mean + sigma · x`` from a standard normal latent variable ``x``.

    Parameters
    ----------
    mean : float or array
        The mean of the prior, in the unit of the parameter. It may hold one value for each copy.
    sigma : float or array
        The standard deviation of the prior, in the same unit. It may hold one value for each copy.
    key : str
        The name of the latent variable.
    N_copies : int, default 0
        The number of independent parameters, which then live on an UnstructuredDomain. Zero gives a
        single scalar.

    Returns
    -------
    Operator
        It maps a MultiField with the one key `key` to the parameter.

    Examples
    --------
    >>> velocity = ift.NormalTransform(10.0, 2.0, "velocity", N_copies=3)
    >>> x = ift.makeField(velocity.domain, {"velocity": np.array([-1.0, 0.0, 1.0])})
    >>> print(velocity(x).asnumpy())
    [ 8. 10. 12.]
    """
    copies, owner = check_integer("N_copies", N_copies, 0), f" of {check_type('key', key, str)!r}"
    means = _per_copy(f"mean{owner}", mean, copies)
    sigmas = _per_copy(f"sigma{owner}", sigma, copies)
    _require(f"mean{owner}", means, True, "finite")
    _require(f"sigma{owner}", sigmas, sigmas >= 0, "finite and non-negative")
    return _Normal(means, sigmas, False).ducktape(key)


def LognormalTransform(mean: Any, sigma: Any, key: str, N_copies: int = 0) -> Any:
    """Return the model of a positive parameter that has a lognormal prior.

    It computes ``y = mean · exp(s · x − s²/2)``, with ``s² = ln(1 + sigma²/mean²)``, from a
    standard normal latent variable ``x``.

    Parameters
    ----------
    mean : float or array
        The prior mean of the parameter itself, not of its logarithm. It must be positive, and may
        hold one value for each copy.
    sigma : float or array
        The prior standard deviation of the parameter itself, in the same unit. It must be positive,
        and may hold one value for each copy.
    key : str
        The name of the latent variable.
    N_copies : int, default 0
        The number of independent parameters, which then live on an UnstructuredDomain. Zero gives a
        single scalar.

    Returns
    -------
    Operator
        It maps a MultiField with the one key `key` to the parameter.

    Examples
    --------
    >>> flux = ift.LognormalTransform(3.0, 1.0, "flux", N_copies=10_000)
    >>> with ift.random.Context(1):
    ...     draws = flux(ift.from_random(flux.domain))
    >>> print(f"{draws.s_mean():.1f} ± {draws.s_std():.1f}")
    3.0 ± 1.0
    """
    copies, owner = check_integer("N_copies", N_copies, 0), f" of {check_type('key', key, str)!r}"
    return _Normal(*_log_moments(mean, sigma, copies, owner), True).ducktape(key)
