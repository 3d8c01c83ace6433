"""CUDA C for the Fourier half of the spherical transforms: between phases and pixels.

A ring and its mirror image are the two parts of one complex line. A batch of such lines has one
width. Where its rings differ in length, they are padded and multiplied by a chirp, which turns
their transforms into convolutions of that width (Bluestein's algorithm).
"""

import numpy as np

BLOCK = 256


def chirp_spectra(lengths: np.ndarray, width: int) -> np.ndarray:
    """For each length: the forward transform of the convolution's kernel, divided by `width`."""
    kernels = np.zeros((len(lengths), width), complex)
    for kernel, length in zip(kernels, lengths):
        k = np.arange(1 - length, length)
        kernel[k] = np.exp(-1j * np.pi * (k * k % (2 * length) / length))
    return np.fft.fft(kernels, norm="forward", out=kernels)


SOURCE = """
// The first pixels of a ring and of its mirror image. On the equator they are the same.
struct Pair { long long length, north, south; };

// The pairs from `first` on, `count` of them, in each row. All kernels here begin with this.
#define BATCH Complex* lines, const Pair* table, long long rows, long long pairs, \\
    long long first, long long count, long long width, long long chirped

// Give this thread entry k of `entries`, for one pair in one row.
#define LOCATE(entries) \\
  const long long item = (long long)blockIdx.x * BLOCK + threadIdx.x; \\
  const long long k = item % (entries), line = item / (entries), row = line / count; \\
  if (row >= rows) return; \\
  const long long pair = first + line % count, n = table[pair].length; \\
  lines += line * width

__device__ Complex with_chirp(Complex z, long long k, long long n, bool chirped) {
  return chirped ? z * turned((double)(k * k % (2 * n)) / n) : z;
}

// A ring of n pixels cannot tell the orders k, k + n and so on apart, nor n - k from -k.
extern "C" __global__ void fold_orders(BATCH, const Phases* phases, long long mmax) {
  LOCATE(width);
  Complex sum = {0, 0};
  if (k < n) {
    phases += (row * pairs + pair) * (mmax + 1);
    for (long long m = k; m <= mmax; m += n)
      sum = sum + phases[m].north + times_i(phases[m].south);
    for (long long m = k ? n - k : 0; m <= mmax; m += n)
      sum = sum + conjugate(phases[m].north) + times_i(conjugate(phases[m].south));
    sum = with_chirp(0.5 * sum, k, n, chirped);
  }
  lines[k] = sum;
}

extern "C" __global__ void write_pixels(BATCH, Real* maps, long long pixels) {
  LOCATE(width);
  if (k >= n) return;
  const Complex z = with_chirp(lines[k], k, n, chirped);
  const Pair own = table[pair];
  maps[row * pixels + own.north + k] = (Real)z.x;
  if (own.south != own.north) maps[row * pixels + own.south + k] = (Real)z.y;
}

extern "C" __global__ void read_pixels(BATCH, const Real* maps, long long pixels) {
  LOCATE(width);
  Complex z = {0, 0};
  if (k < n) {
    const Pair own = table[pair];
    z.x = maps[row * pixels + own.north + k];
    if (own.south != own.north) z.y = maps[row * pixels + own.south + k];
    z = with_chirp(z, k, n, chirped);
  }
  lines[k] = z;
}

// The lines hold sums with a positive exponent, so order k is found at -k.
extern "C" __global__ void unfold_orders(BATCH, Phases* phases, long long mmax) {
  LOCATE(mmax + 1);
  const long long up = k % n, down = up ? n - up : 0;
  const Complex own = with_chirp(lines[down], down, n, chirped);
  const Complex mirrored = conjugate(with_chirp(lines[up], up, n, chirped));
  phases[(row * pairs + pair) * (mmax + 1) + k] =
      {0.5 * (own + mirrored), 0.5 * times_i(mirrored - own)};
}

extern "C" __global__ void multiply_spectra(
    Complex* lines, const Complex* spectra, long long size, long long size_of_row) {
  const long long item = (long long)blockIdx.x * BLOCK + threadIdx.x;
  if (item < size) lines[item] = lines[item] * spectra[item % size_of_row];
}
"""
