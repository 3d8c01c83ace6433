"""Quantiles over the samples, pixel by pixel."""

import math
from typing import Any

import numpy as np

from ...arrays.any_array import AnyArray
from ...base.checks import check_real, describe
from ...fields.field import Field
from ...fields.multi_field import MultiField
from .. import ranks
from .moments import as_inexact
from .outputs import Part, Transform, as_function, stacked


def central(level: float) -> tuple[float, float]:
    """The two quantiles that enclose the probability `level` and leave equal tails."""
    if not 0 < check_real("level", level) <= 1:
        raise ValueError(f"level must be a probability above 0 and at most 1, got {level}")
    return (1 - level) / 2, (1 + level) / 2


def _probabilities(q: Any) -> list[float]:
    if np.ndim(q) > 1:
        raise ValueError(f"q must be a number or a list of them, got {describe(q)}")
    levels = [check_real("q", level) for level in (q if np.ndim(q) else [q])]
    if not all(0 <= level <= 1 for level in levels):
        raise ValueError(f"q must be from 0 to 1, got {describe(q)}")
    return levels


def _of_sorted(values: np.ndarray, level: float) -> np.ndarray:
    """Interpolate as `numpy.quantile` does, but let no infinity count that has no weight."""
    position = level * (len(values) - 1)
    # A level such as (1 − 0.68)/2 misses its sample by rounding.
    if abs(position - round(position)) <= 2 * math.ulp(1.0) * len(values):
        return values[round(position)]
    below, share = int(position), position % 1
    low, high = values[below : below + 2].astype(np.result_type(values, np.float64))
    with np.errstate(invalid="ignore", over="ignore"):
        gap = high - low
        near = low + gap * share if share < 0.5 else high - gap * (1 - share)
        return np.where(np.isfinite(gap), near, low * (1 - share) + high * share)


def of_stack(values: np.ndarray, levels: Any) -> np.ndarray:
    """The quantiles along the first axis, in the precision of `values`, which get reordered.

    They are NaN where any value is, and between two neighbours that are −∞ and +∞.
    """
    if values.dtype.kind == "c":
        raise TypeError(
            f"quantiles need real values, got {values.dtype}; use op.real, op.imag or op.abs()"
        )
    values = as_inexact(values)
    values.sort(axis=0)
    table = np.array([_of_sorted(values, level) for level in levels], values.dtype)
    return np.where(np.isnan(values[-1]), np.nan, table.reshape(len(levels), *values.shape[1:]))


def _shaped_like(model: Any, parts: dict[Any, Part]) -> Any:
    """Undo `parts_of`, with the kind and the devices of the output `model`."""
    if isinstance(model, MultiField):
        fields = (Field(*parts[key]).at(field.backend) for key, field in model.items())
        return MultiField._wrap(model.domain, tuple(fields))
    if isinstance(model, Field | AnyArray):
        array = AnyArray(parts[None].values).at(model.backend)
        return Field(model.domain, array) if isinstance(model, Field) else array
    return parts[None].values[()] if None in parts else {k: p.values[()] for k, p in parts.items()}


def quantile(samples: Any, q: Any, op: Transform) -> Any:
    """See `SampleListBase.quantile`."""
    levels, function = _probabilities(q), as_function(op)
    latest = [None if samples.n_local_samples else samples._field_on_device()]

    def remembered(sample: Any) -> Any:
        latest[0] = function(sample)
        return latest[0]

    stacks = stacked(samples, remembered)
    with ranks.ensure_all_tasks_succeed(samples.comm):
        tables = {name: Part(d, of_stack(values, levels)) for name, (d, values) in stacks.items()}
    tables = ranks.broadcast(tables, samples.comm)
    owner = next(rank for rank, count in enumerate(samples.owners) if count)
    model = latest[0]
    if not all(samples.owners):  # Some rank has not seen what kind of output op gives.
        shared = ranks.broadcast(model, samples.comm, owner, like=model)
        model = model if samples.n_local_samples else shared
    results = tuple(
        _shaped_like(model, {name: Part(d, table[i, ...]) for name, (d, table) in tables.items()})
        for i in range(len(levels))
    )
    return results if np.ndim(q) else results[0]
