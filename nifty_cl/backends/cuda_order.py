"""Functions that compare values, for which CuPy's treat NaN otherwise than NumPy's.

Each takes the module `cupy` first. They rely on its sort, which puts NaN last.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from . import cupy_api
from .protocol import Raw, Shape

Axes = int | tuple[int, ...] | None


def _sorted(cupy: Any, a: Raw, axis: Axes, keepdims: bool) -> tuple[Raw, Shape]:
    """A copy with the reduced axes merged, sorted and first; and the shape of a reduction."""
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    kept = [k for k in range(a.ndim) if k not in axes]
    shape = tuple(a.shape[k] for k in kept)
    rows = a.transpose(*kept, *axes).copy()
    rows = rows.reshape(*shape, math.prod(a.shape[k] for k in axes))
    if rows.size:
        rows.sort()
    if keepdims:
        shape = tuple(1 if k in axes else length for k, length in enumerate(a.shape))
    return cupy.moveaxis(rows, -1, 0), shape


def _delivered(cupy: Any, result: Raw, out: Raw) -> Raw:
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError(f"out must have the shape {result.shape}, got {out.shape}")
    cupy.copyto(out, result)
    return out


def _nan_if_last(cupy: Any, result: Raw, ordered: Raw) -> Raw:
    last = ordered[-1]
    return cupy.where(cupy.isnan(last), last, result) if last.dtype.kind in "fc" else result


def median(cupy: Any, a: Raw, axis: Axes = None, out: Raw = None, keepdims: bool = False) -> Raw:
    ordered, shape = _sorted(cupy, a, axis, keepdims)
    if not (count := len(ordered)):
        dtype = a.dtype if a.dtype.kind in "fc" else float
        return _delivered(cupy, cupy.full(shape, np.nan, dtype), out)
    middle = ordered[(count - 1) // 2 : count // 2 + 1].mean(axis=0)
    return _delivered(cupy, _nan_if_last(cupy, middle, ordered).reshape(shape), out)


def nanmedian(cupy: Any, a: Raw, axis: Axes = None, out: Raw = None, keepdims: bool = False) -> Raw:
    if a.dtype.kind not in "fc" or not a.size:
        return median(cupy, a, axis, out, keepdims)
    ordered, shape = _sorted(cupy, a, axis, keepdims)
    counts = (~cupy.isnan(ordered)).sum(axis=0, keepdims=True)
    middles = cupy.concatenate([cupy.maximum(counts - 1, 0) // 2, counts // 2])
    pairs = cupy.take_along_axis(ordered, middles, 0)
    result = cupy.where(counts[0] % 2, pairs[0], pairs.mean(axis=0))
    return _delivered(cupy, result.reshape(shape), out)


def quantile(
    cupy: Any,
    a: Raw,
    q: Any,
    axis: Axes = None,
    out: Raw = None,
    method: str = "linear",
    keepdims: bool = False,
) -> Raw:
    """`q` must be known to lie in [0, 1]."""
    cupy_api.check_quantile_method(method)
    on_device = isinstance(q, cupy.ndarray)
    # NumPy decides the dtype, and refuses what has no quantiles.
    like_q: Any = np.zeros(1, q.dtype) if on_device else q
    dtype = np.quantile(np.zeros(1, a.dtype), like_q, method=method).dtype
    ordered, shape = _sorted(cupy, a, axis, keepdims)
    if not len(ordered):
        raise IndexError(f"a quantile needs at least one value, got an array of shape {a.shape}")
    levels = q if on_device else cupy.full((), q)
    position = levels.reshape(-1) * (len(ordered) - 1)
    rounding = {"lower": cupy.floor, "higher": cupy.ceil, "nearest": cupy.rint}.get(method)
    if rounding or (method == "linear" and position.dtype.kind != "f"):
        result = ordered[(rounding(position) if rounding else position).astype(np.int64)]
    else:
        below = cupy.floor(position).astype(np.int64)
        share = position - below if method == "linear" else 0.5 * (position > below)
        share = share.astype(dtype).reshape(-1, *[1] * (ordered.ndim - 1))
        low, high = (ordered[cupy.minimum(k, len(ordered) - 1)] for k in (below, below + 1))
        gap = high - low
        result = cupy.where(share < 0.5, low + gap * share, high - gap * (1 - share))
    result = _nan_if_last(cupy, result, ordered).astype(dtype, copy=False)
    return _delivered(cupy, result.reshape(levels.shape + shape), out)


def percentile(cupy: Any, a: Raw, q: Any, **options: Any) -> Raw:
    return quantile(cupy, a, q / 100, **options)


def _check_kth(a: Raw, kth: Any, axis: int | None) -> None:
    length = a.size if axis is None else a.shape[normalize_axis_index(axis, a.ndim)]
    if a.size and not all(-length <= k < length for k in np.ravel(kth)):
        raise ValueError(f"kth must be a position on an axis of length {length}, got {kth}")


def partition(cupy: Any, a: Raw, kth: Any, axis: int | None = -1) -> Raw:
    _check_kth(a, kth, axis)
    return cupy.sort(a, axis)


def argpartition(cupy: Any, a: Raw, kth: Any, axis: int | None = -1) -> Raw:
    _check_kth(a, kth, axis)
    return cupy.argsort(a, axis)


def _without_nan(cupy: Any, a: Raw, filler: float, axis: int | None) -> Raw:
    if a.dtype.kind not in "fc":
        return a
    missing = cupy.isnan(a)
    if a.size and missing.all(axis=axis).any():  # No index could stand for the error.
        raise ValueError("a must have a number in each slice, got an All-NaN slice")
    return cupy.where(missing, a.dtype.type(filler), a)


def nanargmax(cupy: Any, a: Raw, axis: int | None = None, **options: Any) -> Raw:
    return cupy.argmax(_without_nan(cupy, a, -np.inf, axis), axis, **options)


def nanargmin(cupy: Any, a: Raw, axis: int | None = None, **options: Any) -> Raw:
    return cupy.argmin(_without_nan(cupy, a, np.inf, axis), axis, **options)


def clip(cupy: Any, a: Raw, a_min: Any, a_max: Any, **options: Any) -> Raw:
    """A bound of NaN gives NaN."""
    bounds = a_min, a_max
    if not any(b.dtype.kind == "f" if isinstance(b, cupy.ndarray) else b != b for b in bounds):
        return cupy.clip(a, a_min, a_max, **options)
    if a_max is None:
        return cupy.maximum(a, a_min, **options)
    return cupy.minimum(a if a_min is None else cupy.maximum(a, a_min), a_max, **options)


def histogram(cupy: Any, a: Raw, weights: Raw = None, **options: Any) -> tuple[Raw, Raw]:
    """NaN falls into no bin."""
    if a.dtype.kind != "f" or (weights is not None and weights.shape != a.shape):
        return cupy.histogram(a, weights=weights, **options)
    valid = cupy.where(cupy.isnan(a), 0, 1.0 if weights is None else weights)
    sums, edges = cupy.histogram(a, weights=valid, **options)
    counted = weights is None and not options.get("density")
    return sums.astype(np.int64) if counted else sums, edges
