"""The largest eigenpairs of a metric, found batch by batch."""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...base.memory import require_memory
from ...solvers.arpack_search import seeded
from ..storage.atomic import atomic_file

# Up to this size, all columns of the matrix cost fewer products than a few runs of ARPACK.
_DENSE_SIZE = 256


class Eigensystem:
    """The `values` and `vectors` (columns) known so far of a symmetric matrix ``M ≥ 1``.

    `times` multiplies a vector of length `size` by it. At most `wanted` pairs will be asked for.
    `tol` is their relative accuracy, and `epsilon` the rounding error of a product.
    """

    def __init__(
        self,
        times: Callable[[np.ndarray], np.ndarray],
        size: int,
        wanted: int,
        tol: float,
        epsilon: float = math.ulp(1.0),
    ) -> None:
        self._times, self._size, self._tol = times, size, tol
        # Values drown in the rounding of the largest one that is not projected out. Those below
        # this share of it have lost a third of their digits, and are found again without it.
        self._reach, self._noise = epsilon ** (1 / 3), 100 * epsilon ** (2 / 3)
        self._is_dense = size <= max(_DENSE_SIZE, 2 * wanted + 2)
        width = 3 * size if self._is_dense else 2 * wanted
        require_memory(f"{wanted} eigenvectors of length {size}", 8 * size * width)
        self._remaining: tuple[np.ndarray, np.ndarray] | None = None
        self._lowest_trusted = 0.0
        # Its own stream is the same on all ranks, and leaves the user's alone.
        self._rng = np.random.default_rng(0)
        self.values, self.vectors = np.empty(0), np.empty((size, 0))

    def adopt(self, vectors: np.ndarray, values: np.ndarray | None) -> None:
        """Add eigenpairs. Without `values`, they are the vectors' Rayleigh quotients."""
        if values is None:
            values = np.array([v @ self._times(v) / (v @ v) for v in vectors.T])
        values, vectors = (
            np.r_[self.values, np.maximum(values, 1)],
            np.hstack([self.vectors, vectors]),
        )
        order = np.argsort(-values, kind="stable")
        self.values, self.vectors = values[order], vectors[:, order]

    def truncate(self, count: int) -> None:
        """Keep only the largest pairs."""
        self.values, self.vectors = self.values[:count], self.vectors[:, :count]

    def _projected(self, x: np.ndarray) -> np.ndarray:
        return x - self.vectors @ (self.vectors.T @ x)

    def _next(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` of the largest unknown pairs. Known directions are projected out."""
        from scipy.sparse.linalg import LinearOperator, eigsh

        def deflated(x: np.ndarray) -> np.ndarray:
            return self._projected(self._times(self._projected(x)))

        if self._is_dense:
            spectrum = self._remaining
            if spectrum is None or spectrum[0][-1] < self._lowest_trusted:
                spectrum = np.linalg.eigh([deflated(unit) for unit in np.eye(self._size)])
                self._lowest_trusted = self._reach * spectrum[0][-1]
            values, vectors = spectrum
            count = max(1, np.count_nonzero(values[-count:] >= self._lowest_trusted))
            self._remaining = values[:-count], vectors[:, :-count]
        else:
            matrix = LinearOperator((self._size, self._size), deflated, dtype=float)
            start = self._projected(self._rng.standard_normal(self._size))
            options = seeded(eigsh, self._rng)
            values, vectors = eigsh(matrix, count, which="LA", v0=start, tol=self._tol, **options)
            count = max(1, np.count_nonzero(values >= self._reach * values[-1]))
        # The projection must stay exact, or the largest values leak into the next search.
        return values[-count:], np.linalg.qr(self._projected(vectors[:, -count:]))[0]

    def extend(self, count: int) -> None:
        """Find `count` more pairs."""
        total = len(self.values) + count
        while len(self.values) < total:
            values, vectors = self._next(total - len(self.values))
            self.adopt(vectors, values)

    def fill_gaps(self) -> None:
        """Swap in larger pairs that were missed, as Lanczos may for a repeated eigenvalue."""
        count = len(self.values)
        while not self._is_dense:
            value, vector = self._next(1)
            if value[0] <= self.values[-1] * (1 + max(10 * self._tol, self._noise)):
                return
            self.adopt(vector, value)
            self.truncate(count)

    def skewness(self, n_probes: int) -> float:
        """How far ``Vᵀ V`` is from the identity, on random probes."""
        probes = self._rng.standard_normal((len(self.values), n_probes))
        probes /= np.linalg.norm(probes, axis=0)
        return float(np.abs(self.vectors.T @ (self.vectors @ probes) - probes).max())

    def orthonormalize(self) -> None:
        """Make the vectors orthonormal again, keeping their order."""
        self.vectors = np.linalg.qr(self.vectors)[0]

    def save(self, directory: Any, prefix: str, dtype: Any) -> None:
        """Write ``PREFIX_eigenvectors.npy`` and ``PREFIX_eigenvalues.npy``."""
        for name, array in ("eigenvectors", self.vectors), ("eigenvalues", self.values):
            path = Path(directory) / f"{prefix}_{name}.npy"
            with atomic_file(path) as descriptor, os.fdopen(descriptor, "wb", closefd=False) as out:
                np.save(out, array.astype(dtype, copy=False))
