"""NumPy's functions that give a view of an array in another shape or order."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from ...backends.protocol import Shape
from ..graph import Node, Value
from ..primitives.layout import RESHAPE, TRANSPOSE, each_part, reshape
from .array import ArrayLike, Lens, Traced, implements
from .basics import Axes, axes_of, lifted, spread
from .creation import stand_in


def _reversible(
    there: Callable[[Node], Node], back: Callable[[Node], Node], is_certain: bool = True
) -> Lens:
    return Lens(
        functools.partial(each_part, there), lambda _, new: each_part(back, new), is_certain
    )


def read_only(x: Traced, function: Callable[[Traced], Traced]) -> Traced:
    """``function(x)``, as a view that follows `x` but takes no writes."""

    def get(value: Value) -> Value:
        return function(Traced(x.tracing, value, x.dtype)).value

    return x.viewed(Lens(get, None))


def _reshaped(x: Traced, shape: Shape, is_view: bool = False) -> Traced:
    def to(own: Shape) -> Callable[[Node], Node]:
        return lambda n: reshape(x.graph, n.args[0] if n.op is RESHAPE else n, own)

    is_view |= [n for n in x.shape if n != 1] == [n for n in shape if n != 1]
    return x.viewed(_reversible(to(shape), to(x.shape), is_view or x.is_ordered), x.is_ordered)


@implements(np.reshape, view=True)
def _reshape(
    a: Traced, shape: Shape | int, order: str = "C", *, copy: bool | None = None
) -> Traced:
    if order not in ("C", "F") and not a.is_ordered:
        raise a.tracing.refusal(f"reshape or ravel with order={order!r}", "Use 'C' or 'F'")
    shape = stand_in(a).reshape(shape).shape
    result = _reshaped(a.T, shape[::-1]).T if order == "F" else _reshaped(a, shape)
    return result.copy() if copy else result


@implements(np.ravel, view=True)
def _ravel(a: Traced, order: str = "C") -> Traced:
    flat = _reshape(a, -1, order)
    is_view = a.is_ordered and order != "F"  # Unlike reshape, it copies a vector with gaps.
    return flat if is_view else flat.viewed(Lens(lambda value: value, None, False), True)


@implements("ndarray.flat", view=True)
def _flat(a: Traced) -> Traced:
    return _reshaped(a, (a.size,), is_view=True)


def _by_shape(function: Callable[..., np.ndarray], a: Traced, axis: Axes = None) -> Traced:
    return _reshaped(a, function(stand_in(a), axis).shape)


def _at_least(function: Callable[..., np.ndarray], *arys: ArrayLike) -> Traced | Sequence[Traced]:
    arrays = [_reshaped(x, function(stand_in(x)).shape) for x in lifted(*arys)]
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


for _function in (np.squeeze, np.expand_dims):
    implements(_function, view=True)(functools.partial(_by_shape, _function))
for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    implements(_function, view=True)(functools.partial(_at_least, _function))


def _transposed(function: Callable[..., np.ndarray], a: Traced, *args: Any, **kw: Any) -> Traced:
    """Let NumPy work out the new order of the axes, on an empty array whose lengths name them."""
    order = function(np.empty(range(a.ndim)), *args, **kw).shape
    if order == tuple(range(a.ndim)):
        return _reshaped(a, a.shape)

    def by(axes: Shape) -> Callable[[Node], Node]:
        return lambda node: a.graph.add(TRANSPOSE, [node], axes)

    return a.viewed(_reversible(by(order), by(tuple(np.argsort(order).tolist()))))


for _function in (np.transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose):
    implements(_function, view=True)(functools.partial(_transposed, _function))


@implements(np.flip, view=True)
def _flip(m: Traced, axis: Axes = None) -> Traced:
    axes = axes_of(m, axis)
    return m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]


implements(np.flipud, view=True)(lambda m: _flip(m, 0))
implements(np.fliplr, view=True)(lambda m: _flip(m, 1))


@implements(np.rot90, view=True)
def _rot90(m: Traced, k: int = 1, axes: Sequence[int] = (0, 1)) -> Traced:
    first, second = normalize_axis_tuple(axes, m.ndim)
    for _ in range(k % 4):
        m = np.swapaxes(_flip(m, second), first, second)
    return m[...]


@implements(np.broadcast_to, view=True)
def _broadcast_to(array: Traced, shape: Shape | int, subok: bool = False) -> Traced:
    return read_only(array, lambda x: spread(x, np.broadcast_shapes(shape)))


@implements(np.broadcast_arrays, view=True)
def _broadcast_arrays(*args: ArrayLike, subok: bool = False) -> Sequence[Traced]:
    shape = np.broadcast_shapes(*(x.shape for x in lifted(*args)))
    return tuple(x if x.shape == shape else _broadcast_to(x, shape) for x in lifted(*args))


def along(x: ArrayLike, axis: int, index: object) -> Traced:
    """`x`, indexed on one axis."""
    return x[(*[slice(None)] * normalize_axis_index(axis, np.ndim(x)), index)]


def _split(
    function: Callable[..., Any], ary: Traced, indices_or_sections: ArrayLike, axis: int = 0
) -> list[Traced]:
    pieces = function(np.arange(ary.shape[axis]), indices_or_sections)
    return [
        along(ary, axis, slice(own[0], own[-1] + 1) if own.size else slice(0)) for own in pieces
    ]


for _function in (np.split, np.array_split):
    implements(_function, view=True)(functools.partial(_split, _function))
implements(np.vsplit, view=True)(lambda ary, sections: np.split(ary, sections, 0))
implements(np.hsplit, view=True)(lambda ary, sections: np.split(ary, sections, int(ary.ndim > 1)))
implements(np.dsplit, view=True)(lambda ary, sections: np.split(ary, sections, 2))
if hasattr(np, "unstack"):
    implements(np.unstack, view=True)(lambda x, axis=0: tuple(np.moveaxis(x, axis, 0)))


def rearranged(function: Callable[..., np.ndarray], x: Traced, *args: Any, **kw: Any) -> Traced:
    """Any function that only picks entries or zeros, found out by applying it to their numbers."""
    numbers = function(np.arange(1, x.size + 1).reshape(x.shape), *args, **kw)
    picked = x.reshape(-1)[np.maximum(numbers - 1, 0)]
    return picked if numbers.all() else np.where(numbers > 0, picked, np.zeros((), x.dtype))


def _picked_view(function: Callable[..., np.ndarray], x: Traced, *args: Any, **kw: Any) -> Traced:
    return read_only(x, lambda own: rearranged(function, own, *args, **kw))


for _function in (np.diagonal, sliding_window_view):
    implements(_function, view=True)(functools.partial(_picked_view, _function))
for _function in (np.diagflat, np.delete, np.resize):
    implements(_function)(functools.partial(rearranged, _function))


@implements(np.diag, view=True)
def _diag(v: Traced, k: int = 0) -> Traced:
    return np.diagonal(v, k) if v.ndim == 2 else rearranged(np.diag, v, k)


def _triangle(function: Callable[..., np.ndarray], m: Traced, k: int = 0) -> Traced:
    return np.where(function(np.ones(m.shape[-2:], bool), k), m, np.zeros((), m.dtype))


for _function in (np.triu, np.tril):
    implements(_function)(functools.partial(_triangle, _function))
