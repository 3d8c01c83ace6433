"""Argument checks whose errors name the argument, the requirement and the value."""

import datetime
import math
import reprlib
from numbers import Integral, Real
from typing import Any

import numpy as np

from .errors import ArgumentError


def describe(value: Any) -> str:
    """A short account of a value for an error message."""
    if isinstance(value, np.ndarray):
        unit = f" with the unit {value.unit}" if getattr(value, "unit", None) is not None else ""
        return f"an ndarray of shape {value.shape} and dtype {value.dtype}{unit}"
    if value is None or isinstance(value, str | int | float | complex | tuple | list | np.generic):
        return reprlib.repr(value)
    return f"an object of type {type(value).__name__}"


def hint_on_dates(value: object) -> str:
    """The end of an error message about `value`, if it holds dates or durations."""
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind not in ("M", "m") and not isinstance(value, datetime.date | datetime.timedelta):
        return ""
    return '; turn times into numbers first, as in (dates - start) / np.timedelta64(1, "D")'


def check_type(
    name: str, value: Any, kinds: type | tuple[type, ...], error: type[TypeError] = TypeError
) -> Any:
    """Return `value` if it is an instance of one of `kinds`."""
    if not isinstance(value, kinds):
        wanted = " or ".join(k.__name__ for k in (kinds if isinstance(kinds, tuple) else (kinds,)))
        raise error(f"{name} must be of type {wanted}, got {describe(value)}")
    return value


def check_integer(name: str, value: Any, minimum: int | None = None) -> int:
    """Return `value` as an int. Whole floats such as ``1e3`` pass."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    whole = isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer())
    if isinstance(value, bool) or not whole:
        raise TypeError(f"{name} must be an integer, got {describe(value)}")
    if minimum is not None and value < minimum:
        wanted = {0: "non-negative", 1: "positive"}.get(minimum, f"at least {minimum}")
        raise ValueError(f"{name} must be {wanted}, got {value}")
    return int(value)


def check_real(name: str, value: Any, *, positive: bool = False, signed: bool = True) -> float:
    """Return `value` as a finite float; `signed=False` demands that it is not negative."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, Real) or isinstance(value, np.timedelta64):
        raise TypeError(
            f"{name} must be a real number, got {describe(value)}{hint_on_dates(value)}"
        )
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, got {number}")
    if (positive and number <= 0) or (not signed and number < 0):
        raise ValueError(
            f"{name} must be {'positive' if positive else 'non-negative'}, got {number}"
        )
    return number


def check_shape(name: str, shape: Any, minimum: int = 1) -> tuple[int, ...]:
    """Return an integer or a sequence of them as a tuple of axis lengths."""
    lengths = shape if np.iterable(shape) and not isinstance(shape, str) else (shape,)
    return tuple(check_integer(f"each entry of {name}", length, minimum) for length in lengths)


def check_entries(
    name: str, values: np.ndarray, good: np.ndarray, requirement: str, remedy: str = ""
) -> None:
    """Refuse `values` unless `good` is true everywhere, and name the first bad index."""
    if np.all(good):
        return
    first = tuple(int(i) for i in np.unravel_index(np.argmin(good), np.shape(good)))
    count = np.size(good) - np.count_nonzero(good)
    raise ArgumentError(
        f"{name} must be {requirement}, got {values[first]} at index {first}"
        f" ({count} of {np.size(good)} entries are bad)" + (f". {remedy}" if remedy else "")
    )
