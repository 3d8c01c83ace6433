"""Sums, products, extremes, moments and norms along axes."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..graph import Node
from ..primitives.cumsum import CUMSUM
from ..primitives.max import MAX
from ..primitives.operands import BOOL
from ..primitives.sum import SUM
from .array import ArrayLike, Traced, full_name, implements
from .basics import (
    INTEGER,
    Axes,
    axes_of,
    converted,
    fixed,
    held,
    inexact,
    is_complex,
    lifted,
    mapped,
    spread,
)
from .remedies import OTHER_FUNCTIONS
from .shapes import along

#: Takes an array and sorted axes. Its result may keep them with a length of one.
Reduction = Callable[[Traced, tuple[int, ...]], Traced]


def _summable(x: Traced) -> Traced:
    return converted(x, INTEGER) if x.dtype == BOOL else x


def _total(x: Traced, axes: tuple[int, ...]) -> Traced:
    return mapped(_summable(x), lambda node: x.graph.add(SUM, [node], axes))


def _largest(x: Traced, axes: tuple[int, ...]) -> Traced:
    if is_complex(x):
        raise x.tracing.refusal("the maximum or minimum of complex values", "Compare real ones")
    return converted(mapped(_summable(x), lambda node: x.graph.add(MAX, [node], axes)), x.dtype)


def _smallest(x: Traced, axes: tuple[int, ...]) -> Traced:
    return converted(-_largest(-_summable(x), axes), x.dtype)


def _by_halves(ufunc: np.ufunc, x: Traced, axes: tuple[int, ...]) -> Traced:
    """Unlike a quotient by each factor, this has the right derivative where a factor is zero."""
    for axis in axes:
        while (half := x.shape[axis] // 2) > 0:
            first, second, rest = np.split(x, [half, 2 * half], axis)
            x = np.concatenate([ufunc(first, second), rest], axis)
    return x


def _log_sum_exp(x: Traced, axes: tuple[int, ...]) -> Traced:
    peak = held(np.max(x, axes, keepdims=True))
    peak = np.where(np.isfinite(peak), peak, 0.0)
    return peak + np.log(np.sum(np.exp(x - peak), axes, keepdims=True))


#: For each ufunc: its reduction, and the value that has no effect on it.
_REDUCTIONS: dict[np.ufunc, tuple[Reduction, float]] = {
    np.add: (_total, 0),
    np.multiply: (lambda x, axes: _by_halves(np.multiply, _summable(x), axes), 1),
    np.maximum: (_largest, -math.inf),
    np.minimum: (_smallest, math.inf),
    np.logaddexp: (_log_sum_exp, -math.inf),
    np.hypot: (functools.partial(_by_halves, np.hypot), 0),
    np.logical_or: (lambda x, axes: _total(converted(x, BOOL), axes) > 0, False),
    np.logical_and: (lambda x, axes: _total(~converted(x, BOOL), axes) == 0, True),
}


@implements("ufunc.reduce")
def _reduce(
    ufunc: np.ufunc,
    a: ArrayLike,
    axis: Axes = 0,
    dtype: object = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = True,
) -> Traced:
    x = lifted(a, where)[0]
    if ufunc not in _REDUCTIONS:
        raise x.tracing.refusal(f"{full_name(ufunc)}.reduce", OTHER_FUNCTIONS)
    (reduction, neutral), axes = _REDUCTIONS[ufunc], axes_of(x, axis)
    x = x if dtype is None else converted(x, dtype)
    x = x if where is True else np.where(where, x, neutral)
    shape = [1 if k in axes else n for k, n in enumerate(x.shape) if keepdims or k not in axes]
    if not x.size:
        result = np.full_like(x, ufunc.reduce(np.zeros(0, x.dtype)), shape=shape)
    else:
        result = (reduction(x, axes) if axes else reduction(x[None], (0,))).reshape(shape)
    return result if initial is None else ufunc(result, initial)


def _reducing(ufunc: np.ufunc, skips_nan: bool = False) -> Callable[..., Traced]:
    def rule(
        a: ArrayLike,
        axis: Axes = None,
        dtype: None = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike = None,
        where: ArrayLike = True,
    ) -> Traced:
        where = ~np.isnan(a) & where if skips_nan else where
        result = _reduce(ufunc, a, axis, dtype, keepdims=keepdims, initial=initial, where=where)
        if skips_nan and ufunc.identity is None and initial is None:
            return np.where(np.any(where, axis, keepdims=keepdims), result, math.nan)
        return result

    return rule


for _ufunc, _functions, _without_nan in (
    (np.add, [np.sum], np.nansum),
    (np.multiply, [np.prod], np.nanprod),
    (np.maximum, [np.max, np.amax], np.nanmax),
    (np.minimum, [np.min, np.amin], np.nanmin),
):
    implements(*_functions)(_reducing(_ufunc))
    implements(_without_nan)(_reducing(_ufunc, skips_nan=True))
implements(np.any)(_reducing(np.logical_or))
implements(np.all)(_reducing(np.logical_and))
implements(np.count_nonzero)(lambda a, axis=None, **options: np.sum(a != 0, axis, **options))
implements(np.ptp)(lambda a, axis=None, **kw: np.max(a, axis, **kw) - np.min(a, axis, **kw))


def _count(a: Traced, axis: Axes, keepdims: bool, where: ArrayLike) -> ArrayLike:
    if where is True:
        return float(math.prod(a.shape[k] for k in axes_of(a, axis)))
    return np.sum(np.broadcast_to(where, a.shape), axis, keepdims=keepdims)


@implements(np.mean)
def _mean(
    a: Traced,
    axis: Axes = None,
    dtype: object = None,
    *,
    keepdims: bool = False,
    where: ArrayLike = True,
) -> Traced:
    return np.sum(a, axis, dtype, keepdims=keepdims, where=where) / _count(a, axis, keepdims, where)


def _squares(x: Traced) -> Traced:
    return x.real**2 + x.imag**2 if is_complex(x) else x**2


@implements(np.var)
def _var(
    a: Traced,
    axis: Axes = None,
    dtype: object = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: ArrayLike = True,
    correction: float = 0,
) -> Traced:
    squares = _squares(a - _mean(a, axis, dtype, keepdims=True, where=where))
    freedom = np.maximum(_count(a, axis, keepdims, where) - ddof - correction, 0)
    return np.sum(squares, axis, keepdims=keepdims, where=where) / freedom


@implements(np.std)
@functools.wraps(_var)
def _std(*args: ArrayLike, **kwargs: ArrayLike) -> Traced:
    return np.sqrt(_var(*args, **kwargs))


def _without_nans(rule: Callable[..., Traced]) -> Callable[..., Traced]:
    @functools.wraps(rule)
    def skipping(a: Traced, *args: object, where: ArrayLike = True, **kwargs: object) -> Traced:
        return rule(a, *args, where=~np.isnan(a) & where, **kwargs)

    return skipping


for _function, _rule in ((np.nanmean, _mean), (np.nanvar, _var), (np.nanstd, _std)):
    implements(_function)(_without_nans(_rule))


@implements(np.average)
def _average(
    a: ArrayLike, axis: Axes = None, weights: ArrayLike = None, *, keepdims: bool = False
) -> Traced:
    if weights is None:
        return _mean(a, axis, keepdims=keepdims)
    a, weights = lifted(a, weights)
    if weights.shape != a.shape:
        axes = [] if axis is None else np.atleast_1d(axis) % a.ndim
        if weights.shape != tuple(a.shape[k] for k in axes):
            raise ValueError(f"weights must fit axis={axis} of {a.shape}, got {weights.shape}")
        others = [k for k in range(a.ndim) if k not in axes]
        weights = spread(np.expand_dims(weights.transpose(np.argsort(axes)), others), a.shape)
    return np.sum(a * weights, axis, keepdims=keepdims) / np.sum(weights, axis, keepdims=keepdims)


def _first_of(extreme: Callable[..., Traced]) -> Callable[..., Traced]:
    def rule(a: Traced, axis: int | None = None, *, keepdims: bool = False) -> Traced:
        shape = [n if k in axes_of(a, axis) else 1 for k, n in enumerate(a.shape)]
        wins = (a == extreme(a, axis, keepdims=True)) | np.isnan(a)
        numbers = np.arange(math.prod(shape)).reshape(shape)
        return np.min(np.where(wins, numbers, numbers.size), axis, keepdims=keepdims)

    return rule


implements(np.argmax)(_first_of(np.max))
implements(np.argmin)(_first_of(np.min))


@implements("ufunc.accumulate")
def _accumulate(ufunc: np.ufunc, a: Traced, axis: int | None = 0, dtype: object = None) -> Traced:
    if ufunc not in _REDUCTIONS:
        raise a.tracing.refusal(f"{full_name(ufunc)}.accumulate", OTHER_FUNCTIONS)
    x, axis = (a.reshape(-1), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    x = x if dtype is None else converted(x, dtype)
    x, step = _summable(x) if ufunc in (np.add, np.multiply) else x, 1
    if ufunc is np.add:

        def running(node: Node) -> Node:
            return x.graph.add(CUMSUM, [node], axis)

        return mapped(x, running)
    while step < x.shape[axis]:
        done, later = np.split(x, [step], axis)
        x, step = np.concatenate([done, ufunc(along(x, axis, slice(-step)), later)], axis), 2 * step
    return x


implements(np.cumsum)(lambda a, axis=None, dtype=None: _accumulate(np.add, a, axis, dtype))
implements(np.cumprod)(lambda a, axis=None, dtype=None: _accumulate(np.multiply, a, axis, dtype))
implements(np.nancumsum)(lambda a, axis=None: np.cumsum(np.where(np.isnan(a), 0, a), axis))

if hasattr(np, "cumulative_sum"):

    @implements(np.cumulative_sum)
    def _cumulative_sum(
        x: Traced, axis: int | None = None, include_initial: bool = False
    ) -> Traced:
        sums = np.cumsum(x, axis)
        widths = [(int(include_initial and k in axes_of(sums, axis)), 0) for k in range(sums.ndim)]
        return np.pad(sums, widths)


@implements("ufunc.reduceat")
def _reduceat(ufunc: np.ufunc, a: Traced, indices: ArrayLike, axis: int = 0) -> Traced:
    starts = [*fixed(indices, "an index of reduceat")]
    spans = (slice(i, max(j, i + 1)) for i, j in zip(starts, [*starts[1:], a.shape[axis]]))
    return np.stack([ufunc.reduce(along(a, axis, span), axis) for span in spans], axis)


@implements(np.trace)
def _trace(a: Traced, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Traced:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1)


@implements(np.linalg.vector_norm)
def _vector_norm(x: Traced, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Traced:
    x = inexact(x)
    if abs(ord) == math.inf:
        return (np.max if ord > 0 else np.min)(abs(x), axis, keepdims=keepdims)
    terms = _squares(x) if ord == 2 else inexact(x != 0) if ord == 0 else abs(x) ** ord
    return np.sum(terms, axis, keepdims=keepdims) ** (1 / (ord or 1))


@implements(np.linalg.norm)
def _norm(
    x: Traced, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Traced:
    count = len(axes_of(x, axis))
    if ord is None or (ord == "fro" and count == 2):
        return _vector_norm(x, axis=axis, keepdims=keepdims)
    if count == 1 and not isinstance(ord, str):
        return _vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    if count != 2 or isinstance(ord, str) or abs(ord) not in (1, math.inf):
        what = f"numpy.linalg.norm with ord={ord!r} over {count} axes"
        raise x.tracing.refusal(what, "Use a norm of vectors, or ord='fro', ±1 or ±np.inf")
    both = (0, 1) if axis is None else tuple(np.atleast_1d(axis))
    sums = np.sum(abs(x), both[abs(ord) != 1], keepdims=True)
    return (np.max if ord > 0 else np.min)(sums, both, keepdims=keepdims)
