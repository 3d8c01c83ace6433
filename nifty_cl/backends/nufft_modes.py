"""The uniform side of a non-uniform Fourier transform, and the accuracy that it can reach."""

import functools
from typing import NamedTuple

import numpy as np
from ducc0 import nufft

from ..base.dtypes import issingleprec
from .protocol import Shape


@functools.cache
def best_accuracy(ndim: int, single: bool) -> float:
    """The smallest relative error that a transform can be asked for."""
    return 1.01 * float(nufft.bestEpsilon(ndim=ndim, singleprec=single))


class Modes(NamedTuple):
    """A grid of Fourier modes, and the relative accuracy of sums of ``exp(∓2πi mode·coordinate)``.

    Pixel ``j`` of an axis of length ``n`` is the mode ``j − n//2``, or with `fft_order` the mode
    ``j`` modulo ``n``. Coordinates have the period 1.
    """

    shape: Shape
    accuracy: float
    fft_order: bool = False

    def numbers(self, axis: int) -> np.ndarray:
        """The mode numbers along an axis, shaped to broadcast against grids."""
        n = self.shape[axis]
        centred = np.arange(n) - n // 2
        numbers = np.fft.ifftshift(centred) if self.fft_order else centred
        return numbers.reshape((n,) + (1,) * (len(self.shape) - 1 - axis))

    def in_precision(self, dtype: np.dtype) -> "Modes":
        """The same with an accuracy that `dtype` can reach."""
        best = best_accuracy(len(self.shape), issingleprec(dtype))
        return self._replace(accuracy=max(self.accuracy, best))
