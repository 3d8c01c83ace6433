"""Kernels as LLVM's text format, for the host.

Only sums may be reordered, which lets them use vector registers. Nothing else is contracted or
approximated, so a kernel rounds as NumPy does.
"""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from .kernel import Instruction, Kernel, Loop, LoopKernel, ScanKernel, SparseKernel
from .llvm_text import PREDICATES, Function, literal, type_name
from .placement import Place

_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_INTRINSICS = {"sqrt": "sqrt", "absolute": "fabs", "floor": "floor", "ceil": "ceil"}
_DECLARATIONS = "declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)\n" + "".join(
    f"declare {kind} @llvm.{name}.{suffix}({kind})\n"
    for name in _INTRINSICS.values()
    for kind, suffix in (("float", "f32"), ("double", "f64"))
)


def _pointwise(f: Function, line: Instruction, args: list[str], first: np.dtype) -> str:
    op, kind = line.op, type_name(line.dtype)
    if op in _ARITHMETIC or op in ("and", "or"):
        return f.let(f"{_ARITHMETIC.get(op, op)} {kind} {args[0]}, {args[1]}")
    if op in _INTRINSICS:
        name = f"llvm.{_INTRINSICS[op]}.f{8 * line.dtype.itemsize}"
        return f.let(f"call {kind} @{name}({kind} {args[0]})")
    if op in PREDICATES:
        return f.compare(op, first, *args)
    if op in ("quotient", "remainder"):
        return f.let(f"{'udiv' if op == 'quotient' else 'urem'} i64 {args[0]}, {line.attr}")
    if op == "cast":
        return f.cast(args[0], first, line.dtype)
    if op == "not":
        return f.let(f"xor i1 {args[0]}, 1")
    if op != "where":
        wins = f.compare({"maximum": "greater", "minimum": "less"}[op], first, *args)
        is_nan = f.compare("not_equal", first, args[0], args[0])
        args = [f.let(f"or i1 {wins}, {is_nan}"), *args]
    return f.let(f"select i1 {args[0]}, {kind} {args[1]}, {kind} {args[2]}")


def _write_loops(f: Function, loops: Sequence[Loop]) -> None:
    for rows, group in itertools.groupby(loops, lambda loop: loop.rows):
        with ExitStack() as shared:
            counters = [shared.enter_context(f.loop(a, b)) for a, b in rows if b - a > 1]
            for loop in group:
                _write_row(f, loop, counters.copy())


def _write_row(f: Function, loop: Loop, counters: list[str]) -> None:
    sums = {
        k: (f.variable("double"), f.variable("i64"))
        for k, line in enumerate(loop.body)
        if line.op == "accumulate"
    }
    for running, _ in sums.values():
        f.do(f"store double 0.0, ptr {running}")
    with ExitStack() as inner:
        counters += [
            inner.enter_context(f.loop(*bounds)) for bounds in loop.ranges[len(counters) :]
        ]
        values: list[str] = []
        for k, line in enumerate(loop.body):
            args, result = [values[arg] for arg in line.args], ""
            if line.op == "counter":
                result = counters[line.attr]
            elif line.op == "literal":
                result = literal(line.attr, line.dtype)
            elif line.op == "affine":
                result = f.affine(line.attr[0], *zip(args, line.attr[1:]))
            elif line.op == "load":
                result = f.load(line.attr, line.dtype, *args)
            elif line.op == "store":
                f.store(line.attr, line.dtype, *args)
            elif line.op == "scatter":
                f.add_to(f.element(line.attr, line.dtype, args[0]), args[1])
            elif line.op == "accumulate":
                f.add_to(sums[k][0], args[1], "reassoc nsz")
                f.do(f"store i64 {args[0]}, ptr {sums[k][1]}")
            else:
                result = _pointwise(f, line, args, loop.body[line.args[0]].dtype)
            values.append(result)
    for k, (running, index) in sums.items():
        line = loop.body[k]
        address = f.element(line.attr, line.dtype, f.let(f"load i64, ptr {index}"))
        f.add_to(address, f.let(f"load double, ptr {running}"))


