"""Spherical harmonic transforms of real fields on a GPU, with `host_sphere`'s conventions.

They use no atomics, so they repeat their bits. All rows share each launch, and the number of
launches does not depend on the grid's size. Everything between input and output is in float64.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from ducc0.fft import good_size

from ..base.dtypes import COMPLEX128, FLOAT64
from . import cuda_legendre, cuda_rings
from .cuda_legendre import LANES, MOST_PAIRS_PER_LANE
from .cuda_rings import BLOCK
from .host_sphere import Rings
from .protocol import Backend, Raw, Transform

Upload = Callable[[np.ndarray], Raw]

_FORWARD, _BACKWARD = Transform("forward", (1,)), Transform("backward", (1,))
_PRELUDE = """
#define EACH_PAIR(k) _Pragma("unroll") for (int k = 0; k < PER_LANE; ++k)

struct __align__(16) Complex { double x, y; };
struct Phases { Complex north, south; };

__device__ Complex operator+(Complex a, Complex b) { return {a.x + b.x, a.y + b.y}; }
__device__ Complex operator-(Complex a, Complex b) { return {a.x - b.x, a.y - b.y}; }
__device__ Complex operator*(double a, Complex b) { return {a * b.x, a * b.y}; }
__device__ Complex operator*(Complex a, Complex b) {
  return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}
