"""The posterior precision of a linear Gaussian model."""

from ..algebra.linear_operator import LinearOperator
from ..algebra.sandwich import SandwichOperator
from ..base.checks import check_type
from ..domains.multi_domain import check_same_domain
from .controllers import IterationController
from .enablers import InversionEnabler, SamplingEnabler


def check_linear_model(R: LinearOperator, N: LinearOperator, S: LinearOperator) -> None:
    """Refuse a response and covariances that do not fit together."""
    check_type("R", R, LinearOperator)
    for name, covariance, domain in ("N", N, R.target), ("S", S, R.domain):
        check_type(name, covariance, LinearOperator)
        check_same_domain(f"the covariance {name}", covariance.domain, domain)
        if not covariance.capability & LinearOperator.INVERSE_TIMES:
            raise ValueError(
                f"{name} must offer its inverse, got a {type(covariance).__name__} that does not;"
                " wrap it in an InversionEnabler"
            )


def WienerFilterCurvature(
    R: LinearOperator,
    N: LinearOperator,
    S: LinearOperator,
    iteration_controller: IterationController | None = None,
    iteration_controller_sampling: IterationController | None = None,
) -> InversionEnabler:
    """Return ``Rᴴ N⁻¹ R + S⁻¹``, the inverse of the Wiener filter's posterior covariance.

    `R` is the response, and `N` and `S` are the covariances of the noise and the signal. To apply
    the inverse of the result, give an `iteration_controller`; `S` is the preconditioner. To draw
    samples from that inverse, give an `iteration_controller_sampling`, and covariances that can
    draw samples.
    """
    check_linear_model(R, N, S)
    likelihood, prior = SandwichOperator.make(R, N.inverse), S.inverse
    if iteration_controller_sampling is None:
        return InversionEnabler(likelihood + prior, iteration_controller, prior)
    sampler = SamplingEnabler(likelihood, prior, iteration_controller_sampling, prior)
    return InversionEnabler(sampler, iteration_controller, prior)