def _write_scan(f: Function, kernel: ScanKernel) -> None:
    before, length, after = kernel
    real, running = np.dtype(float), f.variable("double")
    with f.loop(0, before) as outer, f.loop(0, after) as inner:
        f.do(f"store double 0.0, ptr {running}")
        with f.loop(0, length) as position:
            index = f.affine(0, (outer, length * after), (position, after), (inner, 1))
            f.store(1, real, index, f.add_to(running, f.load(0, real, index)))


def _write_sparse(f: Function, kernel: SparseKernel) -> None:
    before, width, after, rows, dtype, index_dtype = kernel
    real, running = np.dtype(float), f.variable("double")

    def entry(buffer: int, index: str) -> str:
        return f.cast(f.load(buffer, index_dtype, index), index_dtype, np.dtype(np.int64))

    with f.loop(0, before) as outer, f.loop(0, rows) as row, f.loop(0, after) as inner:
        f.do(f"store double 0.0, ptr {running}")
        with f.loop(entry(1, row), entry(1, f.affine(1, (row, 1)))) as k:
            index = f.affine(0, (outer, width * after), (entry(2, k), after), (inner, 1))
            x, weight = (f.cast(f.load(b, dtype, i), dtype, real) for b, i in ((0, index), (3, k)))
            f.add_to(running, f.let(f"fmul double {x}, {weight}"))
        index = f.affine(0, (outer, rows * after), (row, after), (inner, 1))
        f.store(4, dtype, index, f.cast(f.let(f"load double, ptr {running}"), real, dtype))


def kernel_source(kernel: Kernel, buffers: int) -> str:
    """A module whose function ``kernel`` takes a table of the addresses of its buffers."""
    f = Function()
    if isinstance(kernel, LoopKernel):
        for buffer, length in kernel.sums:
            f.do(f"call void @llvm.memset.p0.i64(ptr %b{buffer}, i8 0, i64 {8 * length}, i1 0)")
        _write_loops(f, kernel.loops)
    elif isinstance(kernel, ScanKernel):
        _write_scan(f, kernel)
    else:
        _write_sparse(f, kernel)
    parameters = ", ".join(f"ptr noalias %b{k}" for k in range(buffers))
    entry = Function()
    slots = (entry.let(f"getelementptr ptr, ptr %table, i64 {k}") for k in range(buffers))
    addresses = ", ".join(f"ptr {entry.let(f'load ptr, ptr {slot}')}" for slot in slots)
    entry.do(f"call void @work({addresses})")
    return (
        f"{_DECLARATIONS}define internal void @work({parameters}) noinline nounwind {{\n"
        f"{f.text()}\n}}\ndefine void @kernel(ptr %table) nounwind {{\n{entry.text()}\n}}\n"
    )


def launch_plan(kernels: Sequence[tuple[int, Sequence[Place]]]) -> np.ndarray:
    """The table from which `LAUNCHER` runs kernels, given by address, one after the other."""
    words = [len(kernels)]
    for address, places in kernels:
        words += [address, len(places), *(number for place in places for number in place)]
    return np.array(words, np.int64)


def _launcher() -> str:
    f, word = Function(), np.dtype(np.int64)
    cursor = f.variable("i64")
    f.do("store i64 0, ptr " + cursor)

    def read() -> str:
        now = f.let(f"load i64, ptr {cursor}")
        f.do(f"store i64 {f.affine(1, (now, 1))}, ptr {cursor}")
        return f.load(0, word, now)

    with f.loop(0, read()):
        function = f.let(f"inttoptr i64 {read()} to ptr")
        with f.loop(0, read()) as k:
            start = f.load(1, word, read())
            f.store(2, word, k, f.let(f"add i64 {start}, {read()}"))
        f.do(f"call void {function}(ptr %b2)")
    return f"define void @kernel(ptr %b0, ptr %b1, ptr %b2) nounwind {{\n{f.text()}\n}}\n"


#: Takes a `launch_plan`, the addresses of the regions, and room for one kernel's table.
#: A run of kernels then costs one call from Python, and one release of the interpreter's lock.
LAUNCHER = _launcher()
