"""Tables of numbers that describe a geometry: bounds, weights, coordinates."""

from typing import Any

import numpy as np

from ..base.checks import check_entries, describe, hint_on_dates
from ..base.units import warn_of_unit


def real_table(name: str, values: Any, ndim: int | None = None) -> np.ndarray:
    """Return a float64 copy of `values` on the host. They must be real and finite."""
    warn_of_unit(values, name)
    if np.ma.is_masked(values):
        raise ValueError(f"{name} must have no masked entries, got {np.ma.count_masked(values)}")
    try:
        table = np.asarray(values.asnumpy() if hasattr(values, "asnumpy") else values)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array, got {describe(values)}") from error
    if table.dtype.kind not in "iuf":
        raise TypeError(
            f"{name} must hold real numbers, got {describe(values)}{hint_on_dates(values)}"
        )
    if ndim is not None and table.ndim != ndim:
        raise ValueError(f"{name} must be a {ndim}-dimensional array, got shape {table.shape}")
    check_entries(name, table, np.isfinite(table), "finite")
    return np.array(table, np.float64, order="C")


def read_only(table: np.ndarray) -> np.ndarray:
    """Lock an array that several objects share."""
    table.flags.writeable = False
    return table


def radial_profile(func: Any, radii: np.ndarray) -> np.ndarray:
    """``func(radii)``, normalised to sum 1."""
    if not callable(func):
        raise TypeError(f"func must be a function of the distance, got {describe(func)}")
    result = func(radii)
    is_flag = getattr(result, "dtype", None) == np.dtype(bool)  # As for a top hat.
    values = real_table("the result of func", 1.0 * result if is_flag else result)
    if values.shape not in ((), radii.shape):
        raise ValueError(f"func must keep the shape {radii.shape} of its input, got {values.shape}")
    values = np.broadcast_to(values, radii.shape)
    if (integral := values.sum()) == 0:
        raise ValueError("func must have an integral other than zero to be normalised, got 0")
    return values / integral
