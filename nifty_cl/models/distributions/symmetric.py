"""Uniform and Laplace priors, as functions of standard normal variables."""

from typing import Any

import numpy as np

from ...base.checks import check_real
from ...energies.inputs import require
from ...fields.multi_field import from_arrays
from .base import QuantileMap
from .normal_tail import TWICE_PEAK, scaled_tail, tail_position, tail_table


class _Symmetric(QuantileMap):
    def __init__(self, domain: Any, loc: float = 0, scale: float = 1) -> None:
        super().__init__(domain)
        self._loc, self._scale = check_real("loc", loc), check_real("scale", scale, signed=False)
        self._table = tail_table()

    def _invertible(self, y: Any) -> list[Any]:
        self._check_operand(y, self._target)
        if self._scale == 0:
            raise ValueError("scale must be positive for an inverse, got 0")
        return self._real_arrays(y)


class UniformOperator(_Symmetric):
    """Gives each pixel a uniform prior from `loc` to ``loc + scale``.

    It computes ``y = loc + scale · Φ(x)`` from standard normal pixels ``x``, where ``Φ`` is the
    cumulative distribution function of the standard normal distribution.

    Parameters
    ----------
    domain : domain
        The domain of the input and of the output.
    loc : float, default 0
        The lower end of the interval.
    scale : float, default 1
        The width of the interval, not its upper end.

    Examples
    --------
    >>> prior = ift.UniformOperator(ift.UnstructuredDomain(3), loc=10.0, scale=4.0)
    >>> x = ift.makeField(prior.domain, np.array([-5.0, 0.0, 5.0]))
    >>> print(prior(x).asnumpy().round(3))
    [10. 12. 14.]
    """

    def _mapped(self, x: Any, parameter: Any, with_slope: bool) -> tuple[Any, Any]:
        bell = self._scale / 2 * np.exp(-0.5 * x * x)
        gap = bell * scaled_tail(self._table, abs(x))
        value = np.where(x < 0, self._loc + gap, (self._loc + self._scale) - gap)
        return value, TWICE_PEAK * bell if with_slope else None

    def inverse(self, field: Any) -> Any:
        """The standard normal field that the operator maps to `field`."""
        inputs, low, high = self._invertible(field), self._loc, self._loc + self._scale
        require("field", field, lambda y: (y >= low) & (y <= high), f"from {low} to {high}")

        def position(y: Any) -> Any:
            tail = np.minimum(2 / self._scale * np.minimum(y - low, high - y), 1)
            depth = np.where(tail > 0, -np.log(np.where(tail > 0, tail, 1)), np.inf)
            return np.sign((y - low) - (high - y)) * tail_position(self._table, depth)

        return from_arrays(self._domain, map(position, inputs))


class LaplaceOperator(_Symmetric):
    """Gives each pixel a Laplace prior.

    It maps standard normal pixels to ones with the probability density
    ``exp(−|y − loc| / scale) / (2 scale)``.
    """

    def _mapped(self, x: Any, parameter: Any, with_slope: bool) -> tuple[Any, Any]:
        scaled = scaled_tail(self._table, abs(x))
        value = self._loc + self._scale * np.sign(x) * (0.5 * x * x - np.log(scaled))
        return value, self._scale * TWICE_PEAK / scaled if with_slope else None

    def inverse(self, x: Any) -> Any:
        """The standard normal field that the operator maps to `x`."""
        offsets = ((y - self._loc) / self._scale for y in self._invertible(x))
        positions = (np.sign(y) * tail_position(self._table, abs(y)) for y in offsets)
        return from_arrays(self._domain, positions)
