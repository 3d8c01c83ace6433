"""Adaptive Taylor steps for ``dy/dt = -i (f_1(t) H_1 + f_2(t) H_2 + ... + H_0) y``.

Within a step each coefficient is a polynomial, so each term of the series for y is a weighted sum
of the matrices times the earlier terms. As in `taylor`, the step's size is chosen afterwards.
"""

import math

import numpy as np

from ..base.dtypes import issingleprec
from .coefficient_fit import DEGREE, WIDEST_GAP, CoefficientFit
from .hamiltonian import Hamiltonian
from .matrices import Array, counting, from_numbers, zeros
from .options import Options
from .stepping import Stepper
from .taylor import MAX_GROWTH, SHRINK_ON_OVERFLOW

# Slow drives would favour higher orders, and fast drives lower ones.
_SINGLE_ORDER, _DOUBLE_ORDER = 12, 20
# A step cannot outlast its polynomials, so they are asked to hold for longer than expected.
_OVERSHOOT = 1.25


class DrivenTaylorStepper(Stepper):
    """Row j goes with ``x**j``, where x is the fraction of the polynomials' window.

    A coefficient such as ``t**2`` leaves gaps in the series, so its last term alone is no measure
    of the error. The rows after it therefore hold what the known products give to later terms.
    `stacked` has the matrices of `H` one above the other, with any constant one last.
    """

    blind_share = WIDEST_GAP
    _fit: CoefficientFit

    def __init__(
        self, H: Hamiltonian, stacked: Array, state: Array, times: np.ndarray, options: Options
    ) -> None:
        order = self._order = _SINGLE_ORDER if issingleprec(state.dtype) else _DOUBLE_ORDER
        super().__init__(state, order + DEGREE + 1, times, options)
        self._stacked, self._count = stacked, len(stacked) // len(state)
        self._fit = H.fit(self._rtol)
        self._powers = counting(len(self._rows), state)
        # Row j + 1 takes the products with row l by power j - l, and the last entry stands for 0.
        lags = self._powers[:-1, None] - self._powers[:order]
        self._lags = np.where((lags < 0) | (lags > DEGREE), DEGREE + 1, lags).astype(np.int64)
        self._mixing = zeros((*lags.shape, self._count), state)
        self._integration = self._mixing + (-1j / self._powers[1:, None, None]).astype(state.dtype)
        self._roots = 1 / self._powers[order:]
        self._series = self._reals.view(state.dtype)
        products = zeros((order * self._count, len(state)), state)
        mixing, rows = self._mixing.reshape(len(lags), -1), list(self._series[: order + 1])
        ends = range(self._count, len(products) + 1, self._count)
        self._recurrence = [
            (rows[j], images, mixing[j, :end], products[:end], rows[j + 1])
            for j, (images, end) in enumerate(zip(products.reshape(order, -1), ends))
        ]
        recent = slice((order - DEGREE) * self._count, None)
        self._spill = mixing[order:, recent], products[recent], self._series[order + 1 :]
        self.step = self._first_step(self._initial_rate(H))

    def _initial_rate(self, H: Hamiltonian) -> Array:
        factors = np.ones(self._count, self._series.dtype)
        factors[: len(H.driven)] = H.coefficients([float(self.times[0])])[0]
        self.nevals += 1
        products = (self._stacked @ self._series[0]).reshape(self._count, -1)
        return from_numbers(factors, products) @ products

    def _expand(self, polynomials: np.ndarray) -> None:
        factors = np.zeros((DEGREE + 2, self._count), self._series.dtype)
        factors[0] = self._window
        factors[:-1, : polynomials.shape[1]] = polynomials * self._window
        by_lag = from_numbers(factors, self._series).take(self._lags, axis=0)
        np.multiply(by_lag, self._integration, out=self._mixing)
        for term, images, weights, known, following in self._recurrence:
            self._stacked.dot(term, out=images)
            weights.dot(known, out=following)
        weights, known, later = self._spill
        np.matmul(weights, known, out=later)
        self.nevals += self._order

    def _attempt(self, time: float, limit: float) -> float:
        window = self._fit.window(time, min(time + self.step, limit))
        if window is None:
            self.step = 0.0
            return time
        self._window = window.stop - time
        self._expand(window.polynomials)
        errors = np.sqrt(np.square(self._reals[self._order :]).sum(axis=1)) / self._allowed_error()
        excess = float((errors**self._roots).max())
        if not math.isfinite(excess):
            self.step = self._window * SHRINK_ON_OVERFLOW
            return time
        if excess * MAX_GROWTH > 1:
            self.step = _OVERSHOOT * self._window / excess
        else:  # A window that was cut short says nothing about the next.
            self.step = max(self.step, MAX_GROWTH * self._window)
        reached = window.stop if excess <= 1 else time + self._window / excess
        self._taken = reached - time
        return reached

    def _weights(self, offsets: np.ndarray) -> Array:
        return from_numbers(offsets / self._window, self._reals)[:, None] ** self._powers

    def _accept(self) -> None:
        weights = (self._taken / self._window) ** self._powers
        self._reals[0] = self._combined(weights)
