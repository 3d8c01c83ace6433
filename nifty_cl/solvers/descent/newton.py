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
    """Newton's method with a line search, for an energy whose metric ``M`` has an inverse.

    It searches along ``−M⁻¹ g``, where ``g`` is the gradient. `InversionEnabler` can give a metric
    its inverse.
    """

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
    """Minimises an energy by Newton's method, with the metric in place of the second derivative.

    Each step solves ``M p = −g`` roughly by conjugate gradient (CG), where ``M`` is the metric and
    ``g`` the gradient, and then searches along ``p``. The first Newton step takes five CG steps.
    Call the minimiser with an `Energy` that has a metric; it returns the final energy and a status.

    Parameters
    ----------
    controller : IterationController
        Decides when to stop taking Newton steps.
    napprox : int, default 0
        If it is above 1, this many samples of the metric are drawn to estimate a diagonal
        preconditioner for CG.
    line_searcher : LineSearch, optional
        Chooses the length of each step. The default tries the full Newton step first.
    name : str, optional
        If it is given, the CG steps are logged under this name, from the second Newton step on.
    nreset : int, default 20
        The number of CG steps after which the residual is computed afresh, to remove accumulated
        rounding errors.
    max_cg_iterations : int or None, default 200
        The largest number of CG steps in each later Newton step. None sets no limit.
    energy_reduction_factor : float, default 0.1
        CG stops when one of its steps lowers the energy by less than this fraction of what the last
        Newton step did. A smaller one gives more exact directions.
    enable_logging : bool, default False
        Whether to keep the energies of all CG steps in `inversion_history`.

    Examples
    --------
    Find the rates that explain two counts best:

    >>> counts = ift.makeField(ift.UnstructuredDomain(2), np.array([3, 20]))
    >>> rates = ift.FieldAdapter(counts.domain, "log_rate").exp()
    >>> likelihood = ift.PoissonianEnergy(counts) @ rates
    >>> start = ift.EnergyAdapter(ift.full(rates.domain, 0.0), likelihood, want_metric=True)
    >>> minimizer = ift.NewtonCG(ift.GradientNormController(1e-6, iteration_limit=20))
    >>> end, status = minimizer(start)
    >>> print(rates(end.position).asnumpy().round(3))
    [ 3. 20.]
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
