"""Non-uniform Fourier transforms on a GPU. They use no atomics, so they repeat their bits.

Points exchange values with a fine grid of at least twice the length along each axis, through the
window "exponential of semicircle" (Barnett, Magland and af Klinteberg, arXiv:1808.06736).
`cuda_nufft_source` has the kernels.
"""

import math
from collections.abc import Callable

import numpy as np
from ducc0.fft import good_size

from ..base.dtypes import FLOAT64, to_complex
from .cuda_nufft_source import BLOCK, KERNELS, Tiling, source
from .nufft_modes import Modes
from .protocol import Backend, Raw, Transform

_KEY = np.dtype(np.int64)
#: By the number of axes: the length of a tile, and the threads that fill one.
_TILES = {1: (32, 32), 2: (16, 64), 3: (8, 64)}
_WIDEST = 17
_SHORTEST_CHUNK, _MOST_CHUNKS = 256, 4096


def tiling_for(modes: Modes) -> Tiling:
    """The narrowest window that gives the accuracy, and a fine grid of whole tiles."""
    ndim = len(modes.shape)
    # Along one axis, the worst mode at the worst point has an error below 27 exp(−2.2 width).
    width = min(math.ceil(math.log(27 * math.sqrt(ndim) / modes.accuracy) / 2.2), _WIDEST)
    tile, threads = _TILES[ndim]
    tiles = (good_size(-(-max(2 * n, width) // tile), True) for n in modes.shape)
    return Tiling(
        modes.shape, modes.fft_order, tuple(tile * n for n in tiles), width, tile, threads
    )


class CudaNufft:
    """The `Engine` of a GPU."""

    def __init__(self, backend: Backend, modes: Modes, points: int) -> None:
        self._backend, self._points = backend, points
        self._tiling = tiling = tiling_for(modes)
        self._axes = tuple(range(1, 1 + len(modes.shape)))
        self._pixels, self._cells = math.prod(modes.shape), math.prod(tiling.fine)
        self._tiles = self._cells // tiling.cells_per_tile
        self._table_tail = self._tiles + 1 + sum(modes.shape)
        self.table_size = (2 * len(modes.shape) + 1) * points + self._table_tail
        # The chunks' partial sums take at most four numbers for each point.
        self._sums_per_chunk = tiling.neighbours * tiling.cells_per_tile
        self._chunk = max(_SHORTEST_CHUNK, self._sums_per_chunk // 4, -(-points // _MOST_CHUNKS))
        self._chunks = -(-points // self._chunk)
        self._kernels: dict[np.dtype, dict[str, Callable[..., None]]] = {}

    def _launch(
        self, name: str, dtype: np.dtype, threads: int, *args: Raw | int, block: int = BLOCK
    ) -> None:
        if dtype not in self._kernels:
            functions = self._backend.kernels(source(self._tiling, dtype), KERNELS)
            self._kernels[dtype] = dict(zip(KERNELS, functions))
        if threads:
            with self._backend.entered():
                arguments = (threads, self._points, *args)
                self._kernels[dtype][name]((-(-threads // block),), (block,), arguments)

    def locate(self, coordinates: Raw, tables: Raw, name: str) -> None:
        """A merge sort, since that of CuPy's Thrust cannot be part of a CUDA graph."""
        count = tables.size // self.table_size
        keys, merged = (self._backend.empty((count * self._points,), _KEY) for _ in range(2))
        self._launch("make_keys", FLOAT64, keys.size, coordinates, keys)
        for level in range(max(self._points - 1, 0).bit_length()):
            self._launch("merge", FLOAT64, keys.size, 1 << level, keys, merged)
            keys, merged = merged, keys
        threads = count * (self._points + self._table_tail)
        self._launch("tabulate", FLOAT64, threads, coordinates, keys, tables)

    def _rows(self, tables: Raw, grids: Raw, is_real: bool) -> tuple[int, int]:
        """The number of transforms, and how many of them share a table."""
        rows = grids.size // (self._pixels * (1 if is_real else 2))
        return rows, rows // (tables.size // self.table_size)

    def to_points(self, tables: Raw, grids: Raw, values: Raw, is_real: bool) -> None:
        dtype, (rows, share) = grids.dtype, self._rows(tables, grids, is_real)
        fine = self._backend.empty((rows, *self._tiling.fine), to_complex(dtype))
        self._launch("pad", dtype, fine.size, tables, share, int(is_real), grids, fine)
        fine = self._backend.fourier(Transform("forward", self._axes), fine, destroy=True)
        self._launch("interpolate", dtype, rows * self._points, tables, share, fine, values)

    def to_grid(self, tables: Raw, values: Raw, grids: Raw, is_real: bool) -> None:
        dtype, (rows, share) = grids.dtype, self._rows(tables, grids, is_real)
        fine = self._backend.empty((rows, *self._tiling.fine), to_complex(dtype))
        partial = self._backend.empty((rows, self._chunks, self._sums_per_chunk), fine.dtype)
        block, common = self._tiling.threads, (tables, share, self._chunk, values, partial)
        pieces = rows * self._chunks * self._tiling.neighbours
        self._launch("spread_chunks", dtype, pieces * block, *common, block=block)
        self._launch("spread", dtype, rows * self._tiles * block, *common, fine, block=block)
        fine = self._backend.fourier(Transform("backward", self._axes), fine, destroy=True)
        self._launch("crop", dtype, rows * self._pixels, tables, share, int(is_real), fine, grids)
