"""Non-uniform Fourier transforms on the host, with the same bits for any number of threads.

ducc0's threads add to the grid in an order that varies, and its choice of kernel depends on their
number. So each call runs on one thread, and our threads share out the transforms of a batch and
fixed blocks of points.
"""

import functools
import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from ducc0 import nufft

from ..base.checks import check_entries
from ..base.dtypes import to_complex
from ..base.threads import parallel_map
from .nufft_modes import Modes
from .protocol import Backend, Raw

Result = TypeVar("Result")

# Each block pays for an FFT of its own, so it needs many points per pixel.
_POINTS_PER_PIXEL = 8
_SMALLEST_BLOCK = 1 << 16
_MOST_BLOCKS = 32
_WORTH_THREADS = 1 << 13


def _complex(pairs: np.ndarray) -> np.ndarray:
    return pairs.reshape(-1).view(to_complex(pairs.dtype))


def _settings(modes: Modes, dtype: np.dtype) -> dict[str, object]:
    accuracy = modes.in_precision(dtype).accuracy
    return {"epsilon": accuracy, "periodicity": 1.0, "fft_order": modes.fft_order, "nthreads": 1}


def _in_blocks(
    task: Callable[[int, slice], Result], rows: int, points: int, pixels: int
) -> list[list[Result]]:
    """``task(row, block of points)`` for all rows and blocks."""
    count = points // max(_SMALLEST_BLOCK, _POINTS_PER_PIXEL * pixels)
    count = min(max(count, 1), _MOST_BLOCKS) if points else 0
    blocks = [slice(points * i // count, points * (i + 1) // count) for i in range(count)]
    jobs = [(row, block) for row in range(rows) for block in blocks]
    done = parallel_map(lambda job: task(*job), jobs, pixels + points >= _WORTH_THREADS)
    return [done[row * count : (row + 1) * count] for row in range(rows)]


class HostNufft:
    """The `Engine` of the host and of simulated devices. Its table is the coordinates."""

    def __init__(self, backend: Backend, modes: Modes, points: int) -> None:
        self._backend, self._modes, self._points = backend, modes, points
        self._pixels = math.prod(modes.shape)
        self.table_size = points * len(modes.shape)

    def locate(self, coordinates: Raw, tables: Raw, name: str) -> None:
        def copy(source: np.ndarray, out: np.ndarray) -> None:
            check_entries(name, source, np.isfinite(source), "finite")
            out[...] = source.reshape(out.shape)

        self._backend.host_routine(copy, coordinates, tables)

    def to_points(self, tables: Raw, grids: Raw, values: Raw, is_real: bool) -> None:
        self._backend.host_routine(
            functools.partial(self._to_points, is_real), tables, grids, values
        )

    def to_grid(self, tables: Raw, values: Raw, grids: Raw, is_real: bool) -> None:
        self._backend.host_routine(functools.partial(self._to_grid, is_real), tables, values, grids)

    def _by_row(
        self, is_real: bool, tables: np.ndarray, grids: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        shape, count = self._modes.shape, math.prod(tables.shape[:-1])
        grids = (grids if is_real else _complex(grids)).reshape(-1, *shape)
        coordinates = tables.reshape(count, self._points, len(shape))
        return coordinates, grids, _complex(values).reshape(len(grids), self._points)

    def _to_points(self, is_real: bool, *arrays: np.ndarray) -> None:
        coordinates, grids, values = self._by_row(is_real, *arrays)
        grids, settings = (
            grids.astype(values.dtype, copy=False),
            _settings(self._modes, grids.dtype),
        )

        def evaluate(row: int, block: slice) -> None:
            where, out = (
                coordinates[row * len(coordinates) // len(grids), block],
                values[row, block],
            )
            nufft.u2nu(grid=grids[row], coord=where, forward=True, out=out, **settings)

        _in_blocks(evaluate, len(grids), self._points, self._pixels)

    def _to_grid(
        self, is_real: bool, tables: np.ndarray, values: np.ndarray, grids: np.ndarray
    ) -> None:
        coordinates, grids, values = self._by_row(is_real, tables, grids, values)
        settings = _settings(self._modes, values.dtype)

        def spread(row: int, block: slice) -> np.ndarray:
            where = coordinates[row * len(coordinates) // len(grids), block]
            out = np.empty(self._modes.shape, values.dtype)
            nufft.nu2u(points=values[row, block], coord=where, forward=False, out=out, **settings)
            return out.real if is_real else out

        grids[...] = 0
        for grid, parts in zip(grids, _in_blocks(spread, len(grids), self._points, self._pixels)):
            for part in parts:
                grid += part
