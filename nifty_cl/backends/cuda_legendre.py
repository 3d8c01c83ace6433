"""CUDA C for the Legendre half of the spherical transforms: between coefficients and phases.

The phase of order m on a ring is ``Σ_l a_lm Y_lm`` at its first pixel. A ring and its mirror image
share one recurrence in the degree, which runs in float64 and needs no table of its values. A block
is one warp. It works on one order of one row, and each lane on PER_LANE pairs of rings.
"""

import math

import numpy as np

LANES = 32
#: More pairs share more of the work on each degree, but their state must fit into registers.
MOST_PAIRS_PER_LANE = 4


def ring_table(theta: np.ndarray, phi0: np.ndarray) -> np.ndarray:
    """A `Latitude` for each northern ring."""
    sine = np.sin(theta)
    return np.stack([2 * np.sin(theta / 2) ** 2, sine, np.log2(sine), phi0 / math.pi], axis=1)


def order_table(mmax: int) -> np.ndarray:
    """``Y_mm / sin^m θ`` at longitude 0, times the √2 of real coefficients."""
    m = np.arange(mmax + 1)
    ratios = np.cumprod(np.append(1.0, 1 - 0.5 / m[1:]))
    return (-1.0) ** m * np.sqrt(np.where(m, 2, 1) * (2 * m + 1) * ratios / (4 * math.pi))


def order_margin(lmax: int) -> float:
    """The harmonics of orders that exceed ``lmax · sin θ`` by this much are below 1e-20."""
    # They fall like an Airy function, whose unit is at most 0.58 · lmax^(1/3) orders.
    return 10 + 12 * lmax ** (1 / 3)


