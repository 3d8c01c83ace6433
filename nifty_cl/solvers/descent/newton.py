"""Descent along the inverse metric times the gradient."""

import math
from typing import Any, Self

from ...arrays.magnitudes import reach
from ...base.checks import check_integer, check_real
from ...fields.packing import Packing
from ...objectives.statistics import diagonal_preconditioner
from ..controllers import (
    AbsDeltaEnergyController,
    EnergyHistory,
    GradientNormController,
    IterationController,
)
from ..energy import Energy
from ..linear.solve import from_zero, solve
from ..outcomes import note
from .line_search import LineEnergy, LineSearch, tried
from .loop import DescentMinimizer

FIRST_CG_STEPS = 5
# On a parabola, any step that the default search accepts gains 0.05 of what the slope promises.
_LEAST_SHARE_OF_PROMISE = 0.02


def _metric_of(energy: Energy) -> Any:
    if (metric := energy.metric) is None:
        raise ValueError(
            f"energy must have a metric for a Newton method, but this {type(energy).__name__} has"
            " none; build it with want_metric=True, or use L_BFGS"
        )
    return metric


class Newton(DescentMinimizer):
    """The base of methods whose direction has the right length, or nearly."""

    def __init__(
        self, controller: IterationController, line_searcher: LineSearch | None = None
    ) -> None:
        super().__init__(controller, LineSearch(1.0) if line_searcher is None else line_searcher)

    def _step(self, energy: Energy, old_value: float | None) -> tuple[Energy, bool]:
        """Take back a step that has gone far past the minimum, by halving it while that helps.

        Where the energy falls off a cliff onto a plain, as for a noise level that starts too low,
        Newton's step is far too long and yet meets the Wolfe conditions. The metric may overflow
        out there, and the way back takes many steps.
        """
        found, success = super()._step(energy, old_value)
        line = LineEnergy(0.0, energy, found.position - energy.position)
        if 0 < line.value - found.value < -_LEAST_SHARE_OF_PROMISE * line.directional_derivative:
            step = 0.5
            while (shorter := tried(line, step))[1] < found.value:
                found, step = shorter[0].energy, step / 2
        return found, success


class RelaxedNewton(Newton):
    """Searches along ``−M⁻¹ g``. The metric must offer its inverse, see `InversionEnabler`."""

    def get_descent_direction(self, energy: Energy, _: float | None = None) -> Any:
        return -_metric_of(energy).inverse_times(energy.gradient)


class _FirstStepController(GradientNormController):
    def _report(self, kind: str) -> None:
        """It always stops at its limit, so there is nothing to report."""


class _LaterStepController(AbsDeltaEnergyController):
    def _report(self, kind: str) -> None:
        if kind == "iteration_limit":
            note("cg_limit", self._name or "NewtonCG")


class NewtonCG(Newton):
    """Searches along a solution of ``M p = −g`` that conjugate gradient finds roughly.

    The first direction takes five CG steps. Later, CG stops when a step gains less than
    `energy_reduction_factor` times the gain of the last Newton step, or at `max_cg_iterations`.
    It renews its residual every `nreset` steps. With ``napprox > 1``, that many samples of the
    metric estimate a diagonal preconditioner. With a `name`, the later CG steps are logged;
    `enable_logging` keeps the energies of all in `inversion_history`.
    """

    _max_cg_iterations: int | None = None

    def __init__(
        self,
        controller: IterationController,
        napprox: int = 0,
        line_searcher: LineSearch | None = None,
        name: str | None = None,
        nreset: int = 20,
        max_cg_iterations: int | None = 200,
        energy_reduction_factor: float = 0.1,
        enable_logging: bool = False,
    ) -> None:
        super().__init__(controller, line_searcher)
        if max_cg_iterations is not None:
            max_cg_iterations = check_integer("max_cg_iterations", max_cg_iterations, 1)
        self._napprox = check_integer("napprox", napprox, 0)
        self._name = name
        self._nreset = check_integer("nreset", nreset, 1)
        self._max_cg_iterations = max_cg_iterations
        self._share = check_real("energy_reduction_factor", energy_reduction_factor, signed=False)
        self._history = EnergyHistory() if enable_logging else None

    @property
    def inversion_history(self) -> EnergyHistory | None:
        """The energies of all CG steps, or None without `enable_logging`."""
        return self._history

    def _inner_controller(self, energy: Energy, old_value: float | None) -> IterationController:
        inner: IterationController
        if old_value is None:
            inner = _FirstStepController(iteration_limit=FIRST_CG_STEPS)
        else:
            gain = max(self._share * float(old_value - energy.value), 0.0)
            inner = _LaterStepController(gain, 1, self._max_cg_iterations, self._name)
        inner._history = self._history
        return inner

    def get_descent_direction(self, energy: Energy, old_value: float | None = None) -> Any:
        inner = self._inner_controller(energy, old_value)
        metric, preconditioner = _metric_of(energy), getattr(energy, "_preconditioner", None)
        if self._napprox > 1 and preconditioner is None:
            preconditioner = diagonal_preconditioner(metric, self._napprox, energy.gradient)
        source, unit = -energy.gradient, 1.0
        if self._may_overflow(energy):
            # This far from the minimum, a rough direction will do.
            unit = 2.0 ** math.frexp(energy.gradient_norm)[1]
            source, inner = source / unit, _FirstStepController(iteration_limit=FIRST_CG_STEPS)
        solution = solve(from_zero(metric, source), inner, preconditioner, self._nreset)
        if solution.has_failed:
            raise ValueError(
                "NewtonCG found no direction: the metric must be finite and positive definite."
                " Check the model for overflow at this position, and that the energy has a prior"
            )
        return solution.x if unit == 1 else solution.x * unit

    @staticmethod
    def _may_overflow(energy: Energy) -> bool:
        """Whether the metric times the gradient might not fit its dtype, although both do."""
        return (
            2.0 ** (reach(Packing.of(energy.gradient).dtype) / 4) < energy.gradient_norm < math.inf
        )

    def fork(self) -> Self | None:
        # Preconditioners draw from the random stream, whose order threads would change.
        observed = self._name is not None or self._history is not None or self._napprox > 1
        return None if observed else super().fork()
