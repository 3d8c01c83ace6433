"""Kernels as LLVM's text format, for the host.

Only sums may be reordered, which lets them use vector registers. Nothing else is contracted or
approximated, so a kernel rounds as NumPy does.
"""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from .kernel import INDEX, MOST_BUFFERS, Instruction, Kernel, Loop
from .llvm_text import LlvmFunction, literal
from .primitives.pointwise import pointwise

_WORDS_PER_CACHE_LINE = 8


def write_loops(f: LlvmFunction, loops: Sequence[Loop], parts: int) -> None:
    """Emit the share of `loops` that belongs to one part: a range of the outermost index."""
    for rows, group in itertools.groupby(loops, lambda loop: loop.rows):
        shared = [(a, b) for a, b in rows if b - a > 1]
        with ExitStack() as outer:
            counters = _entered(f, outer, shared, parts) if shared else []
            for loop in group:
                _write_row(f, loop, counters.copy(), 1 if shared else parts)


def _entered(
    f: LlvmFunction, stack: ExitStack, ranges: Sequence[tuple[int, int]], parts: int
) -> list[str]:
    first, *others = ranges or [(0, 1)]
    return [stack.enter_context(f.loop(*own)) for own in (f.own_part(*first, parts), *others)]


def _write_row(f: LlvmFunction, loop: Loop, counters: list[str], parts: int) -> None:
    sums = {
        k: (f.variable("double"), f.variable("i64"))
        for k, line in enumerate(loop.body)
        if line.op == "accumulate"
    }
    for running, index in sums.values():
        f.do(f"store double 0.0, ptr {running}\nstore i64 0, ptr {index}")
    with ExitStack() as inner:
        counters += _entered(f, inner, loop.ranges[len(counters) :], parts)
        values: list[str] = []
        for k, line in enumerate(loop.body):
            args, result = [values[arg] for arg in line.args], ""
            if line.op == "counter":
                result = counters[line.attr]
            elif line.op == "store":
                f.store(line.attr, line.dtype, *args)
            elif line.op == "scatter":
                f.add_to(f.element(line.attr, line.dtype, args[0]), args[1])
            elif line.op == "accumulate":
                f.add_to(sums[k][0], args[1], "reassoc nsz")
                f.do(f"store i64 {args[0]}, ptr {sums[k][1]}")
            else:
                result = _expression(f, line, args, loop.body)
            values.append(result)
    for k, (running, index) in sums.items():
        line = loop.body[k]
        address = f.element(line.attr, line.dtype, f.let(f"load i64, ptr {index}"))
        f.add_to(address, f.let(f"load double, ptr {running}"))


def _expression(
    f: LlvmFunction, line: Instruction, args: list[str], body: Sequence[Instruction]
) -> str:
    if line.op == "literal":
        return literal(line.attr, line.dtype)
    if line.op == "affine":
        return f.affine(line.attr[0], *zip(args, line.attr[1:]))
    if line.op == "load":
        return f.load(line.attr, line.dtype, *args)
    if line.op in ("quotient", "remainder"):
        return f.binary("udiv" if line.op == "quotient" else "urem", INDEX, args[0], line.attr)
    return pointwise(line.op).llvm(f, args, line.dtype, body[line.args[0]].dtype)


def _share_offsets(kernel: Kernel) -> list[int]:
    """Where each summed buffer lies among one part's shares, in words, and last their size."""
    lengths = (n + -n % _WORDS_PER_CACHE_LINE for _, n in kernel.summed_buffers())
    return [*itertools.accumulate(lengths, initial=0)]


def scratch_bytes(kernel: Kernel) -> int:
    """The first part adds into the results themselves, and each other into scratch memory."""
    return 8 * _share_offsets(kernel)[-1] * (kernel.parts - 1)


