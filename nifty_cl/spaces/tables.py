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
