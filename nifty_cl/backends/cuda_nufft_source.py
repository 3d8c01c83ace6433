"""The CUDA C of the non-uniform Fourier transforms.

The fine grid is cut into tiles, and a point belongs to the tile in which its window begins. A
*table* lists the points tile by tile, so that neighbouring threads read neighbouring cells.

Spreading is a gather: one block sums, in registers, all that reaches one tile from its own points
and from those of its *neighbours* before it. Interferometers crowd their points into a few tiles.
So the list is also cut into *chunks* of equal length. The points from the start of a chunk to the
end of that tile get blocks of their own, whose partial sums the tile's block adds in order.
"""

from typing import NamedTuple

import numpy as np

from .protocol import Shape

BLOCK = 256
#: Each takes its number of threads and the number of points first.
KERNELS = [
    "make_keys",
    "merge",
    "tabulate",
    "pad",
    "crop",
    "interpolate",
    "spread_chunks",
    "spread",
]


class Tiling(NamedTuple):
    """All that the kernels' code depends on, apart from the precision."""

    shape: Shape
    fft_order: bool
    fine: Shape
    #: That of the window, in cells of the fine grid.
    width: int
    #: The length of a tile along each axis, and the threads that fill one.
    tile: int
    threads: int

    @property
    def reach(self) -> int:
        """How many tiles a window can touch along an axis."""
        return 1 + -(-(self.width - 1) // self.tile)

    @property
    def neighbours(self) -> int:
        return int(self.reach ** len(self.shape))

    @property
    def cells_per_tile(self) -> int:
        return int(self.tile ** len(self.shape))


_COMMON = """
typedef long long wide;
struct __align__(2 * sizeof(real)) pair { real x, y; };

__device__ __forceinline__ wide pixels(int a) { return a == 0 ? N0 : a == 1 ? N1 : N2; }
__device__ __forceinline__ wide cells(int a) { return a == 0 ? F0 : a == 1 ? F1 : F2; }
__device__ __forceinline__ wide tiles(int a) { return cells(a) / TILE; }
__device__ __forceinline__ wide lesser(wide a, wide b) { return a < b ? a : b; }
__device__ __forceinline__ wide thread() { return (wide)blockIdx.x * BLOCK + threadIdx.x; }
constexpr wide PIXELS = N0 * N1 * N2, CELLS = F0 * F1 * F2, TILES = CELLS / TILE_CELLS;
constexpr wide TAIL = TILES + 1 + N0 + (D > 1) * N1 + (D > 2) * N2;
constexpr double BETA = 2.3 * W, PI = 3.14159265358979323846;

// Doubles hold its integers exactly.
struct Table {
  double *shift;   // By axis and point: from the point to the middle of its window's cells.
  double *first;   // By axis and point: the first of those cells.
  double *origin;  // By point: its number before the sort.
  double *start;   // By tile, and one more: its first point.
  double *gain;    // By axis and pixel: one over the window's Fourier transform.
  __device__ Table(double* tables, wide number, wide points) {
    shift = tables + number * ((2 * D + 1) * points + TAIL);
    first = shift + D * points;
    origin = first + D * points;
    start = origin + points;
    gain = start + TILES + 1;
  }
};

__device__ __forceinline__ wide mode_of(wide pixel, wide n) {
  return FFT_ORDER ? (pixel < n - n / 2 ? pixel : pixel - n) : pixel - n / 2;
}

// This form of BETA (sqrt(1 - z z) - 1) has no cancellation.
__device__ __forceinline__ real window(real shift, int j) {
  const real z = (shift + (real)(j - 0.5 * (W - 1))) * (real)(2.0 / W), rest = 1 - z * z;
  return exp((real)-BETA * z * z / (1 + sqrt(rest > 0 ? rest : (real)0)));
}
"""

_SORTING = """
// Two kernels must agree on the cell, so the compiler gets no choice in fusing.
__device__ __forceinline__ wide place(double coordinate, int a, double* shift) {
  const double turn = coordinate - rint(coordinate), length = (double)cells(a);
  const double first = floor(fma(turn, length, 1 - 0.5 * W));
  *shift = fma(-turn, length, first + 0.5 * (W - 1));
  return turn == turn ? ((wide)first + 2 * cells(a)) % cells(a) : 0;
}

__device__ __forceinline__ wide count_below(const wide* keys, wide length, wide key) {
  wide low = 0;
  while (low < length) {
    const wide middle = (low + length) / 2;
    if (keys[middle] < key) low = middle + 1; else length = middle;
  }
  return low;
}

extern "C" __global__ void make_keys(
    wide threads, wide points, const double* coordinates, wide* keys) {
  const wide i = thread();
  if (i >= threads) return;
  wide tile = 0;
  double shift;
  #pragma unroll
  for (int a = 0; a < D; ++a)
    tile = tile * tiles(a) + place(coordinates[i * D + a], a, &shift) / TILE;
  keys[i] = tile * points + i % points;
}

// Joins pairs of sorted runs. No two keys are equal, so each finds its own place.
extern "C" __global__ void merge(
    wide threads, wide points, wide run, const wide* __restrict__ keys, wide* __restrict__ merged) {
  const wide i = thread();
  if (i >= threads) return;
  const wide p = i % points, own = p & ~(run - 1), other = lesser(own ^ run, points);
  const wide before = count_below(keys + (i - p + other), lesser(run, points - other), keys[i]);
  merged[i - (own & run) + before] = keys[i];
}

extern "C" __global__ void tabulate(
    wide threads, wide points, const double* coordinates, const wide* keys, double* tables) {
  if (thread() >= threads) return;
  const wide number = thread() / (points + TAIL);
  wide i = thread() % (points + TAIL);
  const Table table(tables, number, points);
  keys += number * points;
  if (i < points) {
    const wide origin = keys[i] % points;
    const double* own = coordinates + (number * points + origin) * D;
    table.origin[i] = (double)origin;
    #pragma unroll
    for (int a = 0; a < D; ++a)
      table.first[a * points + i] = (double)place(own[a], a, table.shift + a * points + i);
  } else if ((i -= points) <= TILES) {
    table.start[i] = (double)count_below(keys, points, i * points);
  } else {
    wide pixel = (i -= TILES + 1);
    int a = 0;
    while (pixel >= pixels(a)) pixel -= pixels(a++);
    // With z = sin(angle) the integrand is smooth and periodic, so the midpoint rule is exact.
    const double rate = PI * W * mode_of(pixel, pixels(a)) / cells(a);
    double sum = 0;
    for (int k = 0; k < 32; ++k) {
      const double angle = (k + 0.5) * (PI / 64), z = sin(angle), root = cos(angle);
      sum += exp(-BETA * z * z / (1 + root)) * root * cos(rate * z);
    }
    table.gain[i] = 64 / (PI * W * sum);
  }
}
"""

# Only the fine grids are known to be aligned as pairs.
_RESIZING = """
__device__ __forceinline__ double gain_of(const Table& table, int a, wide pixel) {
  return table.gain[(a > 0) * N0 + (a > 1) * N1 + pixel];
}

extern "C" __global__ void pad(
    wide threads, wide points, double* tables, wide share, wide is_real,
    const real* __restrict__ grids, pair* __restrict__ fine) {
  const wide i = thread(), row = i / CELLS;
  if (i >= threads) return;
  wide pixel[D], rest = i;
  bool inside = true;
  #pragma unroll
  for (int a = D - 1; a >= 0; --a) {
    const wide n = pixels(a), cell = rest % cells(a);
    const wide mode = cell < n - n / 2 ? cell : cell - cells(a);
    inside = inside && mode >= -(n / 2);
    pixel[a] = FFT_ORDER ? (mode < 0 ? mode + n : mode) : mode + n / 2;
    rest /= cells(a);
  }
  pair value = {0, 0};
  if (inside) {
    const Table table(tables, (unsigned)row / (unsigned)share, points);
    double gain = 1;
    wide source = row;
    #pragma unroll
    for (int a = 0; a < D; ++a) {
      gain *= gain_of(table, a, pixel[a]);
      source = source * pixels(a) + pixel[a];
    }
    value.x = (real)gain * grids[is_real ? source : 2 * source];
    if (!is_real) value.y = (real)gain * grids[2 * source + 1];
  }
  fine[i] = value;
}

extern "C" __global__ void crop(
    wide threads, wide points, double* tables, wide share, wide is_real,
    const pair* __restrict__ fine, real* __restrict__ grids) {
  const wide i = thread(), row = i / PIXELS;
  if (i >= threads) return;
  const Table table(tables, (unsigned)row / (unsigned)share, points);
  double gain = 1;
  wide source = row * CELLS, stride = 1, rest = i;
  #pragma unroll
  for (int a = D - 1; a >= 0; --a) {
    const wide pixel = rest % pixels(a), mode = mode_of(pixel, pixels(a));
    gain *= gain_of(table, a, pixel);
    source += stride * (mode < 0 ? mode + cells(a) : mode);
    stride *= cells(a);
    rest /= pixels(a);
  }
  const pair value = fine[source];
  grids[is_real ? i : 2 * i] = (real)gain * value.x;
  if (!is_real) grids[2 * i + 1] = (real)gain * value.y;
}
"""

_INTERPOLATING = """
__device__ __forceinline__ wide wrapped(wide cell, int a) {
  return cell < cells(a) ? cell : cell - cells(a);
}

// Only the last axis is unrolled, so that its weights alone take registers. Those of the middle
// axis wait in local memory.
extern "C" __global__ void __launch_bounds__(BLOCK) interpolate(
    wide threads, wide points, double* tables, wide share,
    const pair* __restrict__ fine, real* __restrict__ values) {
  if (thread() >= threads) return;
  const wide row = thread() / points, p = thread() - row * points;
  const Table table(tables, (unsigned)row / (unsigned)share, points);
  constexpr int LAST = D - 1, MIDDLE = D > 1 ? D - 2 : 0;
  real shift[D], last[W], middle[W];
  wide first[D];
  #pragma unroll
  for (int a = 0; a < D; ++a) {
    shift[a] = (real)table.shift[a * points + p];
    first[a] = (wide)table.first[a * points + p];
  }
  #pragma unroll
  for (int k = 0; k < W; ++k) last[k] = window(shift[LAST], k);
  #pragma unroll 1
  for (int j = 0; j < (D > 2 ? W : 0); ++j) middle[j] = window(shift[MIDDLE], j);
  const int unwrapped = (int)lesser(W, cells(LAST) - first[LAST]);
  pair total = {0, 0};
  #pragma unroll 1
  for (int i = 0; i < (D > 1 ? W : 1); ++i) {
    const wide plane = D > 1 ? row * F0 + wrapped(first[0] + i, 0) : row;
    pair of_plane = {0, 0};
    #pragma unroll 1
    for (int j = 0; j < (D > 2 ? W : 1); ++j) {
      const wide line = D > 2 ? plane * F1 + wrapped(first[MIDDLE] + j, MIDDLE) : plane;
      const pair* cell = fine + (line * cells(LAST) + first[LAST]);
      pair of_line = {0, 0};
      #pragma unroll
      for (int k = 0; k < W; ++k) {
        const pair value = cell[k < unwrapped ? k : k - cells(LAST)];
        of_line.x += last[k] * value.x;
        of_line.y += last[k] * value.y;
      }
      const real weight = D > 2 ? middle[j] : 1;
      of_plane.x += weight * of_line.x;
      of_plane.y += weight * of_line.y;
    }
    const real weight = D > 1 ? window(shift[0], i) : 1;
    total.x += weight * of_plane.x;
    total.y += weight * of_plane.y;
  }
  real* out = values + 2 * (row * points + (wide)table.origin[p]);
  out[0] = total.x;
  out[1] = total.y;
}
"""

_SPREADING = """
// A thread owns the cells threadIdx.x + k THREADS of a tile. They differ along the first axis only.
constexpr int OWNED = TILE_CELLS / THREADS, LAYER = TILE_CELLS / TILE;

// How many tiles a neighbour lies back along an axis.
__device__ __forceinline__ int lag(int neighbour, int a) {
  return neighbour / (a == 0 ? 1 : a == 1 ? REACH : REACH * REACH) % REACH;
}

// Adds the points from `begin` to `end`, which all belong to one neighbour. In each round, every
// thread lays out the weights of one point, and then all go through these points.
__device__ __forceinline__ void gather(
    const Table& table, wide points, const real* __restrict__ values, wide begin, wide end,
    int neighbour, double* x, double* y) {
  __shared__ real weights[THREADS][D * TILE + 1];  // An odd length avoids bank conflicts.
  __shared__ real staged[THREADS][2];
  __shared__ bool reaches[THREADS];
  const int own = threadIdx.x;
  for (; begin < end; begin += THREADS) {
    const wide p = begin + own;
    bool is_near = p < end;
    int first[D];
    #pragma unroll
    for (int a = 0; a < D; ++a) {
      first[a] = p < end ? (int)((wide)table.first[a * points + p] % TILE) : 0;
      first[a] -= lag(neighbour, a) * TILE;
      is_near = is_near && first[a] + W > 0;
    }
    __syncthreads();
    reaches[own] = is_near;
    if (is_near) {
      const real* value = values + 2 * (wide)table.origin[p];
      staged[own][0] = value[0];
      staged[own][1] = value[1];
      for (int i = 0; i < D * TILE; ++i) weights[own][i] = 0;
      #pragma unroll
      for (int a = 0; a < D; ++a) {
        const real shift = (real)table.shift[a * points + p];
        for (int i = first[a] > 0 ? first[a] : 0; i < TILE && i < first[a] + W; ++i)
          weights[own][a * TILE + i] = window(shift, i - first[a]);
      }
    }
    __syncthreads();
    // Most cards are slow in double precision, so only the rounds are added in it.
    real round_x[OWNED] = {}, round_y[OWNED] = {};
    const int count = (int)lesser(THREADS, end - begin);
    for (int q = 0; q < count; ++q) {
      if (!reaches[q]) continue;
      real across = D > 1 ? weights[q][(D - 1) * TILE + own % TILE] : 1;
      if (D > 2) across *= weights[q][(D - 1) / 2 * TILE + own / TILE % TILE];
      const real value_x = across * staged[q][0], value_y = across * staged[q][1];
      #pragma unroll
      for (int k = 0; k < OWNED; ++k) {
        const real weight = weights[q][own / LAYER + k * (THREADS / LAYER)];
        round_x[k] += weight * value_x;
        round_y[k] += weight * value_y;
      }
    }
    #pragma unroll
    for (int k = 0; k < OWNED; ++k) {
      x[k] += round_x[k];
      y[k] += round_y[k];
    }
  }
}

// One block for each row, chunk and tile that the chunk's first tile is a neighbour of.
extern "C" __global__ void __launch_bounds__(THREADS) spread_chunks(
    wide threads, wide points, double* tables, wide share, wide chunk,
    const real* __restrict__ values, pair* __restrict__ partial) {
  const wide chunks = (points + chunk - 1) / chunk, piece = blockIdx.x / NEIGHBOURS;
  const wide row = piece / chunks, begin = piece % chunks * chunk;
  const Table table(tables, row / share, points);
  wide tile = 0;
  #pragma unroll
  for (int a = 0; a < D; ++a) tile = tile * tiles(a) + (wide)table.first[a * points + begin] / TILE;
  const wide end = lesser(begin + chunk, (wide)table.start[tile + 1]);
  double x[OWNED] = {}, y[OWNED] = {};
  gather(table, points, values + 2 * row * points, begin, end, blockIdx.x % NEIGHBOURS, x, y);
  pair* out = partial + ((wide)blockIdx.x * TILE_CELLS + threadIdx.x);
  #pragma unroll
  for (int k = 0; k < OWNED; ++k) out[k * THREADS] = pair{(real)x[k], (real)y[k]};
}

// One block for each row and tile. On a short axis a tile is its own neighbour, a period away.
extern "C" __global__ void __launch_bounds__(THREADS) spread(
    wide threads, wide points, double* tables, wide share, wide chunk,
    const real* __restrict__ values, const pair* __restrict__ partial, pair* __restrict__ fine) {
  const wide row = blockIdx.x / TILES, chunks = (points + chunk - 1) / chunk;
  const Table table(tables, row / share, points);
  wide position[D], rest = blockIdx.x;
  #pragma unroll
  for (int a = D - 1; a >= 0; --a) {
    position[a] = rest % tiles(a);
    rest /= tiles(a);
  }
  double x[OWNED] = {}, y[OWNED] = {};
  #pragma unroll 1
  for (int neighbour = 0; neighbour < NEIGHBOURS; ++neighbour) {
    wide tile = 0;
    #pragma unroll
    for (int a = 0; a < D; ++a)
      tile = tile * tiles(a) + (position[a] + REACH * tiles(a) - lag(neighbour, a)) % tiles(a);
    const wide begin = (wide)table.start[tile], end = (wide)table.start[tile + 1];
    if (begin == end) continue;
    wide next = (begin + chunk - 1) / chunk;
    const wide head_end = lesser(end, next * chunk);
    gather(table, points, values + 2 * row * points, begin, head_end, neighbour, x, y);
    for (; next * chunk < end; ++next) {
      const pair* sums = partial + ((row * chunks + next) * NEIGHBOURS + neighbour) * TILE_CELLS;
      #pragma unroll
      for (int k = 0; k < OWNED; ++k) {
        const pair sum = sums[threadIdx.x + k * THREADS];
        x[k] += sum.x;
        y[k] += sum.y;
      }
    }
  }
  #pragma unroll
  for (int k = 0; k < OWNED; ++k) {
    wide cell = row;
    #pragma unroll
    for (int a = 0, step = LAYER; a < D; ++a, step /= TILE)
      cell = cell * cells(a) + position[a] * TILE + (threadIdx.x + k * THREADS) / step % TILE;
    fine[cell] = pair{(real)x[k], (real)y[k]};
  }
}
"""


def source(tiling: Tiling, dtype: np.dtype) -> str:
    """The module with all `KERNELS`, for real numbers of `dtype`."""
    numbers = {
        "D": len(tiling.shape),
        "W": tiling.width,
        "FFT_ORDER": int(tiling.fft_order),
        "BLOCK": BLOCK,
        "THREADS": tiling.threads,
        "TILE": tiling.tile,
        "TILE_CELLS": tiling.cells_per_tile,
        "REACH": tiling.reach,
        "NEIGHBOURS": tiling.neighbours,
    }
    lines = [f"typedef {'float' if dtype.char == 'f' else 'double'} real;"]
    lines += [f"constexpr int {name} = {number};" for name, number in numbers.items()]
    for letter, lengths in (("N", tiling.shape), ("F", tiling.fine)):
        lines += [f"constexpr long long {letter}{a} = {(*lengths, 1, 1)[a]};" for a in range(3)]
    return "\n".join([*lines, _COMMON, _SORTING, _RESIZING, _INTERPOLATING, _SPREADING])
