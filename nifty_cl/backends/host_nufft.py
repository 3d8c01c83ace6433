"""Non-uniform Fourier transforms on the host, with the same bits for any number of threads.

ducc0's threads add to the grid in an order that varies, and its choice of kernel depends on their
number. So each call runs on one thread, and our threads share out the transforms of a batch and
fixed blocks of points.

Coordinates have shape (points, dimensions) and period 1. Pixel ``j`` of an axis of length ``n``
is the mode ``j − n//2``, or with `fft_order` the mode ``j`` modulo ``n``.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from ducc0 import nufft

from ..base.dtypes import issingleprec
from ..base.threads import parallel_map

# Each block pays for an FFT of its own, so it needs many points per pixel.
_POINTS_PER_PIXEL = 8
_SMALLEST_BLOCK = 1 << 16
_MOST_BLOCKS = 32
_WORTH_THREADS = 1 << 13


@functools.cache
def best_accuracy(ndim: int, single: bool) -> float:
    """The smallest relative error that a transform can be asked for."""
    return 1.01 * float(nufft.bestEpsilon(ndim=ndim, singleprec=single))


class NonUniformTransform(NamedTuple):
    """Sums of ``exp(∓2πi mode·coordinate)`` over a grid or over points, for complex batches."""

    shape: tuple[int, ...]
    accuracy: float
    fft_order: bool = False

    def modes(self, axis: int) -> np.ndarray:
        """The mode numbers along an axis, shaped to broadcast against grids."""
        n = self.shape[axis]
        centred = np.arange(n) - n // 2
        modes = np.fft.ifftshift(centred) if self.fft_order else centred
        return modes.reshape((n,) + (1,) * (len(self.shape) - 1 - axis))

    def _settings(self, dtype: np.dtype) -> dict[str, Any]:
        accuracy = max(self.accuracy, best_accuracy(len(self.shape), issingleprec(dtype)))
        return {"epsilon": accuracy, "periodicity": 1.0, "fft_order": self.fft_order, "nthreads": 1}

    def _run(self, task: Any, batch: int, points: int) -> list[list[Any]]:
        """``task(row, block of points)`` for all rows and blocks."""
        pixels = math.prod(self.shape)
        count = points // max(_SMALLEST_BLOCK, _POINTS_PER_PIXEL * pixels)
        count = min(max(count, 1), _MOST_BLOCKS) if points else 0
        blocks = [slice(points * i // count, points * (i + 1) // count) for i in range(count)]
        jobs = [(row, block) for row in range(batch) for block in blocks]
        done = parallel_map(lambda job: task(*job), jobs, pixels + points >= _WORTH_THREADS)
        return [done[row * count : (row + 1) * count] for row in range(batch)]

    def to_points(self, grids: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        """Sum over each of `grids` with a negative exponent. The result is (batch, points)."""
        values = np.empty((len(grids), len(coordinates)), grids.dtype)
        settings = self._settings(grids.dtype)

        def evaluate(row: int, block: slice) -> None:
            where, out = coordinates[block], values[row, block]
            nufft.u2nu(grid=grids[row], coord=where, forward=True, out=out, **settings)

        self._run(evaluate, *values.shape)
        return values

    def to_grid(self, values: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        """The adjoint of `to_points`."""
        settings = self._settings(values.dtype)

        def spread(row: int, block: slice) -> np.ndarray:
            where, out = coordinates[block], np.empty(self.shape, values.dtype)
            nufft.nu2u(points=values[row, block], coord=where, forward=False, out=out, **settings)
            return out

        grids = np.zeros((len(values), *self.shape), values.dtype)
        for grid, parts in zip(grids, self._run(spread, *values.shape)):
            for part in parts:
                grid += part
        return grids
