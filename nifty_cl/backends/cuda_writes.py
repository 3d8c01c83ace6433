"""Indexed writes with NumPy's result where positions repeat: the last value stays.

CuPy's threads race there. Here they all write the last value, which is found without a read from
the device. Each public function takes the module `cupy` first.
"""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .protocol import Raw

Index = tuple[Any, ...]


def _holds(cupy: Any, part: Any, kinds: str) -> bool:
    return isinstance(part, cupy.ndarray) and part.ndim > 0 and part.dtype.kind in kinds


def _without_masks(cupy: Any, index: Any) -> Index:
    parts = index if isinstance(index, tuple) else (index,)
    return tuple(
        p for part in parts for p in (part.nonzero() if _holds(cupy, part, "b") else [part])
    )


def _spans(cupy: Any, index: Index, ndim: int) -> list[int]:
    """How many axes each part of an index stands for."""

    def span(part: Any) -> int:
        if part is None or part is ... or isinstance(part, bool | np.bool_):
            return 0
        return part.ndim if isinstance(part, cupy.ndarray) and part.dtype.kind == "b" else 1

    spans = [span(part) for part in index]
    return [ndim - sum(spans) if part is ... else count for part, count in zip(index, spans)]


def _last_writers(cupy: Any, shape: tuple[int, ...], index: Index) -> Raw:
    """For each position that `index` names, the flat number of the last one that is the same.

    The axes that slices leave in a selection have length 1.
    """
    lengths: list[int] = []
    reduced = []
    for part, span in zip(index, _spans(cupy, index, len(shape))):
        picks = isinstance(part, cupy.ndarray)
        lengths += shape[len(lengths) : len(lengths) + span] if picks else [1] * span
        reduced.append(
            part
            if picks or not span or part is ...
            else slice(None)
            if isinstance(part, slice)
            else 0
        )
    owners, places = (
        cupy.empty(lengths + [1] * (len(shape) - len(lengths)), np.int64),
        tuple(reduced),
    )
    owners[places] = 0
    numbers = owners[places]
    cupy.maximum.at(owners, places, cupy.arange(numbers.size).reshape(numbers.shape))
    return owners[places]


def setitem(cupy: Any, array: Raw, index: Any, value: Any) -> None:
    parts = index if isinstance(index, tuple) else (index,)
    varies = isinstance(value, cupy.ndarray) and value.size > 1
    if varies and any(_holds(cupy, part, "iu") and part.size > 1 for part in parts):
        index = _without_masks(cupy, parts)
        writers = _last_writers(cupy, array.shape, index)
        if writers.size > 1:
            # The axes that the index arrays make stand side by side.
            value = cupy.broadcast_to(value, np.broadcast_shapes(value.shape, writers.shape))
            long = [
                axis for axis, n in enumerate(writers.shape, value.ndim - writers.ndim) if n > 1
            ]
            merged = value.reshape(
                *value.shape[: long[0]], writers.size, *value.shape[long[-1] + 1 :]
            )
            value = merged.take(writers.ravel(), long[0]).reshape(value.shape)
    array[index] = value


def put(cupy: Any, a: Raw, ind: Any, v: Any, mode: str = "raise") -> None:
    """Positions on a device wrap around unless `mode` is "clip", as in any index."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', got {mode!r}")
    ind = ind.ravel() if isinstance(ind, cupy.ndarray) else cupy.full(1, ind)
    if mode == "clip":
        ind = ind.clip(0, a.size - 1)
    if isinstance(v, cupy.ndarray) and v.size > 1 and ind.size > 1:
        v = v.ravel()[_last_writers(cupy, (a.size,), (ind,)) % v.size]
    a.put(ind, v, mode="wrap")


def put_along_axis(cupy: Any, arr: Raw, indices: Raw, values: Any, axis: int | None) -> None:
    if indices.dtype.kind not in "iu":
        raise IndexError(f"indices must hold integers, got dtype {indices.dtype}")
    if indices.ndim != (ndim := 1 if axis is None else arr.ndim):
        raise ValueError(f"indices must have {ndim} axes, got shape {indices.shape}")
    if axis is None:
        return put(cupy, arr, indices, values)
    index = list(cupy.ix_(*map(cupy.arange, arr.shape)))
    index[normalize_axis_index(axis, arr.ndim)] = indices
    return setitem(cupy, arr, tuple(index), values)


def extremum_at(name: str, cupy: Any, a: Raw, index: Any, values: Any) -> None:
    """``maximum.at`` or ``minimum.at``.

    CuPy's atomics for floats drop NaN and round to single precision, so floats are compared as
    integers of the same order.
    """
    at = getattr(cupy, name).at
    if a.dtype.char not in "fd":
        return at(a, index, values)
    index, integer = _without_masks(cupy, index), np.dtype(f"i{a.itemsize}")
    bounds = np.iinfo(integer)

    def reordered(bits: Raw) -> Raw:
        return cupy.where(bits < 0, bits ^ bounds.max, bits)

    def ranks(floats: Raw) -> Raw:
        winner = bounds.max if name == "maximum" else bounds.min  # Both stand for a NaN.
        return cupy.where(cupy.isnan(floats), integer.type(winner), reordered(floats.view(integer)))

    is_array = isinstance(values, cupy.ndarray)
    given = ranks(values.astype(a.dtype) if is_array else cupy.full((), values, a.dtype))
    bits = a.view(integer)
    bits[index] = ranks(a[index])
    at(bits, index, given)
    bits[index] = reordered(bits[index])
    return None
