"""What a kind of device must be able to do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

Raw = Any  # An ndarray, a CuPy array or a SimulatedArray.
Shape = tuple[int, ...]


def check_device_dtype(dtype: np.dtype) -> None:
    """Refuse what no GPU can hold, such as long doubles."""
    if dtype.kind not in "biufc" or dtype.char in "gG":
        raise TypeError(f"a device holds numbers of at most double precision, got dtype {dtype}")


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


class Backend(ABC):
    """One device. Its methods take and return raw arrays that live on it."""

    device_id: int
    name: str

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

    @abstractmethod
    def full(self, shape: Shape, value: Any, dtype: np.dtype) -> Raw:
        """Allocate an array that holds one number everywhere, without a transfer."""

    @abstractmethod
    def copy_from(self, raw: Raw, source: "Backend") -> Raw:
        """Copy here from the host or from a device of the same kind. Only the gate calls it."""

    @abstractmethod
    def download(self, raw: Raw) -> np.ndarray:
        """Copy to the host. Only the gate calls it."""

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
    def sparse_product(self, starts: Raw, columns: Raw, weights: Raw, raw: Raw) -> Raw:
        """Apply a CSR matrix to the middle one of three axes, summing in a fixed order.

        Sums are in double precision. `weights` is None for a matrix of ones.
        """

    @abstractmethod
    def address(self, raw: Raw) -> int:
        """The pointer by which kernels reach an array."""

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
