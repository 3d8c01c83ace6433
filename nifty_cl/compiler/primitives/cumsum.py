"""The running sum along an axis, which is accumulated in float64."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...arrays.any_array import AnyArray
from ...arrays.indexing import around
from ...arrays.primitives import running_sum
from ...backends.protocol import Backend, Capabilities
from ...base.dtypes import FLOAT64
from ..cuda_text import BLOCK, Launch, cuda_launch
from ..graph import Graph, Node, Rewrite, Spec, Value
from ..kernel import Kernel
from ..llvm_text import LlvmFunction
from ..primitive import Lowering, Primitive, Tangents, records
from .layout import each_part, reshape, sliced
from .linear import in_double_precision, zeros_stay_zeros
from .operands import converted
from .sum import terms_for

_ITEMS_PER_THREAD = 8
_TILE = BLOCK * _ITEMS_PER_THREAD


@dataclass(frozen=True)
class _CumsumKernel(Kernel):
    """Along the middle of three axes. It starts at −0, which leaves the first term as it is."""

    before: int
    length: int
    after: int

    def write_llvm(self, f: LlvmFunction) -> None:
        running = f.variable("double")
        with f.loop(0, self.before) as outer, f.loop(0, self.after) as inner:
            f.do(f"store double -0.0, ptr {running}")
            with f.loop(0, self.length) as position:
                steps = (outer, self.length * self.after), (position, self.after), (inner, 1)
                index = f.affine(0, *steps)
                f.store(1, FLOAT64, index, f.add_to(running, f.load(0, FLOAT64, index)))

    def cuda_scratch_bytes(self) -> int:
        return 8 * self.before * self.after * -(-self.length // _TILE)

    def cuda_launches(self) -> list[Launch]:
        """A block sums one tile, starting from the sum of the tiles before it."""
        length, after, tiles = self.length, self.after, -(-self.length // _TILE)
        head = f"""const long long line = blockIdx.x / {tiles}, tile = blockIdx.x % {tiles};
const long long base = line / {after} * {length * after}LL + line % {after};
const long long first = tile * {_TILE} + threadIdx.x * {_ITEMS_PER_THREAD};
const long long end = first + {_ITEMS_PER_THREAD}, last = end < {length} ? end : {length};
double own = -0.0;
for (long long i = first; i < last; ++i) own += b0[base + i * {after}];"""
        totals = "own = block_sum(own); if (threadIdx.x == 0) b2[blockIdx.x] = own;"
        scan = f"""double running = -0.0;
for (long long t = threadIdx.x; t < tile; t += {BLOCK}) running += b2[line * {tiles} + t];
{"running = block_sum(running);" if tiles > 1 else ""}
__shared__ double sums[{BLOCK}];
sums[threadIdx.x] = own;
__syncthreads();
for (int t = 0; t < threadIdx.x && first < last; ++t) running += sums[t];
for (long long i = first; i < last; ++i)
  b1[base + i * {after}] = running += b0[base + i * {after}];"""
        parts, blocks = [totals, scan] if tiles > 1 else [scan], self.before * after * tiles
        return [cuda_launch(["double"] * 3, [head, part], blocks) for part in parts]


class _Cumsum(Primitive):
    """Its params are the axis."""

    linear_in = slice(1)
    simplifications = (zeros_stay_zeros,)

    def evaluate(self, args: Sequence[AnyArray], params: int, backend: Backend) -> AnyArray:
        return running_sum(args[0], params)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        axis, backwards = node.params, range(node.shape[node.params])[::-1]
        sums = graph.add(self, [sliced(graph, cotangent, axis, backwards)], axis)
        return [sliced(graph, sums, axis, backwards)]

    def lowering(self, node: Node, capabilities: Capabilities) -> Lowering:
        return Lowering.KERNEL

    def legalizations(self, capabilities: Capabilities) -> Sequence[Rewrite]:
        return (in_double_precision,)

    def kernel(self, node: Node, capabilities: Capabilities) -> Kernel:
        return _CumsumKernel(*around(node.shape, node.params))


CUMSUM = _Cumsum("cumsum")


@records(np.cumsum)
def _record_cumsum(
    graph: Graph, out: Spec, a: Value, axis: int | None = None, dtype: object = None
) -> Value:
    along = normalize_axis_index(axis or 0, len(out.shape))
    sums = each_part(
        lambda node: graph.add(CUMSUM, [reshape(graph, node, out.shape)], along),
        terms_for(graph, a, out),
    )
    return converted(graph, sums, out)
