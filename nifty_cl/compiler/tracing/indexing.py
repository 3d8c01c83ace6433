"""Reading and writing by an index, which may itself depend on the input."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...arrays.indexing import with_length
from ...backends.protocol import Shape
from ..graph import Node, Value, c_strides
from ..primitives.gather import GATHER, SCATTER
from ..primitives.layout import each_part, reshape
from ..primitives.operands import BOOL
from ..primitives.positions import ADD_AT, SEARCH, TAKE
from .array import ArrayLike, Lens, Traced, full_name, implements
from .basics import (
    INTEGER,
    converted,
    fixed,
    held,
    inexact,
    lift,
    lifted,
    mapped,
    node_of,
    spread,
    traced_in,
    varies,
)
from .creation import stand_in
from .cuts import cut, cut_axis, replaced
from .remedies import ZEROS_LIKE
from .shapes import along
from .state import LARGEST_SINGLE_INTEGER

Index = tuple[Any, ...]


def _is_basic(part: object) -> bool:
    is_number = isinstance(part, int | np.integer) and not isinstance(part, bool)
    return is_number or isinstance(part, slice) or part is None or part is ...


def _prepared(index: object) -> Index:
    """The parts of an index. Those that are not basic are ndarrays, unless they vary."""

    def prepared(part: Any) -> Any:
        if isinstance(part, slice):
            ends = (part.start, part.stop, part.step)
            return slice(*(fixed(own, "an end of a slice") for own in ends))
        if _is_basic(part) or varies(part):
            return part if _is_basic(part) else lifted(part)[0]
        array = np.asarray(fixed(part, "an index"))
        return array if array.size or array.dtype == BOOL else array.astype(int)

    return tuple(map(prepared, index if isinstance(index, tuple) else (index,)))


def _axes_taken(part: Any) -> int:
    if part is None or part is ...:
        return 0
    return part.ndim if getattr(part, "dtype", None) == BOOL else 1


def _without_ellipsis(index: Index, ndim: int) -> Index:
    gap = next((k for k, part in enumerate(index) if part is ...), len(index))
    return (*index[:gap], *[slice(None)] * (ndim - sum(map(_axes_taken, index))), *index[gap + 1 :])


def _box(x: Traced, index: Index) -> list[range]:
    cuts = (part for part in _without_ellipsis(index, x.ndim) if part is not None)
    picked = (range(length)[part] for length, part in zip(x.shape, cuts))
    return [own if isinstance(own, range) else range(own, own + 1) for own in picked]


def _numbers(x: Traced) -> np.ndarray:
    return np.arange(x.size).reshape(x.shape)


def gathered(x: Traced, positions: np.ndarray, axis: int) -> Traced:
    """`numpy.take` for fixed positions that are not negative."""
    flat, shape = positions.ravel(), (*x.shape[:axis], *positions.shape, *x.shape[axis + 1 :])
    if 0 in shape:
        return np.zeros_like(x, shape=shape)
    steps = np.diff(flat)
    if not steps.any():
        single = mapped(x, lambda n: cut_axis(x.graph, n, axis, range(flat[0], flat[0] + 1)))
        picked = spread(single, with_length(x.shape, axis, flat.size))
    elif abs(step := int(steps[0])) == 1 and (steps == step).all():
        kept = range(flat[0], flat[-1] + step, step)
        picked = mapped(x, lambda node: cut_axis(x.graph, node, axis, kept))
    else:
        table = x.tracing.table(flat, x.shape[axis])
        picked = mapped(x, lambda node: GATHER.along(x.graph, node, table, axis))
    return mapped(picked, lambda node: reshape(x.graph, node, shape))


def scattered(terms: Traced, positions: ArrayLike, size: int) -> Traced:
    """A vector of sums of `terms` by position. A varying one that is NaN spoils them all."""
    terms, graph = terms.reshape(-1), terms.graph
    if not terms.size:
        return np.zeros_like(terms, shape=size)
    if not isinstance(positions, Traced):
        table = terms.tracing.table(positions, size)
        return mapped(terms, lambda node: SCATTER.along(graph, node, table, 0))
    terms.tracing.fits_single &= size <= LARGEST_SINGLE_INTEGER
    is_valid, at = _checked(positions.reshape(-1))
    sums = mapped(terms, lambda node: graph.add(ADD_AT, (node, at), size))
    return np.where(is_valid.all(), sums, math.nan)


def _checked(positions: Traced) -> tuple[Traced, Node]:
    is_valid = ~np.isnan(positions)
    return is_valid, node_of(held(np.where(is_valid, positions, 0.0)))


def looked_up(vector: Traced, positions: Traced) -> Traced:
    """``vector[positions]`` for varying positions, which must lie inside it."""
    vector.tracing.fits_single &= vector.size <= LARGEST_SINGLE_INTEGER
    at = node_of(held(inexact(positions)))
    return mapped(vector, lambda node: vector.graph.add(TAKE, (node, at)))


def _positions(x: Traced, index: Index) -> ArrayLike:
    """The numbers of the entries that an index picks. A varying one that is outside gives NaN."""
    varying = [part for part in index if isinstance(part, Traced)]
    if any(part.dtype == BOOL for part in varying):
        what = "an index by a mask that depends on the input, whose shape would depend on values"
        raise x.tracing.refusal(what, "Use np.where(mask, a, b)")
    plain = tuple(stand_in(part) for part in index)
    positions = np.asarray(_numbers(x)[plain])
    if not varying:
        return positions
    # NumPy puts the axes of index arrays in their place if they are neighbours, and else first.
    marks = [k for k, part in enumerate(index) if hasattr(part, "dtype") or type(part) is int]
    whole = _without_ellipsis(index, x.ndim)
    after = [part for part in whole if part is None or isinstance(part, slice)]
    if marks[-1] - marks[0] < len(marks):
        after = after[next(k for k, part in enumerate(whole) if part is index[marks[0]]) :]
    axis = 0
    for part in whole:
        if isinstance(part, Traced):
            length, own = x.shape[axis], inexact(part).reshape(part.shape + (1,) * len(after))
            own = np.where(own < 0, own + length, own)
            own = np.where((own >= 0) & (own < length), own, math.nan)
            positions = positions + own * c_strides(x.shape)[axis]
        axis += _axes_taken(part)
    return positions


def _put_in_box(x: Traced, old: Value, index: Index, new: Value) -> Value:
    box, graph = _box(x, index), x.graph
    shape = tuple(map(len, box))
    if 0 in shape:
        return old
    if all(len(own) == 1 or own.step == 1 for own in box):
        box = [range(own[0], own[-1] + 1) for own in box]
        return each_part(lambda a, b: replaced(graph, a, box, reshape(graph, b, shape)), old, new)
    arrays = (Traced(x.tracing, value, x.dtype) for value in (old, new))
    return _put(np.asarray(_numbers(x)[index]), *arrays).value


def _put(positions: ArrayLike, old: Traced, new: Traced) -> Traced:
    """`old` with `new` at `positions`, of which the last counts if they repeat."""
    if isinstance(positions, Traced):
        if positions.size > 1:
            what = "a write at several positions that depend on the input"
            raise old.tracing.refusal(what, "Use np.add.at")
        spoilt = np.where(np.isnan(position := positions.reshape(())), math.nan, old)
        return converted(np.where(_numbers(old) == position, new.reshape(()), spoilt), old.dtype)
    places, from_end = np.unique(positions.ravel()[::-1], return_index=True)
    last = np.sort(positions.size - 1 - from_end)
    entries = gathered(inexact(new).reshape(-1), last, 0)
    entries = scattered(entries, positions.ravel()[last], old.size).reshape(old.shape)
    is_written = np.zeros(old.size, bool)
    is_written[places] = True
    return converted(np.where(is_written.reshape(old.shape), entries, old), old.dtype)


@implements(operator.getitem, view=True)
def _getitem(x: Traced, index: object) -> Traced:
    parts = _prepared(index)
    if all(map(_is_basic, parts)):
        return _sliced(x, parts)
    if x.dtype == BOOL:
        return converted(inexact(x)[parts], BOOL)
    whole = _without_ellipsis(parts, x.ndim)
    used = [k for k, own in enumerate(whole) if not (isinstance(own, slice) and own == slice(None))]
    if len(used) == 1 and len(whole) == x.ndim and isinstance(whole[used[0]], np.ndarray):
        return gathered(x, np.arange(x.shape[used[0]])[whole[used[0]]], used[0])
    if not isinstance(positions := _positions(x, parts), Traced):
        return gathered(x.reshape(-1), positions, 0)
    is_valid, at = _checked(positions)
    found = np.where(is_valid, looked_up(x.reshape(-1), Traced(x.tracing, at)), math.nan)
    return Traced(x.tracing, found.value, x.dtype)


def _sliced(x: Traced, index: Index) -> Traced:
    result, graph = stand_in(x)[index], x.graph
    box = _box(x, index)

    def get(value: Value) -> Value:
        return each_part(lambda node: reshape(graph, cut(graph, node, box), result.shape), value)

    if isinstance(result, np.generic):
        return Traced(x.tracing, get(x.value), x.dtype)
    long = next((axis for axis, own in enumerate(box) if len(own) > 1), x.ndim)
    has_no_gaps = all(own.step == 1 for own in box[long : long + 1]) and all(
        own == range(length) for own, length in zip(box[long + 1 :], x.shape[long + 1 :])
    )
    lens = Lens(get, lambda old, new: _put_in_box(x, old, index, new))
    return x.viewed(lens, x.is_ordered and has_no_gaps)


def _fitted(x: Traced, values: ArrayLike, shape: Shape) -> Traced:
    """`values` as they are written into the part of `x` that has `shape`."""
    new = converted(lift(x.tracing, values), x.dtype)
    while new.ndim > len(shape) and new.shape[0] == 1:
        new = new[0]
    return spread(new, shape)


@implements(operator.setitem)
def _setitem(x: Traced, index: object, values: ArrayLike) -> None:
    parts = _prepared(index)
    if all(map(_is_basic, parts)):
        new = _fitted(x, values, np.shape(stand_in(x)[parts]))
        x.write(_put_in_box(x, x.value, parts, new.value))
    elif len(parts) == 1 and parts[0].dtype == BOOL and _is_repeated(x, parts[0], values):
        mask = parts[0].reshape(parts[0].shape + (1,) * (x.ndim - parts[0].ndim))
        x.write(np.where(mask, _fitted(x, values, x.shape[parts[0].ndim :]), x).value)
    else:
        positions = _positions(x, parts)
        x.write(_put(positions, x, _fitted(x, values, positions.shape)).value)


def _is_repeated(x: Traced, mask: ArrayLike, values: ArrayLike) -> bool:
    """Whether all places of a mask get the same values, so that their number does not matter."""
    fits = mask.shape == x.shape[: mask.ndim]
    return fits and lift(x.tracing, values).ndim <= x.ndim - mask.ndim


@implements("ufunc.at")
def _at(ufunc: np.ufunc, a: ArrayLike, indices: object, b: ArrayLike = None) -> None:
    name, tracing = (
        f"{full_name(ufunc)}.at",
        lifted(a, b)[0].tracing if b is not None else a.tracing,
    )
    if not isinstance(a, Traced):
        raise tracing.refusal(f"{name} into an ndarray", ZEROS_LIKE)
    if ufunc not in (np.add, np.subtract):
        raise tracing.refusal(name, "Use np.add.at or np.subtract.at")
    positions = _positions(a, _prepared(indices))
    sums = scattered(inexact(_fitted(a, b, positions.shape)), positions, a.size)
    a[...] = ufunc(a, sums.reshape(a.shape))


@implements(np.bincount)
def _bincount(x: ArrayLike, weights: ArrayLike = None, minlength: int = 0) -> Traced:
    if varies(x):
        what = "numpy.bincount of bins that depend on the input, whose shape depends on values"
        raise x.tracing.refusal(what, "Use np.add.at")
    bins = np.asarray(fixed(x, "bins"))
    size, terms = len(np.bincount(bins, None, minlength)), 1 if weights is None else weights
    return scattered(inexact(spread(lifted(terms, x)[0], bins.shape)), bins, size)


@implements(np.histogram)
def _histogram(
    a: ArrayLike, bins: ArrayLike = 10, range: ArrayLike = None, *, weights: ArrayLike = None
) -> tuple[Traced, np.ndarray]:
    what = "a sample or bin of numpy.histogram"
    samples, anchor = np.ravel(fixed(a, what)), traced_in([a, bins, weights])
    edges = np.histogram_bin_edges(samples, fixed(bins, what), range)
    inside = (samples >= edges[0]) & (samples <= edges[-1])
    terms = spread(lifted(1 if weights is None else weights, anchor)[0], np.shape(a)).ravel()
    cells = np.searchsorted(edges[1:-1], samples[inside], "right")
    return scattered(inexact(terms[inside]), cells, len(edges) - 1), edges


@implements(np.take)
def _take(a: Traced, indices: ArrayLike, axis: int | None = None, *, mode: str = "raise") -> Traced:
    a, axis = (a.reshape(-1), 0) if axis is None else (a, axis)
    if mode != "raise":
        length = a.shape[axis]
        indices = {"wrap": np.mod, "clip": lambda i, n: np.clip(i, 0, n - 1)}[mode](indices, length)
    return along(a, axis, indices if varies(indices) else np.asarray(fixed(indices, ""), int))


@implements(np.take_along_axis)
def _take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Traced:
    arr = lifted(arr, indices)[0]
    arr, axis = (
        (arr.reshape(-1), 0) if axis is None else (arr, normalize_axis_index(axis, arr.ndim))
    )
    grid = np.ix_(*map(range, arr.shape))
    return arr[(*grid[:axis], indices, *grid[axis + 1 :])]


@implements(np.compress)
def _compress(condition: Sequence[bool], a: Traced, axis: int | None = None) -> Traced:
    return _take(a, np.flatnonzero(fixed(condition, "a condition of numpy.compress")), axis)


@implements(np.searchsorted)
def _searchsorted(a: ArrayLike, v: ArrayLike, side: str = "left") -> Traced:
    a, v = (converted(x, float) for x in lifted(a, v))
    np.searchsorted(stand_in(a), 0, side)
    a.tracing.fits_single &= a.size <= LARGEST_SINGLE_INTEGER
    return Traced(a.tracing, a.graph.add(SEARCH, (node_of(a), node_of(v)), side), INTEGER)


@implements(np.digitize)
def _digitize(x: Traced, bins: ArrayLike, right: bool = False) -> Traced:
    edges, side = np.asarray(fixed(bins, "a bin of numpy.digitize")), "left" if right else "right"
    if edges[0] > edges[-1]:
        return len(edges) - _searchsorted(edges[::-1], x, side)
    return _searchsorted(edges, x, side)


@implements(np.copyto)
def _copyto(dst: ArrayLike, src: ArrayLike, *, where: ArrayLike = True) -> None:
    if not isinstance(dst, Traced):
        raise lifted(src, where)[0].tracing.refusal("numpy.copyto into an ndarray", ZEROS_LIKE)
    dst[...] = src if where is True else np.where(where, src, dst)


implements(np.put)(lambda a, ind, v: _setitem(a.flat, ind, v))


@implements(np.fill_diagonal)
def _fill_diagonal(a: Traced, val: ArrayLike) -> None:
    a[(np.arange(min(a.shape)),) * a.ndim] = val
