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
    """Return ``Rᴴ N⁻¹ R + S⁻¹`` for a response `R` and noise and signal covariances `N` and `S`.

    Its inverse, the posterior covariance, needs `iteration_controller`. Samples of the inverse need
    `iteration_controller_sampling`, and covariances that draw samples. `S` is the preconditioner.
    """
    check_linear_model(R, N, S)
    likelihood, prior = SandwichOperator.make(R, N.inverse), S.inverse
    if iteration_controller_sampling is None:
        return InversionEnabler(likelihood + prior, iteration_controller, prior)
    sampler = SamplingEnabler(likelihood, prior, iteration_controller_sampling, prior)
    return InversionEnabler(sampler, iteration_controller, prior)
