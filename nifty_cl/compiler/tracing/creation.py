"""New arrays, copies and conversions, and questions about shapes and dtypes."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...backends.protocol import Shape
from .array import ArrayLike, Traced, implements
from .basics import converted, inexact, is_complex, lift, lifted, nominal, spread


def stand_in(x: ArrayLike) -> Any:
    """For a traced array, an ndarray of its shape and dtype that takes no memory."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, Traced) else x


def _ask(function: Callable[..., object], *args: object, **kwargs: object) -> object:
    return function(*map(stand_in, args), **kwargs)


for _function in (np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj):
    implements(_function)(functools.partial(_ask, _function))
for _function in (np.can_cast, np.diag_indices_from, np.tril_indices_from, np.triu_indices_from):
    implements(_function)(functools.partial(_ask, _function))


def _new(x: Traced, is_ordered: bool) -> Traced:
    array = Traced(x.tracing, x.value, x.dtype)
    array.is_number, array.is_ordered = False, array.is_ordered or is_ordered
    return array


@implements(np.full_like, view=True)
def _full_like(
    a: Traced,
    fill_value: ArrayLike,
    dtype: object = None,
    order: str = "K",
    subok: bool = True,
    shape: Shape | int | None = None,
    *,
    device: None = None,
) -> Traced:
    entries = converted(lift(a.tracing, fill_value), a.dtype if dtype is None else dtype)
    filled = spread(entries, a.shape if shape is None else np.broadcast_shapes(shape))
    return _new(filled, order == "C" or (order != "F" and a.is_ordered))


def _filled_like(number: int) -> Callable[..., Traced]:
    def rule(a: Traced, dtype: object = None, *args: Any, **kwargs: Any) -> Traced:
        entry = np.array(number, a.dtype if dtype is None else dtype)
        return _full_like(a, entry, dtype, *args, **kwargs)

    return rule


implements(np.zeros_like, np.empty_like, view=True)(_filled_like(0))
implements(np.ones_like, view=True)(_filled_like(1))


@implements(np.copy, view=True)
def _copy(a: Traced, order: str = "K", subok: bool = False) -> Traced:
    copy = _new(a, order == "C" or (order != "F" and a.is_ordered))
    copy.is_number = a.is_number
    return copy


@implements(np.astype, view=True)
def _astype(x: Traced, dtype: object, *, copy: bool = True) -> Traced:
    if is_complex(x) and nominal(dtype).kind in "if":
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=4)
        x = x.real.copy()
    result = converted(x, dtype)
    return result if not copy and np.dtype(dtype) == x.dtype else _copy(result)


def _made_like(function: Callable[..., np.ndarray], like: Traced, *args: Any, **kw: Any) -> Traced:
    array = lift(like.tracing, function(*args, **kw))
    return _new(array, array.is_ordered)


def _array_like(copies: bool) -> Callable[..., Traced]:
    def rule(like: Traced, a: ArrayLike, dtype: object = None) -> Traced:
        array = lift(like.tracing, a)
        array = array if dtype is None else converted(array, dtype)
        return _new(array, array.is_ordered) if copies or array is not a else array

    return rule


for _function in (np.zeros, np.ones, np.arange, np.eye, np.identity):
    implements(("like=", _function), view=True)(functools.partial(_made_like, _function))
implements(("like=", np.empty), view=True)(functools.partial(_made_like, np.zeros))
implements(("like=", np.array), view=True)(_array_like(True))
implements(("like=", np.asarray), ("like=", np.asanyarray), view=True)(_array_like(False))


@implements(("like=", np.full), view=True)
def _full(
    like: Traced, shape: Shape, fill_value: ArrayLike, dtype: object = None, **options: Any
) -> Traced:
    options.setdefault("order", "C")
    return _full_like(lift(like.tracing, fill_value), fill_value, dtype, shape=shape, **options)


@implements(np.linspace)
def _linspace(start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: bool = True) -> Traced:
    start, stop = map(inexact, np.broadcast_arrays(*lifted(start, stop)))
    shares = np.linspace(0, 1, num, endpoint).reshape(-1, *[1] * start.ndim)
    return np.where(shares == 1, stop, start + shares * (stop - start))


@implements(np.meshgrid)
def _meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> Sequence[Traced]:
    shapes = np.meshgrid(*(np.empty(np.size(x)) for x in xi), sparse=True, indexing=indexing)
    lines = [x.reshape(own.shape) for x, own in zip(lifted(*xi), shapes)]
    return tuple(
        x.copy() if copy else x for x in (lines if sparse else np.broadcast_arrays(*lines))
    )
