"""Stochastic gradient descent with adaptive steps (Kucukelbir et al., arXiv:1603.00788)."""

from typing import Any

from ..base.checks import check_real, check_type
from ..fields.multi_field import AnyField
from .controllers import IterationController
from .minimizer import Minimizer
from .sharing import borrowed


class ADVIOptimizer(Minimizer):
    """Stochastic gradient descent, with a step size that adapts in each pixel.

    Each step is ``x ← x − eta · k^(epsilon − ½) · g / (tau + √s)``, where ``g`` is the gradient and
    ``k`` counts the steps. ``s`` is a running average of ``|g|²``: it starts at the first value,
    and follows ``s ← alpha · |g|² + (1 − alpha) · s``. Both ``k`` and ``s`` carry over to the next
    call, until `reset`. With `resample`, each step draws new samples through the energy's
    ``resample_at``; a deterministic energy needs ``resample=False``.
    """

    def __init__(
        self,
        controller: IterationController,
        eta: float = 1,
        alpha: float = 0.1,
        tau: float = 1,
        epsilon: float = 1e-16,
        resample: bool = True,
    ) -> None:
        self._controller = check_type("controller", controller, IterationController)
        self.eta = check_real("eta", eta, positive=True)
        self.alpha = check_real("alpha", alpha, signed=False)
        if self.alpha > 1:
            raise ValueError(f"alpha must be between 0 and 1, got {alpha}")
        self.tau = check_real("tau", tau, signed=False)
        self.epsilon = check_real("epsilon", epsilon, signed=False)
        self.resample = bool(resample)
        self.reset()

    def reset(self) -> None:
        """Start the sequence of step sizes anew."""
        self.counter = 1
        self.s: Any = None

    def _step(self, gradient: AnyField) -> Any:
        square = (gradient.conjugate() * gradient).real
        self.s = square if self.s is None else square * self.alpha + self.s * (1 - self.alpha)
        rate = self.eta * self.counter ** (self.epsilon - 0.5)
        self.counter += 1
        return gradient * rate / (self.s.sqrt() + self.tau)

    def __call__(self, energy: Any) -> tuple[Any, int]:  # type: ignore[override]
        """Minimise from `energy`. Returns the last energy and the controller's status."""
        if self.resample and not hasattr(energy, "resample_at"):
            raise TypeError(
                f"energy must have resample_at, got an object of type {type(energy).__name__};"
                " pass resample=False for a deterministic energy"
            )
        with borrowed(self._controller) as controller:
            status = controller.start(energy)
            while status == IterationController.CONTINUE:
                position = energy.position - self._step(energy.gradient)
                energy = energy.resample_at(position) if self.resample else energy.at(position)
                status = controller.check(energy)
        return energy, status
