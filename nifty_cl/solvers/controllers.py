"""Rules for when an iteration stops."""

import copy
import functools
import math
import time
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from ..base.checks import check_integer, check_real, check_type
from ..base.log import logger
from ..base.origin import is_built_in
from .energy import Energy
from .outcomes import note

# Energies are logarithms of probabilities, so a gain below this makes no difference.
_NEGLIGIBLE_GAIN = 1e-3


class EnergyHistory:
    """A list of ``(time stamp, energy value)`` pairs. ``+`` joins two of them."""

    def __init__(self) -> None:
        self._entries: list[tuple[float, float]] = []

    def append(self, x: Iterable[float]) -> None:
        """Add one pair."""
        pair = tuple(x)
        if len(pair) != 2:
            raise ValueError(f"x must be a time stamp and an energy value, got {pair}")
        self._entries.append((float(pair[0]), float(pair[1])))

    def reset(self) -> None:
        """Forget all pairs."""
        self._entries = []

    @property
    def time_stamps(self) -> list[float]:
        """The times, in seconds since the epoch."""
        return [stamp for stamp, _ in self._entries]

    @property
    def energy_values(self) -> list[float]:
        """The energies."""
        return [value for _, value in self._entries]

    def __getitem__(self, i: Any) -> Any:
        return self._entries[i]

    def __len__(self) -> int:
        return len(self._entries)

    def __iadd__(self, other: "EnergyHistory") -> Self:
        self._entries += check_type("other", other, EnergyHistory)._entries
        return self

    def __add__(self, other: "EnergyHistory") -> "EnergyHistory":
        joined = EnergyHistory()
        joined._entries = self._entries + check_type("other", other, EnergyHistory)._entries
        return joined


def append_history(func: Callable[[Any, Energy], int]) -> Callable[[Any, Energy], int]:
    """Decorate a controller's `start` or `check`, so that it logs the energy if asked to."""

    @functools.wraps(func)
    def logging_first(self: "IterationController", energy: Energy) -> int:
        if self.history is not None:
            self.history.append((time.time(), energy.value))
        return func(self, energy)

    return logging_first


class IterationController:
    """Decides whether a solver goes on.

    A solver calls `start` once and `check` after each step. A subclass defines both; they return
    ``CONTINUE``, ``CONVERGED`` or ``ERROR``.
    """

    CONVERGED, CONTINUE, ERROR = 0, 1, 2
    _history: EnergyHistory | None = None
    _stopped_at_limit = False

    def __init__(self) -> None:
        self._history = None

    def start(self, energy: Energy) -> int:
        """Begin a run at `energy`, and return its status."""
        raise NotImplementedError(f"{type(self).__name__} must define start")

    def check(self, energy: Energy) -> int:
        """Return the status after a step that led to `energy`."""
        raise NotImplementedError(f"{type(self).__name__} must define check")

    def enable_logging(self) -> None:
        """From now on, append each energy to `history`. Earlier entries are kept."""
        if self._history is None:
            self._history = EnergyHistory()

    def disable_logging(self) -> None:
        """Stop keeping energies, and drop `history`."""
        self._history = None

    @property
    def history(self) -> EnergyHistory | None:
        """The logged energies as an `EnergyHistory`, or None if logging is off.

        The energy at the start of a run appears twice, because `start` and `check` both log it.
        """
        return self._history

    def fork(self) -> Self | None:
        """Return an independent copy for use in another thread.

        It returns None if a copy might not behave like the original, for example because it logs.
        """
        return None


def _tolerance(name: str, value: Any) -> float | None:
    if value is None or (isinstance(value, float) and value == math.inf):
        return value
    return check_real(name, value, signed=False)


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else math.inf if top else 0.0


