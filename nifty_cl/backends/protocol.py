"""What a kind of device must be able to do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from . import array_methods

Raw = Any  # An ndarray, a CuPy array or a SimulatedArray.
Shape = tuple[int, ...]
Function = Callable[..., Any]  # Any of NumPy's functions, or its counterpart on a device.


def check_device_dtype(dtype: np.dtype) -> None:
    """Refuse what no GPU can hold, such as long doubles."""
    if dtype.kind not in "biufc" or dtype.char in "gG":
        raise TypeError(f"a device holds numbers of at most double precision, got dtype {dtype}")


def check_alignment(address: int, dtype: np.dtype) -> None:
    """Refuse an array whose first use would end all work on a GPU."""
    if offset := address % dtype.itemsize:
        raise ValueError(
            f"on a device, {dtype} must begin at a multiple of {dtype.itemsize} bytes, got a"
            f" misaligned view that is off by {offset}; copy the array first"
        )


class Transform(NamedTuple):
    """An unnormalised discrete Fourier transform.

    "forward" and "backward" are complex to complex, with a negative and a positive exponent.
    "r2c" is forward and keeps the non-negative frequencies of the last of `axes`. "c2r" is
    backward and gives that axis the length `length`.
    """

    kind: Literal["forward", "backward", "r2c", "c2r"]
    axes: tuple[int, ...]  # Ascending, not negative.
    length: int = 0

    def result(self, shape: Shape, dtype: np.dtype) -> tuple[Shape, np.dtype]:
        """The shape and dtype of the transform of such an array."""
        last, lengths = self.axes[-1], list(shape)
        if self.kind == "r2c":
            lengths[last] = shape[last] // 2 + 1
            return tuple(lengths), np.dtype(dtype.char.upper())
        if self.kind == "c2r":
            lengths[last] = self.length
            return tuple(lengths), np.dtype(dtype.char.lower())
        return shape, dtype


class Capabilities(NamedTuple):
    """What a kind of device can do. The compiler asks this, and never which device it has."""

    #: Kernels are written in CUDA C, rather than for LLVM.
    compiles_cuda: bool
    #: One launch serves several samples.
    batches_samples: bool
    #: A kernel can run in index ranges, on several threads.
    splits_kernels: bool
    #: A kernel may add into any element and still repeat its bits. On a GPU that takes atomics.
    adds_anywhere: bool
    #: ``exp`` and its relatives are as fast inside a kernel as in a call.
    fuses_transcendentals: bool
    #: `Backend.sparse_product` is the fastest form of a sparse product.
    has_sparse_routine: bool
    #: Generated Fourier transforms can beat `Backend.fourier`.
    generates_transforms: bool
    #: `Backend.captured` works.
    captures_graphs: bool
    #: Each call costs so much that compiling pays for a model of any size.
    compiles_any_size: bool


CPU = Capabilities(
    compiles_cuda=False,
    batches_samples=False,
    splits_kernels=True,
    adds_anywhere=True,
    fuses_transcendentals=False,
    has_sparse_routine=False,
    generates_transforms=True,
    captures_graphs=False,
    compiles_any_size=False,
)
GPU = Capabilities(
    compiles_cuda=True,
    batches_samples=True,
    splits_kernels=False,
    adds_anywhere=False,
    fuses_transcendentals=True,
    has_sparse_routine=True,
    generates_transforms=False,
    captures_graphs=True,
    compiles_any_size=True,
)


class Captured(Protocol):
    """A CUDA graph. It stops being valid when its memory is needed for something else."""

    @property
    def is_valid(self) -> bool: ...

    def launch(self) -> None:
        """Repeat its work. Its device must be entered."""


class Backend(ABC):
    """One device. Its methods take and return raw arrays that live on it."""

    device_id: int
    name: str
    capabilities: Capabilities

    @property
    def fault(self) -> str | None:
        """Why the device cannot be used, and the remedy. It is found out by trying."""
        return None

    def __repr__(self) -> str:
        return self.name

    def describe(self) -> str:
        """The device's name and model."""
        return self.name

    @abstractmethod
    def is_array(self, value: Any) -> bool:
        """Whether `value` is a raw array of this kind of device."""

    @abstractmethod
    def empty(self, shape: Shape, dtype: np.dtype) -> Raw:
        """Allocate a C-ordered array."""

    def reusable(self, role: Hashable, shape: Shape, dtype: np.dtype) -> Raw:
        """Like `empty`. A GPU gives a `role` the address that it had before, if that is free."""
        return self.empty(shape, dtype)

    @abstractmethod
    def full(self, shape: Shape, value: Any, dtype: np.dtype) -> Raw:
        """Allocate an array that holds one number everywhere, without a transfer."""

    @abstractmethod
    def copy_from(self, raw: Raw, source: "Backend") -> Raw:
        """Copy here from the host or from a device of the same kind. Only the gate calls it."""

    @abstractmethod
    def download(self, raw: Raw, out: np.ndarray | None = None) -> np.ndarray:
        """Copy to the host, from a device into `out` if that is given. Only the gate calls it."""

    def pinned(self, nbytes: int) -> np.ndarray:
        """Allocate bytes on the host that this device can copy to and from at full speed."""
        return np.empty(nbytes, np.uint8)

    @abstractmethod
    def call(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Do the work of a NumPy function, a ufunc, a ufunc's method or one of `array_methods`."""

    @abstractmethod
    def may_share_memory(self, first: Raw, second: Raw) -> bool:
        """Whether one array might be a view of the other."""

    @abstractmethod
    def fourier(
        self, transform: Transform, raw: Raw, out: Raw = None, destroy: bool = False
    ) -> Raw:
        """Transform an array of any layout, into a C-ordered `out` if it is given.

        The input is real for "r2c" and complex otherwise. It may be overwritten if `destroy`.
        """

    @abstractmethod
    def sparse_product(
        self, starts: Raw, columns: Raw, weights: Raw, raw: Raw, out: Raw = None
    ) -> Raw:
        """Apply a CSR matrix to the middle one of three axes, summing in a fixed order.

        Sums are in double precision. `weights` is None for a matrix of ones. `out` must be
        contiguous.
        """

    @abstractmethod
    def address(self, raw: Raw) -> int:
        """The pointer by which kernels reach an array."""

    @abstractmethod
    def alias(self, raw: Raw, offset: int, shape: Shape, dtype: np.dtype) -> Raw:
        """An array that begins `offset` bytes into the memory of a contiguous one."""

    def assign(self, out: Raw, raw: Raw) -> None:
        """Copy one array on this device into another."""
        self.call(array_methods.setitem, (out, ..., raw), {})

    def entered(self) -> AbstractContextManager[object]:
        """A block in which this device is the current one."""
        return nullcontext()

    def queue(self) -> Hashable:
        """What tells the current queue of work from others. Work in one queue runs in order."""
        return None

    def kernels(self, source: str, names: Sequence[str]) -> list[Callable[..., None]]:
        """Compile CUDA C, and return some of its kernels."""
        raise NotImplementedError(f"{self} does not compile CUDA")

    def host_routine(self, function: Function, *raws: Raw) -> Any:
        """Apply a function of ndarrays to the memory of a device that does not compile CUDA."""
        raise NotImplementedError(f"the host cannot reach the memory of {self}")

    def captured(self, work: Callable[[], None], like: Captured | None = None) -> Captured:
        """Do `work`, and record it for this thread and the current stream.

        A valid graph of the same work at other addresses, `like`, saves half of the calls.
        """
        raise NotImplementedError(f"{self} has no CUDA graphs")

    @abstractmethod
    def free_memory(self) -> int:
        """The bytes that can still be allocated."""

    def dlpack(self, raw: Raw, **options: Any) -> Any:
        """Export an array through DLPack."""
        raise BufferError(f"{self} has no memory that other libraries could use; use .asnumpy()")

    def cuda_array_interface(self, raw: Raw) -> dict[str, Any]:
        """Describe an array to other CUDA libraries."""
        raise AttributeError(f"an array on {self} has no __cuda_array_interface__")

    def synchronize(self) -> None:  # noqa: B027
        """Wait until all submitted work is done."""
