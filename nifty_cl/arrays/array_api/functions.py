"""The standard's functions that CuPy or NumPy 2.0 lacks, or spells in another way."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ..any_array import AnyArray

__all__ = [
    "argsort",
    "clip",
    "count_nonzero",
    "cumulative_prod",
    "cumulative_sum",
    "expand_dims",
    "finfo",
    "iinfo",
    "reshape",
    "sort",
    "std",
    "take_along_axis",
    "unstack",
    "var",
    "vecdot",
]

Axes = int | tuple[int, ...] | None


def _dtype(value: Any) -> np.dtype:
    return np.dtype(value if isinstance(value, type) else getattr(value, "dtype", value))


def finfo(type: Any, /) -> np.finfo:
    return np.finfo(_dtype(type))


def iinfo(type: Any, /) -> np.iinfo:
    return np.iinfo(_dtype(type))


def argsort(
    x: "AnyArray", /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> "AnyArray":
    if not descending:
        return np.argsort(x, axis, kind="stable")
    # Reversed before and after, equal values keep their order.
    return x.shape[axis] - 1 - np.flip(argsort(np.flip(x, axis), axis=axis), axis)


def sort(
    x: "AnyArray", /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> "AnyArray":
    if descending:
        return np.flip(sort(np.flip(x, axis), axis=axis), axis)
    return np.sort(x, axis, kind="stable")


def clip(x: "AnyArray", /, min: Any = None, max: Any = None) -> "AnyArray":
    clipped = x.copy() if min is None and max is None else np.clip(x, min, max)
    return clipped.astype(x.dtype, copy=False)


def count_nonzero(x: "AnyArray", /, *, axis: Axes = None, keepdims: bool = False) -> "AnyArray":
    return np.sum(x != 0, axis, keepdims=keepdims)


def _cumulative(function: Callable[..., Any], identity: int) -> Callable[..., Any]:
    def cumulative(
        x: "AnyArray",
        /,
        *,
        axis: int | None = None,
        dtype: Any = None,
        include_initial: bool = False,
    ) -> "AnyArray":
        if axis is None and x.ndim > 1:
            raise ValueError(f"axis must be given for more than one dimension, got shape {x.shape}")
        result = function(x, axis or 0, dtype)
        if not include_initial:
            return result
        shape = list(result.shape)
        shape[axis or 0] = 1
        return np.concatenate([np.full_like(result, identity, shape=shape), result], axis or 0)

    return cumulative


cumulative_sum, cumulative_prod = _cumulative(np.cumsum, 0), _cumulative(np.cumprod, 1)


def expand_dims(x: "AnyArray", /, axis: int | tuple[int, ...] = 0) -> "AnyArray":
    return np.expand_dims(x, axis)


def reshape(x: "AnyArray", /, shape: tuple[int, ...], *, copy: bool | None = None) -> "AnyArray":
    result = np.reshape(x.copy() if copy else x, shape)
    if copy is False and x.size and not x.backend.may_share_memory(result.val, x.val):
        raise ValueError(f"copy=False, but strides {x.strides} need a copy for the shape {shape}")
    return result


def take_along_axis(x: "AnyArray", indices: "AnyArray", /, *, axis: int = -1) -> "AnyArray":
    return np.take_along_axis(x, indices, axis)


def unstack(x: "AnyArray", /, *, axis: int = 0) -> tuple["AnyArray", ...]:
    return tuple(np.moveaxis(x, axis, 0))


def var(
    x: "AnyArray", /, *, axis: Axes = None, correction: float = 0, keepdims: bool = False
) -> "AnyArray":
    return np.var(x, axis, ddof=correction, keepdims=keepdims)


def std(
    x: "AnyArray", /, *, axis: Axes = None, correction: float = 0, keepdims: bool = False
) -> "AnyArray":
    return np.std(x, axis, ddof=correction, keepdims=keepdims)


def vecdot(x1: "AnyArray", x2: "AnyArray", /, *, axis: int = -1) -> "AnyArray":
    if x1.shape[axis] != x2.shape[axis]:
        raise ValueError(f"axis {axis} must have one length, got shapes {x1.shape} and {x2.shape}")
    products = np.moveaxis(x1.conj(), axis, -1) * np.moveaxis(x2, axis, -1)
    return np.sum(products, -1, products.dtype)
