"""Writing a kernel in CUDA C. The second index of its grid is the number of the sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

BLOCK = 256
PRELUDE = f"""
__device__ double block_sum(double value) {{
  __shared__ double partial[{BLOCK}];
  __syncthreads();
  partial[threadIdx.x] = value;
  for (int step = {BLOCK // 2}; step > 0; step /= 2) {{
    __syncthreads();
    if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
  }}
  __syncthreads();
  return partial[0];
}}
"""

_TYPES = {"b1": "bool", "i4": "int", "i8": "long long", "f4": "float", "f8": "double"}


class Launch(NamedTuple):
    """The text of a kernel after its name, and its number of blocks for each sample."""

    text: str
    blocks: int


def c_type(dtype: np.dtype) -> str:
    return _TYPES[dtype.str[1:]]


def cuda_launch(types: Sequence[str], lines: Sequence[str], blocks: int) -> Launch:
    """A kernel on the buffers ``b0, b1, …``. It takes the address and the stride of each."""
    parameters = ", ".join(f"char* __restrict__ p{k}, long long step{k}" for k in range(len(types)))
    buffers = [
        f"{kind}* __restrict__ b{k} = ({kind}*)(p{k} + blockIdx.y * step{k});"
        for k, kind in enumerate(types)
    ]
    return Launch(f"({parameters}) {{\n" + "\n".join([*buffers, *lines]) + "\n}\n", blocks)
