"""Eigenvalues of linear operators, on the host."""

import math
from typing import Any

import numpy as np

from ..algebra.linear_operator import LinearOperator
from ..base.checks import check_integer, check_real, check_type
from ..base.log import logger
from ..base.memory import require_memory
from ..domains.multi_domain import check_same_domain
from ..fields.packing import from_host_vector, to_host_vector
from .arpack_search import RANKS, ArpackSearch, Pairs, Product, decomposed

_HERMITIAN_NAMES = ("LM", "SM", "LR", "SR", "BE", "LA", "SA")
# The largest matrices that are built: at once, for eigenvalues inside the spectrum, which ARPACK
# finds slowly or not at all, and after it has failed.
_DENSE_SIZE, _DENSE_INSIDE, _DENSE_AS_LAST_RESORT = 512, 2048, 4096


def _dense(times: Product, size: int, dtype: type, hermitian: bool) -> Pairs:
    require_memory(f"a matrix of size {size}", 4 * size**2 * np.dtype(dtype).itemsize)
    columns = [times(np.eye(1, size, index, dtype)[0]) for index in range(size)]
    return decomposed(np.stack(columns, axis=1), hermitian)


def _candidates(
    times: Product,
    size: int,
    dtype: type,
    hermitian: bool,
    ends: dict[str, int],
    tols: tuple[float, float],
) -> Pairs:
    """Eigenpairs among which are the wanted ones."""
    from scipy.sparse.linalg import ArpackError

    inside = "SM" in ends or ("SI" in ends and dtype is float)
    if size <= max(_DENSE_INSIDE if inside else _DENSE_SIZE, 6 * sum(ends.values())):
        return _dense(times, size, dtype, hermitian)
    if inside and not hermitian:
        logger.warning(
            f"operator_spectrum may miss eigenvalues inside the spectrum of {size} pixels."
            " Ask for the largest eigenvalues of the inverse of A to be sure."
        )
    has_last_resort = size <= _DENSE_AS_LAST_RESORT
    search = ArpackSearch(times, size, dtype, hermitian, *tols)
    try:
        for which, count in ends.items():
            search.find(which, count, size // 10 if has_last_resort else None)
    except ArpackError as error:
        if not has_last_resort:
            error.add_note("Raise tol, or ask for the largest eigenvalues of the inverse of A.")
            raise
        logger.info(f"operator_spectrum builds the matrix of size {size}, because of {error}")
        return _dense(times, size, dtype, hermitian)
    return search.pairs()


def operator_spectrum(
    A: LinearOperator,
    k: int,
    hermitian: bool,
    which: str = "LM",
    tol: float = 0,
    return_eigenvectors: bool = False,
    *,
    device_id: Any = -1,
) -> Any:
    """Return `k` eigenvalues of the linear operator `A`, in descending order.

    `which` picks the largest (L) or smallest (S) by magnitude (M), real (R) or imaginary (I) part,
    as in "LM". A Hermitian operator also takes SciPy's "LA", "SA" and "BE". A degenerate eigenvalue
    is listed as often as it occurs. `tol` is the relative accuracy; 0 asks for the best possible,
    which is the rounding error of the largest eigenvalue. `A` is applied on `device_id`.

    With `return_eigenvectors`, the eigenvectors are returned too, as the columns of an array. They
    list the pixels in C order, key after key.

    For up to 512 pixels, the full matrix is built and decomposed. That limit is 2048 for "SM", and
    for "SI" of a real operator. Larger problems go to ARPACK, which is reliable only for the
    outermost eigenvalues.
    """
    check_same_domain("the target of A", check_type("A", A, LinearOperator).target, A.domain)
    size, k = A.domain.size, check_integer("k", k, 1)
    tol = check_real("tol", tol, signed=False)
    if k > size:
        raise ValueError(f"k must be at most the {size} pixels of the domain, got {k}")
    allowed = list(_HERMITIAN_NAMES if hermitian else RANKS)
    if which not in allowed:
        raise ValueError(f"which must be one of {allowed} for {hermitian=}, got {which!r}")
    which = {"LA": "LR", "SA": "SR"}.get(which, which)
    ends = {"LR": k - k // 2, "SR": k // 2} if which == "BE" else {which: k}

    def applied(vector: np.ndarray) -> np.ndarray:
        image = to_host_vector(A(from_host_vector(A.domain, vector).at(device_id)))
        if bad := np.count_nonzero(~np.isfinite(image)):
            raise ValueError(f"A must give finite values, got {bad} that are NaN or infinite")
        return image

    # A stream of its own makes the result repeatable and leaves the user's alone.
    image = applied(np.random.default_rng(0).standard_normal(size))
    dtype = complex if np.iscomplexobj(image) else float
    epsilon = float(np.finfo(np.result_type(image, np.float32)).eps)
    unit = math.ldexp(0.5, math.frexp(float(np.abs(image).max()))[1])

    def times(vector: np.ndarray) -> np.ndarray:
        return applied(vector).astype(dtype) / unit

    values, vectors = _candidates(times, size, dtype, hermitian, ends, (max(tol, epsilon), epsilon))
    if which == "BE":
        chosen = np.r_[: ends["SR"], len(values) - ends["LR"] : len(values)]
    else:
        # ARPACK's real mode ranks imaginary parts by their size, not by their value.
        ranked = values if dtype is complex else values.real + 1j * np.abs(values.imag)
        chosen = np.argsort(RANKS[which](ranked), kind="stable")[:k]
    chosen = chosen[np.argsort(values[chosen])[::-1]]
    values = values[chosen] * unit
    return (values, vectors[:, chosen]) if return_eigenvectors else values
