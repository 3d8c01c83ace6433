"""NumPy's functions that join, repeat, roll or pad arrays."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...arrays.indexing import with_length
from ..primitives.layout import each_part
from .array import ArrayLike, Traced, implements
from .basics import Axes, axes_of, converted, fixed, in_common, lift, lifted, spread, traced_in
from .cuts import joined
from .shapes import along


@implements(np.concatenate)
def _concatenate(
    arrays: Sequence[ArrayLike], axis: int | None = 0, *, dtype: object = None
) -> Traced:
    pieces = [x if dtype is None else converted(x, dtype) for x in in_common(*arrays)]
    if axis is None:
        pieces, axis = [x.reshape(-1) for x in pieces], 0
    first, index = pieces[0], normalize_axis_index(axis, pieces[0].ndim)
    if len({(x.ndim, with_length(x.shape, index, 0)) for x in pieces}) > 1:
        shapes = [x.shape for x in pieces]
        raise ValueError(f"arrays must differ only along axis {axis}, got the shapes {shapes}")
    value = each_part(lambda *nodes: joined(first.graph, nodes, index), *(x.value for x in pieces))
    return Traced(first.tracing, value, first.dtype)


@implements(np.stack)
def _stack(arrays: Sequence[ArrayLike], axis: int = 0, *, dtype: object = None) -> Traced:
    return _concatenate([np.expand_dims(x, axis) for x in lifted(*arrays)], axis, dtype=dtype)


@implements(np.hstack)
def _hstack(tup: Sequence[ArrayLike], *, dtype: object = None) -> Traced:
    arrays = [*map(np.atleast_1d, lifted(*tup))]
    return _concatenate(arrays, int(arrays[0].ndim > 1), dtype=dtype)


@implements(np.vstack)
def _vstack(tup: Sequence[ArrayLike], *, dtype: object = None) -> Traced:
    return _concatenate([*map(np.atleast_2d, lifted(*tup))], dtype=dtype)


implements(np.dstack)(lambda tup: _concatenate([*map(np.atleast_3d, lifted(*tup))], 2))
implements(np.append)(lambda arr, values, axis=None: _concatenate([arr, values], axis))


@implements(np.column_stack)
def _column_stack(tup: Sequence[ArrayLike]) -> Traced:
    return _concatenate([x.reshape(-1, 1) if x.ndim < 2 else x for x in lifted(*tup)], 1)


@implements(np.block)
def _block(arrays: ArrayLike) -> Traced:
    def depth(item: ArrayLike) -> int:
        return 1 + depth(item[0]) if isinstance(item, list) else 0

    def rank(item: ArrayLike) -> int:
        return max(map(rank, item)) if isinstance(item, list) else np.ndim(item)

    def built(item: ArrayLike) -> Traced:
        if isinstance(item, list):
            return _concatenate([*map(built, item)], -depth(item))
        x = lifted(item, anchor)[0]
        return x.reshape((1,) * (ndim - x.ndim) + x.shape)

    ndim, anchor = max(depth(arrays), rank(arrays)), traced_in(arrays)
    return built(arrays)


@implements(np.insert)
def _insert(arr: ArrayLike, obj: ArrayLike, values: ArrayLike, axis: int | None = None) -> Traced:
    arr, values = lifted(arr, values)
    old = np.arange(arr.size).reshape(arr.shape)
    new = arr.size + np.arange(values.size).reshape(values.shape)
    numbers = np.insert(old, fixed(obj, "an index of numpy.insert"), new, axis)
    return _concatenate([arr, converted(values, arr.dtype)], None)[numbers]


@implements(np.tile)
def _tile(A: Traced, reps: int | Sequence[int]) -> Traced:
    counts = np.broadcast_shapes(reps)
    counts, shape = (1,) * (A.ndim - len(counts)) + counts, (1,) * (len(counts) - A.ndim) + A.shape
    single = A.reshape([own for length in shape for own in (1, length)])
    tiles = spread(single, tuple(own for pair in zip(counts, shape) for own in pair))
    return tiles.reshape([count * length for count, length in zip(counts, shape)])


@implements(np.repeat)
def _repeat(a: Traced, repeats: ArrayLike, axis: int | None = None) -> Traced:
    a, axis = (a.reshape(-1), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    if np.ndim(repeats := fixed(repeats, "a count of numpy.repeat")):
        return along(a, axis, np.repeat(np.arange(a.shape[axis]), repeats))
    single = np.expand_dims(a, axis + 1)
    copies = spread(single, with_length(single.shape, axis + 1, int(repeats)))
    return copies.reshape(with_length(a.shape, axis, a.shape[axis] * int(repeats)))


@implements(np.roll)
def _roll(a: Traced, shift: ArrayLike, axis: Axes = None) -> Traced:
    if axis is None:
        return _roll(a.reshape(-1), shift, 0).reshape(a.shape)
    for steps, own in np.broadcast(fixed(shift, "a shift of numpy.roll"), axis):
        if a.size and (edge := -int(steps) % a.shape[own]):
            a = _concatenate([along(a, own, slice(edge, None)), along(a, own, slice(edge))], own)
    return a


def _centred(sign: int, x: Traced, axes: Axes = None) -> Traced:
    axes = axes_of(x, axes)
    return _roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes) if axes else x


implements(np.fft.fftshift)(functools.partial(_centred, 1))
implements(np.fft.ifftshift)(functools.partial(_centred, -1))

_COPYING_MODES = ("edge", "wrap", "reflect", "symmetric")
_STATISTICS = {"mean": np.mean, "maximum": np.max, "minimum": np.min}


def _by_side(value: ArrayLike, ndim: int) -> ArrayLike:
    return np.broadcast_to(value if traced_in(value) is None else lifted(value)[0], (ndim, 2))


def _padded_by_copies(x: Traced, axis: int, widths: Sequence[int], mode: str, odd: bool) -> Traced:
    length = x.shape[axis]
    if odd and max(widths) >= length:
        what = "numpy.pad with reflect_type='odd' by the array's length or more"
        raise x.tracing.refusal(what, "Pad in several steps")
    sources = np.pad(np.arange(length), widths, mode)
    before, after = (
        along(x, axis, sources[: widths[0]]),
        along(x, axis, sources[widths[0] + length :]),
    )
    if odd:
        before, after = 2 * along(x, axis, [0]) - before, 2 * along(x, axis, [-1]) - after
    return _concatenate([before, x, after], axis)


@implements(np.pad)
def _pad(
    array: Traced,
    pad_width: ArrayLike,
    mode: str = "constant",
    *,
    constant_values: ArrayLike = 0,
    end_values: ArrayLike = 0,
    stat_length: ArrayLike = None,
    reflect_type: str = "even",
) -> Traced:
    if mode not in (modes := ("constant", "empty", "linear_ramp", *_COPYING_MODES, *_STATISTICS)):
        raise array.tracing.refusal(f"numpy.pad with mode={mode!r}", f"Use one of {modes}")
    if isinstance(pad_width, dict):
        named = {normalize_axis_index(axis, array.ndim): own for axis, own in pad_width.items()}
        pad_width = [np.broadcast_to(named.get(axis, 0), 2) for axis in range(array.ndim)]
    widths = _by_side(fixed(pad_width, "a width of numpy.pad"), array.ndim)
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ValueError(f"pad_width must hold whole numbers from 0, got {pad_width}")

    def margin(x: Traced, axis: int, side: int, width: int) -> Traced:
        if mode in _STATISTICS:
            count = _by_side(stat_length, x.ndim)[axis, side] or x.shape[axis]
            near = along(x, axis, slice(-count, None) if side else slice(count))
            entries = _STATISTICS[mode](near, axis, keepdims=True)
        elif mode == "linear_ramp":
            shares = np.linspace(0, 1, width, endpoint=False)[:: -1 if side else 1]
            end = _by_side(end_values, x.ndim)[axis, side]
            column = shares.reshape(-1, *[1] * (x.ndim - axis - 1))
            entries = end + column * (along(x, axis, [-side]) - end)
        else:
            entries = lift(x.tracing, _by_side(constant_values, x.ndim)[axis, side])
        return spread(converted(entries, x.dtype), with_length(x.shape, axis, width))

    for axis, own in enumerate(widths.tolist()):
        if mode in _COPYING_MODES:
            odd = reflect_type == "odd" and mode in ("reflect", "symmetric")
            array = _padded_by_copies(array, axis, own, mode, odd)
        else:
            before, after = (margin(array, axis, side, own[side]) for side in range(2))
            array = _concatenate([before, array, after], axis)
    return array
