"""SciPy's bounded L-BFGS as a Minimizer. SciPy works on the host, the energy on its device."""

from typing import Any

import numpy as np

from ..base.checks import check_integer, check_real, describe
from ..base.log import logger
from ..fields.packing import RealCoordinates
from .controllers import IterationController
from .energy import Energy
from .minimizer import Minimizer
from .outcomes import note


class _SciPyFunction:
    """An energy as SciPy wants it. Only the latest point is kept."""

    def __init__(self, energy: Energy, verbose: bool) -> None:
        self._energy, self._verbose = energy, verbose
        self._coordinates = RealCoordinates(energy.position)
        self.point = self._coordinates.vector(energy.position)

    def energy_at(self, point: np.ndarray) -> Any:
        if not np.array_equal(point, self.point):
            self.point = point.copy()
            self._energy = self._energy.at(self._coordinates.field(self.point))
        return self._energy

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        energy = self.energy_at(point)
        if self._verbose:
            logger.info(f"L_BFGS_B: energy={energy.value:.6E}")
        return float(energy.value), self._coordinates.vector(energy.gradient)


class _BoundedBFGS(Minimizer):
    def __init__(
        self, options: dict[str, Any], bounds: tuple[float, float] | None, verbose: bool
    ) -> None:
        self._options, self._bounds, self._verbose = options, bounds, verbose

    def __call__(self, energy: Energy) -> tuple[Any, int]:  # type: ignore[override]
        from scipy.optimize import Bounds, minimize

        objective = _SciPyFunction(energy, self._verbose)
        result = minimize(
            objective,
            objective.point.copy(),
            method="L-BFGS-B",
            jac=True,
            bounds=None if self._bounds is None else Bounds(*self._bounds),
            options=self._options,
        )
        if result.success:
            note("converged")
        else:
            kind = "iteration_limit" if result.status == 1 else "failed"
            note(kind, f"L_BFGS_B ({result.message})")
        status = IterationController.CONVERGED if result.success else IterationController.ERROR
        return objective.energy_at(result.x), status


def L_BFGS_B(
    ftol: float, gtol: float, maxiter: int, maxcor: int = 10, disp: bool = False, bounds: Any = None
) -> Minimizer:
    """Return a Minimizer that runs SciPy's L-BFGS-B with these options.

    `bounds` is one pair ``(lowest, highest)`` for all pixels; None leaves a side open. `disp` logs
    each energy. A run that reaches `maxiter` ends with ``ERROR``.
    """
    options = {
        "ftol": check_real("ftol", ftol, signed=False),
        "gtol": check_real("gtol", gtol, signed=False),
        "maxiter": check_integer("maxiter", maxiter, 0),
        "maxcor": check_integer("maxcor", maxcor, 1),
    }
    if bounds is not None:
        if not np.iterable(bounds) or len(bounds) != 2 or any(np.ndim(side) for side in bounds):
            raise ValueError(f"bounds must be a pair of numbers or None, got {describe(bounds)}")
        low, high = bounds
        bounds = -np.inf if low is None else float(low), np.inf if high is None else float(high)
        if not bounds[0] <= bounds[1]:
            raise ValueError(f"bounds must be in ascending order, got {(low, high)}")
    return _BoundedBFGS(options, bounds, bool(disp))
