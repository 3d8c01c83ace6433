"""Checks of the grids and points that responses are built from."""

from typing import Any

import numpy as np

from ...domains.domain_tuple import DomainTuple
from ...spaces import RGSpace
from ...spaces.tables import real_table


def one_grid(name: str, domain: Any) -> RGSpace:
    """The one RGSpace of which `domain` must consist."""
    spaces = DomainTuple.make(domain)
    if len(spaces) != 1 or not isinstance(spaces[0], RGSpace):
        raise TypeError(f"{name} must be a single RGSpace, got {spaces}")
    return spaces[0]


def point_table(name: str, points: Any, ndim: int, component_axis: int) -> np.ndarray:
    """Points as an array of shape (count, ndim). The input has components on `component_axis`."""
    table = real_table(name, points)
    if table.ndim != 2 or table.shape[component_axis] != ndim:
        wanted = f"(number of points, {ndim})" if component_axis else f"({ndim}, number of points)"
        raise ValueError(f"{name} must have shape {wanted}, got {table.shape}")
    return table if component_axis else table.T
