"""QuTiP's operations that give a number or a truth value. Each reads one scalar."""

import math

import numpy as np
from qutip import settings

from ...arrays import AnyArray
from ...base.dtypes import COMPLEX128, issingleprec
from .. import matrices
from .algebra import check_same_shape, product, unstacked
from .dense import AnyDense, square

_SINGLE_ROUNDING = 16 * float(np.finfo(np.float32).eps)


def _sum_of_products(left: AnyArray, right: AnyArray) -> complex:
    return complex((left * right).sum(dtype=COMPLEX128))


def _bracket(left: AnyDense, ket: AnyArray, scalar_is_ket: bool) -> complex:
    is_ket = scalar_is_ket if left.shape == (1, 1) else left.shape[1] == 1
    column = left.array.conj() if is_ket else left.array.T
    if ket.shape[1] != 1 or column.shape != ket.shape:
        raise ValueError(
            "an inner product needs a bra or a ket, and a ket of the same length,"
            f" got shapes {left.shape} and {ket.shape}"
        )
    return _sum_of_products(column, ket)


def inner(left: AnyDense, right: AnyDense, scalar_is_ket: bool = False) -> complex:
    return _bracket(left, right.array, scalar_is_ket)


def inner_op(left: AnyDense, op: AnyDense, right: AnyDense, scalar_is_ket: bool = False) -> complex:
    return _bracket(left, product(op.array, right.array), scalar_is_ket)


def expect(op: AnyDense, state: AnyDense) -> complex:
    operator = square("an expectation value", op)
    if state.shape[1] == 1:
        return inner_op(state, op, state, True)
    if state.shape != op.shape:
        raise ValueError(f"state must be a ket or have shape {op.shape}, got {state.shape}")
    return _sum_of_products(operator.T, state.array)


def trace_oper_ket(matrix: AnyDense) -> complex:
    return AnyDense._wrap(unstacked(matrix, math.isqrt(matrix.shape[0]))).trace()


def expect_super(op: AnyDense, state: AnyDense) -> complex:
    return trace_oper_ket(AnyDense._wrap(product(square("a superoperator", op), state.array)))


def frobenius_norm(matrix: AnyDense) -> float:
    return matrix.array.norm()


def l2_norm(vector: AnyDense) -> float:
    if 1 not in vector.shape:
        raise ValueError(f"vector must be a ket or a bra, got shape {vector.shape}")
    return vector.array.norm()


def max_norm(matrix: AnyDense) -> float:
    return float(abs(matrix.array).max())


def one_norm(matrix: AnyDense) -> float:
    return float(matrices.one_norm(matrix.array))


def trace_norm(matrix: AnyDense) -> float:
    return float(np.linalg.svd(matrix.array, compute_uv=False).sum(dtype=np.float64))


def wrmn_error(diff: AnyDense, state: AnyDense, atol: float, rtol: float) -> float:
    """The error by which QuTiP's Runge-Kutta methods choose their steps."""
    check_same_shape(diff, state)
    ratios = abs(diff.array) / (float(atol) + float(rtol) * abs(state.array))
    return ratios.norm() / math.sqrt(ratios.size)


def _largest_finite(array: AnyArray) -> AnyArray:
    sizes = abs(array)
    return np.where(np.isfinite(sizes), sizes, 0).max()


def _absolute_tolerance(given: float, left: AnyArray, right: AnyArray) -> float | AnyArray:
    """QuTiP's default lies below the rounding errors of single precision, so there it is raised."""
    if given >= 0:
        return float(given)
    default = float(settings.core["atol"])
    if issingleprec(left.dtype) or issingleprec(right.dtype):
        return default + _SINGLE_ROUNDING * _largest_finite(right)
    return default


def isequal(A: AnyDense, B: AnyDense, atol: float = -1, rtol: float = -1) -> bool:
    if A.shape != B.shape:
        return False
    relative = float(settings.core["rtol"] if rtol < 0 else rtol)
    allowed = _absolute_tolerance(atol, A.array, B.array) + relative * abs(B.array)
    close = (abs(A.array - B.array) <= allowed) & np.isfinite(B.array)
    return bool((close | (A.array == B.array)).all())


def isherm(matrix: AnyDense, tol: float = -1) -> bool:
    if tol >= 0 or not issingleprec(matrix.dtype) or matrix.shape[0] != matrix.shape[1]:
        return isequal(matrix, matrix.adjoint(), tol, 0)
    # QuTiP remembers a yes and from then on skips `dag`, so a large entry must not hide a small
    # one, nor a frequency the loss rate in its imaginary part.
    parts, mirrored = (matrices.as_reals(a.copy()) for a in (matrix.array, matrix.array.H))
    sizes = np.minimum(abs(parts), abs(mirrored)) + np.minimum(_largest_finite(parts), 1)
    allowed = float(settings.core["atol"]) + _SINGLE_ROUNDING * sizes
    return bool((abs(parts - mirrored) <= allowed).all())


def iszero(matrix: AnyDense, tol: float = -1) -> bool:
    return max_norm(matrix) <= (settings.core["atol"] if tol < 0 else tol)


def isdiag(matrix: AnyDense) -> bool:
    nonzero = matrix.array != 0
    return bool(nonzero.sum() == nonzero.diagonal().sum())
