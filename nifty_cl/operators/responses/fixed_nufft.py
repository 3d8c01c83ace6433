"""Non-uniform Fourier transforms between a grid and fixed points."""

from typing import Any

import numpy as np

from ...algebra.linear_operator import LinearOperator
from ...backends.host_nufft import NonUniformTransform, best_accuracy
from ...base.checks import check_real
from ...base.dtypes import inexact, to_complex
from ...domains.domain import UnstructuredDomain
from ...domains.domain_tuple import DomainTuple
from ...fields.field import Field
from ...spaces import RGSpace
from ..harmonic.host_work import field_from_host, host_values
from .geometry import one_grid, point_table


def checked_transform(
    grid: RGSpace, name: str, accuracy: float, fft_order: bool = False
) -> NonUniformTransform:
    """The transform on a grid, with the accuracy that the argument `name` asks for."""
    if not 1 <= len(grid.shape) <= 3:
        raise ValueError(f"the grid of a NUFFT must have 1 to 3 axes, got shape {grid.shape}")
    best = best_accuracy(len(grid.shape), False)
    if not best <= check_real(name, accuracy) < 1:
        raise ValueError(f"{name} must be at least {best:.1e} and below 1, got {accuracy}")
    return NonUniformTransform(grid.shape, float(accuracy), fft_order)


def complex_batch(x: Field, shape: tuple[int, ...], batch: int = 1) -> np.ndarray:
    """The values of `x` on the host, as `batch` complex arrays of `shape`."""
    return host_values(x, to_complex(inexact(x.dtype))).reshape(batch, *shape)


class _PointsToGrid(LinearOperator):
    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES
    recordable, _is_pure_call = False, True

    def __init__(self, target: Any, pos: Any, eps: float = 2e-10) -> None:
        grid = one_grid("target", target)
        self._transform = checked_transform(grid, "eps", eps)
        self._coordinates = point_table("pos", pos, len(grid.shape), 1) * grid.distances
        self._domain = DomainTuple.make(UnstructuredDomain(len(self._coordinates)))
        self._target = DomainTuple.make(grid)

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        values = complex_batch(x, x.shape)
        if mode == self.TIMES:
            values = self._transform.to_grid(values, self._coordinates).real
        else:
            values = self._transform.to_points(values, self._coordinates)
        return field_from_host(self._tgt(mode), values, x.backend)


class Nufft(_PointsToGrid):
    """``Re Σ_p v_p exp(2πi pos_p · x)``: from complex values at points to a real grid.

    `target` is an RGSpace of one to three axes, whose pixel ``j`` lies at
    ``x = (j − n//2) · distance``. `pos` has shape (points, dimensions). `eps` is the relative
    accuracy; single precision reaches about 1e-6. The work is done on the host, and the result
    returns to the device of the input.
    """


class Gridder(_PointsToGrid):
    """The dirty image of visibilities: a two-dimensional `Nufft`.

    `uv` has shape (points, 2) and is given in wavelengths if the distances are in radians.
    """

    def __init__(self, target: Any, uv: Any, eps: float = 2e-10) -> None:
        if len((grid := one_grid("target", target)).shape) != 2:
            raise ValueError(f"target must have two axes, got shape {grid.shape}")
        super().__init__(grid, point_table("uv", uv, 2, 1), eps)
