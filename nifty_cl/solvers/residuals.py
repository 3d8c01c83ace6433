"""The one way to draw from the inverse of a posterior's metric ``L + P``.

With a signal ``s`` of covariance ``P⁻¹`` and noise ``n`` of covariance ``L``, the solution of
``(L + P) r = P s + n`` has the covariance ``(L + P)⁻¹``. Callers draw ``s`` before ``n``.
"""

from typing import NamedTuple

from ..algebra.linear_operator import LinearOperator
from ..fields.multi_field import AnyField
from .controllers import IterationController
from .linear.products import FieldMap
from .linear.quadratic import QuadraticEnergy
from .linear.solve import Solution, from_zero, solve
from .vectors import zeros_as


class Residual(NamedTuple):
    """The right side ``P s + n``, and the solution ``r``."""

    source: AnyField
    solution: Solution


class ResidualSampler(NamedTuple):
    """Solves with `metric`, which is ``L + P``. Without a `prior`, ``P`` is the identity.

    With the `likelihood` ``L``, the first residual of a solve is free of cancellation.
    """

    metric: LinearOperator
    controller: IterationController
    preconditioner: FieldMap | None = None
    prior: LinearOperator | None = None
    likelihood: LinearOperator | None = None

    def from_signal(self, signal: AnyField, noise: AnyField) -> Residual:
        """Start at `signal`. The `noise` may lack keys."""
        source = (signal if self.prior is None else self.prior(signal)).flexible_addsub(
            noise, False
        )
        gradient = None if self.likelihood is None else self.likelihood.force(signal) - noise
        if gradient is not None and gradient.domain is not source.domain:
            gradient = zeros_as(source).flexible_addsub(gradient, False)
        return self._solved(source, QuadraticEnergy(signal, self.metric, source, gradient))

    def from_source(self, source: AnyField) -> Residual:
        """Start at zero. `source` is a sample of the whole metric."""
        return self._solved(source, from_zero(self.metric, source))

    def _solved(self, source: AnyField, system: QuadraticEnergy) -> Residual:
        controller = self.controller.fork() or self.controller
        return Residual(source, solve(system, controller, self.preconditioner))
