"""Helpers that ``nifty.cl`` offers only under a module path, and that few scripts need."""

import math
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from operator import add, mul
from typing import Any

import numpy as np

from ..arrays import fourier
from ..arrays.any_array import AnyArray
from ..base import config
from ..energies.energy import ConstantEnergy, ConstantEnergyOperator
from ..energies.likelihood import LikelihoodEnergyOperator
from ..fields.field import Field
from ..fields.multi_field import MultiField
from ..inference.kl.factory import SampledKLEnergy
from ..plotting.panels import plottable1D, plottable2D
from ..solvers.controllers import append_history
from ..solvers.descent.line_search import LineEnergy
from ..testing.profiling import operator_tree_traverse

__all__ = [
    "ALLOWED_WRAPPEES",
    "ConstCollector",
    "ConstantEnergyOperator",
    "ConstantLikelihoodEnergyOperator",
    "LineEnergy",
    "append_history",
    "apply_erf",
    "assert_no_device_copies",
    "div_conj2",
    "draw_samples",
    "fftn",
    "hartley",
    "ifftn",
    "mul_conj2",
    "operator_tree_traverse",
    "plottable1D",
    "plottable2D",
    "speed_of_light",
    "vdot",
]

ALLOWED_WRAPPEES = (np.ndarray,)
speed_of_light = 299_792_458.0


def assert_no_device_copies() -> AbstractContextManager[None]:
    """Within a ``with`` block, make each copy between devices an error."""
    return config.override(fail_on_device_copy=True)


def _transformed(transform: Callable[[AnyArray], AnyArray], a: Any) -> Any:
    # NIFTy 8 passes ndarrays, and expects them back.
    return transform(a) if isinstance(a, AnyArray) else transform(AnyArray(a)).val


def fftn(a: Any, axes: Iterable[int] | None = None) -> Any:
    """`numpy.fft.fftn` on the array's device."""
    return _transformed(lambda x: fourier.fftn(x, axes), a)


def ifftn(a: Any, axes: Iterable[int] | None = None) -> Any:
    """`numpy.fft.ifftn` on the array's device."""
    chosen = tuple(range(a.ndim) if axes is None else axes)
    pixels = math.prod(a.shape[axis] for axis in chosen)
    return _transformed(lambda x: fourier.fftn(x, chosen, forward=False) / pixels, a)


def hartley(a: Any, axes: Iterable[int] | None = None) -> Any:
    """The Hartley transform without volume factors, in the configured convention."""
    return _transformed(lambda x: fourier.hartley(x, axes), a)


def vdot(a: Any, b: Any) -> Any:
    """The number ``Σ conj(a) · b``."""
    return np.vdot(AnyArray(a), AnyArray(b)).item()


def mul_conj2(a: Any, b: Any) -> Any:
    """``a · conj(b)``."""
    return a * b.conjugate()


def div_conj2(a: Any, b: Any) -> Any:
    """``a / conj(b)``."""
    return a / b.conjugate()


def apply_erf(
    wgt: np.ndarray, dist: np.ndarray, lo: float, mid: float, hi: float, sig: float, erf: Any
) -> np.ndarray:
    """Taper the weights along a line whose inverse length is ``1/mid ± sig``, in a new array.

    The factor is 1 up to the distance `lo`, ``erf((1/mid − 1/dist) / sig)`` up to `hi`, then 0.
    """
    factor = (dist <= lo).astype(float)
    uncertain = (dist > lo) & (dist <= hi)
    factor[uncertain] = erf((1 / mid - 1 / dist[uncertain]) / sig)
    return wgt * factor


def draw_samples(
    position: Any,
    H: Any,
    minimizer: Any,
    n_samples: int,
    mirror_samples: bool,
    napprox: int = 0,
    want_error: bool = False,
    comm: Any = None,
    device_id: Any = -1,
) -> Any:
    """The samples that `SampledKLEnergy` draws for the Hamiltonian `H`; `want_error` is unused."""
    options = {"napprox": napprox, "comm": comm, "device_id": device_id}
    return SampledKLEnergy(position, H, n_samples, minimizer, mirror_samples, **options).samples


class ConstantLikelihoodEnergyOperator(ConstantEnergy, LikelihoodEnergyOperator):
    """Like `ConstantEnergyOperator`, but it counts as a likelihood."""


class ConstCollector:
    """Works out which keys of a sum or a product are constant: those that are so in each term."""

    def __init__(self) -> None:
        self._values: dict[str, Field] = {}
        self._varying: set[str] = set()

    def _include(self, const: Any, fulldom: Any, combine: Callable[[Any, Any], Any]) -> None:
        given = {} if const is None else const.to_dict()
        self._varying.update(key for key in fulldom if key not in given)
        for key, field in given.items():
            self._values[key] = combine(self._values[key], field) if key in self._values else field

    def add(self, const: Any, fulldom: Any) -> None:
        """Add a term on `fulldom`, of which the MultiField `const` is the fixed part, or None."""
        self._include(const, fulldom, add)

    def mult(self, const: Any, fulldom: Any) -> None:
        """Multiply by a factor, which is given as for `add`."""
        self._include(const, fulldom, mul)

    @property
    def constfield(self) -> MultiField | None:
        """The constant part of the result, or None if there is none."""
        fixed = {key: field for key, field in self._values.items() if key not in self._varying}
        return MultiField.from_dict(fixed) if fixed else None
