"""The spread that samples of a correlated field really have."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ...base.checks import check_integer, check_type
from ...domains import UnstructuredDomain
from ...fields.field import Field


def _field_spaces(sample: Field) -> tuple[int, ...]:
    """All spaces but the one that numbers the copies."""
    spaces = check_type("each entry of samples", sample, Field).domain
    return tuple(range(int(isinstance(spaces[0], UnstructuredDomain)), len(spaces)))


def _chosen(spaces: tuple[int, ...], space: int) -> int:
    if not 0 <= check_integer("space", space) < len(spaces):
        raise ValueError(f"space must be from 0 to {len(spaces) - 1}, got {space}")
    return spaces[space]


def _root_mean_square(field: Field, spaces: tuple[int, ...]) -> Field:
    """``√⟨|x|²⟩`` over some spaces, which never forms a square in the field's own unit."""
    if not spaces:
        return abs(field)
    return field._over(spaces, np.hypot(field.std(spaces).val, abs(field.mean(spaces).val)))


def _over_samples(samples: Iterable[Field], size: Callable[[Field, tuple[int, ...]], Field]) -> Any:
    sizes = [size(sample, _field_spaces(sample)).asnumpy() for sample in samples]
    if not sizes:
        raise ValueError("samples must hold at least one field, got none")
    return np.hypot.reduce(np.abs(sizes) / math.sqrt(len(sizes)), axis=0)


def offset_amplitude_realized(samples: Iterable[Field]) -> Any:
    """The root mean square of the samples' spatial means, for each copy."""
    return _over_samples(samples, Field.mean)


def total_fluctuation_realized(samples: Iterable[Field]) -> Any:
    """The root mean square of the samples around their own spatial means, for each copy."""
    return _over_samples(samples, Field.std)


def slice_fluctuation_realized(samples: Iterable[Field], space: int) -> Any:
    """The root mean square of the samples around their means over `space`, for each copy."""

    def size(sample: Field, spaces: tuple[int, ...]) -> Field:
        return _root_mean_square(sample.std(_chosen(spaces, space)), spaces[:-1])

    return _over_samples(samples, size)


def average_fluctuation_realized(samples: Iterable[Field], space: int) -> Any:
    """The samples' standard deviation along `space`, after averaging over the other spaces."""

    def size(sample: Field, spaces: tuple[int, ...]) -> Field:
        own = _chosen(spaces, space)
        others = tuple(other for other in spaces if other != own)
        return (sample.mean(others) if others else sample).std(spaces[0])

    return _over_samples(samples, size)
