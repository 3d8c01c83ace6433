"""ARPACK, kept from missing eigenvalues that are zero, tiny or repeated."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

Product = Callable[[np.ndarray], np.ndarray]
Pairs = tuple[np.ndarray, np.ndarray]

# For each choice, a key that sorts the wanted eigenvalues to the front.
RANKS: dict[str, Product] = {
    "LM": lambda w: -np.abs(w),
    "SM": np.abs,
    "LR": lambda w: -w.real,
    "SR": np.real,
    "LI": lambda w: -w.imag,
    "SI": np.imag,
}
_EPSILON = float(np.finfo(float).eps)
# ARPACK starts in the range of the matrix, so an eigenvalue of exactly 0 must be moved off it.
_SHIFT = 0.6180339887e-9
_FEWEST_VECTORS = 40


def decomposed(matrix: np.ndarray, hermitian: bool) -> Pairs:
    """All eigenpairs: real and ascending if `hermitian`, else complex."""
    if hermitian:
        return np.linalg.eigh(matrix)
    values, vectors = np.linalg.eig(matrix)
    return values.astype(complex), vectors.astype(complex)


def seeded(solver: Callable[..., Any], rng: np.random.Generator) -> dict[str, Any]:
    """The argument that makes ARPACK's restarts repeatable. Before SciPy 1.17 they always are."""
    return {"rng": rng} if "rng" in inspect.signature(solver).parameters else {}


