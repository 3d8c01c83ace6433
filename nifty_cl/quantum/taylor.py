"""Adaptive Taylor steps for ``dy/dt = A y`` with a constant `A`.

A step applies `A` a fixed number of times and only then chooses its size, as the largest for which
the last term of the series is within the tolerance. No work is lost to steps that were too long,
and the same terms give the state at any time inside the step.
"""

import math
from collections.abc import Callable

import numpy as np

from ..base.dtypes import issingleprec
from .matrices import Array, counting, from_numbers
from .options import Options
from .stepping import Stepper

# Given s, a function that writes s A y to its second argument.
Scaled = Callable[[float], Callable[[Array, Array], object]]

# Higher orders take fewer products, until cancellation between the terms costs digits.
_SINGLE_ORDER, _DOUBLE_ORDER = 12, 24
MAX_GROWTH, SHRINK_ON_OVERFLOW = 16.0, 1e-3


class TaylorStepper(Stepper):
    """Row j holds ``(s A)**j y``. The unit of time s stays near the step, to avoid overflow."""

    def __init__(self, scaled: Scaled, state: Array, times: np.ndarray, options: Options) -> None:
        self._order = _SINGLE_ORDER if issingleprec(state.dtype) else _DOUBLE_ORDER
        super().__init__(state, self._order + 1, times, options)
        self._powers = counting(self._order + 1, state)
        self._factorials = np.maximum(self._powers, 1).cumprod()
        self._scaled, self._unit, self._apply = scaled, 1.0, scaled(1.0)
        self._apply(self._rows[0], self._rows[1])
        self.nevals += 1
        self.step = self._first_step(self._rows[1])

    def _attempt(self, time: float, limit: float) -> float:
        if not 0.5 <= self.step / self._unit <= 2:
            self._unit, self._apply = self.step, self._scaled(self.step)
        for source, target in zip(self._rows, self._rows[1:]):
            self._apply(source, target)
        self.nevals += self._order
        last = float(np.linalg.norm(self._reals[-1]) / self._allowed_error())
        last /= math.factorial(self._order)
        if not math.isfinite(last):
            self.step *= SHRINK_ON_OVERFLOW
            return time
        growth = last ** (-1 / self._order) if last else math.inf
        self.step = self._unit * min(growth, MAX_GROWTH)
        reached = min(time + self.step, limit)
        self._taken = reached - time
        return reached

    def _weights(self, offsets: np.ndarray) -> Array:
        in_units = from_numbers(offsets / self._unit, self._reals)
        return in_units[:, None] ** self._powers / self._factorials

    def _accept(self) -> None:
        weights = (self._taken / self._unit) ** self._powers / self._factorials
        self._reals[0] = self._combined(weights)
