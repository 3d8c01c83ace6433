"""Quantiles over the samples, pixel by pixel."""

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


def of_stack(values: np.ndarray, levels: Any) -> np.ndarray:
    """The quantiles along the first axis, in the precision of `values`, which get reordered."""
    if values.dtype.kind == "c":
        raise TypeError(
            f"quantiles need real values, got {values.dtype}; use op.real, op.imag or op.abs()"
        )
    values = as_inexact(values)
    return np.quantile(values, levels, axis=0, overwrite_input=True).astype(values.dtype)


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
