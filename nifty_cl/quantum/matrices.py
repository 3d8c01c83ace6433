"""Dense linear algebra that runs wherever its operands live, and copies nothing there."""

import math
from typing import Any

import numpy as np

from ..arrays import AnyArray

# An AnyArray on a device, or the result of `working` on the host.
Array = Any
# Each costs a launch, so more than this are uploaded.
_MOST_ARGUMENTS = 256


def working(array: AnyArray) -> Array:
    """The form for inner loops: on the host the ndarray, as wrapping rivals a small product."""
    return array.val if array.device_id == -1 else array


def zeros(shape: tuple[int, ...], like: Array, dtype: Any = None) -> Array:
    """A C-ordered array of zeros on the device of `like`, by default in its dtype."""
    zero = np.zeros((), like.dtype if dtype is None else dtype)
    if isinstance(like, AnyArray):
        return AnyArray.full(shape, zero, like.backend)
    return np.zeros(shape, zero.dtype)


def from_numbers(numbers: Any, like: Array) -> Array:
    """Host numbers on the device of `like`. A few travel as arguments of kernels."""
    numbers = np.asarray(numbers)
    if not isinstance(like, AnyArray):
        return numbers
    if np.count_nonzero(numbers) > _MOST_ARGUMENTS:
        return AnyArray(numbers).at(like.backend, check_fail=False)
    array = zeros(numbers.shape, like, numbers.dtype)
    for index in np.argwhere(numbers).tolist():
        array[tuple(index)] = numbers.item(*index)
    return array


def counting(count: int, like: Array) -> Array:
    """The floats 0 to ``count - 1``, made on the device of `like`."""
    return (zeros((count,), like, np.float64) + 1).cumsum() - 1


def identity(size: int, like: Array, scale: complex = 1) -> Array:
    """`scale` times the unit matrix, on the device and in the dtype of `like`."""
    flat = zeros((size * size,), like)
    flat[:: size + 1] = scale
    return flat.reshape(size, size)


def adjoint(matrices: Array) -> Array:
    """The conjugate transpose over the last two axes."""
    return matrices.swapaxes(-1, -2).conj()


def as_reals(array: Array) -> Array:
    """A view of a C-ordered complex array with each number as two along the last axis."""
    return array.view(np.finfo(array.dtype).dtype)


def two_norm(array: Array) -> float:
    """The root of the summed squares of all entries, which bounds a matrix's eigenvalues."""
    with np.errstate(over="ignore"):
        quick = float(np.linalg.norm(as_reals(array.reshape(-1))))
    # Outside this range the squares may have left that of single precision.
    return quick if 1e-12 < quick < 1e12 else AnyArray(array).norm()


def one_norm(matrix: Array) -> Array:
    """The largest column sum of absolute values, on the device. It bounds every eigenvalue."""
    return abs(matrix).sum(axis=0).max()


def exponential(matrix: Array) -> Array:
    """The matrix exponential by scaling and squaring. It reads one scalar."""
    norm = float(one_norm(matrix))
    if not math.isfinite(norm):
        raise ValueError(f"a matrix must be finite to be exponentiated, got a norm of {norm}")
    squarings = max(0, math.frexp(norm)[1])
    small, norm = matrix * 0.5**squarings, norm * 0.5**squarings
    degree, eps = 1, float(np.finfo(matrix.dtype).eps)
    while norm**degree / math.factorial(degree + 1) > eps:
        degree += 1
    # Carrying exp(x) - 1 keeps the digits that adding 1 would round away before each squaring.
    excess = small / degree
    for order in range(degree - 1, 0, -1):
        excess = (small + small @ excess) / order
    # Where the diagonal has decayed, the 1 would swamp what is left, so there it is added early.
    unit = identity(len(matrix), matrix)
    left_out = unit.diagonal()
    for _ in range(squarings):
        added = left_out * (abs(excess.diagonal() + 1) < 0.5)
        excess, left_out = excess + unit * added, left_out - added
        excess = (left_out[:, None] + left_out) * excess + excess @ excess
    return excess + unit * left_out
