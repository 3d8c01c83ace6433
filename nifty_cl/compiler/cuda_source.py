"""Loops as CUDA C. Neighbouring threads take neighbouring elements, and sums use no atomics."""

import math
from collections.abc import Sequence

import numpy as np

from .cuda_text import BLOCK, Launch, c_type, cuda_launch
from .kernel import Instruction, Loop
from .primitives.pointwise import pointwise

_MOST_SUMMING_BLOCKS = 1024
_MOST_BLOCKS = 1 << 16
_MOST_TERMS_OF_ONE_BLOCK = 16 * BLOCK


def scratch_bytes(sums: int) -> int:
    """The room for the blocks' partial sums."""
    return 8 * _MOST_SUMMING_BLOCKS * sums


def _expression(line: Instruction, args: list[str]) -> str:
    op, kind = line.op, c_type(line.dtype)
    if op == "literal":
        if line.attr == math.inf:
            return f"({kind})__longlong_as_double(0x7ff0000000000000LL)"
        return f"({kind}){int(line.attr)}LL"
    if op == "affine":
        terms = (f"{factor}LL * {arg}" for arg, factor in zip(args, line.attr[1:]))
        return " + ".join([f"{line.attr[0]}LL", *terms])
    forms = {
        "counter": f"i{line.attr}",
        "load": f"b{line.attr}[{{0}}]",
        "quotient": f"{{0}} / {line.attr}",
        "remainder": f"{{0}} % {line.attr}",
    }
    return forms[op].format(*args) if op in forms else pointwise(op).cuda(args, kind)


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
            lines.append(f"const {c_type(line.dtype)} v{k} = {_expression(line, args)};")
    return "\n".join([*lines, "}"])


def launches(
    buffers: Sequence[np.dtype], sums: Sequence[int], loops: Sequence[Loop]
) -> list[Launch]:
    """One launch, and a second if several blocks share the sums in the buffers `sums`."""
    types, longest = [*map(c_type, buffers)], max(map(_iterations, loops))
    blocks = min(-(-longest // BLOCK), _MOST_BLOCKS)
    if sums:
        blocks = 1 if longest <= _MOST_TERMS_OF_ONE_BLOCK else min(blocks, _MOST_SUMMING_BLOCKS)
        types.append("double")
    partial = f"b{len(types) - 1}"
    starts = [f"double s{buffer} = 0;" for buffer in sums]

    def ends(target: str) -> list[str]:
        return [
            f"s{b} = block_sum(s{b}); if (threadIdx.x == 0) {target.format(b=b, k=k)} = s{b};"
            for k, b in enumerate(sums)
        ]

    work = [*starts, *(_loop_text(loop, blocks * BLOCK) for loop in loops)]
    if blocks == 1 or not sums:
        return [cuda_launch(types, work + ends("b{b}[0]"), blocks)]
    collect = [
        f"for (int i = threadIdx.x; i < {blocks}; i += {BLOCK}) "
        f"s{b} += {partial}[{k * blocks} + i];"
        for k, b in enumerate(sums)
    ]
    return [
        cuda_launch(types, work + ends(f"{partial}[{{k}} * {blocks} + blockIdx.x]"), blocks),
        cuda_launch(types, starts + collect + ends("b{b}[0]"), 1),
    ]
