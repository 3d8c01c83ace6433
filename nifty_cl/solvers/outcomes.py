"""How solvers ended: counted during a run that gives a verdict, logged otherwise."""

import contextlib
import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar

from ..base.log import logger

#: What each kind of outcome means, and the level at which it is logged.
KINDS: dict[str, tuple[int, str]] = {
    "converged": (logging.NOTSET, "reached its tolerance"),
    "iteration_limit": (logging.WARNING, "stopped at its iteration limit"),
    "unfinished": (logging.WARNING, "CG stopped gaining, but may be far from the solution"),
    "missed_gain": (logging.WARNING, "met its tolerance, but a careful step still gains much"),
    "coarse_energy": (logging.WARNING, "the energy is so large that rounding hides its changes"),
    "cg_limit": (logging.WARNING, "a Newton step's CG stopped at max_cg_iterations"),
    "line_search_limit": (logging.WARNING, "the line search ran out of trials"),
    "step_limit": (logging.WARNING, "the line search reached the longest allowed step"),
    "stalled": (logging.WARNING, "the energy no longer changes, which counts as converged"),
    "not_descent": (logging.ERROR, "the search direction does not point downhill"),
    "energy_increased": (logging.ERROR, "the step raised the energy and was undone"),
    "not_finite": (logging.ERROR, "the energy or its gradient is not finite"),
    "inversion_failed": (logging.WARNING, "CG failed; is the operator positive definite?"),
    "failed": (logging.ERROR, "the solver failed"),
}


class Outcomes:
    """Counts of how solvers ended. `counts` maps ``(phase, kind)`` to a number."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self.counts: Counter[tuple[str, str]] = Counter()
        self._lock = threading.Lock()

    def add(self, phase: str, kind: str) -> None:
        """Count one outcome."""
        with self._lock:
            self.counts[phase, kind] += 1

    def count(self, kind: str | None = None, phase: str | None = None) -> int:
        """The number of outcomes of a kind in a phase. None stands for all."""
        with self._lock:
            entries = list(self.counts.items())
        return sum(n for (p, k), n in entries if phase in (None, p) and kind in (None, k))


_collector: ContextVar[Outcomes | None] = ContextVar("solver_outcomes", default=None)
_phase: ContextVar[str] = ContextVar("solver_phase", default="")


@contextlib.contextmanager
def collect(quiet: bool = False) -> Iterator[Outcomes]:
    """Count the outcomes inside the block. Only errors are logged as well, unless it is `quiet`."""
    token = _collector.set(outcomes := Outcomes(quiet))
    try:
        yield outcomes
    finally:
        _collector.reset(token)


@contextlib.contextmanager
def phase(name: str) -> Iterator[None]:
    """File the outcomes inside the block under `name`."""
    token = _phase.set(name)
    try:
        yield
    finally:
        _phase.reset(token)


def note(kind: str, detail: str | None = None) -> None:
    """Report an outcome, one of `KINDS`. `detail` says which solver it was, or why."""
    level, meaning = KINDS.get(kind, (logging.WARNING, kind))
    outcomes = _collector.get()
    if outcomes is not None:
        outcomes.add(_phase.get(), kind)
        if outcomes.quiet:
            return
    if level >= (logging.WARNING if outcomes is None else logging.ERROR):
        logger.log(level, "%s: %s", detail or _phase.get() or "Solver", meaning)
