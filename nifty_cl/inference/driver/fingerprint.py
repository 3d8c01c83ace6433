"""A few numbers that tell whether a likelihood is the one with which a checkpoint was made.

They are compared up to rounding, because mock data and energies depend on the machine that much.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...algebra.energy_sum import wide_energies
from ...algebra.host_calls import own_copies
from ...base import random
from ...fields.multi_field import AnyField, MultiField, arrays_of
from ...fields.packing import Packing

_BLOCK = 1 << 16
_WEIGHT_STEP = (math.sqrt(5) - 1) / 2


def _mark(array: np.ndarray) -> list[float]:
    """The size, a weighted sum, and by how much rounding may move that."""
    values, weighted, squares = np.asarray(array).reshape(-1), 0.0, 0.0
    for start in range(0, values.size, _BLOCK):
        block = values[start : start + _BLOCK]
        numbers = block.real.astype(float) + math.pi * block.imag.astype(float)
        numbers = np.clip(np.nan_to_num(numbers), -1e100, 1e100)
        # No two weights are equal, so that swapped values show.
        weights = 1 + np.arange(start, start + block.size) * _WEIGHT_STEP % 1
        weighted += float((weights * numbers).sum())
        squares += float((numbers * numbers).sum())
    rounding = 1e-5 if values.dtype.char in "efF" else 1e-11
    return [values.size, weighted, rounding * math.sqrt(squares)]


def data_marks(likelihood: Any) -> list[list[float]]:
    """The marks of a likelihood's data and noise."""
    return [_mark(array) for array in getattr(likelihood, "fingerprint_arrays", list)()]


def output_marks(function: Callable[[MultiField], AnyField], at: MultiField) -> list[list[float]]:
    """Marks for `same_data` of a function's output. Only the sizes count if that is random."""
    with own_copies(), random.PrivateContext(0):
        marks, again = ([_mark(own.asnumpy()) for own in arrays_of(function(at))] for _ in range(2))
    return marks if marks == again else [[size, 0.0, math.inf] for size, *_ in marks]


def same_data(marks: list[list[float]], others: list[list[float]]) -> bool:
    """Whether two results of `data_marks` agree."""
    return len(marks) == len(others) and all(
        a[0] == b[0] and abs(a[1] - b[1]) <= max(a[2], b[2]) for a, b in zip(marks, others)
    )


def energy_mark(likelihood: Any, position: Any) -> list[float]:
    """The energy at `position`, which stands for the model, and how far rounding may move it."""
    with wide_energies(), np.errstate(all="ignore"):
        value = float(likelihood(position).real.asnumpy())
    rounding = 1e-3 if Packing.of(position).dtype == np.float32 else 1e-7
    return [value, rounding * (abs(value) + position.size)]


def same_energy(mark: list[float], other: list[float]) -> bool:
    """Whether two results of `energy_mark` agree."""
    if not (math.isfinite(mark[0]) and math.isfinite(other[0])):
        return math.isfinite(mark[0]) == math.isfinite(other[0])
    return abs(mark[0] - other[0]) <= max(mark[1], other[1])