def _entry_point(kernel: Kernel, buffers: int) -> LlvmFunction:
    """Runs parts `first` to `last`. The one after the last adds up their shares, in order."""
    f, (*offsets, size) = LlvmFunction(), _share_offsets(kernel)
    slots = (f.let(f"getelementptr ptr, ptr %table, i64 {k}") for k in itertools.count())
    addresses = [f.let(f"load ptr, ptr {next(slots)}") for _ in range(buffers)]
    summed = list(zip(kernel.summed_buffers(), offsets)) if kernel.parts > 1 else []
    scratch = f.let(f"load ptr, ptr {next(slots)}") if summed else ""

    def word(start: str, index: str) -> str:
        return f.let(f"getelementptr double, ptr {start}, i64 {index}")

    is_complete = f.compare("greater", INDEX, "%last", str(kernel.parts))
    stop = f.select(is_complete, INDEX, str(kernel.parts), "%last")
    with f.loop("%first", stop) as part:
        own = addresses.copy()
        for (buffer, _), offset in summed:
            share = word(scratch, f.affine(offset - size, (part, size)))
            is_first = f.compare("equal", INDEX, part, "0")
            own[buffer] = f.let(f"select i1 {is_first}, ptr {own[buffer]}, ptr {share}")
        for buffer, length in kernel.summed_buffers():
            f.do(f"call void @llvm.memset.p0.i64(ptr {own[buffer]}, i8 0, i64 {8 * length}, i1 0)")
        f.do(f"call void @work({''.join(f'ptr {address}, ' for address in own)}i64 {part})")
    shares = f.select(is_complete, INDEX, str(kernel.parts - 1), "0")
    for (buffer, length), offset in summed:
        with f.loop(0, shares) as part, f.loop(0, length) as k:
            share = word(scratch, f.affine(offset, (part, size), (k, 1)))
            f.add_to(word(addresses[buffer], k), f.let(f"load double, ptr {share}"))
    return f


def kernel_source(kernel: Kernel, buffers: int) -> str:
    """A module whose function ``kernel`` takes a table of addresses, and a range of parts."""
    kernel.write_llvm(work := LlvmFunction())
    parameters = "".join(f"ptr noalias %b{k}, " for k in range(buffers)) + "i64 %part"
    return "\n".join(
        [
            "declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)",
            *work.declarations,
            f"define internal void @work({parameters}) noinline nounwind {{\n{work.text()}\n}}",
            "define void @kernel(ptr %table, i64 %first, i64 %last) nounwind {",
            f"{_entry_point(kernel, buffers).text()}\n}}\n",
        ]
    )


def launch_plan(kernels: Sequence[tuple[int, Sequence[tuple[int, int]]]]) -> np.ndarray:
    """The table for `LAUNCHER`, from each kernel's address and its buffers' regions and offsets."""
    words = [len(kernels)]
    for address, places in kernels:
        words += [address, len(places), *itertools.chain(*places)]
    return np.array(words, np.int64)


def _launcher() -> str:
    f = LlvmFunction()
    cursor, table = f.variable("i64"), f.variable(f"[{MOST_BUFFERS} x i64]")
    f.do("store i64 0, ptr " + cursor)

    def read() -> str:
        now = f.let(f"load i64, ptr {cursor}")
        f.do(f"store i64 {f.affine(1, (now, 1))}, ptr {cursor}")
        return f.load(0, INDEX, now)

    with f.loop(0, read()):
        function = f.let(f"inttoptr i64 {read()} to ptr")
        with f.loop(0, read()) as k:
            address = f.binary("add", INDEX, f.load(1, INDEX, read()), read())
            f.do(f"store i64 {address}, ptr {f.let(f'getelementptr i64, ptr {table}, i64 {k}')}")
        f.do(f"call void {function}(ptr {table}, i64 %first, i64 %last)")
    head = "define void @kernel(ptr %b0, ptr %b1, i64 %first, i64 %last) nounwind"
    return f"{head} {{\n{f.text()}\n}}\n"


#: Takes a `launch_plan`, the addresses of the regions, and a range of parts.
#: A run of kernels then costs one call from Python, and one release of the interpreter's lock.
LAUNCHER = _launcher()
