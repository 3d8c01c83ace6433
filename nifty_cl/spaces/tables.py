"""Tables of numbers that describe a geometry: bounds, weights, coordinates."""

from typing import Any

import numpy as np

from ..base.checks import check_entries, describe


def real_table(name: str, values: Any, ndim: int | None = None) -> np.ndarray:
    """Return a float64 copy of `values` on the host. They must be real and finite."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} must have no masked entries, got {np.ma.count_masked(values)}")
    try:
        table = np.asarray(values.asnumpy() if hasattr(values, "asnumpy") else values)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array, got {describe(values)}") from error
    if table.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold real numbers, got {describe(values)}")
    if ndim is not None and table.ndim != ndim:
        raise ValueError(f"{name} must be a {ndim}-dimensional array, got shape {table.shape}")
    check_entries(name, table, np.isfinite(table), "finite")
    return np.array(table, np.float64, order="C")


def read_only(table: np.ndarray) -> np.ndarray:
    """Lock an array that several objects share."""
    table.flags.writeable = False
    return table


def radial_profile(func: Any, radii: np.ndarray, volumes: Any = 1.0) -> np.ndarray:
    """``func(radii)`` times the pixel volumes, normalised to sum 1."""
    if not callable(func):
        raise TypeError(f"func must be a function of the distance, got {describe(func)}")
    values = real_table("the result of func", func(radii))
    if values.shape not in ((), radii.shape):
        raise ValueError(f"func must keep the shape {radii.shape} of its input, got {values.shape}")
    values = np.broadcast_to(values, radii.shape) * volumes
    if (integral := values.sum()) == 0:
        raise ValueError("func must have an integral other than zero to be normalised, got 0")
    return values / integral
