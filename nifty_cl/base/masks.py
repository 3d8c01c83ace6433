"""Masked entries of users' arrays."""

import numpy as np


def with_nan_for_masked(values: object) -> np.ndarray:
    """`values` as a plain array. It knows NumPy's masks, also in lists, and those of astropy."""
    if isinstance(values, list | tuple):
        return np.array([v if np.isscalar(v) else with_nan_for_masked(v) for v in values])
    array, mask = np.asarray(values), np.ma.getmask(values)
    return np.where(mask, np.nan, array) if array.dtype.kind in "biufc" and mask.any() else array
