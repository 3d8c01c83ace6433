"""Limited-memory BFGS (Nocedal and Wright, Numerical Optimization, algorithm 7.4)."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...base.checks import check_integer
from ...fields.multi_field import AnyField
from ..controllers import IterationController
from ..energy import Energy
from ..linear.products import FieldMap
from ..vectors import real_dot
from .line_search import LineSearch
from .loop import DescentMinimizer


class _LimitedMemoryBFGS(DescentMinimizer):
    def __init__(
        self,
        controller: IterationController,
        line_searcher: LineSearch | None = None,
        max_history_length: int = 5,
    ) -> None:
        super().__init__(controller, line_searcher)
        self.max_history_length = check_integer("max_history_length", max_history_length, 1)
        self._forget()

    @contextmanager
    def _one_run(self) -> Iterator[None]:
        self.reset()
        try:
            yield
        finally:
            self._forget()

    def reset(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._pairs: deque[tuple[Any, Any, float]] = deque(maxlen=self.max_history_length)
        self._last: tuple[Any, Any] | None = None
        self._scale = 1.0

    def _remember(self, position: AnyField, gradient: AnyField, guess: FieldMap) -> None:
        if self._last is not None:
            step, change = position - self._last[0], gradient - self._last[1]
            # Without positive curvature the pair would turn the direction uphill.
            if (curvature := real_dot(step, change)) > 0:
                self._pairs.append((step, change, curvature))
                self._scale = curvature / real_dot(change, guess(change))
        self._last = position, gradient

    def get_descent_direction(self, energy: Energy, _: float | None = None) -> Any:
        guess = getattr(energy, "_preconditioner", None) or (lambda x: x)
        self._remember(energy.position, energy.gradient, guess)
        direction, weights = -energy.gradient, []
        for step, change, curvature in reversed(self._pairs):
            weights.append(real_dot(step, direction) / curvature)
            direction = direction - change * weights[-1]
        direction = guess(direction) * self._scale if self._pairs else guess(direction)
        for step, change, curvature in self._pairs:
            direction = direction + step * (weights.pop() - real_dot(change, direction) / curvature)
        return direction


class L_BFGS(_LimitedMemoryBFGS):
    """The limited-memory BFGS minimiser, which needs gradients but no metric.

    It searches along ``−H g``, where ``g`` is the gradient and ``H`` an estimate of the inverse
    Hessian. ``H`` is built from the last `max_history_length` steps, each of which keeps two fields
    in memory.
    """


class VL_BFGS(_LimitedMemoryBFGS):
    """Another name for `L_BFGS`. The "vector-free" form of that method takes the same steps."""
