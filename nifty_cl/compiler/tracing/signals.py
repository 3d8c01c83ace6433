"""Differences, integrals, convolutions and interpolation of sampled values."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from ...arrays.indexing import with_length
from ..primitives.operands import BOOL
from .array import ArrayLike, Traced, implements
from .basics import Axes, fixed, inexact, lifted, spread, traced_in, varies
from .indexing import looked_up
from .shapes import along

_MOST_FUSED_TAPS = 16


def _array(value: ArrayLike) -> ArrayLike:
    """An ndarray if it is fixed, so that work on it is done now and in double precision."""
    return lifted(value)[0] if varies(value) else np.asarray(fixed(value, "an array"))


def _ends(x: ArrayLike, axis: int) -> tuple[ArrayLike, ArrayLike]:
    return along(x, axis, slice(1, None)), along(x, axis, slice(-1))


@implements(np.diff)
def _diff(
    a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None
) -> Traced:
    if n < 0:
        raise ValueError(f"n must not be negative, got {n}")
    pieces = lifted(*(own for own in (prepend, a, append) if own is not None))
    shape = pieces[prepend is not None].shape
    layer = with_length(shape, normalize_axis_index(axis, len(shape)), 1)
    a = np.concatenate([x if x.ndim else spread(x, layer) for x in pieces], axis) if n else a
    for _ in range(n):
        a = (np.not_equal if a.dtype == BOOL else np.subtract)(*_ends(a, axis))
    return a


@implements(np.ediff1d)
def _ediff1d(ary: ArrayLike, to_end: ArrayLike = None, to_begin: ArrayLike = None) -> Traced:
    pieces = (to_begin, np.diff(np.ravel(ary)), to_end)
    return np.concatenate(lifted(*(own for own in pieces if own is not None)), None)


def _slopes(f: Traced, axis: int, spacing: ArrayLike, edge_order: int) -> Traced:
    """The slopes of parabolas through three neighbours, from the slopes between two."""
    f, spacing = np.moveaxis(f, axis, -1), _array(spacing)
    if edge_order not in (1, 2) or f.shape[-1] <= edge_order:
        raise ValueError(f"edge_order must be 1 or 2 and below {f.shape[-1]}, got {edge_order}")
    if spacing.shape not in ((), f.shape[-1:]):
        raise ValueError(f"a spacing must be a number or {f.shape[-1]} coordinates, got {spacing}")
    steps = np.diff(spacing) if spacing.ndim else spacing * np.ones(f.shape[-1] - 1)
    chords = np.diff(f) / steps
    bends = np.diff(chords) / (steps[1:] + steps[:-1])
    first, inside, last = chords[..., :1], chords[..., :-1] + bends * steps[:-1], chords[..., -1:]
    if not spacing.ndim:
        inside = (f[..., 2:] - f[..., :-2]) / (2 * spacing)
    if edge_order == 2:
        first, last = first - bends[..., :1] * steps[0], last + bends[..., -1:] * steps[-1]
    return np.moveaxis(np.concatenate([first, inside, last], -1), -1, axis)


@implements(np.gradient)
def _gradient(
    f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1
) -> Traced | Sequence[Traced]:
    f = inexact(lifted(f, *varargs)[0])
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    slopes = [
        _slopes(f, k, own, edge_order).copy("K") for k, own in zip(axes, spacings, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@implements(np.trapezoid)
def _trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Traced:
    y = lifted(y, traced_in([y, x]))[0]
    if x is not None and (x := _array(x)).ndim == 1:
        dx = np.diff(x).reshape(-1, *[1] * (y.ndim - normalize_axis_index(axis, y.ndim) - 1))
    elif x is not None:
        dx = np.diff(x, axis=axis)
    return np.sum(dx * np.add(*_ends(y, axis)) / 2, axis)


def _slid(long: Traced, short: Traced, before: int, count: int) -> Traced:
    """``Σ long[i + j − before] · short[j]`` for the first `count` of ``i``."""
    taps = len(short)
    padded = np.pad(long, (before, count + taps - 1 - before - len(long)))
    if taps > _MOST_FUSED_TAPS:
        return _in_blocks(padded, short, count)
    return sum(
        (padded[j : j + count] * short[j] for j in range(1, taps)), padded[:count] * short[0]
    )


def _in_blocks(padded: Traced, short: Traced, count: int) -> Traced:
    """One matrix product, of overlapping pieces of the signal and shifted copies of the kernel."""
    step = min(len(short), count, 64)
    pieces, width = -(-count // step), step + len(short) - 1
    signal = np.pad(padded, (0, pieces * step - count))
    rows = signal[sliding_window_view(np.arange(len(signal)), width)[::step]]
    band = np.pad(short, step - 1)[np.arange(width)[:, None] - np.arange(step) + step - 1]
    return (rows @ band).reshape(-1)[:count]


def _sliding(is_convolution: bool, default: str) -> Callable[..., Traced]:
    def rule(a: ArrayLike, v: ArrayLike, mode: str = default) -> Traced:
        a, v = map(np.atleast_1d, lifted(a, v))
        if a.ndim > 1 or v.ndim > 1 or not a.size or not v.size:
            raise ValueError(f"a and v must be vectors with entries, got {a.shape} and {v.shape}")
        v = v if is_convolution else v[::-1].conj()
        long, short = (a, v) if len(a) >= len(v) else (v, a)
        n, m = len(long), len(short)
        middle = m // 2 if is_convolution or long is a else (m - 1) // 2
        spans = {"full": (m - 1, n + m - 1), "same": (middle, n), "valid": (0, n - m + 1)}
        if mode not in spans:
            raise ValueError(f"mode must be one of {[*spans]}, got {mode!r}")
        return _slid(long, short[::-1], *spans[mode])

    return rule


implements(np.convolve)(_sliding(True, "full"))
implements(np.correlate)(_sliding(False, "valid"))


@implements(np.interp)
def _interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike = None,
    right: ArrayLike = None,
    period: float | None = None,
) -> Traced:
    anchor = traced_in([x, xp, fp])
    x, xp, fp = (_array(own) * 1.0 for own in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"xp and fp must be vectors of one length, got {xp.shape} and {fp.shape}")
    if period is not None:
        period, left, right = abs(period), None, None
        xp = fixed(xp, "an xp of numpy.interp with a period") % period
        order = np.pad(np.argsort(xp), 1, "wrap")
        x, xp, fp = x % period, xp[order], fp[order]
        xp[[0, -1]] += -period, period
    left, right = fp[0] if left is None else left, fp[-1] if right is None else right
    inside = fp[0] + np.zeros(x.shape)
    if len(xp) > 1:
        cell = np.searchsorted(xp[1:-1], x, "right") if len(xp) > 2 else np.zeros(x.shape, int)

        def at_cell(table: ArrayLike) -> ArrayLike:
            return looked_up(*lifted(table, cell)) if varies(cell) else table[cell]

        # Only a last cell can have no width, and then it holds its end alone.
        width = at_cell(np.diff(xp))
        share = np.where(width == 0, 1.0, (x - at_cell(xp[:-1])) / np.where(width == 0, 1, width))
        start, end = at_cell(fp[:-1]), at_cell(fp[1:])
        inside = (
            _between(start, end, share) if np.all(_is_finite(fp)) else _at_knots(start, end, share)
        )
    return lifted(np.where(x < xp[0], left, np.where(x > xp[-1], right, inside)), anchor)[0]


def _is_finite(table: ArrayLike) -> ArrayLike:
    return varies(table) or np.isfinite(table)


def _between(start: ArrayLike, end: ArrayLike, share: ArrayLike) -> ArrayLike:
    return start * (1 - share) + end * share


def _at_knots(start: ArrayLike, end: ArrayLike, share: ArrayLike) -> ArrayLike:
    """A knot keeps its value beside one that is not finite."""
    return np.where(share == 0, start, np.where(share == 1, end, _between(start, end, share)))


@implements(np.unwrap)
def _unwrap(p: Traced, *, axis: int = -1, period: float = 2 * math.pi) -> Traced:
    steps = np.diff(p, axis=axis, prepend=along(p, axis, slice(1))) / period
    return p - period * np.cumsum(np.sign(steps) * np.ceil(abs(steps) - 0.5), axis)


@implements(np.apply_along_axis)
def _apply_along_axis(
    func1d: Callable[..., ArrayLike], axis: int, arr: Traced, *args: object, **kwargs: object
) -> Traced:
    axis, lines = normalize_axis_index(axis, arr.ndim), np.moveaxis(arr, axis, -1)
    results = [func1d(lines[index], *args, **kwargs) for index in np.ndindex(lines.shape[:-1])]
    stacked = lifted(results, arr)[0]
    own = range(arr.ndim - 1, arr.ndim + stacked.ndim - 2)
    stacked = stacked.reshape(lines.shape[:-1] + stacked.shape[1:])
    return np.moveaxis(stacked, own, range(axis, axis + len(own)))
