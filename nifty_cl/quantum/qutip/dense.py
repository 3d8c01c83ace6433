"""A QuTiP data type over an AnyArray."""

from collections.abc import Callable
from typing import Any

import numpy as np
from qutip.core import data as qutip_data

from ...arrays import AnyArray
from ...base.checks import check_integer, check_shape
from ...base.dtypes import COMPLEX64, COMPLEX128, issingleprec
from .. import matrices
from ..inputs import as_array
from ..options import complex_dtype


def default_device() -> int:
    """The first GPU where there is one, else the host."""
    return min(AnyArray.full((), 0, "auto").device_id, 0)


def _zeros(shape: tuple[int, ...], dtype: Any, device_id: Any) -> AnyArray:
    zero = np.zeros((), complex_dtype("dtype", dtype))
    return AnyArray.full(shape, zero, default_device() if device_id is None else device_id)


class AnyDense(qutip_data.Data):
    """A dense complex matrix that knows its device and its precision.

    Parameters
    ----------
    data
        A matrix, or a vector that becomes a column: an ndarray, an AnyArray, a CuPy array, nested
        lists, or QuTiP data of any type.
    shape
        Rows and columns, if `data` is to be reshaped.
    copy
        If false, memory is shared with `data` where no conversion is needed.
    dtype
        complex64 or complex128. By default the precision is that of `data`.
    device_id
        By default the device of `data`.
    """

    _array: AnyArray | None
    # False if nobody chose the device and precision; see the module `placement`.
    _placed = True
    # For an unplaced multiple of the unit matrix, or 0 for any shape. It needs no array until used.
    _factor: complex | None = None

    def __init__(
        self,
        data: Any,
        shape: tuple[int, ...] | None = None,
        copy: bool | None = True,
        dtype: Any = None,
        device_id: Any = None,
    ) -> None:
        if isinstance(data, qutip_data.Data):
            data = data.array if isinstance(data, AnyDense) else data.to_array()
        source = as_array("data", data)
        if source.ndim > 2 or not source.size:
            raise ValueError(f"data must be a non-empty matrix or vector, got shape {source.shape}")
        shape = (*source.shape, 1, 1)[:2] if shape is None else check_shape("shape", shape)
        if len(shape) != 2 or shape[0] * shape[1] != source.size:
            raise ValueError(f"shape must be two lengths with product {source.size}, got {shape}")
        if dtype is None:
            dtype = COMPLEX64 if issingleprec(source.dtype) else COMPLEX128
        array = source.astype(complex_dtype("dtype", dtype), copy=False)
        array = array if device_id is None else array.at(device_id)
        self._array = (array.copy() if copy and array is source else array).reshape(shape)
        super().__init__(shape)

    @classmethod
    def _wrap(cls, array: AnyArray, placed: bool = True) -> "AnyDense":
        """The unchecked constructor, for a complex array with two axes."""
        matrix = cls.__new__(cls)
        qutip_data.Data.__init__(matrix, array.shape)
        matrix._array, matrix._placed = array, placed
        return matrix

    @classmethod
    def _constant(cls, shape: tuple[int, int], factor: complex) -> "AnyDense":
        """Unplaced zeros, or an unplaced multiple of the unit matrix."""
        matrix = cls.__new__(cls)
        qutip_data.Data.__init__(matrix, shape)
        matrix._array, matrix._placed, matrix._factor = None, False, factor
        return matrix

    @property
    def _is_unit_multiple(self) -> bool:
        return self._factor is not None and self.shape[0] == self.shape[1]

    def _built(self, dtype: Any, device_id: Any) -> AnyArray:
        """The values of a constant, made where they are needed."""
        if not self._factor:
            return _zeros(self.shape, dtype, device_id)
        return matrices.identity(self.shape[0], _zeros((), dtype, device_id), self._factor)

    @classmethod
    def zeros(
        cls, rows: int, cols: int, *, dtype: Any = COMPLEX128, device_id: Any = None
    ) -> "AnyDense":
        """A matrix of zeros, by default on the first GPU where there is one."""
        shape = check_integer("rows", rows, 1), check_integer("cols", cols, 1)
        return cls._wrap(_zeros(shape, dtype, device_id))

    @classmethod
    def identity(
        cls, dimension: int, scale: complex = 1, *, dtype: Any = COMPLEX128, device_id: Any = None
    ) -> "AnyDense":
        """`scale` times the unit matrix, placed like `zeros`."""
        size = check_integer("dimension", dimension, 1)
        return cls._wrap(matrices.identity(size, _zeros((), dtype, device_id), complex(scale)))

    @classmethod
    def diags(
        cls,
        diagonals: Any,
        offsets: Any = 0,
        shape: tuple[int, int] | None = None,
        *,
        dtype: Any = None,
        device_id: Any = None,
    ) -> "AnyDense":
        """A matrix from one diagonal or a list of them.

        By default it has their precision, and is on their GPU or else placed like `zeros`.
        Positive `offsets` are above the main diagonal, and diagonals with the same offset add up.
        Without a `shape`, the matrix is the square that they fit.
        """
        shifts = [check_integer("offsets", k) for k in np.atleast_1d(offsets).tolist()]
        if len(diagonals) and np.ndim(diagonals[0]) == 0:
            diagonals = [diagonals]
        vectors = [as_array("diagonals", diagonal) for diagonal in diagonals]
        if len(vectors) != len(shifts) or not (vectors or shape):
            raise ValueError(
                f"diagonals and offsets must be equally many, got {len(vectors)} and {len(shifts)}"
            )
        rows, cols = (vectors[0].size + abs(shifts[0]),) * 2 if shape is None else shape
        if dtype is None:
            single = vectors and all(issingleprec(vector.dtype) for vector in vectors)
            dtype = COMPLEX64 if single else COMPLEX128
        if device_id is None:
            device_id = next((vector.backend for vector in vectors if vector.device_id != -1), None)
        matrix = cls.zeros(rows, cols, dtype=dtype, device_id=device_id)
        flat = matrix.array.reshape(-1)
        for vector, shift in zip(vectors, shifts):
            row, col = max(-shift, 0), max(shift, 0)
            length = max(min(rows - row, cols - col), 0)
            if vector.shape != (length,):
                raise ValueError(
                    f"diagonals must have {length} entries at offset {shift} of a matrix of shape"
                    f" {(rows, cols)}, got shape {vector.shape}"
                )
            entries = flat[row * cols + col :: cols + 1][:length]
            entries += vector.astype(flat.dtype, copy=False).at(flat.backend)
        return matrix

    @classmethod
    def sparcity(cls) -> str:
        """The kind of storage, under the name by which QuTiP asks for it."""
        return "dense"

    @property
    def array(self) -> AnyArray:
        """The values."""
        if self._array is None:
            self._array = self._built(COMPLEX128, None).lock()  # A write would outdate `_factor`.
        return self._array

    @property
    def dtype(self) -> np.dtype:
        """complex64 or complex128."""
        return self.array.dtype

    @property
    def device_id(self) -> int:
        """-1 on the host, else the index of the GPU."""
        return self.array.device_id

    def to_array(self) -> np.ndarray:
        """A copy on the host, in complex128, which is what the rest of QuTiP expects."""
        if self._factor is not None:
            return self._built(COMPLEX128, -1).asnumpy()
        return np.array(self.array.asnumpy(), COMPLEX128, order="C")

    def copy(self) -> "AnyDense":
        """A copy on the same device."""
        if self._factor is not None:
            return self._constant(self.shape, self._factor)
        return self._wrap(self.array.copy(), self._placed)

    def conj(self) -> "AnyDense":
        """The complex conjugate."""
        if self._factor is not None:
            return self._constant(self.shape, self._factor.conjugate())
        return self._wrap(self.array.conj(), self._placed)

    def transpose(self) -> "AnyDense":
        """The transpose, in memory of its own."""
        if self._factor is not None:
            return self._constant(self.shape[::-1], self._factor)
        return self._wrap(self.array.T.copy(), self._placed)

    def adjoint(self) -> "AnyDense":
        """The conjugate transpose."""
        if self._factor is not None:
            return self.transpose().conj()
        return self._wrap(self.array.H, self._placed)

    def trace(self) -> complex:
        """The sum of the diagonal."""
        return complex(square("a trace", self).diagonal().sum(dtype=COMPLEX128))

    def __reduce__(self) -> tuple[Callable[..., "AnyDense"], tuple[Any, ...]]:
        if self._factor is not None:
            return self._constant, (self.shape, self._factor)
        if not self._placed:
            return self._wrap, (self.array.copy(), False)
        return type(self), (self.array,)

    def __repr__(self) -> str:
        return f"AnyDense(shape={self.shape}, dtype={self.dtype}, on {self.array.backend})"


def square(purpose: str, matrix: AnyDense) -> AnyArray:
    """The values of a matrix that must be square."""
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"the matrix must be square for {purpose}, got {matrix.shape}")
    return matrix.array