class ArpackSearch:
    """A growing invariant subspace of a matrix whose norm is roughly 1.

    One Krylov space holds a repeated eigenvalue only once. So further searches run in the
    complement of what is known, until the best that is left there is not wanted.
    `epsilon` is the rounding error of a product, and `tol` the relative accuracy.
    """

    def __init__(
        self, times: Product, size: int, dtype: type, hermitian: bool, tol: float, epsilon: float
    ) -> None:
        self._times, self._dtype, self._hermitian = times, dtype, hermitian
        self._tol, self._epsilon = tol, epsilon
        self._rng, self._largest = np.random.default_rng(1), 1.0
        # The residual that a second search could not remove, because the products are inexact.
        self._noise = 0.0
        self._basis, self._images = np.empty((size, 0), dtype), np.empty((size, 0), dtype)

    def pairs(self) -> Pairs:
        """The eigenpairs that are known."""
        matrix = self._basis.conj().T @ self._images
        # It is triangular up to rounding. LAPACK's balancing would blow that rounding up and
        # spoil the eigenvectors, so decompose it in a random basis.
        rotation = np.linalg.qr(np.random.default_rng(2).standard_normal(matrix.shape))[0]
        values, vectors = decomposed(rotation.T @ matrix @ rotation, self._hermitian)
        return values, self._basis @ (rotation @ vectors)

    def _reflection(self) -> Product:
        """A block Householder reflection, which swaps the known directions with the first axes."""
        known = self._basis.shape[1]
        if not known:
            return lambda x: x
        left, cosines, right = np.linalg.svd(self._basis[:known])
        normals = self._basis @ right.conj().T
        normals[:known] += left
        normals /= np.sqrt(1 + cosines)
        dual = normals.conj().T
        return lambda x: x - normals @ (dual @ x)

    def _best_unknown(
        self,
        which: str,
        count: int,
        tol: float,
        restarts: int | None,
        start: np.ndarray | None = None,
    ) -> Pairs:
        from scipy.sparse import linalg

        (size, known), reflect = self._basis.shape, self._reflection()
        # ARPACK accepts a residual of tol·max(|λ|, ε^⅔). In this unit the floor is our rounding.
        unit = _EPSILON ** (2 / 3) * tol / self._epsilon

        def times(x: np.ndarray) -> np.ndarray:
            image = reflect(self._times(reflect(np.r_[np.zeros(known), x.ravel()])))
            return (image[known:] + _SHIFT * x.ravel()) * unit

        v0 = self._rng.standard_normal(size - known) if start is None else reflect(start)[known:]
        symmetric = self._hermitian and self._dtype is float
        solver = linalg.eigsh if symmetric else linalg.eigs
        values, vectors = solver(
            linalg.LinearOperator((size - known,) * 2, times, dtype=self._dtype),
            count,
            which={"LR": "LA", "SR": "SA"}.get(which, which) if symmetric else which,
            v0=v0.astype(self._dtype),
            ncv=max(2 * count + 1, _FEWEST_VECTORS),
            maxiter=restarts,
            tol=tol,
            **seeded(solver, self._rng),
        )
        return values / unit - _SHIFT, reflect(np.pad(vectors, [(known, 0), (0, 0)]))

    def _unknown_part(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - self._basis @ (self._basis.conj().T @ vectors)

    def _spanned(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """An unknown eigenvector's directions (two for a complex pair), images and residual."""
        parts = np.c_[vector.real, vector.imag] if self._dtype is float else vector[:, None]
        directions, sizes, _ = np.linalg.svd(parts, full_matrices=False)
        directions = np.linalg.qr(self._unknown_part(directions[:, sizes > 1e-10 * sizes[0]]))[0]
        images = np.column_stack([*map(self._times, directions.T)])
        outside = self._unknown_part(images) - directions @ (directions.conj().T @ images)
        return directions, images, float(np.linalg.norm(outside))

    def _adopt(self, found: Pairs, which: str, restarts: int | None) -> None:
        values, vectors = found
        self._largest = max(self._largest, np.abs(values).max())
        for value, vector in zip(values, vectors.T, strict=True):
            new = self._unknown_part(vector)
            if np.linalg.norm(new) < 1e-8:  # Known already, such as the partner in a complex pair.
                continue
            directions, images, residual = self._spanned(new)
            # For a repeated eigenvalue ARPACK may return a copy that has not converged, or two
            # that are nearly parallel. A search that starts there mends it.
            if residual > max(self._slack(value), 4 * self._noise):
                start = directions.sum(axis=1)
                better = self._best_unknown(which, 1, self._tol, restarts, start)[1]
                directions, images, self._noise = self._spanned(better[:, 0])
            self._basis = np.hstack([self._basis, directions])
            self._images = np.hstack([self._images, images])

    def _slack(self, value: complex) -> float:
        """The error that the tolerance and rounding allow an eigenvalue, or its residual."""
        return 4 * self._tol * abs(value) + 100 * self._epsilon * self._largest

    def _ranks(self, values: np.ndarray, which: str) -> np.ndarray:
        real = self._dtype is float
        return np.sort(RANKS[which](values.real + 1j * np.abs(values.imag) if real else values))

    def _missed(self, which: str, count: int, restarts: int | None) -> Pairs | None:
        """An unknown eigenpair that belongs among the best `count`, if there is one."""
        known = self.pairs()[0]
        if len(known) < count:
            return self._best_unknown(which, 1, self._tol, restarts)
        ranks = self._ranks(known, which)
        best, last = ranks[0], ranks[count - 1]
        slack = self._slack(last)
        if last - best <= slack:  # A further copy would change nothing.
            return None
        # A rough value will do if it lies far behind, and may be much quicker to find.
        for tol in [*(rough for rough in (1e-3, 1e-6, 1e-10) if rough > self._tol), self._tol]:
            value, vector = self._best_unknown(which, 1, tol, restarts)
            lag = self._ranks(value, which)[0] - last
            if lag > 100 * tol * abs(value[0]):
                return None
        return (value, vector) if lag < -slack else None

    def find(self, which: str, count: int, restarts: int | None) -> None:
        """Add the best `count` eigenpairs. Each search may restart so often, or as in SciPy."""
        if count:
            self._adopt(self._best_unknown(which, count, self._tol, restarts), which, restarts)
            while (pair := self._missed(which, count, restarts)) is not None:
                self._adopt(pair, which, restarts)
