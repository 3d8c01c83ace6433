"""A smooth mask for the part of space-time that a signal from the origin can reach."""

from typing import Any

import numpy as np

from ..algebra import LinearOperator, Operator, makeOp
from ..algebra.constants import value_of
from ..arrays import DeviceConstant
from ..arrays.primitives import total
from ..base.checks import check_real
from ..domains import DomainTuple
from ..fields.field import Field


def squared_steps(shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """For each axis, the squared number of pixels to the origin, the shorter way round."""
    steps = [np.minimum(np.arange(n), n - np.arange(n)).astype(float) ** 2 for n in shape]
    return np.meshgrid(*steps, indexing="ij", sparse=True)


class _WeightedSquares(LinearOperator):
    """Maps weights ``w`` to ``Σ w_i x_i²`` over the spatial axes, for all times."""

    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(self, domain: DomainTuple, target: DomainTuple) -> None:
        self._domain, self._target = domain, target
        self._squares = [DeviceConstant(square) for square in squared_steps(target.shape)[1:]]

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        squares = [square.like(x) for square in self._squares]
        if mode == self.TIMES:
            weights = x.val.reshape(-1)
            values = sum(weights[i : i + 1] * square for i, square in enumerate(squares))
            return Field._wrap(self._target, np.broadcast_to(values, self._target.shape))
        sums = np.stack([total(square * x.val) for square in squares])
        return Field._wrap(self._domain, sums.reshape(self._domain.shape))


class LightConeOperator(Operator):
    """Returns a field on `target` that is 1 inside a light cone and falls to 0 outside.

    The first axis of `target` is the time ``t``. The input on `domain` has one weight ``w_i``, an
    inverse squared speed, for each other axis. The output is
    ``exp(−max(0, Σ w_i x_i² − t²) / (2 sigx²))``. The coordinates and `sigx`, the width of the
    cone's edge, are in pixels.
    """

    def __init__(self, domain: Any, target: Any, sigx: float) -> None:
        self._domain, self._target = DomainTuple.make(domain), DomainTuple.make(target)
        shape = self._target.shape
        if len(shape) < 2:
            raise ValueError(f"target must have axes for time and space, got shape {shape}")
        if self._domain.size != len(shape) - 1:
            raise ValueError(
                f"domain must have one entry for each of the {len(shape) - 1} spatial axes,"
                f" got shape {self._domain.shape}"
            )
        self._rate = -0.5 / check_real("sigx", sigx, positive=True) ** 2
        self._squared_time = DeviceConstant(squared_steps(shape)[0])
        self._squared_distance = _WeightedSquares(self._domain, self._target)

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        weights = value_of(x)
        excess = self._squared_distance(weights).val - self._squared_time.like(weights)
        cone = Field._wrap(self._target, np.exp(self._rate * np.maximum(excess, 0.0)))
        if x.jac is None:
            return cone
        slope = Field._wrap(self._target, np.where(excess > 0, self._rate * cone.val, 0.0))
        return x.new(cone, makeOp(slope) @ self._squared_distance)
