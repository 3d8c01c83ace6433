"""Operators that gain an inverse, or samples of it, through conjugate gradient."""

from typing import Any

from ..algebra.linear_combinations import tree_repr
from ..algebra.linear_operator import (
    EndomorphicOperator,
    LinearOperator,
    flipped_capability,
    flipped_mode,
    sample_of,
)
from ..base.checks import check_type
from ..domains.multi_domain import check_same_domain
from ..fields.arithmetic import floating
from .controllers import IterationController
from .linear.conjugate_gradient import ConjugateGradient
from .linear.quadratic import QuadraticEnergy
from .outcomes import note
from .vectors import zeros_as


def solve_from_zero(
    op: Any, b: Any, controller: IterationController, preconditioner: Any = None, nreset: int = 20
) -> tuple[Any, int]:
    """Solve ``op(x) = b`` by conjugate gradient. Returns ``x`` and the status."""
    b = floating(b)
    start = QuadraticEnergy(zeros_as(b), op, b, _grad=-b)
    end, status = ConjugateGradient(controller, nreset)(start, preconditioner)
    return end.position, status


def _checked_controller(controller: Any) -> Any:
    if controller is not None:
        check_type("iteration_controller", controller, IterationController)
    return controller


def _for_one_run(controller: IterationController | None) -> IterationController:
    """A fork where there is one, so that threads and nested solves can share a controller."""
    if controller is None:
        raise ValueError("iteration_controller must be given to run conjugate gradient, got None")
    return controller.fork() or controller


def _checked_approximation(approximation: Any, domain: Any) -> Any:
    if approximation is not None:
        check_type("approximation", approximation, LinearOperator)
        check_same_domain("approximation", approximation.domain, domain)
    return approximation


class InversionEnabler(EndomorphicOperator):
    """`op` with the inverse of each of its modes added, computed by conjugate gradient.

    `op` must be Hermitian and positive definite. `approximation` is an operator close to it that
    has the missing modes, and serves as the preconditioner.
    """

    recordable = False

    def __init__(
        self, op: Any, iteration_controller: IterationController | None, approximation: Any = None
    ) -> None:
        self._inner = check_type("op", op, LinearOperator)
        check_same_domain("the target of op", op.target, op.domain)
        self._controller = _checked_controller(iteration_controller)
        self._approximation = _checked_approximation(approximation, op.domain)
        self._domain = op.domain
        self._capability = op.capability | flipped_capability(op.capability, self.INVERSE_BIT)

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        if self._inner.capability & mode:
            return self._inner.apply(x, mode)
        forward = self._inner._flip_modes(flipped_mode(mode, self.INVERSE_BIT).bit_length() - 1)
        preconditioner = self._approximation
        if preconditioner is not None:
            preconditioner = preconditioner._flip_modes(mode.bit_length() - 1)
        controller = _for_one_run(self._controller)
        solution, status = solve_from_zero(forward, x, controller, preconditioner)
        if status != IterationController.CONVERGED:
            note("inversion_failed", "InversionEnabler")
        return solution

    @property
    def sampling_dtype(self) -> Any:
        return getattr(self._inner, "sampling_dtype", None)

    def draw_sample(self, from_inverse: bool = False, device_id: Any = -1) -> Any:
        return sample_of(self._inner, from_inverse, device_id)

    def __repr__(self) -> str:
        return tree_repr("InversionEnabler", [self._inner])


class SamplingEnabler(EndomorphicOperator):
    """The sum ``L + P`` of `likelihood` and `prior`, which can draw samples of its inverse.

    With ``s`` drawn from ``P⁻¹`` and ``n`` from ``L``, conjugate gradient solves
    ``(L + P) x = P s + n``, starting at ``s``. With `start_from_zero`, the right side is drawn from
    ``L + P`` instead, so ``P`` needs no inverse. The inverse of `approximation`, an operator close
    to the sum, is the preconditioner.
    """

    def __init__(
        self,
        likelihood: Any,
        prior: Any,
        iteration_controller: IterationController | None,
        approximation: Any = None,
        start_from_zero: bool = False,
    ) -> None:
        self._likelihood = check_type("likelihood", likelihood, LinearOperator)
        self._prior = check_type("prior", prior, LinearOperator)
        self._controller = _checked_controller(iteration_controller)
        self._sum = likelihood + prior
        self._domain, self._capability = self._sum.domain, self._sum.capability
        self._approximation = _checked_approximation(approximation, self._domain)
        self._start_from_zero = bool(start_from_zero)

    def apply(self, x: Any, mode: int) -> Any:
        return self._sum.apply(x, mode)

    @property
    def sampling_dtype(self) -> Any:
        return getattr(self._prior, "sampling_dtype", None)

    def special_draw_sample(
        self, from_inverse: bool = False, device_id: Any = -1
    ) -> tuple[Any, Any]:
        """Return ``((L + P) x, x)`` for a sample ``x``; the first is the drawn right side."""
        sample = self._direct_sample(from_inverse, device_id)
        return self._solved_sample(device_id) if sample is None else (self._sum(sample), sample)

    def draw_sample(self, from_inverse: bool = False, device_id: Any = -1) -> Any:
        sample = self._direct_sample(from_inverse, device_id)
        return self._solved_sample(device_id)[1] if sample is None else sample

    def _direct_sample(self, from_inverse: bool, device_id: Any) -> Any:
        try:
            return sample_of(self._sum, from_inverse, device_id)
        except NotImplementedError:
            if from_inverse:
                return None
            raise

    def _solved_sample(self, device_id: Any) -> tuple[Any, Any]:
        if self._start_from_zero:
            source = sample_of(self._sum, False, device_id)
            start = QuadraticEnergy(zeros_as(source), self._sum, source, _grad=-source)
        else:
            signal = sample_of(self._prior, True, device_id)
            noise = sample_of(self._likelihood, False, device_id)
            source = self._prior(signal).flexible_addsub(noise, False)
            gradient = self._likelihood.force(signal) - noise
            if gradient.domain is not source.domain:
                gradient = zeros_as(source).flexible_addsub(gradient, False)
            start = QuadraticEnergy(signal, self._sum, source, _grad=gradient)
        preconditioner = None if self._approximation is None else self._approximation.inverse
        controller = _for_one_run(self._controller)
        end, status = ConjugateGradient(controller)(start, preconditioner)
        if status != IterationController.CONVERGED:
            note("inversion_failed", "SamplingEnabler")
        return source, end.position

    def __repr__(self) -> str:
        return tree_repr(
            "SamplingEnabler (likelihood, then prior)", [self._likelihood, self._prior]
        )
