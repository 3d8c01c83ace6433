"""Gives an amplitude the spread of the field's offset."""

import numpy as np

from ...algebra import Operator
from ...arrays import AnyArray, DeviceConstant
from ...arrays.primitives import filled
from ..formula import Arrays, Formula
from .amplitudes import bin_sum


class WithZeroMode(Formula):
    """An amplitude with the first bin multiplied by the offset's spread ``z``.

    If `relative`, the other bins are divided by ``z`` instead. `spread` is an operator with one
    value per copy, or a number.
    """

    def __init__(self, amplitude: Operator, spread: Operator | float, relative: bool) -> None:
        inferred = [spread] if isinstance(spread, Operator) else []
        super().__init__({}, [amplitude, *inferred], amplitude.target)
        self._fixed_spread = None if inferred else spread
        self._relative = relative
        first = np.arange(amplitude.target.shape[-1]) == 0
        self._affected = DeviceConstant(~first if relative else first)

    def _weights(self, spread: AnyArray) -> AnyArray:
        return np.where(self._affected.like(spread), 1 / spread if self._relative else spread, 1.0)

    def _evaluate(self, arguments: Arrays, linearize: bool) -> tuple[AnyArray, Arrays]:
        amplitude = arguments[0]
        if self._fixed_spread is not None:
            spread = filled((1,), self._fixed_spread, amplitude.dtype, amplitude.backend)
            weights = self._weights(spread)
            return amplitude * weights, [weights]
        spread = _column(arguments[1])
        weights = self._weights(spread)
        values = amplitude * weights
        if not linearize:
            return values, []
        per_spread = -values / spread if self._relative else amplitude
        return values, [weights, np.where(self._affected.like(spread), per_spread, 0.0)]

    def _push(self, kept: Arrays, changes: Arrays) -> AnyArray:
        change = kept[0] * changes[0]
        return change + kept[1] * _column(changes[1]) if len(changes) > 1 else change

    def _pull(self, kept: Arrays, gradient: AnyArray) -> Arrays:
        if len(kept) == 1:
            return [kept[0] * gradient]
        if self._relative:
            spread = bin_sum(kept[1] * gradient)
        else:
            spread = kept[1][..., :1] * gradient[..., :1]
        return [kept[0] * gradient, spread.reshape(gradient.shape[:-1])]


def _column(values: AnyArray) -> AnyArray:
    return values.reshape((*values.shape, 1))
