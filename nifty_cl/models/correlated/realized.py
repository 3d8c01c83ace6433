"""The spread that samples of a correlated field really have."""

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


def _root_mean(samples: Iterable[Field], square: Callable[[Field, tuple[int, ...]], Field]) -> Any:
    squares = [square(sample, _field_spaces(sample)).asnumpy() for sample in samples]
    if not squares:
        raise ValueError("samples must hold at least one field, got none")
    return np.sqrt(np.mean(squares, axis=0))


def _mean_of_rest(field: Field, first: int) -> Field:
    rest = tuple(range(first, len(field.domain)))
    return field.mean(rest) if rest else field


def offset_amplitude_realized(samples: Iterable[Field]) -> Any:
    """The root mean square of the samples' spatial means, for each copy."""
    return _root_mean(samples, lambda sample, spaces: sample.mean(spaces) ** 2)


def total_fluctuation_realized(samples: Iterable[Field]) -> Any:
    """The root mean square of the samples around their own spatial means, for each copy."""
    return _root_mean(samples, lambda sample, spaces: sample.var(spaces))


def slice_fluctuation_realized(samples: Iterable[Field], space: int) -> Any:
    """The root mean square of the samples around their means over `space`, for each copy."""

    def square(sample: Field, spaces: tuple[int, ...]) -> Field:
        return _mean_of_rest(sample.var(_chosen(spaces, space)), spaces[0])

    return _root_mean(samples, square)


def average_fluctuation_realized(samples: Iterable[Field], space: int) -> Any:
    """The spread along `space` that is left after averaging over the other spaces."""

    def square(sample: Field, spaces: tuple[int, ...]) -> Field:
        own = _chosen(spaces, space)
        others = tuple(other for other in spaces if other != own)
        return (sample.mean(others) if others else sample).var(spaces[0])

    return _root_mean(samples, square)
