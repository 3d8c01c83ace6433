"""Non-uniform Fourier transforms between a grid and fixed points."""

from typing import Any

import numpy as np

from ...algebra.linear_operator import LinearOperator
from ...arrays.any_array import AnyArray
from ...arrays.constant import DeviceConstant
from ...backends.nufft_modes import Modes, best_accuracy
from ...backends.protocol import Backend
from ...base.checks import check_real
from ...compiler.primitives.nufft import Points
from ...domains.domain import UnstructuredDomain
from ...domains.domain_tuple import DomainTuple
from ...fields.arithmetic import floating
from ...fields.field import Field
from ...spaces import RGSpace
from .geometry import one_grid, point_table


def checked_modes(grid: RGSpace, name: str, accuracy: float, fft_order: bool = False) -> Modes:
    """The modes of a grid, with the accuracy that the argument `name` asks for."""
    if not 1 <= len(grid.shape) <= 3:
        raise ValueError(f"the grid of a NUFFT must have 1 to 3 axes, got shape {grid.shape}")
    best = best_accuracy(len(grid.shape), False)
    if not best <= check_real(name, accuracy) < 1:
        raise ValueError(f"{name} must be at least {best:.1e} and below 1, got {accuracy}")
    return Modes(grid.shape, float(accuracy), fft_order)


class _FixedPoints(DeviceConstant):
    """Coordinates, which are sorted once for each device and accuracy."""

    def __init__(self, coordinates: np.ndarray, modes: Modes) -> None:
        super().__init__(coordinates)
        self._modes, self._sorted = modes, dict[tuple[Backend, Modes], Points]()

    def sorted_for(self, x: AnyArray) -> Points:
        key = backend, modes = x.backend, self._modes.in_precision(x.dtype)
        if key not in self._sorted:
            points = Points(modes, self.at(backend), "the points", fixed=True)
            backend.synchronize()  # Any stream may read them from now on.
            self._sorted.setdefault(key, points)
        return self._sorted[key]

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_sorted": {}}


class _PointsToGrid(LinearOperator):
    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(self, target: Any, pos: Any, eps: float = 2e-10) -> None:
        grid = one_grid("target", target)
        modes = checked_modes(grid, "eps", eps)
        coordinates = point_table("pos", pos, len(grid.shape), 1) * grid.distances
        self._points = _FixedPoints(coordinates, modes)
        self._domain = DomainTuple.make(UnstructuredDomain(len(coordinates)))
        self._target = DomainTuple.make(grid)

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        values = floating(x).val
        points = self._points.sorted_for(values)
        result = points.to_grid(values, True) if mode == self.TIMES else points.to_points(values)
        return Field._wrap(self._tgt(mode), result)


class Nufft(_PointsToGrid):
    """The non-uniform Fourier transform from complex values at arbitrary points to a real grid.

    It computes ``Re Σ_p v_p exp(2πi pos_p · x)``, where ``v_p`` is the value at the point
    ``pos_p``. `pos` has shape (points, dimensions). `target` is an RGSpace of one to three axes,
    whose pixel ``j`` lies at ``x = (j − n//2) · distance``. `eps` is the relative accuracy; single
    precision reaches about 1e-6. The work is done on the device of the input.

    If the adjoint is the response of a Gaussian likelihood with diagonal noise, the solvers apply
    its metric as one convolution, wherever that is cheaper and accurate enough.
    """


class Gridder(_PointsToGrid):
    """Turns the visibilities of an interferometer into a dirty image: a two-dimensional `Nufft`.

    `uv` has shape (points, 2). It is in wavelengths if the distances of `target` are in radians.
    """

    def __init__(self, target: Any, uv: Any, eps: float = 2e-10) -> None:
        if len((grid := one_grid("target", target)).shape) != 2:
            raise ValueError(f"target must have two axes, got shape {grid.shape}")
        super().__init__(grid, point_table("uv", uv, 2, 1), eps)
