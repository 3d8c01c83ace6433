"""Non-uniform Fourier transforms whose points are part of the input."""

import functools
import math
from typing import Any

import numpy as np

from ...algebra.constants import value_of
from ...algebra.linear_operator import LinearOperator
from ...algebra.operator import Operator
from ...arrays.any_array import AnyArray
from ...arrays.constant import DeviceConstant
from ...arrays.magnitudes import with_number
from ...arrays.primitives import total
from ...backends.nufft_modes import Modes
from ...base.checks import check_integer
from ...base.dtypes import FLOAT64, to_real
from ...compiler.primitives.nufft import Points
from ...domains.domain import Domain, UnstructuredDomain
from ...domains.domain_tuple import DomainTuple
from ...domains.multi_domain import MultiDomain
from ...fields.arithmetic import floating
from ...fields.field import Field
from ...fields.multi_field import MultiField
from ...spaces import RGSpace
from .fixed_nufft import checked_modes
from .geometry import one_grid


def _scaled(values: AnyArray, factor: float) -> AnyArray:
    return values if factor == 1 else with_number(np.multiply, values, factor)


class _MovingPoints(Operator):
    """``factor · Σ_j grid_j exp(−2πi j·c)`` at the points ``c = rest + unit · shift``.

    `units` maps each axis along which points move to the length of a unit shift, in periods.
    Without `rest`, which has the shape (points, dimensions), they must move along all axes.
    """

    def __init__(
        self,
        modes: Modes,
        grid: RGSpace,
        points: Domain,
        pre_domain: Any,
        key: str,
        units: dict[int, float],
        rest: np.ndarray | None = None,
        factor: float = 1.0,
    ) -> None:
        batch = DomainTuple.make(pre_domain)
        shifts = (points, UnstructuredDomain(len(units)))
        self._domain = MultiDomain.make({"grid": (*batch, grid), key: shifts})
        self._target = DomainTuple.make((*batch, points))
        self._modes, self._batch, self._count = modes, batch.size, points.size
        self._key, self._units, self._factor = key, units, factor
        self._rest = None if rest is None else DeviceConstant(rest)
        self._numbers = {axis: DeviceConstant(modes.numbers(axis).astype(float)) for axis in units}

    def _grids(self, x: MultiField) -> AnyArray:
        grids = floating(x["grid"]).val.reshape(self._batch, *self._modes.shape)
        return _scaled(grids, self._factor)

    def _shifts(self, x: MultiField) -> AnyArray:
        return x[self._key].val.at(x["grid"].backend).reshape(self._count, len(self._units))

    def _points(self, x: MultiField, grids: AnyArray) -> Points:
        name, shifts = f"the input '{self._key}'", self._shifts(x)
        if shifts.dtype.kind == "c":
            raise TypeError(f"{name} must hold real numbers, got dtype {shifts.dtype}")
        shifts = shifts.astype(FLOAT64, copy=False)
        columns = {axis: shifts[:, k] * unit for k, (axis, unit) in enumerate(self._units.items())}
        if self._rest is not None:
            rest = self._rest.like(shifts)
            columns = {k: rest[:, k] + columns.get(k, 0.0) for k in range(rest.shape[1])}
        coordinates = np.stack(list(columns.values()), axis=-1)
        return Points(self._modes.in_precision(grids.dtype), coordinates, name, fixed=False)

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        position = floating(value_of(x))
        grids = self._grids(position)
        points = self._points(position, grids)
        result = Field._wrap(self._target, points.to_points(grids).reshape(self._target.shape))
        return result if x.jac is None else x.new(result, _Jacobian(self, grids, points))


class _Jacobian(LinearOperator):
    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(self, op: _MovingPoints, grids: AnyArray, points: Points) -> None:
        self._domain, self._target, self._parent = op.domain, op.target, op
        self._grids, self._points = grids, points

    @functools.cached_property
    def _slopes(self) -> list[AnyArray]:
        """For each direction: the derivative of the values by their shifts."""
        op, grids = self._parent, self._grids
        sums = (self._points.to_points(grids * own.like(grids)) for own in op._numbers.values())
        return [-1j * _scaled(own, 2 * math.pi * u) for own, u in zip(sums, op._units.values())]

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        backend = (x["grid"] if mode == self.TIMES else x).backend
        return self._where_the_points_are(x.at(self._grids.backend), mode).at(backend)

    def _where_the_points_are(self, x: Any, mode: int) -> Any:
        op = self._parent
        if mode == self.TIMES:
            values, shifts = self._points.to_points(op._grids(x)), op._shifts(x)
            for k, slopes in enumerate(self._slopes):
                values = values + (slopes * shifts[:, k]).astype(values.dtype, copy=False)
            return Field._wrap(self._target, values.reshape(self._target.shape))
        values = floating(x).val.reshape(op._batch, op._count)
        grids = _scaled(self._points.to_grid(values, self._grids.dtype.kind != "c"), op._factor)
        pulls = [total((slopes.conj() * values).real, (0,)) for slopes in self._slopes]
        parts = {"grid": grids, op._key: np.stack(pulls, axis=-1).astype(to_real(values.dtype))}
        fields = (Field._wrap(own, parts[k].reshape(own.shape)) for k, own in self._domain.items())
        return MultiField._wrap(self._domain, tuple(fields))


class VariablePositionNufft(_MovingPoints):
    """The Fourier transform of a grid at arbitrary points, which are part of the input too.

    The input has the keys "grid" and "coord", and the operator is differentiable by both. It
    computes ``Σ_j grid_j exp(−2πi coord · x_j)``. `grid_domain` is an RGSpace of one to three axes
    with ``x_j = (j − n//2) · distance``, and "coord" has shape (`npoints`, dimensions). `epsilon`
    is the relative accuracy.

    To transform several grids at the same points, give a `pre_domain` that lists them; it goes in
    front of the grid and of the target. The work is done on the device of "grid". Coordinates that
    are not finite raise an error on the host, and give NaN on a GPU.
    """

    def __init__(
        self, grid_domain: Any, npoints: int, epsilon: float, pre_domain: Any = None
    ) -> None:
        grid = one_grid("grid_domain", grid_domain)
        modes = checked_modes(grid, "epsilon", epsilon)
        points = UnstructuredDomain(check_integer("npoints", npoints, 1))
        units = dict(enumerate(grid.distances))
        super().__init__(modes, grid, points, pre_domain, "coord", units)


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
    """A Fourier transform in which each mode ``k`` is displaced by a variable shift ``δ_k``.

    It computes ``ΔV Σ_j grid_j exp(−2πi j·(k + δ_k)/n)``, where ``j`` counts the pixels in FFT
    order, the upper half as negative. The input has the keys "grid" and "delta_coord". The latter
    holds ``δ`` for each mode of the harmonic partner, in units of the modes' spacing, along the
    axes `shift_directions` (all by default, in ascending order). `eps` and `pre_domain` are as in
    `VariablePositionNufft`.
    """
    grid = one_grid("grid_domain", grid_domain)
    modes = checked_modes(grid, "eps", eps, fft_order=True)
    units = {axis: 1 / grid.shape[axis] for axis in _directions(shift_directions, len(grid.shape))}
    rest = np.stack(np.meshgrid(*map(np.fft.fftfreq, grid.shape), indexing="ij"), axis=-1)
    rest, partner = rest.reshape(grid.size, -1), grid.get_default_codomain()
    return _MovingPoints(
        modes, grid, partner, pre_domain, "delta_coord", units, rest, float(grid.scalar_dvol)
    )
