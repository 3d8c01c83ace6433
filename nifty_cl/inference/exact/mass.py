"""The sampler's mass matrix, as a linear map ``y = c + A z`` that whitens the posterior.

``A = D (1 + Eᵀ (T − 1) E)``. ``D`` is diagonal, and ``T`` is a dense matrix on a *block* of a few
hundred directions, the orthonormal rows of ``E``. Those are chosen entries of the vector, followed
by a basis within the spectra. The last ones, the *head*, are the hyperparameters.

Products are sums or `einsum`, because the bits of BLAS depend on its threads.
"""

from typing import NamedTuple

import numpy as np

from ...arrays.any_array import AnyArray
from ...arrays.indexing import IndexMap, gather, scatter_add
from ...arrays.primitives import total
from .target import Target, download


class Block:
    """The rows of ``E``: the `chosen` entries, and a basis on the entries `spanned`."""

    def __init__(self, size: int, chosen: np.ndarray, spanned: np.ndarray, head: int) -> None:
        self.chosen, self.spanned, self.head = chosen, spanned, head
        self._maps = [IndexMap(own, size) for own in (chosen, spanned, np.append(chosen, spanned))]

    def project(self, z: AnyArray, basis: AnyArray) -> AnyArray:
        """``E z``."""
        own = gather(z, self._maps[0], 0)
        if not self.spanned.size:
            return own
        return np.concatenate([own, total(basis * gather(z, self._maps[1], 0), (1,))])

    def embed(self, own: AnyArray, basis: AnyArray) -> AnyArray:
        """``Eᵀ own``."""
        if self.spanned.size:
            count = self.chosen.size
            own = np.concatenate([own[:count], total(basis * own[count:, None], (0,))])
        return scatter_add(own, self._maps[2], 0)


class Arrays(NamedTuple):
    """``c``, ``D``, ``T`` and the basis on the device: the inputs of a compiled step."""

    centre: AnyArray
    scale: AnyArray
    dense: AnyArray
    basis: AnyArray

    def position(self, block: Block, z: AnyArray) -> AnyArray:
        """``c + A z``."""
        own = block.project(z, self.basis)
        change = total(self.dense * own, (1,)) - own
        return self.centre + self.scale * (z + block.embed(change, self.basis))

    def pulled_back(self, block: Block, gradient: AnyArray) -> AnyArray:
        """``Aᵀ gradient``."""
        own = block.project(scaled := self.scale * gradient, self.basis)
        return scaled + block.embed(total(self.dense * own[:, None], (0,)) - own, self.basis)


class Mass:
    """The map. `values` has the `Arrays` on the host, and ``T⁻¹`` and ``ln det T`` too."""

    def __init__(self, target: Target, block: Block, values: dict[str, np.ndarray]) -> None:
        self._target, self.block, self.values = target, block, values
        self.arrays = Arrays(*(target.upload(values[name]).copy() for name in Arrays._fields))

    @property
    def log_determinant(self) -> float:
        """``ln det A``."""
        return float(np.log(self.values["scale"]).sum() + self.values["log_determinant"][0])

    def position(self, z: AnyArray) -> AnyArray:
        return self.arrays.position(self.block, z)

    def whitened(self, y: AnyArray) -> AnyArray:
        """Undo `position`."""
        centre, scale, _, basis = self.arrays
        own = self.block.project(z := (y - centre) / scale, basis)
        change = total(self._target.upload(self.values["inverse"]) * own, (1,)) - own
        return z + self.block.embed(change, basis)

    def refine(self, mean: np.ndarray, widths: np.ndarray, covariance: np.ndarray) -> None:
        """Whiten further, given where `z` lies: its `widths`, and the `covariance` of its head.

        The arrays on the device are overwritten, so that bound programs follow.
        """
        block, values, widths = self.block, self.values, widths.copy()
        values["centre"] = download(self.position(self._target.upload(mean)))
        first = len(values["dense"]) - block.head
        own = np.append(widths[block.chosen[:first]], np.ones(block.head))
        widths[block.chosen] = widths[block.spanned] = 1
        dense, inverse = values["dense"] * own, values["inverse"] / own[:, None]
        root = cholesky(covariance)
        dense[:, first:] = np.einsum("ij,jk->ik", dense[:, first:], root)
        inverse[first:] = np.einsum("ij,jk->ik", inverse_of_lower(root), inverse[first:])
        gained = np.log(own).sum() + np.log(root.diagonal()).sum()
        values.update(scale=values["scale"] * widths, dense=dense, inverse=inverse)
        values["log_determinant"] = values["log_determinant"] + gained
        for name, array in zip(Arrays._fields, self.arrays):
            array[...] = self._target.upload(values[name])


def cholesky(matrix: np.ndarray, rounding: float = 1e-14) -> np.ndarray:
    """The lower factor. A direction that is lost in `rounding` is taken to be independent."""
    lower = np.zeros_like(matrix)
    for k in range(len(matrix)):
        column = matrix[k:, k] - np.einsum("ij,j->i", lower[k:, :k], lower[k, :k])
        if column[0] > (least := rounding * matrix[k, k]):
            lower[k:, k] = column / np.sqrt(column[0])
        else:
            lower[k, k] = np.sqrt(least)
    return lower


def inverse_of_lower(lower: np.ndarray) -> np.ndarray:
    inverse = np.eye(len(lower))
    for k in range(len(lower)):
        inverse[k, :k] = -np.einsum("i,ij->j", lower[k, :k], inverse[:k, :k])
        inverse[k] /= lower[k, k]
    return inverse
