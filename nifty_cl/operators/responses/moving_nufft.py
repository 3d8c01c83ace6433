"""Non-uniform Fourier transforms whose points are part of the input."""

import functools
import math
from typing import Any

import numpy as np

from ...algebra.constants import value_of
from ...algebra.linear_operator import LinearOperator
from ...algebra.operator import Operator
from ...arrays.magnitudes import with_number
from ...backends.host_nufft import NonUniformTransform
from ...base.checks import check_integer
from ...domains.domain import Domain, UnstructuredDomain
from ...domains.domain_tuple import DomainTuple
from ...domains.multi_domain import MultiDomain
from ...fields.arithmetic import floating
from ...fields.multi_field import MultiField
from ...spaces import RGSpace
from ...spaces.tables import real_table
from ..harmonic.host_work import field_from_host, host_values
from .fixed_nufft import checked_transform, complex_batch
from .geometry import one_grid


def _scaled(values: np.ndarray, factor: float) -> np.ndarray:
    return with_number(np.multiply, values, factor)


class _MovingPoints(Operator):
    """``factor · Σ_j grid_j exp(−2πi j·c)`` at the points ``c = rest + unit · shift``.

    `units` maps each axis along which points move to the length of a unit shift, in periods.
    """

    recordable, _is_pure_call = False, True

    def __init__(
        self,
        transform: NonUniformTransform,
        grid: RGSpace,
        points: Domain,
        pre_domain: Any,
        key: str,
        units: dict[int, float],
        rest: Any = 0.0,
        factor: float = 1.0,
    ) -> None:
        batch = DomainTuple.make(pre_domain)
        shifts = (points, UnstructuredDomain(len(units)))
        self._domain = MultiDomain.make({"grid": (*batch, grid), key: shifts})
        self._target = DomainTuple.make((*batch, points))
        self._transform, self._batch, self._count = transform, batch.size, points.size
        self._key, self._units, self._rest, self._factor = key, units, rest, factor

    def _grids(self, x: MultiField) -> np.ndarray:
        return _scaled(complex_batch(x["grid"], self._transform.shape, self._batch), self._factor)

    def _coordinates(self, x: MultiField) -> np.ndarray:
        shifts = real_table(f"the input '{self._key}'", x[self._key])
        coordinates = np.zeros((self._count, len(self._transform.shape))) + self._rest
        moves = shifts.reshape(self._count, len(self._units)) * list(self._units.values())
        coordinates[:, list(self._units)] += moves
        return coordinates

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        position = floating(value_of(x))
        grids, coordinates = self._grids(position), self._coordinates(position)
        values = self._transform.to_points(grids, coordinates)
        result = field_from_host(self._target, values, position["grid"].backend)
        if x.jac is None:
            return result
        real_grid = position["grid"].dtype.kind != "c"
        return x.new(result, _Jacobian(self, grids, coordinates, real_grid))


class _Jacobian(LinearOperator):
    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES
    recordable, _is_pure_call = False, True

    def __init__(
        self, op: _MovingPoints, grids: np.ndarray, coordinates: np.ndarray, real_grid: bool
    ) -> None:
        self._domain, self._target, self._parent = op.domain, op.target, op
        self._grids, self._coordinates, self._real_grid = grids, coordinates, real_grid

    @functools.cached_property
    def _slopes(self) -> np.ndarray:
        """The derivative of each value by its shift, of shape (batch, points, directions)."""
        transform, slopes = self._parent._transform, []
        for axis, unit in self._parent._units.items():
            rates = (-2j * math.pi * unit * transform.modes(axis)).astype(self._grids.dtype)
            slopes.append(transform.to_points(self._grids * rates, self._coordinates))
        return np.stack(slopes, axis=-1)

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        op = self._parent
        if mode == self.TIMES:
            values = op._transform.to_points(op._grids(x), self._coordinates)
            shifts = host_values(x[op._key]).reshape(self._slopes.shape[1:])
            values += (self._slopes * shifts).sum(-1)
            return field_from_host(self._target, values, x["grid"].backend)
        values = complex_batch(x, (op._count,), op._batch)
        grids = _scaled(op._transform.to_grid(values, self._coordinates), op._factor)
        shifts = (self._slopes.conj() * values[..., None]).real.sum(0).astype(values.real.dtype)
        parts = {"grid": grids.real if self._real_grid else grids, op._key: shifts}
        fields = (field_from_host(self._domain[k], parts[k], x.backend) for k in self._domain)
        return MultiField._wrap(self._domain, tuple(fields))


class VariablePositionNufft(_MovingPoints):
    """``Σ_j grid_j exp(−2πi coord · x_j)``, differentiable by both "grid" and "coord".

    `grid_domain` is an RGSpace of one to three axes with ``x_j = (j − n//2) · distance``, and
    "coord" has shape (`npoints`, dimensions). `epsilon` is the relative accuracy. A `pre_domain`
    goes in front of the grid and the target, and all its entries share the points. The work is
    done on the host, and the result returns to the device of the input.
    """

    def __init__(
        self, grid_domain: Any, npoints: int, epsilon: float, pre_domain: Any = None
    ) -> None:
        grid = one_grid("grid_domain", grid_domain)
        transform = checked_transform(grid, "epsilon", epsilon)
        points = UnstructuredDomain(check_integer("npoints", npoints, 1))
        units = dict(enumerate(grid.distances))
        super().__init__(transform, grid, points, pre_domain, "coord", units)


def _directions(shift_directions: Any, ndim: int) -> list[int]:
    if shift_directions is None:
        return list(range(ndim))
    given = list(shift_directions) if np.iterable(shift_directions) else [shift_directions]
    axes = sorted(check_integer("each of shift_directions", axis) for axis in given)
    if not axes or len(set(axes)) < len(axes) or axes[0] < 0 or axes[-1] >= ndim:
        raise ValueError(
            f"shift_directions must be distinct axes from 0 to {ndim - 1}, got {shift_directions}"
        )
    return axes


def ShiftedPositionFFT(
    grid_domain: Any, eps: float, pre_domain: Any = None, shift_directions: Any = None
) -> Operator:
    """``ΔV Σ_j grid_j exp(−2πi j·(k + δ_k)/n)``: an FFT whose modes are displaced.

    The input has the keys "grid" and "delta_coord". The latter holds ``δ`` for each mode of the
    harmonic partner, in units of the modes' spacing, along the axes `shift_directions` (all by
    default, in ascending order). ``j`` counts pixels in FFT order, the upper half as negative.
    `eps` and `pre_domain` are as in `VariablePositionNufft`.
    """
    grid = one_grid("grid_domain", grid_domain)
    transform = checked_transform(grid, "eps", eps, fft_order=True)
    units = {axis: 1 / grid.shape[axis] for axis in _directions(shift_directions, len(grid.shape))}
    rest = np.stack(np.meshgrid(*map(np.fft.fftfreq, grid.shape), indexing="ij"), axis=-1)
    rest, modes = rest.reshape(grid.size, -1), grid.get_default_codomain()
    return _MovingPoints(
        transform, grid, modes, pre_domain, "delta_coord", units, rest, float(grid.scalar_dvol)
    )
