"""The standard's linear algebra that CuPy lacks, or spells in another way."""

from collections import namedtuple
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import tensordot

from .functions import Axes, count_nonzero, vecdot

if TYPE_CHECKING:
    from ..any_array import AnyArray

__all__ = [
    "cholesky",
    "diagonal",
    "eigh",
    "matrix_norm",
    "matrix_rank",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


def _with_names(function: Callable[..., Any], names: str) -> Callable[..., tuple[Any, ...]]:
    result = namedtuple("result", names)  # type: ignore[misc]
    return lambda x, /, **options: result._make(map(type(x), function(x, **options)))


eigh = _with_names(np.linalg.eigh, "eigenvalues eigenvectors")
qr = _with_names(np.linalg.qr, "Q R")
slogdet = _with_names(np.linalg.slogdet, "sign logabsdet")
svd = _with_names(np.linalg.svd, "U S Vh")


def cholesky(x: "AnyArray", /, *, upper: bool = False) -> "AnyArray":
    lower = np.linalg.cholesky(x)
    return lower.mT.conj() if upper else lower


def diagonal(x: "AnyArray", /, *, offset: int = 0) -> "AnyArray":
    return np.diagonal(x, offset, -2, -1)


def trace(x: "AnyArray", /, *, offset: int = 0, dtype: Any = None) -> "AnyArray":
    return np.sum(diagonal(x, offset=offset), -1, dtype)


def outer(x1: "AnyArray", x2: "AnyArray", /) -> "AnyArray":
    if not x1.ndim == x2.ndim == 1:
        raise ValueError(f"x1 and x2 must be vectors, got shapes {x1.shape} and {x2.shape}")
    return x1[:, None] * x2


def svdvals(x: "AnyArray", /) -> "AnyArray":
    return np.linalg.svd(x, compute_uv=False)


def _significant(values: "AnyArray", x: "AnyArray", rtol: Any) -> "AnyArray":
    """Which of the singular values of `x` count."""
    if rtol is None:
        rtol = max(x.shape[-2:]) * np.finfo(x.dtype).eps
    return values > values[..., :1] * (rtol[..., None] if np.ndim(rtol) else rtol)


def matrix_rank(x: "AnyArray", /, *, rtol: Any = None) -> "AnyArray":
    return count_nonzero(_significant(svdvals(x), x, rtol), axis=-1)


def pinv(x: "AnyArray", /, *, rtol: Any = None) -> "AnyArray":
    left, values, right = svd(x, full_matrices=False)
    kept = np.where(_significant(values, x, rtol), values, np.inf)
    return (right.mT.conj() / kept[..., None, :]) @ left.mT.conj()


def matrix_norm(
    x: "AnyArray", /, *, keepdims: bool = False, ord: float | str = "fro"
) -> "AnyArray":
    return np.linalg.norm(x, ord, (-2, -1), keepdims)


def vector_norm(
    x: "AnyArray", /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> "AnyArray":
    axes = np.lib.array_utils.normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    moved = np.moveaxis(x, axes, tuple(range(len(axes))))
    norms = np.linalg.norm(moved.reshape(-1, *moved.shape[len(axes) :]), ord, 0)
    return np.expand_dims(type(x)(norms), axes) if keepdims else norms