class CountingController(IterationController):
    """Counts up when a test passes and down when it fails, until `convergence_level`."""

    _iteration_limit: int | None = None

    def __init__(
        self, convergence_level: int, iteration_limit: int | None, name: str | None
    ) -> None:
        super().__init__()
        self._convergence_level = check_integer("convergence_level", convergence_level, 0)
        unlimited = iteration_limit is None or iteration_limit == math.inf
        self._iteration_limit = (
            None if unlimited else check_integer("iteration_limit", iteration_limit, 0)
        )
        self._name = name
        self._itcount, self._ccount = -1, 0

    def _begin(self, energy: Energy) -> None:
        """Set up what `_passes` remembers, in new objects: forks share the old ones."""

    def _passes(self, energy: Energy) -> bool:
        raise NotImplementedError(f"{type(self).__name__} must define _passes")

    def _figures(self, energy: Energy) -> str:
        """What the last test saw, for the log."""
        raise NotImplementedError(f"{type(self).__name__} must define _figures")

    def _report(self, kind: str) -> None:
        note(kind, self._name or type(self).__name__)

    @append_history
    def start(self, energy: Energy) -> int:
        self._itcount, self._ccount, self._stopped_at_limit = -1, 0, False
        self._begin(energy)
        return self.check(energy)

    @append_history
    def check(self, energy: Energy) -> int:
        self._itcount += 1
        self._ccount = self._ccount + 1 if self._passes(energy) else max(self._ccount - 1, 0)
        if self._name is not None:
            logger.info(
                f"{self._name}: Iteration #{self._itcount} energy={energy.value:.6E}"
                f" {self._figures(energy)} clvl={self._ccount}"
            )
        if self._ccount >= self._convergence_level:
            self._report("converged")
        elif self._iteration_limit is not None and self._itcount >= self._iteration_limit:
            self._stopped_at_limit = True
            self._report("iteration_limit")
        else:
            return self.CONTINUE
        return self.CONVERGED

    def fork(self) -> Self | None:
        observed = self._name is not None or self._history is not None
        return None if observed or not is_built_in(type(self)) else copy.copy(self)


