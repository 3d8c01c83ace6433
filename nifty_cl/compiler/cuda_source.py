"""Kernels as CUDA C. Neighbouring threads take neighbouring elements, and sums use no atomics."""

import math
from typing import NamedTuple

import numpy as np

from .kernel import Instruction, Kernel, Loop, LoopKernel, ScanKernel

BLOCK = 256
_MOST_SUMMING_BLOCKS = 1024
_MOST_BLOCKS = 1 << 16
_ITEMS_PER_THREAD = 8
_TILE = BLOCK * _ITEMS_PER_THREAD

_TYPES = {"b1": "bool", "i4": "int", "i8": "long long", "f4": "float", "f8": "double"}
_INFIX = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "and": "&&", "or": "||"},
    **{"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="},
    **{"equal": "==", "not_equal": "!="},
}
_FUNCTIONS = {"absolute": "fabs", "arctan": "atan", "power": "pow"}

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


class Launch(NamedTuple):
    """The text of a kernel after its name, and its number of blocks. Each takes all buffers."""

    text: str
    blocks: int


def _type(dtype: np.dtype) -> str:
    return _TYPES[dtype.str[1:]]


def scratch_bytes(sums: int, scanned: tuple[int, int, int] | None) -> int:
    """The room for partial sums that a kernel gets as its last buffer."""
    if scanned is None:
        return 8 * _MOST_SUMMING_BLOCKS * sums
    before, length, after = scanned
    return 8 * before * after * -(-length // _TILE)


def _expression(line: Instruction, args: list[str]) -> str:
    op, kind = line.op, _type(line.dtype)
    if op == "literal":
        if line.attr == math.inf:
            return f"({kind})__longlong_as_double(0x7ff0000000000000LL)"
        return f"({kind}){int(line.attr)}LL"
    if op == "affine":
        terms = (f"{factor}LL * {arg}" for arg, factor in zip(args, line.attr[1:]))
        return " + ".join([f"{line.attr[0]}LL", *terms])
    if op in _INFIX:
        return f"{args[0]} {_INFIX[op]} {args[1]}"
    if op in ("maximum", "minimum"):
        a, b = args
        return f"({a} {'>' if op == 'maximum' else '<'} {b} || {a} != {a}) ? {a} : {b}"
    forms = {
        "counter": f"i{line.attr}",
        "load": f"b{line.attr}[{{0}}]",
        "quotient": f"{{0}} / {line.attr}",
        "remainder": f"{{0}} % {line.attr}",
        "cast": f"({kind}){{0}}",
        "where": "{0} ? {1} : {2}",
        "not": "!{0}",
    }
    if op in forms:
        return forms[op].format(*args)
    return f"{_FUNCTIONS.get(op, op)}{'f' if kind == 'float' else ''}({', '.join(args)})"


def _iterations(loop: Loop) -> int:
    return math.prod(stop - start for start, stop in loop.ranges)


def _loop_text(loop: Loop, threads: int) -> str:
    count = _iterations(loop)
    kind = "unsigned" if count + threads < 2**32 else "long long"
    lines = [f"for ({kind} i = blockIdx.x * {BLOCK} + threadIdx.x; i < {count}; i += {threads}) {{"]
    inner = count
    for k, (start, stop) in enumerate(loop.ranges):
        inner //= stop - start
        lines.append(f"const long long i{k} = {start} + i / {inner} % {stop - start};")
    for k, line in enumerate(loop.body):
        args = [f"v{arg}" for arg in line.args]
        if line.op == "store":
            lines.append(f"b{line.attr}[{args[0]}] = {args[1]};")
        elif line.op == "accumulate":
            lines.append(f"s{line.attr} += {args[1]};")
        else:
            lines.append(f"const {_type(line.dtype)} v{k} = {_expression(line, args)};")
    return "\n".join([*lines, "}"])


def _launch(dtypes: list[str], lines: list[str], blocks: int) -> Launch:
    parameters = ", ".join(f"{kind}* __restrict__ b{k}" for k, kind in enumerate(dtypes))
    return Launch(f"({parameters}) {{\n" + "\n".join(lines) + "\n}\n", blocks)


def _loop_launches(kernel: LoopKernel) -> list[Launch]:
    dtypes, sums = [*map(_type, kernel.buffers)], [buffer for buffer, _ in kernel.sums]
    longest = max(map(_iterations, kernel.loops))
    blocks = min(-(-longest // BLOCK), _MOST_BLOCKS)
    if sums:
        blocks = 1 if longest <= 2 * _TILE else min(blocks, _MOST_SUMMING_BLOCKS)
        dtypes.append("double")
    partial = f"b{len(dtypes) - 1}"
    starts = [f"double s{buffer} = 0;" for buffer in sums]

    def ends(target: str) -> list[str]:
        return [
            f"s{b} = block_sum(s{b}); if (threadIdx.x == 0) {target.format(b=b, k=k)} = s{b};"
            for k, b in enumerate(sums)
        ]

    work = [*starts, *(_loop_text(loop, blocks * BLOCK) for loop in kernel.loops)]
    if blocks == 1 or not sums:
        return [_launch(dtypes, work + ends("b{b}[0]"), blocks)]
    collect = [
        f"for (int i = threadIdx.x; i < {blocks}; i += {BLOCK}) "
        f"s{b} += {partial}[{k * blocks} + i];"
        for k, b in enumerate(sums)
    ]
    return [
        _launch(dtypes, work + ends(f"{partial}[{{k}} * {blocks} + blockIdx.x]"), blocks),
        _launch(dtypes, starts + collect + ends("b{b}[0]"), 1),
    ]


def _scan_launches(kernel: ScanKernel) -> list[Launch]:
    """A block scans one tile, starting from the sum of the tiles before it."""
    before, length, after = kernel
    tiles = -(-length // _TILE)
    head = f"""const long long line = blockIdx.x / {tiles}, tile = blockIdx.x % {tiles};
const long long base = line / {after} * {length * after}LL + line % {after};
const long long first = tile * {_TILE} + threadIdx.x * {_ITEMS_PER_THREAD};
const long long end = first + {_ITEMS_PER_THREAD}, last = end < {length} ? end : {length};
double own = 0;
for (long long i = first; i < last; ++i) own += b0[base + i * {after}];"""
    totals = "own = block_sum(own); if (threadIdx.x == 0) b2[blockIdx.x] = own;"
    scan = f"""double running = 0;
for (long long t = threadIdx.x; t < tile; t += {BLOCK}) running += b2[line * {tiles} + t];
{"running = block_sum(running);" if tiles > 1 else ""}
__shared__ double sums[{BLOCK}];
sums[threadIdx.x] = own;
__syncthreads();
for (int t = 0; t < threadIdx.x && first < last; ++t) running += sums[t];
for (long long i = first; i < last; ++i)
  b1[base + i * {after}] = running += b0[base + i * {after}];"""
    parts = [totals, scan] if tiles > 1 else [scan]
    return [_launch(["double"] * 3, [head, part], before * after * tiles) for part in parts]


def launches(kernel: Kernel) -> list[Launch]:
    """What a kernel becomes on a GPU."""
    if isinstance(kernel, LoopKernel):
        return _loop_launches(kernel)
    if isinstance(kernel, ScanKernel):
        return _scan_launches(kernel)
    raise TypeError(f"a GPU leaves {kernel} to the backend's sparse product")
