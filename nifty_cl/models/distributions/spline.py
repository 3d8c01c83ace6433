"""Smooth functions looked up in a table, with plain array work that runs on any device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...arrays.constant import DeviceConstant
from ...base import config


class SplineTable:
    """The cubic spline through `function` at ``k · step``, for ``k`` from `first` to `last`.

    Outside that range it goes on as a straight line.
    """

    def __init__(
        self, function: Callable[[np.ndarray], np.ndarray], first: int, last: int, step: float
    ) -> None:
        from scipy.interpolate import CubicSpline

        nodes = np.arange(first, last + 1) * step
        spline = CubicSpline(nodes, function(nodes))
        values, slopes = spline(nodes[[0, -1]]), spline(nodes[[0, -1]], 1)
        before = [0, 0, slopes[0], values[0] - step * slopes[0]]
        after = [0, 0, slopes[1], values[1]]
        self._step, self._first_cell = step, first - 1
        self._bounds = (first - 0.5) * step, (last + 0.5) * step
        with config.override(fail_on_nontrivial_anyarray_creation_on_host=False):
            rows = np.column_stack([before, spline.c, after])
            self._coefficients = [DeviceConstant(row) for row in rows]

    def _polynomial(self, x: Any) -> tuple[Any, list[Any]]:
        low, high = self._bounds
        # Unlike clip, this also gives NaN a valid index.
        cell = np.floor(np.where(x > low, np.where(x < high, x, high), low) * (1 / self._step))
        index = (cell - self._first_cell).astype(np.intp)
        return x - cell * self._step, [np.take(row.like(x), index) for row in self._coefficients]

    def value(self, x: Any) -> Any:
        """The spline at the real array `x`."""
        u, (a, b, c, d) = self._polynomial(x)
        return ((a * u + b) * u + c) * u + d

    def value_and_slope(self, x: Any) -> tuple[Any, Any]:
        """The spline and its derivative."""
        u, (a, b, c, d) = self._polynomial(x)
        return ((a * u + b) * u + c) * u + d, (3 * a * u + 2 * b) * u + c
