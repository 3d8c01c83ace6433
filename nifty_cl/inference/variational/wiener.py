"""The exact posterior of a linear model with Gaussian signal and noise."""

from numbers import Real
from typing import Any

import numpy as np

from ...algebra.blocks import makeOp
from ...algebra.diagonal import ScalingOperator
from ...algebra.linear_operator import LinearOperator, sample_of
from ...algebra.sandwich import SandwichOperator
from ...base import random
from ...base.checks import check_entries, check_integer, check_real, check_type
from ...base.dtypes import inexact
from ...domains.multi_domain import check_same_domain
from ...fields.field import Field
from ...fields.multi_field import MultiField, arrays_of
from ...solvers.controllers import GradientNormController, IterationController
from ...solvers.linear.solve import Solution, from_zero, solve
from ...solvers.residuals import ResidualSampler
from ...solvers.vectors import device_of
from ...solvers.wiener_curvature import check_linear_model
from .. import ranks
from ..samples import ResidualSampleList

_ITERATION_LIMIT = 10_000


def _require(name: str, field: Any, test: Any, requirement: str) -> None:
    for array in arrays_of(field):
        if not np.all(test(array)):
            check_entries(name, array.asnumpy(), test(array.asnumpy()), requirement)


def _covariance(name: str, value: Any, like: Any) -> Any:
    """An operator from an operator, a variance or a field of variances, for fields like `like`."""
    if isinstance(value, Real):
        return ScalingOperator(like.domain, check_real(name, value, positive=True), like.dtype)
    if isinstance(value, Field | MultiField):
        check_same_domain(f"the variances {name}", value.domain, like.domain)
        _require(name, value, lambda v: np.isfinite(v) & (v > 0), "finite and positive")
        return makeOp(value, sampling_dtype=like.dtype)
    return check_type(name, value, (LinearOperator, Field, MultiField, Real))


def _checked(solution: Solution) -> Any:
    if solution.has_failed:
        raise ValueError("N and S must be finite and positive definite, but the solver failed")
    return solution.x


def wiener_filter(
    R: Any,
    N: Any,
    S: Any,
    data: Any,
    n_samples: int = 0,
    *,
    mirror_samples: bool = True,
    iteration_controller: IterationController | None = None,
    comm: Any = None,
) -> tuple[Any, ResidualSampleList]:
    """Return the posterior mean, and samples, of a Gaussian signal that is measured linearly.

    The model is ``data = R s + n``, where the signal ``s`` and the noise ``n`` are Gaussian with
    mean zero. The posterior is Gaussian too, with the covariance ``D = (Rᴴ N⁻¹ R + S⁻¹)⁻¹`` and the
    mean ``D Rᴴ N⁻¹ data``. The results have the device and the precision of `data`.

    Parameters
    ----------
    R : LinearOperator
        The response, which maps the signal to the data.
    N : float, field or LinearOperator
        The covariance of the noise: one variance for all pixels, a field of variances, or an
        operator with an inverse. To draw samples, an operator needs a sampling dtype.
    S : float, field or LinearOperator
        The prior covariance of the signal, in any of the same forms.
    data : Field or MultiField
        The measured values, on the target of `R`.
    n_samples : int, default 0
        The number of independent draws from the posterior.
    mirror_samples : bool, default True
        Whether to add each draw's reflection about the mean, which doubles the number of samples.
    iteration_controller : IterationController, optional
        Decides when the conjugate gradient solver stops. By default it reduces the residual by a
        factor of 1e-9, or 1e-5 in single precision, in at most 10,000 steps.
    comm : MPI communicator, optional
        The processes over which to spread the draws. By default MPI is not used.

    Returns
    -------
    mean : Field or MultiField
        The posterior mean of the signal.
    samples : ResidualSampleList
        The samples of the signal. The list is empty if `n_samples` is 0.

    Examples
    --------
    With a signal variance of 3 and a noise variance of 1, the filter keeps ¾ of the data:

    >>> R = ift.GeometryRemover(ift.RGSpace(2))
    >>> data = ift.makeField(R.target, np.array([4.0, 8.0]))
    >>> mean, samples = ift.wiener_filter(R, N=1.0, S=3.0, data=data, n_samples=5)
    >>> print(mean.asnumpy().round(6), samples.n_samples)
    [3. 6.] 10
    """
    check_type("R", R, LinearOperator)
    check_same_domain("data", check_type("data", data, (Field, MultiField)).domain, R.target)
    data = data._each_array(lambda values: values.astype(inexact(values.dtype), copy=False))
    _require("data", data, np.isfinite, "finite")
    n_samples = check_integer("n_samples", n_samples, 0)
    N = _covariance("N", N, data)
    signal = R.adjoint_times(data)
    S = _covariance("S", S, signal)
    check_linear_model(R, N, S)
    likelihood = SandwichOperator.make(R, N.inverse)
    curvature = likelihood + S.inverse
    if iteration_controller is None:
        single = any(np.finfo(array.dtype).bits < 64 for array in arrays_of(data))
        iteration_controller = GradientNormController(
            tol_rel_gradnorm=1e-5 if single else 1e-9, iteration_limit=_ITERATION_LIMIT
        )
    controller = check_type("iteration_controller", iteration_controller, IterationController)

    sampler = ResidualSampler(curvature, controller, S, S.inverse, likelihood)

    def weighted(observed: Any) -> Any:
        return R.adjoint_times(N.inverse_times(observed))

    def draw(covariance: Any, like: Any) -> Any:
        return sample_of(covariance, False, device_of(like)).astype(like.dtype)

    # Samples come first, so that a covariance that cannot draw fails before any long work.
    seeds, residuals = random.spawn_sseq(n_samples), []
    with ranks.ensure_all_tasks_succeed(comm):
        for index in ranks.local_range(n_samples, comm):
            with random.PrivateContext(seeds[index]):
                truth, noise = draw(S, signal), draw(N, data)
            # This is the filter's error on the mock data R(truth) + noise.
            residuals.append(_checked(sampler.from_signal(truth, -weighted(noise)).solution))
    mean = _checked(solve(from_zero(curvature, weighted(data)), controller, S))
    signs = [False, True] if mirror_samples else [False]
    repeated = [residual for residual in residuals for _ in signs]
    return mean, ResidualSampleList(mean, repeated, signs * len(residuals), comm)
