"""Gives an amplitude the spread of the field's offset."""

import numpy as np

from ...algebra import Operator
from ...arrays import AnyArray, DeviceConstant
from ...arrays.primitives import filled
from ..formula import Arrays, Formula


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

    def _evaluate(self, arguments: Arrays) -> AnyArray:
        amplitude = arguments[0]
        if self._fixed_spread is None:
            spread = arguments[1].reshape((*arguments[1].shape, 1))
        else:
            spread = filled((1,), self._fixed_spread, amplitude.dtype, amplitude.backend)
        weights = np.where(self._affected.like(spread), spread, 1.0)
        return amplitude / weights if self._relative else amplitude * weights
