"""QuTiP's operations that give a matrix. Names and parameters are those of its dispatchers.

No result shares memory with an operand, because QuTiP may change either in place.
"""

import math
from typing import Any

import numpy as np

from ...arrays import AnyArray
from ...base.checks import check_integer
from .. import matrices
from .dense import AnyDense, square

_wrap = AnyDense._wrap


def _scaled(array: AnyArray, scale: complex) -> AnyArray:
    return array if scale == 1 else array * complex(scale)


def check_same_shape(left: AnyDense, right: AnyDense) -> None:
    if left.shape != right.shape:
        raise ValueError(f"the matrices must have one shape, got {left.shape} and {right.shape}")


def product(left: AnyArray, right: AnyArray) -> AnyArray:
    """``left @ right``, with an error that names the shapes."""
    if left.shape[1] != right.shape[0]:
        raise ValueError(
            f"a product needs as many columns on the left as rows on the right, got {left.shape}"
            f" and {right.shape}"
        )
    return left @ right


def add(left: AnyDense, right: AnyDense, scale: complex = 1) -> AnyDense:
    check_same_shape(left, right)
    return _wrap(left.array + _scaled(right.array, scale))


def sub(left: AnyDense, right: AnyDense) -> AnyDense:
    check_same_shape(left, right)
    return _wrap(left.array - right.array)


def multiply(left: AnyDense, right: AnyDense) -> AnyDense:
    check_same_shape(left, right)
    return _wrap(left.array * right.array)


def mul(matrix: AnyDense, value: complex) -> AnyDense:
    if isinstance(value, str):  # Which `complex` would parse.
        raise TypeError(f"value must be a number, got {value!r}")
    return _wrap(matrix.array * complex(value))


def neg(matrix: AnyDense) -> AnyDense:
    return mul(matrix, -1)


def matmul(left: AnyDense, right: AnyDense, scale: complex = 1) -> AnyDense:
    return _wrap(_scaled(product(left.array, right.array), scale))


def matmul_dag(left: AnyDense, right: AnyDense, scale: complex = 1) -> AnyDense:
    return matmul(left, right.adjoint(), scale)


def _kron(left: AnyArray, right: AnyArray) -> AnyDense:
    blocks = left[:, None, :, None] * right[None, :, None, :]
    return _wrap(blocks.reshape(len(left) * len(right), -1))


def kron(left: AnyDense, right: AnyDense) -> AnyDense:
    return _kron(left.array, right.array)


def kron_transpose(left: AnyDense, right: AnyDense) -> AnyDense:
    return _kron(left.array.T, right.array)


def power(matrix: AnyDense, n: int) -> AnyDense:
    array, n = square("a power", matrix), check_integer("n", n, 0)
    if n < 2:
        return matrix.copy() if n else identity_like(matrix)
    return _wrap(np.linalg.matrix_power(array, n))


def expm(matrix: AnyDense) -> AnyDense:
    return _wrap(matrices.exponential(square("an exponential", matrix)))


def project(state: AnyDense) -> AnyDense:
    if 1 not in state.shape:
        raise ValueError(f"state must be a ket or a bra, got shape {state.shape}")
    ket = state.array if state.shape[1] == 1 else state.array.H
    return _wrap(ket * ket.H)


def _subsystems(name: str, dims: Any, size: int) -> list[int]:
    lengths = [check_integer(name, length, 1) for length in np.ravel(dims).tolist()]
    if math.prod(lengths) != size:
        raise ValueError(f"{name} must have the product {size}, got {lengths}")
    return lengths


def _kept_first(dims: Any, sel: Any, size: int) -> tuple[list[int], list[int], int]:
    """The subsystems' lengths, their order with those in `sel` first, and the size kept."""
    lengths = _subsystems("dims", dims, size)
    count, kept = len(lengths), sorted(check_integer("sel", i) for i in np.ravel(sel).tolist())
    if not set(kept) <= set(range(count)):
        raise IndexError(f"sel must hold indices from 0 to {count - 1}, got {kept}")
    if len(set(kept)) < len(kept):
        raise ValueError(f"sel must name each subsystem at most once, got {kept}")
    order = kept + [index for index in range(count) if index not in kept]
    return lengths, order, math.prod(lengths[index] for index in kept)


