"""Operators that gain an inverse, or samples of it, through conjugate gradient."""

from typing import Any

from ..algebra.linear_combinations import tree_repr
from ..algebra.linear_operator import (
    INVERSE_MODES,
    EndomorphicOperator,
    LinearOperator,
    Needs,
    flipped_capability,
    flipped_mode,
    sample_of,
)
from ..algebra.types import DeviceChoice
from ..base.checks import check_type
from ..base.containers import Alias
from ..domains.multi_domain import AnyDomain, check_same_domain
from ..fields.multi_field import AnyField
from .controllers import IterationController
from .linear.products import InMode
from .linear.solve import from_zero, solve
from .outcomes import note
from .residuals import ResidualSampler


def _checked_controller(controller: IterationController | None) -> IterationController | None:
    if controller is not None:
        check_type("iteration_controller", controller, IterationController)
    return controller


def _required(controller: IterationController | None) -> IterationController:
    if controller is None:
        raise ValueError("iteration_controller must be given to run conjugate gradient, got None")
    return controller


def _checked_approximation(
    approximation: LinearOperator | None, domain: AnyDomain
) -> LinearOperator | None:
    if approximation is not None:
        check_type("approximation", approximation, LinearOperator)
        check_same_domain("approximation", approximation.domain, domain)
    return approximation


def _in_mode(approximation: LinearOperator | None, mode: int) -> InMode | None:
    return None if approximation is None else InMode(approximation, mode)


class InversionEnabler(EndomorphicOperator):
    """Gives the linear operator `op` an inverse, which is computed by conjugate gradient.

    `op` must be Hermitian and positive definite. If it offers only its inverse, the operator itself
    is computed in the same way. `approximation` serves as the preconditioner: it is an operator
    close to `op` that offers what `op` lacks.
    """

    recordable = False
    # The names by which existing code reads these.
    _op, _ic = Alias("_inner"), Alias("_controller")

    def __init__(
        self,
        op: LinearOperator,
        iteration_controller: IterationController | None,
        approximation: LinearOperator | None = None,
    ) -> None:
        self._inner = check_type("op", op, LinearOperator)
        check_same_domain("the target of op", op.target, op.domain)
        self._controller = _checked_controller(iteration_controller)
        self._approximation = _checked_approximation(approximation, op.domain)
        self._domain = op.domain
        self._capability = op.capability | flipped_capability(op.capability, self.INVERSE_BIT)

    def _needs(self, mode: int) -> Needs:
        return [
            (self._inner, flipped_mode(mode, self.INVERSE_BIT) if mode & INVERSE_MODES else mode)
        ]

    def apply(self, x: AnyField, mode: int) -> Any:
        self._check_input(x, mode)
        if self._inner.capability & mode:
            return self._inner.apply(x, mode)
        forward = self._inner._flip_modes(flipped_mode(mode, self.INVERSE_BIT).bit_length() - 1)
        preconditioner = _in_mode(self._approximation, mode)
        controller = _required(self._controller)
        # With a fork, threads and nested solves can share the controller.
        solution = solve(from_zero(forward, x), controller.fork() or controller, preconditioner)
        if solution.has_failed:
            note("inversion_failed", "InversionEnabler")
        return solution.x

    @property
    def sampling_dtype(self) -> Any:
        return getattr(self._inner, "sampling_dtype", None)

    def draw_sample(self, from_inverse: bool = False, device_id: DeviceChoice = -1) -> Any:
        return sample_of(self._inner, from_inverse, device_id)

    def __repr__(self) -> str:
        return tree_repr("InversionEnabler", [self._inner])


class SamplingEnabler(EndomorphicOperator):
    """The sum of two inverse covariances, which can draw samples whose covariance is its inverse.

    The sum is ``L + P``, where ``L`` is `likelihood` and ``P`` is `prior`. For a sample ``x``, it
    draws ``s`` with the covariance ``P⁻¹`` and ``n`` with the covariance ``L``, and solves
    ``(L + P) x = P s + n`` by conjugate gradient, starting at ``s``. With `start_from_zero`, the
    right-hand side is drawn from ``L + P`` instead, so ``P`` needs no inverse. `approximation` is
    an operator close to the sum, whose inverse is the preconditioner.
    """

    def __init__(
        self,
        likelihood: LinearOperator,
        prior: LinearOperator,
        iteration_controller: IterationController | None,
        approximation: LinearOperator | None = None,
        start_from_zero: bool = False,
    ) -> None:
        self._likelihood = check_type("likelihood", likelihood, LinearOperator)
        self._prior = check_type("prior", prior, LinearOperator)
        self._controller = _checked_controller(iteration_controller)
        self._sum = likelihood + prior
        self._domain, self._capability = self._sum.domain, self._sum.capability
        self._approximation = _checked_approximation(approximation, self._domain)
        self._start_from_zero = bool(start_from_zero)

    def _needs(self, mode: int) -> Needs:
        return [(self._sum, mode)]

    def apply(self, x: AnyField, mode: int) -> Any:
        return self._sum.apply(x, mode)

    @property
    def sampling_dtype(self) -> Any:
        return getattr(self._prior, "sampling_dtype", None)

    def special_draw_sample(
        self, from_inverse: bool = False, device_id: DeviceChoice = -1
    ) -> tuple[Any, Any]:
        """Draw a sample ``x``, and return the pair ``((L + P) x, x)``.

        If ``x`` came from conjugate gradient, the first entry is the right-hand side that was
        drawn.
        """
        sample = self._direct_sample(from_inverse, device_id)
        return self._solved_sample(device_id) if sample is None else (self._sum(sample), sample)

    def draw_sample(self, from_inverse: bool = False, device_id: DeviceChoice = -1) -> Any:
        sample = self._direct_sample(from_inverse, device_id)
        return self._solved_sample(device_id)[1] if sample is None else sample

    def _direct_sample(self, from_inverse: bool, device_id: DeviceChoice) -> Any:
        try:
            return sample_of(self._sum, from_inverse, device_id)
        except NotImplementedError:
            if from_inverse:
                return None
            raise

    def _solved_sample(self, device_id: DeviceChoice) -> tuple[Any, Any]:
        preconditioner = _in_mode(self._approximation, self.INVERSE_TIMES)
        controller = _required(self._controller)
        sampler = ResidualSampler(
            self._sum, controller, preconditioner, self._prior, self._likelihood
        )
        if self._start_from_zero:
            source, solution = sampler.from_source(sample_of(self._sum, False, device_id))
        else:
            signal = sample_of(self._prior, True, device_id)
            noise = sample_of(self._likelihood, False, device_id)
            source, solution = sampler.from_signal(signal, noise)
        if solution.has_failed:
            note("inversion_failed", "SamplingEnabler")
        return source, solution.x

    def __repr__(self) -> str:
        return tree_repr(
            "SamplingEnabler (likelihood, then prior)", [self._likelihood, self._prior]
        )
