"""Spherical harmonic transforms on any device: our kernels on a GPU, and ducc0 elsewhere."""

import functools
import weakref
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from . import host_sphere
from .cuda_sphere import CudaSphere, Upload
from .protocol import Backend, Raw


@dataclass(frozen=True, eq=False)
class Geometry:
    """The pixels and the harmonics between which a transform goes."""

    rings: host_sphere.Rings
    lmax: int
    mmax: int

    @property
    def pixels(self) -> int:
        return int(self.rings["nphi"].sum())

    @property
    def coefficients(self) -> int:
        return host_sphere.coefficient_count(self.lmax, self.mmax)


_on_gpus = weakref.WeakKeyDictionary[Geometry, dict[Backend, CudaSphere]]()


def _with_ducc(geometry: Geometry, adjoint: bool, values: np.ndarray, out: np.ndarray) -> None:
    transform = host_sphere.adjoint_synthesis if adjoint else host_sphere.synthesis
    values, out = (array.reshape(-1, array.shape[-1]) for array in (values, out))
    transform(values, out, geometry.rings, geometry.lmax, geometry.mmax)


def synthesis_on(
    backend: Backend, geometry: Geometry, adjoint: bool, upload: Upload
) -> Callable[[Raw, Raw], None]:
    """The function that writes the transform of one contiguous array's last axis into another.

    A GPU gets its tables through `upload`, once for as long as the geometry lives.
    """
    if not backend.capabilities.compiles_cuda:
        on_host = functools.partial(_with_ducc, geometry, adjoint)
        return functools.partial(backend.host_routine, on_host)
    known = _on_gpus.setdefault(geometry, {})
    if backend not in known:
        made = CudaSphere(backend, geometry.rings, geometry.lmax, geometry.mmax, upload)
        known.setdefault(backend, made)
    return known[backend].adjoint_synthesis if adjoint else known[backend].synthesis