class GradientNormController(CountingController):
    """Stops a solver when the norm of the energy's gradient ``g`` is small.

    The test passes if ``‖g‖ ≤ tol_abs_gradnorm`` or ``‖g‖ ≤ tol_rel_gradnorm · ‖g₀‖``, where ``g₀``
    is the gradient at the start. Without a tolerance it never passes, so the solver runs until
    `iteration_limit`.

    Parameters
    ----------
    tol_abs_gradnorm : float, optional
        The Euclidean norm of the gradient that is small enough.
    tol_rel_gradnorm : float, optional
        The same, as a fraction of the norm at the start.
    convergence_level : int, default 1
        How often the test must pass. A counter goes up by one when it passes, and down by one, but
        not below zero, when it fails. The solver stops when the counter reaches this number.
    iteration_limit : int, optional
        The largest number of steps. A run that reaches it also has the status ``CONVERGED``. By
        default there is no limit.
    name : str, optional
        If it is given, each step is logged under this name.

    Examples
    --------
    Solve ``A x = b`` by conjugate gradient:

    >>> A = ift.makeOp(ift.makeField(ift.RGSpace(3), np.array([1.0, 2.0, 4.0])))
    >>> start = ift.QuadraticEnergy(ift.full(A.domain, 0.0), A, b=ift.full(A.domain, 1.0))
    >>> controller = ift.GradientNormController(tol_abs_gradnorm=1e-8, iteration_limit=100)
    >>> end, status = ift.ConjugateGradient(controller)(start)
    >>> print(end.position.asnumpy().round(6), end.gradient_norm <= 1e-8)
    [1.   0.5  0.25] True
    """

    def __init__(
        self,
        tol_abs_gradnorm: float | None = None,
        tol_rel_gradnorm: float | None = None,
        convergence_level: int = 1,
        iteration_limit: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(convergence_level, iteration_limit, name)
        self._tol_abs_gradnorm = _tolerance("tol_abs_gradnorm", tol_abs_gradnorm)
        self._tol_rel_gradnorm = _tolerance("tol_rel_gradnorm", tol_rel_gradnorm)

    def _begin(self, energy: Energy) -> None:
        self._bounds = [] if self._tol_abs_gradnorm is None else [self._tol_abs_gradnorm]
        if self._tol_rel_gradnorm is not None:
            self._bounds.append(self._tol_rel_gradnorm * energy.gradient_norm)

    def _passes(self, energy: Energy) -> bool:
        return bool(self._bounds) and energy.gradient_norm <= max(self._bounds)

    def _figures(self, energy: Energy) -> str:
        return f"gradnorm={energy.gradient_norm:.2E}"


class GradInfNormController(CountingController):
    """Stops a solver when the gradient's largest entry is small compared to the energy.

    The test is ``max |g| / |E| ≤ tol``. See `GradientNormController` for the other arguments.
    """

    def __init__(
        self,
        tol: float | None,
        convergence_level: int = 1,
        iteration_limit: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(convergence_level, iteration_limit, name)
        self._tol = _tolerance("tol", tol)

    def _passes(self, energy: Energy) -> bool:
        if self._tol is not None or self._name is not None:
            self._measured = _ratio(energy.gradient.norm(np.inf), abs(energy.value))
        return self._tol is not None and self._measured <= self._tol

    def _figures(self, energy: Energy) -> str:
        return f"crit={self._measured:.2E}"


class _ChangeController(CountingController):
    """A controller that watches how the energy changes."""

    def _begin(self, energy: Energy) -> None:
        self._previous = 0.0

    def _change(self, energy: Energy) -> float:
        """``E − E′``. Conjugate gradient's own figure for it is free of cancellation."""
        old, self._previous = self._previous, float(energy.value)
        seen = old - self._previous
        gain = energy._last_gain if isinstance(energy, Energy) else None
        # A tolerance that rounding puts out of reach must not keep a finished solve going.
        return seen if gain is None or abs(seen) < gain < _NEGLIGIBLE_GAIN else gain


class DeltaEnergyController(_ChangeController):
    """Stops a solver when a step changes the energy by only a small fraction.

    The test is ``|E − E′| / max(|E|, |E′|) < tol_rel_deltaE``, for the energies before and after a
    step. See `GradientNormController` for the other arguments.
    """

    def __init__(
        self,
        tol_rel_deltaE: float,
        convergence_level: int = 1,
        iteration_limit: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(convergence_level, iteration_limit, name)
        self._tol = _tolerance("tol_rel_deltaE", tol_rel_deltaE)

    def _passes(self, energy: Energy) -> bool:
        size = max(abs(self._previous), abs(float(energy.value)))
        self._measured = _ratio(abs(self._change(energy)), size)
        return self._itcount > 0 and self._tol is not None and self._measured < self._tol

    def _figures(self, energy: Energy) -> str:
        return f"reldiff={self._measured:.6E}"


class AbsDeltaEnergyController(_ChangeController):
    """Stops a solver when a step hardly changes the energy.

    The test passes if ``|E − E′| < deltaE``, where ``E`` and ``E′`` are the energies before and
    after a step.

    Parameters
    ----------
    deltaE : float
        The change of the energy that is small enough. For a negative log-probability it has no
        unit, and 0.5 corresponds to a change of 1 in χ².
    convergence_level : int, default 1
        How often the test must pass. A counter goes up by one when it passes, and down by one, but
        not below zero, when it fails. The solver stops when the counter reaches this number.
    iteration_limit : int, optional
        The largest number of steps. A run that reaches it also has the status ``CONVERGED``. By
        default there is no limit.
    name : str, optional
        If it is given, each step is logged under this name.

    Examples
    --------
    Solve ``A x = b`` by conjugate gradient, which minimises ``½ xᴴ A x − bᴴ x``:

    >>> A = ift.makeOp(ift.makeField(ift.RGSpace(3), np.array([1.0, 2.0, 4.0])))
    >>> start = ift.QuadraticEnergy(ift.full(A.domain, 0.0), A, b=ift.full(A.domain, 1.0))
    >>> controller = ift.AbsDeltaEnergyController(deltaE=1e-6, iteration_limit=100)
    >>> end, status = ift.ConjugateGradient(controller)(start)
    >>> print(f"{end.value:.3f}", status == controller.CONVERGED)
    -0.875 True
    """

    def __init__(
        self,
        deltaE: float,
        convergence_level: int = 1,
        iteration_limit: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(convergence_level, iteration_limit, name)
        self._tol = _tolerance("deltaE", deltaE) or 0.0

    def _passes(self, energy: Energy) -> bool:
        self._measured = abs(self._change(energy))
        return self._itcount > 0 and self._measured < self._tol

    def _figures(self, energy: Energy) -> str:
        return f"diff={self._measured:.6E} crit={self._tol:.1E}"


class StochasticAbsDeltaEnergyController(_ChangeController):
    """Stops when the last `memory_length` energies have a standard deviation below `deltaE`.

    See `GradientNormController` for the other arguments.
    """

    def __init__(
        self,
        deltaE: float,
        convergence_level: int = 1,
        iteration_limit: int | None = None,
        name: str | None = None,
        memory_length: int = 10,
    ) -> None:
        super().__init__(convergence_level, iteration_limit, name)
        self._tol = _tolerance("deltaE", deltaE) or 0.0
        self.memory_length = check_integer("memory_length", memory_length, 1)

    def _begin(self, energy: Energy) -> None:
        super()._begin(energy)
        self._recent: list[float] = []

    def _passes(self, energy: Energy) -> bool:
        self._recent = [*self._recent, self._change(energy)][-self.memory_length :]
        self._measured = float(np.std(np.cumsum([0.0, *self._recent[1:]])))
        return self._itcount > 0 and self._measured < self._tol

    def _figures(self, energy: Energy) -> str:
        return f"diff={self._measured:.6E} crit={self._tol:.1E}"
