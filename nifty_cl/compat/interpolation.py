"""The private operator with which ``nifty.cl`` tabulates its priors, and programs their own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..algebra.types import DomainLike, Input
from ..arrays.any_array import AnyArray
from ..arrays.constant import DeviceConstant
from ..base.checks import check_entries, check_real
from ..domains.domain import UnstructuredDomain
from ..fields.field import Field
from ..models.distributions.base import QuantileMap
from ..operators.functions import check_callable

FieldFunction = Callable[[Any], Any]


def _check_inverse(table_func: FieldFunction, inv_table_func: FieldFunction | None) -> None:
    back = check_callable("inv_table_func", inv_table_func)
    # These ten draws leave the random stream where nifty.cl leaves it.
    probe = Field.from_random(UnstructuredDomain(10))
    found = table_func(back(probe)).asnumpy()
    if not np.allclose(found, probe.asnumpy(), rtol=1e-7):
        raise ValueError(
            f"table_func must undo inv_table_func, but they turn {probe.asnumpy()} into {found}"
        )


class _InterpolationOperator(QuantileMap):
    """The cubic spline through `func` at ``np.arange(xmin, xmax, delta)``, pixel by pixel.

    Beyond the table, its outermost polynomials go on. With `table_func`, the spline runs through
    ``table_func(func(x))``, and `inv_table_func` is applied to it. Those two take fields.
    """

    def __init__(
        self,
        domain: DomainLike,
        func: Callable[[np.ndarray], np.ndarray],
        xmin: float,
        xmax: float,
        delta: float,
        table_func: FieldFunction | None = None,
        inv_table_func: FieldFunction | None = None,
    ) -> None:
        from scipy.interpolate import CubicSpline

        super().__init__(domain)
        self._xmin, self._step = check_real("xmin", xmin), check_real("delta", delta, positive=True)
        nodes = np.arange(self._xmin, check_real("xmax", xmax), self._step)
        if len(nodes) < 2:
            raise ValueError(f"xmax must exceed xmin + delta, which is {xmin + delta}, got {xmax}")
        table = Field(UnstructuredDomain(len(nodes)), check_callable("func", func)(nodes))
        if table_func is not None:
            _check_inverse(check_callable("table_func", table_func), inv_table_func)
            table = table_func(table)
        values = table.asnumpy()
        check_entries("the table of func", values, np.isfinite(values), "finite")
        self._last_cell = len(nodes) - 2
        self._rows = [DeviceConstant(row) for row in (nodes[:-1], *CubicSpline(nodes, values).c)]
        self._inv_table_func = inv_table_func
        if inv_table_func is not None:
            check_callable("inv_table_func", inv_table_func)
            self.recordable = False  # Nothing is known about a user's function.

    def _mapped(self, x: AnyArray, parameter: None, with_slope: bool) -> tuple[Any, Any]:
        cell = np.floor((x - self._xmin) / self._step)
        # Unlike clip, this also gives NaN a valid index.
        index = np.where(cell > 0, np.minimum(cell, self._last_cell), 0).astype(np.intp)
        start, a, b, c, d = (np.take(row.like(x), index) for row in self._rows)
        u = x - start
        slope = (3 * a * u + 2 * b) * u + c if with_slope else None
        return ((a * u + b) * u + c) * u + d, slope

    def apply(self, x: Input) -> Any:
        result = super().apply(x)
        return result if self._inv_table_func is None else self._inv_table_func(result)
