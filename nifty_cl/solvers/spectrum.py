"""Eigenvalues of linear operators, through ARPACK on the host."""

from typing import Any

import numpy as np

from ..algebra.linear_operator import LinearOperator
from ..base.checks import check_integer, check_real, check_type
from ..domains.multi_domain import check_same_domain
from .vectors import from_host_vector, to_host_vector

# For each choice, a key that sorts the wanted eigenvalues to the front.
_WANTED = {
    "LM": lambda w: -np.abs(w),
    "SM": np.abs,
    "LR": lambda w: -w.real,
    "SR": np.real,
    "LI": lambda w: -w.imag,
    "SI": np.imag,
}
_HERMITIAN_NAMES = {"LM": "LM", "SM": "SM", "LR": "LA", "SR": "SA", "BE": "BE"}


def _selected(values: np.ndarray, k: int, which: str) -> np.ndarray:
    if which == "BE":
        return np.r_[: k // 2, len(values) - (k + 1) // 2 : len(values)]
    return np.argsort(_WANTED[which](values), kind="stable")[:k]


def operator_spectrum(
    A: Any,
    k: int,
    hermitian: bool,
    which: str = "LM",
    tol: float = 0,
    return_eigenvectors: bool = False,
    *,
    device_id: Any = -1,
) -> Any:
    """Return `k` eigenvalues of `A` in descending order, and eigenvectors as columns if asked.

    `which` picks the largest (L) or smallest (S) by magnitude (M), real (R) or imaginary (I) part,
    as in "LM". A Hermitian operator also takes SciPy's "LA", "SA" and "BE". `tol` is the relative
    accuracy, with 0 for rounding error. `A` is applied on `device_id`. Eigenvectors list the
    pixels in C order, key after key.
    """
    from scipy.sparse import linalg

    check_same_domain("the target of A", check_type("A", A, LinearOperator).target, A.domain)
    size, k = A.domain.size, check_integer("k", k, 1)
    tol = check_real("tol", tol, signed=False)
    if k > size:
        raise ValueError(f"k must be at most the {size} pixels of the domain, got {k}")
    allowed = [*_HERMITIAN_NAMES, "LA", "SA"] if hermitian else [*_WANTED]
    if which not in allowed:
        raise ValueError(f"which must be one of {allowed} for {hermitian=}, got {which!r}")
    which = {"LA": "LR", "SA": "SR"}.get(which, which)

    def times(vector: np.ndarray) -> np.ndarray:
        return to_host_vector(A(from_host_vector(A.domain, vector).at(device_id)))

    # A start of its own makes the result repeatable and leaves the user's random stream alone.
    start = np.random.default_rng(0).standard_normal(size)
    needs_complex = np.iscomplexobj(times(start))
    dtype = complex if needs_complex else float
    if k >= size - 1:
        matrix = np.stack([times(unit) for unit in np.eye(size, dtype=dtype)], axis=1)
        values, vectors = np.linalg.eigh(matrix) if hermitian else np.linalg.eig(matrix)
        # ARPACK's real mode ranks imaginary parts by their size, not by their value.
        ranked = values if needs_complex else values.real + 1j * np.abs(values.imag)
        chosen = _selected(ranked, k, which)
        values, vectors = values[chosen].astype(float if hermitian else complex), vectors[:, chosen]
    else:
        solver = linalg.eigsh if hermitian else linalg.eigs
        found = solver(
            linalg.LinearOperator((size, size), times, dtype=dtype),
            k,
            which=_HERMITIAN_NAMES[which] if hermitian else which,
            v0=start.astype(dtype),
            tol=tol,
            return_eigenvectors=return_eigenvectors,
        )
        values, vectors = found if return_eigenvectors else (found, None)
    order = np.argsort(values)[::-1]
    return (values[order], vectors[:, order]) if return_eigenvectors else values[order]
