"""The description of a kernel, from which host code and CUDA code are written."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..backends.protocol import Capabilities

if TYPE_CHECKING:
    from .cuda_text import Launch
    from .llvm_text import LlvmFunction

INDEX = np.dtype(np.int64)
#: The dtypes that kernels can read.
KERNEL_DTYPES = frozenset(map(np.dtype, "?ilqfdFD"))
#: The most buffers that a kernel can have. Each takes 16 of the 4096 bytes of a GPU's arguments.
MOST_BUFFERS = 256

_ITERATIONS_PER_PART = 1 << 16
_MOST_PARTS = 64


def parts_for(iterations: int, capabilities: Capabilities, most: int = _MOST_PARTS) -> int:
    """Into how many index ranges a kernel is cut: a power of two that its shapes alone decide."""
    wanted = min(iterations // _ITERATIONS_PER_PART, most) if capabilities.splits_kernels else 1
    return 1 << max(wanted.bit_length() - 1, 0)


class Kernel:
    """Work on numbered buffers. A subclass is hashable, and equal kernels share their code.

    A kernel that asks for scratch memory gets it as one more buffer.
    """

    #: On the host: the number of index ranges, which threads can run side by side.
    parts: int = 1

    def write_llvm(self, f: "LlvmFunction") -> None:
        """Emit the work of one part."""
        raise NotImplementedError(f"{type(self).__name__} must define write_llvm")

    def summed_buffers(self) -> tuple[tuple[int, int], ...]:
        """The float64 buffers, with their lengths, to which each part adds its own share."""
        return ()

    def cuda_scratch_bytes(self) -> int:
        return 0

    def cuda_launches(self) -> list["Launch"]:
        raise NotImplementedError(f"{type(self).__name__} must define cuda_launches")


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
        the name of a pointwise primitive.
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