SOURCE = """
// The versine is 1 - cos(theta). Near a pole, the error of a cosine would grow by l^2.
struct Latitude { double versine, sine, log2_sine, half_turns; };

// The degrees between two rescalings. Their growth stays far below 2^SCALE_BITS.
#define CHUNK 32
#define SCALE_BITS 500
#define SCALE_DOWN 3.054936363499605e-151
#define GROUP (LANES * PER_LANE)

// The harmonic is now * 2^(-SCALE_BITS * scale). It counts as zero until the scale is 0.
struct Recurrence {
  double versine, now, before;
  int scale;

  __device__ void start(const Latitude& ring, long long m, double factor) {
    const double bits = m * ring.log2_sine;
    versine = ring.versine;
    scale = (int)(-bits / SCALE_BITS);
    now = factor * exp2(bits + (double)SCALE_BITS * scale);
    before = 0;
  }

  // Whether the harmonic has just begun to count.
  __device__ bool rescale() {
    if (scale == 0 || fabs(now) <= 1) return false;
    now *= SCALE_DOWN;
    before *= SCALE_DOWN;
    return --scale == 0;
  }

  __device__ void advance(Complex step) {
    const double next = (step.x - step.x * versine) * now - step.y * before;
    before = now;
    now = next;
  }
};

// The root of a / b. Roots of numbers next to 1 or 4 tend to round down, and that bias would add
// up over the degrees.
__device__ double root_of_ratio(double a, double b) { return a == 0 ? 0 : a / sqrt(a * b); }

// Y(l + 1) = x cos(theta) Y(l) - y Y(l - 1)
__device__ Complex step_from(double l, double m) {
  const double below = (l + 1 - m) * (l + 1 + m);
  return {root_of_ratio((2 * l + 3) * (2 * l + 1), below),
          root_of_ratio((2 * l + 3) * (l - m) * (l + m), (2 * l - 1) * below)};
}

// Where the real part of a coefficient lies. The imaginary one follows it, unless m is 0.
__device__ long long index_of(long long l, long long m, long long lmax) {
  return m == 0 ? l : lmax + 1 + (m - 1) * (2 * lmax + 2 - m) + 2 * (l - m);
}

// Rings run from the pole to the equator, so the last of a group reaches the highest order.
__device__ bool reaches(const Latitude* rings, long long group, long long pairs, long long m,
                        long long lmax, double margin) {
  const long long end = (group + 1) * GROUP;
  return m <= lmax * rings[(end < pairs ? end : pairs) - 1].sine + margin;
}

// One block for each order, row and group of rings. The long, low orders start first.
extern "C" __global__ void __launch_bounds__(LANES) sum_degrees(
    const Real* coefficients, Phases* phases, const Latitude* rings, const double* factors,
    long long rows, long long pairs, long long lmax, long long mmax, double margin) {
  __shared__ Complex steps[CHUNK], terms[CHUNK];
  const int lane = threadIdx.x;
  const long long groups = (pairs + GROUP - 1) / GROUP, group = blockIdx.x % groups;
  const long long row = blockIdx.x / groups % rows, m = blockIdx.x / groups / rows;
  const long long first = group * GROUP + lane;
  coefficients += row * index_of(mmax + 1, mmax + 1, lmax);

  Recurrence y[PER_LANE];
  Complex even[PER_LANE], odd[PER_LANE];
  EACH_PAIR(k) {
    const long long pair = first + k * LANES;
    y[k].start(rings[pair < pairs ? pair : pairs - 1], m, factors[m]);
    even[k] = odd[k] = {0, 0};
  }
  const long long last = reaches(rings, group, pairs, m, lmax, margin) ? lmax : -1;
  for (long long low = m; low <= last; low += CHUNK) {
    Complex term = {0, 0};
    if (low + lane <= lmax) {
      const Real* own = coefficients + index_of(low + lane, m, lmax);
      term = {(double)own[0], m == 0 ? 0.0 : (double)own[1]};
    }
    __syncthreads();
    terms[lane] = term;
    steps[lane] = step_from(low + lane, m);
    __syncthreads();
    EACH_PAIR(k) if (y[k].rescale()) even[k] = odd[k] = {0, 0};
    const int count = lmax - low < CHUNK ? lmax - low + 1 : CHUNK;
    for (int j = 0; j < count; j += 2) {
      EACH_PAIR(k) {
        even[k] = even[k] + y[k].now * terms[j];
        y[k].advance(steps[j]);
        odd[k] = odd[k] + y[k].now * terms[j + 1];
        y[k].advance(steps[j + 1]);
      }
    }
  }
  EACH_PAIR(k) {
    const long long pair = first + k * LANES;
    if (pair >= pairs) continue;
    if (y[k].scale > 0) even[k] = odd[k] = {0, 0};
    const Complex shift = turned(m * rings[pair].half_turns);
    phases[(row * pairs + pair) * (mmax + 1) + m] =
        {shift * (even[k] + odd[k]), shift * (even[k] - odd[k])};
  }
}

// One block for each order and row. It takes the groups of rings in turn, and a coefficient
// belongs to the same lane in each, so the order of every sum is fixed. `sums` holds what the
// groups so far have given, in float64. It may be the same array as `coefficients`.
extern "C" __global__ void __launch_bounds__(LANES) sum_rings(
    Real* coefficients, double* sums, const Phases* phases, const Latitude* rings,
    const double* factors, long long rows, long long pairs, long long lmax, long long mmax,
    double margin) {
  __shared__ Complex steps[CHUNK];
  // The two parts of half a chunk, from each lane. The odd width avoids bank conflicts.
  __shared__ double shares[CHUNK][LANES + 1];
  const int lane = threadIdx.x;
  const long long groups = (pairs + GROUP - 1) / GROUP;
  const long long row = blockIdx.x % rows, m = blockIdx.x / rows;
  const long long offset = row * index_of(mmax + 1, mmax + 1, lmax) + lane % 2;
  phases += row * pairs * (mmax + 1) + m;

  bool has_sums = false;
  for (long long group = 0; group < groups; ++group) {
    const bool is_last = group == groups - 1;
    if (!is_last && !reaches(rings, group, pairs, m, lmax, margin)) continue;
    Recurrence y[PER_LANE];
    Complex even[PER_LANE], odd[PER_LANE];
    const long long first = group * GROUP + lane;
    EACH_PAIR(k) {
      const long long pair = first + k * LANES;
      y[k].start(rings[pair < pairs ? pair : pairs - 1], m, factors[m]);
      even[k] = odd[k] = {0, 0};
    }
    for (long long low = m; low <= lmax; low += CHUNK) {
      steps[lane] = step_from(low + lane, m);
      EACH_PAIR(k) {
        const long long pair = first + k * LANES;
        const bool begins = y[k].rescale() || (low == m && y[k].scale == 0);
        if (begins && pair < pairs) {
          const Phases own = phases[pair * (mmax + 1)];
          const Complex shift = turned(-m * rings[pair].half_turns);
          even[k] = shift * (own.north + own.south);
          odd[k] = shift * (own.north - own.south);
        }
      }
      for (int half = 0; half < CHUNK && low + half <= lmax; half += CHUNK / 2) {
        __syncthreads();
        for (int j = 0; j < CHUNK / 2; j += 2) {
          Complex at_even = {0, 0}, at_odd = {0, 0};
          EACH_PAIR(k) {
            at_even = at_even + y[k].now * even[k];
            y[k].advance(steps[half + j]);
            at_odd = at_odd + y[k].now * odd[k];
            y[k].advance(steps[half + j + 1]);
          }
          shares[2 * j][lane] = at_even.x;
          shares[2 * j + 1][lane] = at_even.y;
          shares[2 * j + 2][lane] = at_odd.x;
          shares[2 * j + 3][lane] = at_odd.y;
        }
        __syncthreads();
        const long long l = low + half + lane / 2;
        if (l <= lmax && (m > 0 || lane % 2 == 0)) {
          const long long index = offset + index_of(l, m, lmax);
          double sum = has_sums ? sums[index] : 0.0;
          for (int other = 0; other < LANES; ++other) sum += shares[lane][other];
          if (is_last) coefficients[index] = (Real)sum;
          else sums[index] = sum;
        }
      }
    }
    has_sums = true;
  }
}
"""
