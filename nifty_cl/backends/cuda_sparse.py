"""A CSR product on the GPU. It uses no atomics, so it repeats its bits."""

import functools
from typing import Any

import numpy as np

from ..base.dtypes import accumulator, summable
from .protocol import Raw

BLOCK = 256
_C_TYPES = {
    "f": "float",
    "d": "double",
    "F": "complex<float>",
    "D": "complex<double>",
    "l": "long long",
}
_SOURCE = """
#include <cupy/complex.cuh>
extern "C" __global__ void csr_product(
    const {index}* starts, const {index}* columns, const {value}* weights, const {value}* x,
    {value}* out, long long rows, long long width, long long after, long long outputs) {{
  const long long item = ((long long)blockIdx.x * {block} + threadIdx.x) / {lanes};
  const int lane = threadIdx.x % {lanes};
  {wide} sum = 0;
  if (item < outputs) {{
    const long long row = item / after % rows;
    const {value}* vector = x + item / (after * rows) * width * after + item % after;
    for (long long k = starts[row] + lane; k < starts[row + 1]; k += {lanes})
      sum += {weight}({wide})vector[columns[k] * after];
  }}
#if {lanes} > 1
  __shared__ __align__(16) double storage[2 * {block}];
  {wide}* partial = ({wide}*)storage;
  partial[threadIdx.x] = sum;
  for (int step = {lanes} / 2; step > 0; step /= 2) {{
    __syncthreads();
    if (lane < step) partial[threadIdx.x] += partial[threadIdx.x + step];
  }}
  sum = partial[threadIdx.x];
#endif
  if (item < outputs && lane == 0) out[item] = ({value})sum;
}}
"""


def lanes_for(terms_per_sum: float) -> int:
    """How many threads share one sum."""
    return 1 if terms_per_sum <= 32 else 32 if terms_per_sum <= 2048 else BLOCK


@functools.lru_cache(maxsize=64)
def _kernel(cupy: Any, dtype: np.dtype, index_bytes: int, weighted: bool, lanes: int) -> Any:
    wide = _C_TYPES[(accumulator(dtype) or dtype).char]
    source = _SOURCE.format(
        index="int" if index_bytes == 4 else "long long",
        value=_C_TYPES[dtype.char],
        wide=wide,
        weight=f"({wide})weights[k] * " if weighted else "",
        lanes=lanes,
        block=BLOCK,
    )
    return cupy.RawKernel(source, "csr_product")


def product(cupy: Any, starts: Raw, columns: Raw, weights: Raw, raw: Raw, into: Raw) -> Raw:
    """See `Backend.sparse_product`."""
    dtype = summable(raw.dtype if weights is None else np.result_type(raw.dtype, weights.dtype))
    working = dtype if dtype.char in _C_TYPES else accumulator(dtype) or np.dtype("l")
    before, width, after = raw.shape
    rows = len(starts) - 1
    is_direct = into is not None and into.dtype == working
    out = into if is_direct else cupy.empty((before, rows, after), working)
    if out.size:
        x = cupy.ascontiguousarray(raw, working)
        entries = x if weights is None else cupy.ascontiguousarray(weights, working)
        lanes = lanes_for(len(columns) / rows)
        kernel = _kernel(cupy, working, columns.itemsize, weights is not None, lanes)
        arrays = (starts.astype(columns.dtype, copy=False), columns, entries, x, out)
        blocks = -(-out.size * lanes // BLOCK)
        kernel((blocks,), (BLOCK,), (*arrays, rows, width, after, out.size))
    if into is None or is_direct:
        return out.astype(dtype, copy=False)
    into[...] = out
    return into