def ptrace(matrix: AnyDense, dims: Any, sel: Any) -> AnyDense:
    """For a column, that of its projector, which is never built."""
    lengths, order, size = _kept_first(dims, sel, matrix.shape[0])
    if matrix.shape[0] > matrix.shape[1] == 1:
        amplitudes = matrix.array.reshape(lengths).transpose(order).reshape(size, -1)
        return _wrap(amplitudes @ amplitudes.H)
    array = square("a partial trace", matrix)
    grouped = array.reshape(lengths * 2).transpose(order + [len(order) + index for index in order])
    return _wrap(np.trace(grouped.reshape((size, len(array) // size) * 2), axis1=1, axis2=3))


def permute_dimensions(matrix: AnyDense, dimensions: Any, order: Any) -> AnyDense:
    sides = 1 if 1 in matrix.shape else 2
    array = matrix.array if sides == 1 else square("a permutation", matrix)
    lengths, order = _subsystems("dimensions", dimensions, max(array.shape)), list(map(int, order))
    if sorted(order) != list(range(len(lengths))):
        raise ValueError(f"order must be a permutation of 0 to {len(lengths) - 1}, got {order}")
    axes = [side * len(order) + index for side in range(sides) for index in order]
    return _wrap(array.reshape(lengths * sides).transpose(axes).copy().reshape(array.shape))


def reshape(matrix: AnyDense, n_rows_out: int, n_cols_out: int) -> AnyDense:
    return AnyDense(matrix, shape=(n_rows_out, n_cols_out))


def column_stack(matrix: AnyDense) -> AnyDense:
    return _wrap(matrix.array.T.copy().reshape(-1, 1))


def unstacked(matrix: AnyDense, rows: int) -> AnyArray:
    """A view of a column as the matrix whose columns it strings together."""
    if matrix.shape[1] != 1 or rows < 1 or matrix.shape[0] % rows:
        raise ValueError(
            f"the matrix must be one column that splits into columns of {rows} rows,"
            f" got shape {matrix.shape}"
        )
    return matrix.array.reshape(-1, rows).T


def column_unstack(matrix: AnyDense, rows: int) -> AnyDense:
    return _wrap(unstacked(matrix, rows).copy())


def split_columns(matrix: AnyDense, copy: bool = True) -> list[AnyDense]:
    return [_wrap(column.copy()[:, None]) for column in matrix.array.T]


def unplaced_zeros(rows: int, cols: int) -> AnyDense:
    return AnyDense._constant((check_integer("rows", rows, 1), check_integer("cols", cols, 1)), 0j)


def unplaced_identity(dimension: int, scale: complex = 1) -> AnyDense:
    size = check_integer("dimension", dimension, 1)
    return AnyDense._constant((size, size), complex(scale))


def zeros_like(data: AnyDense) -> AnyDense:
    return _wrap(matrices.zeros(data.shape, data.array))


def identity_like(data: AnyDense) -> AnyDense:
    return _wrap(matrices.identity(len(square("a unit matrix", data)), data.array))


def one_element(shape: tuple[int, int], position: tuple[int, int], value: complex = 1) -> AnyDense:
    if not all(0 <= index < length for index, length in zip(position, shape)):
        raise ValueError(f"position must lie inside the shape {shape}, got {position}")
    matrix = AnyDense.zeros(*shape)
    matrix.array[tuple(position)] = complex(value)
    return matrix


def tidyup(matrix: AnyDense, tol: float, inplace: bool = True) -> AnyDense:
    if matrix._factor is not None:
        tidied = matrix if inplace else matrix.copy()
        tidied._array, tidied._factor = None, tidyup(AnyDense(matrix._factor), tol).trace()
        return tidied
    parts = matrices.as_reals(matrix.array.copy())
    tidy = np.where(abs(parts) < float(tol), 0, parts).view(matrix.dtype)
    if not inplace:
        return _wrap(tidy)
    matrix._array = tidy
    return matrix
