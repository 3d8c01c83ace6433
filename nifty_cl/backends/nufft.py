"""Which code does the non-uniform Fourier transforms of a device."""

import functools
from typing import Protocol

from .cuda_nufft import CudaNufft
from .host_nufft import HostNufft
from .nufft_modes import Modes
from .protocol import Backend, Raw


class Engine(Protocol):
    """The transforms between some modes and a number of points.

    All arrays are contiguous and real, with a last axis of two for complex numbers, and may have
    leading axes. If there are several tables, the rows of the data are shared out among them in
    order. On a GPU no method copies to the host or waits.
    """

    #: A table has so many float64 numbers. It holds what the transforms need of the coordinates.
    table_size: int

    def locate(self, coordinates: Raw, tables: Raw, name: str) -> None:
        """Fill `tables` from float64 `coordinates` of shape (..., points, dimensions).

        Coordinates that are not finite are refused under `name`. On a GPU they give NaN instead.
        """

    def to_points(self, tables: Raw, grids: Raw, values: Raw, is_real: bool) -> None:
        """Sum over each of `grids`, which may be real, with a negative exponent."""

    def to_grid(self, tables: Raw, values: Raw, grids: Raw, is_real: bool) -> None:
        """The adjoint of `to_points`."""


@functools.lru_cache(maxsize=64)
def engine_for(backend: Backend, modes: Modes, points: int) -> Engine:
    """The transforms on a device."""
    kind = CudaNufft if backend.capabilities.compiles_cuda else HostNufft
    return kind(backend, modes, points)