__device__ Complex conjugate(Complex a) { return {a.x, -a.y}; }
__device__ Complex times_i(Complex a) { return {-a.y, a.x}; }
__device__ Complex turned(double half_turns) {
  Complex z;
  sincospi(half_turns, &z.y, &z.x);
  return z;
}
"""


class _Kernels(NamedTuple):
    sum_degrees: Callable[..., None]
    sum_rings: Callable[..., None]
    fold_orders: Callable[..., None]
    unfold_orders: Callable[..., None]
    write_pixels: Callable[..., None]
    read_pixels: Callable[..., None]
    multiply_spectra: Callable[..., None]


class _Batch(NamedTuple):
    """Pairs of rings that share their FFTs. Those of several lengths have chirp `spectra`."""

    first: int
    pairs: int
    width: int
    spectra: Raw = None


def source(dtype: np.dtype, pairs_per_lane: int) -> str:
    """All kernels, for maps and coefficients of one precision."""
    real = "double" if dtype == FLOAT64 else "float"
    settings = {"Real": real, "LANES": LANES, "PER_LANE": pairs_per_lane, "BLOCK": BLOCK}
    defines = "".join(f"#define {name} {value}\n" for name, value in settings.items())
    return defines + _PRELUDE + cuda_legendre.SOURCE + cuda_rings.SOURCE


def _launch(kernel: Callable[..., None], threads: int, *arguments: Raw | int) -> None:
    kernel((-(-threads // BLOCK),), (BLOCK,), arguments)


class CudaSphere:
    """The transforms of one grid on one GPU. Only its constructor copies from the host.

    The rings must run from north to south, mirror each other, and be longest at the equator.
    """

    def __init__(
        self, backend: Backend, rings: Rings, lmax: int, mmax: int, upload: Upload
    ) -> None:
        self._backend, self._lmax, self._mmax = backend, lmax, mmax
        self._pairs = pairs = (len(rings["theta"]) + 1) // 2
        self._per_lane = min(MOST_PAIRS_PER_LANE, -(-pairs // LANES))
        lengths, starts = (rings[key].astype(np.int64) for key in ("nphi", "ringstart"))
        self._pixels = int(lengths.sum())
        self._pair_table = upload(np.stack([lengths, starts, starts[::-1]], axis=1)[:pairs])
        self._latitudes = upload(cuda_legendre.ring_table(rings["theta"], rings["phi0"])[:pairs])
        self._factors = upload(cuda_legendre.order_table(mmax))
        longest = int(lengths[pairs - 1])
        caps = int(np.searchsorted(lengths[:pairs], longest))
        self._batches = [_Batch(caps, pairs - caps, longest)]
        if caps:
            width = good_size(2 * int(lengths[caps - 1]) - 1, True)
            spectra = upload(cuda_rings.chirp_spectra(lengths[:caps], width))
            self._batches.append(_Batch(0, caps, width, spectra))
        self._compiled: dict[np.dtype, _Kernels] = {}

    def synthesis(self, coefficients: Raw, maps: Raw) -> None:
        """Fill `maps` from `coefficients`. Both are contiguous, and all axes but the last rows."""
        kernels, rows = self._kernels(maps.dtype), math.prod(maps.shape[:-1])
        groups = -(-self._pairs // (LANES * self._per_lane))
        with self._backend.entered():
            phases = self._empty_phases(rows)
            self._legendre(kernels.sum_degrees, rows, groups, coefficients, phases)
            for batch in self._batches:
                lines = self._backend.empty((rows * batch.pairs, batch.width), COMPLEX128)
                self._on_lines(kernels.fold_orders, batch, lines, batch.width, phases, self._mmax)
                lines = self._transformed(kernels, batch, lines)
                self._on_lines(kernels.write_pixels, batch, lines, batch.width, maps, self._pixels)

    def adjoint_synthesis(self, maps: Raw, coefficients: Raw) -> None:
        """The transpose of `synthesis`."""
        kernels, rows = self._kernels(maps.dtype), math.prod(maps.shape[:-1])
        orders = self._mmax + 1
        with self._backend.entered():
            phases = self._empty_phases(rows)
            for batch in self._batches:
                lines = self._backend.empty((rows * batch.pairs, batch.width), COMPLEX128)
                self._on_lines(kernels.read_pixels, batch, lines, batch.width, maps, self._pixels)
                lines = self._transformed(kernels, batch, lines)
                self._on_lines(kernels.unfold_orders, batch, lines, orders, phases, self._mmax)
            is_double = coefficients.dtype == FLOAT64
            sums = coefficients if is_double else self._backend.empty(coefficients.shape, FLOAT64)
            self._legendre(kernels.sum_rings, rows, 1, coefficients, sums, phases)

    def _kernels(self, dtype: np.dtype) -> _Kernels:
        if dtype not in self._compiled:
            functions = self._backend.kernels(source(dtype, self._per_lane), _Kernels._fields)
            self._compiled.setdefault(dtype, _Kernels(*functions))
        return self._compiled[dtype]

    def _empty_phases(self, rows: int) -> Raw:
        return self._backend.empty((rows, self._pairs, self._mmax + 1, 2), COMPLEX128)

    def _legendre(self, kernel: Callable[..., None], rows: int, groups: int, *arrays: Raw) -> None:
        sizes = rows, self._pairs, self._lmax, self._mmax, cuda_legendre.order_margin(self._lmax)
        blocks = (self._mmax + 1) * rows * groups
        kernel((blocks,), (LANES,), (*arrays, self._latitudes, self._factors, *sizes))

    def _on_lines(
        self, kernel: Callable[..., None], batch: _Batch, lines: Raw, entries: int, *more: Raw | int
    ) -> None:
        """Launch a thread for each of the `entries` of each line."""
        first, count, width, spectra = batch
        sizes = len(lines) // count, self._pairs, first, count, width, int(spectra is not None)
        _launch(kernel, len(lines) * entries, lines, self._pair_table, *sizes, *more)

    def _transformed(self, kernels: _Kernels, batch: _Batch, lines: Raw) -> Raw:
        """The sums with a positive exponent, up to a last chirp. It uses up `lines`."""
        if batch.spectra is None:
            return self._backend.fourier(_BACKWARD, lines, destroy=True)
        modes = self._backend.fourier(_FORWARD, lines, destroy=True)
        sizes = modes.size, batch.spectra.size
        _launch(kernels.multiply_spectra, modes.size, modes, batch.spectra, *sizes)
        return self._backend.fourier(_BACKWARD, modes, lines, destroy=True)
