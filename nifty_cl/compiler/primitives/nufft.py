"""Non-uniform Fourier transforms, and the sorting of their points."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...arrays.any_array import AnyArray, wrap
from ...backends.nufft import Engine, engine_for
from ...backends.nufft_modes import Modes
from ...backends.protocol import Backend, Raw
from ...base.dtypes import FLOAT64, inexact, to_complex
from ..graph import Graph, Node, Spec
from ..primitive import Context, Primitive, Routine, Tangents
from .complex import as_real, as_spec
from .linear import zeros_stay_zeros


@dataclass(frozen=True, eq=False)
class Fixed:
    """Points that never move. All samples and programs on their device share these arrays."""

    coordinates: AnyArray = field(repr=False)
    table: AnyArray = field(repr=False)


class Geometry(NamedTuple):
    """The two sides of a transform. Unless the points are `fixed`, their table is an argument."""

    modes: Modes
    points: int
    backend: Backend
    fixed: Fixed | None = None

    @property
    def engine(self) -> Engine:
        return engine_for(self.backend, self.modes, self.points)


class _Call(Primitive):
    """A routine that takes any leading axes."""

    capturable = True

    def batched(self, params: object) -> tuple[object]:
        return (params,)

    def evaluate(self, args: Sequence[AnyArray], params: object, backend: Backend) -> AnyArray:
        out = backend.empty(*self.spec(args, params))  # type: ignore[arg-type]
        raws = [(x if x.flags.c_contiguous else x.copy()).val for x in args]
        self.routine(params, (), backend)(raws, [out], False, Context(backend, {}))
        return wrap(out, backend)


class _Locate(_Call):
    """The table of some coordinates. Its params are the Geometry and the name for errors."""

    def spec(self, args: Sequence[Node], params: tuple[Geometry, str]) -> Spec:
        return Spec((params[0].engine.table_size,), FLOAT64)

    def routine(
        self, params: tuple[Geometry, str], inputs: Sequence[Spec], backend: Backend
    ) -> Routine:
        engine, name = params[0].engine, params[1]
        return lambda raws, outputs, spare, context: engine.locate(raws[0], outputs[0], name)


class Sum(NamedTuple):
    """The params of both transforms."""

    geometry: Geometry
    #: Whether the grid is real. The values at the points are always complex.
    is_real: bool


class _Transform(_Call):
    """Its complex argument and result are packed."""

    linear_in = slice(1)
    simplifications = (zeros_stay_zeros,)

    def spec(self, args: Sequence[Node], params: Sum) -> Spec:
        grid = params.geometry.modes.shape + (() if params.is_real else (2,))
        values = (params.geometry.points, 2)
        source, target = (grid, values) if self is TO_POINTS else (values, grid)
        return Spec(args[0].shape[: -len(source)] + target, args[0].dtype)

    def accuracy(self, node: Node) -> float:
        return float(node.params.geometry.modes.accuracy)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        other = TO_GRID if self is TO_POINTS else TO_POINTS
        return [graph.add(other, [cotangent, *node.args[1:]], node.params)]

    def routine(self, params: Sum, inputs: Sequence[Spec], backend: Backend) -> Routine:
        engine, fixed = params.geometry.engine, params.geometry.fixed
        transform = engine.to_points if self is TO_POINTS else engine.to_grid

        def run(raws: list[Raw], outputs: list[Raw], spare: bool, context: Context) -> None:
            tables = raws[1] if fixed is None else fixed.table.val
            transform(tables, raws[0], outputs[0], params.is_real)

        return run


LOCATE = _Locate("sorting of points")
TO_POINTS, TO_GRID = _Transform("NUFFT to points"), _Transform("NUFFT to the grid")


class Points:
    """Points on one device, sorted for transforms. Arrays may be those of a recording.

    `coordinates` are float64, of shape (points, dimensions). Errors call them `name`.
    """

    def __init__(self, modes: Modes, coordinates: AnyArray, name: str, fixed: bool) -> None:
        geometry = Geometry(modes, coordinates.shape[0], coordinates.backend)
        table = LOCATE(coordinates, params=(geometry, name)).lock()
        self._geometry = geometry._replace(fixed=Fixed(coordinates, table) if fixed else None)
        self._tables = () if fixed else (table,)

    def to_points(self, grids: AnyArray) -> AnyArray:
        """``Σ_j grid_j exp(−2πi j·c)`` at each point ``c``, over the last axes."""
        grids = grids.astype(inexact(grids.dtype), copy=False)
        params = Sum(self._geometry, grids.dtype.kind != "c")
        return _unpacked(TO_POINTS(as_real(grids), *self._tables, params=params))

    def to_grid(self, values: AnyArray, is_real: bool) -> AnyArray:
        """The adjoint of `to_points`, or its real part."""
        values = values.astype(to_complex(inexact(values.dtype)), copy=False)
        grids = TO_GRID(as_real(values), *self._tables, params=Sum(self._geometry, is_real))
        return grids if is_real else _unpacked(grids)


def _unpacked(pairs: AnyArray) -> AnyArray:
    return as_spec(pairs, Spec(pairs.shape[:-1], to_complex(pairs.dtype)))
