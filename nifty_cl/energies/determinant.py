"""The determinant and the diagonal of an inverse covariance that is only known by its action."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .probes import UnknownDensity, agree, own_rng

LARGEST_DENSE = 5000

#: A symmetric matrix as a function of real vectors, in which a complex number takes two entries.
Matrix = Callable[[np.ndarray], np.ndarray]


class Block(NamedTuple):
    """The shape of one array of data, and whether they are complex."""

    shape: tuple[int, ...]
    is_complex: bool

    @property
    def size(self) -> int:
        """The number of its entries in a real vector."""
        return int(np.prod(self.shape)) * (1 + self.is_complex)

    def array(self, vector: np.ndarray) -> np.ndarray:
        """The array that a real vector stands for."""
        return (vector.view(complex) if self.is_complex else vector).reshape(self.shape)

    def vector(self, array: np.ndarray) -> np.ndarray:
        """Undo `array`. Real data drop an imaginary part."""
        if self.is_complex:
            return array.astype(complex).ravel().view(float)
        return array.real.ravel()


class Determinant(NamedTuple):
    """The logarithm of the determinant without the rows that are zero, and the diagonal."""

    log: float
    diagonal: np.ndarray


def _not_definite() -> UnknownDensity:
    return UnknownDensity(
        "its inverse_covariance is not symmetric and positive definite, even without the data of"
        " zero weight. Drop the modes without weight from the data and from the model"
    )


def _if_diagonal(matrix: Matrix, size: int) -> Determinant | None:
    diagonal, probe = matrix(np.ones(size)), own_rng().uniform(1, 2, size)
    if not agree(matrix(probe), diagonal * probe, abs(diagonal)):
        return None
    if (diagonal < 0).any():
        raise _not_definite()
    return Determinant(float(np.log(diagonal[diagonal > 0]).sum()), diagonal)


def _if_stationary(matrix: Matrix, block: Block) -> Determinant | None:
    response = matrix(np.eye(1, block.size)[0])
    spectrum = np.fft.fftn(block.array(response)).real
    if not spectrum.min() > 1e-14 * spectrum.max():
        return None
    # Compared after whitening, so that the modes of little weight are tested as well as the rest.
    probe = own_rng().normal(size=block.size)

    def filtered(vector: np.ndarray) -> np.ndarray:
        modes = np.fft.fftn(block.array(vector)) / np.sqrt(spectrum)
        return block.vector(np.fft.ifftn(modes))

    rounding = max(1.0, 1e-9 * spectrum.max() / spectrum.min())
    if not agree(filtered(matrix(filtered(probe))), probe, min(rounding, 1e3)):
        return None
    log = float(np.log(spectrum).sum()) * (1 + block.is_complex)
    return Determinant(log, np.full(block.size, response[0]))


def _dense(matrix: Matrix, size: int) -> Determinant:
    import scipy.linalg

    if size > LARGEST_DENSE:
        raise UnknownDensity(
            "its inverse_covariance is neither diagonal nor stationary with positive weights, and"
            f" a dense determinant takes at most {LARGEST_DENSE} real numbers, got {size}. Split"
            " the data into independent terms"
        )
    rows = np.empty((size, size))
    for i in range(size):
        rows[i] = matrix(np.eye(1, size, i)[0])
    diagonal, kept = rows.diagonal().copy(), rows.any(0) | rows.any(1)
    if not (diagonal[kept] > 0).all():
        raise _not_definite()
    rows, roots = rows[np.ix_(kept, kept)], np.sqrt(diagonal[kept])
    rows /= roots
    rows /= roots[:, None]
    if not scipy.linalg.issymmetric(rows, atol=1e-5):
        raise _not_definite()
    try:
        pivots = scipy.linalg.cholesky(rows, overwrite_a=True).diagonal()
    except np.linalg.LinAlgError:
        raise _not_definite() from None
    if pivots.min() ** 2 < 10 * size * np.finfo(float).eps:  # A zero, but for rounding.
        raise _not_definite()
    return Determinant(2 * float(np.log(pivots * roots).sum()), diagonal)


def _restricted(matrix: Matrix, size: int, span: slice) -> Matrix | None:
    """The matrix on a span of entries, unless it couples them to others."""

    def whole(vector: np.ndarray) -> np.ndarray:
        return matrix(np.pad(vector, (span.start, size - span.stop)))

    if np.delete(whole(own_rng().normal(size=span.stop - span.start)), span).any():
        return None
    return lambda vector: whole(vector)[span]


def determinant(matrix: Matrix, blocks: list[Block]) -> Determinant:
    """Probe a matrix on the data `blocks`, by the cheapest method that proves to be right."""
    size = sum(block.size for block in blocks)
    if found := _if_diagonal(matrix, size):
        return found
    if len(blocks) == 1:
        return _if_stationary(matrix, blocks[0]) or _dense(matrix, size)
    ends = np.cumsum([block.size for block in blocks])
    parts = [_restricted(matrix, size, slice(end - b.size, end)) for b, end in zip(blocks, ends)]
    if None in parts:
        return _dense(matrix, size)
    each = [determinant(part, [block]) for part, block in zip(parts, blocks) if part]
    return Determinant(sum(d.log for d in each), np.concatenate([d.diagonal for d in each]))
