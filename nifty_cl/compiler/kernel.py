"""The description of a kernel, from which host code and CUDA code are written."""

from typing import Any, NamedTuple

import numpy as np

INDEX = np.dtype(np.int64)


class Instruction(NamedTuple):
    """One line of a loop's body. `args` are numbers of earlier lines. `op` is one of these:

    ``counter``
        the loop variable number `attr`.
    ``literal``
        the number `attr`.
    ``affine``
        ``attr[0] + Σ attr[k + 1] · args[k]``.
    ``quotient``, ``remainder``
        of a non-negative integer and `attr`.
    ``load``, ``store``
        an index into the buffer number `attr`, and for a store the value.
    ``accumulate``, ``scatter``
        like a store, but adding. The index of the first is fixed in the innermost loop.
    any other
        a pointwise function, by its NumPy name, or ``cast``, ``where``, ``and``, ``or``, ``not``.
    """

    op: str
    dtype: np.dtype
    args: tuple[int, ...] = ()
    attr: Any = None


class Loop(NamedTuple):
    """A nest of loops, the outermost first. Its iterations are independent, but for their sums."""

    ranges: tuple[tuple[int, int], ...]
    body: tuple[Instruction, ...]
    #: Neighbouring loops with equal `rows` can share all but their innermost loop, so that a CPU
    #: streams through memory once. Rows of one index are not among `ranges`.
    rows: tuple[tuple[int, int], ...] = ()


class LoopKernel(NamedTuple):
    """Loops over separate parts of one index space."""

    buffers: tuple[np.dtype, ...]
    #: The buffers that hold sums, and their lengths.
    sums: tuple[tuple[int, int], ...]
    loops: tuple[Loop, ...]


class ScanKernel(NamedTuple):
    """The running sum of buffer 0 along the middle of three axes, into buffer 1, in float64."""

    before: int
    length: int
    after: int


class SparseKernel(NamedTuple):
    """A CSR product along the middle of three axes: vector, starts, columns, weights, result."""

    before: int
    width: int
    after: int
    rows: int
    dtype: np.dtype
    index_dtype: np.dtype


Kernel = LoopKernel | ScanKernel | SparseKernel
