"""Regular grids."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..arrays.any_array import AnyArray
from ..arrays.fourier import hartley
from ..base.checks import check_real, check_shape, check_type
from ..base.errors import GeometryError
from ..base.memory import require_memory
from ..domains.domain import StructuredDomain
from ..fields.field import Field
from .tables import radial_profile

_SAME_LENGTH = 1e-12  # Lengths closer than this, relative to the largest, differ by rounding.


class RGSpace(StructuredDomain):
    """A regular, periodic grid in any number of dimensions.

    Pixel ``i`` of an axis lies at ``i · distance``. The last pixel is a neighbour of the first.

    Parameters
    ----------
    shape : int or tuple of int
        The number of pixels along each axis.
    distances : float or tuple of float, optional
        The width of a pixel, in a unit of your choice: one number for all axes, or one for each. By
        default each axis has the length 1, and a harmonic grid has distances of 1.
    harmonic : bool, default False
        Whether the pixels are Fourier modes. Distances are then in cycles per unit length, without
        a factor of 2π, and each axis is ordered as in `numpy.fft.fftfreq`.

    Examples
    --------
    >>> grid = ift.RGSpace((4, 8), distances=0.5)
    >>> grid.extents, grid.total_volume
    ((2.0, 4.0), 8.0)
    >>> grid.get_default_codomain()
    RGSpace(shape=(4, 8), distances=(0.5, 0.25), harmonic=True)
    """

    _needed_for_hash = ("_shape", "_position_distances", "_harmonic")

    def __init__(self, shape: Any, distances: Any = None, harmonic: bool = False) -> None:
        self._shape, self._harmonic = check_shape("shape", shape), bool(harmonic)
        if distances is None:
            self._position_distances = tuple(1 / n for n in self._shape)
            return
        given = list(distances) if np.iterable(distances) else [distances]
        if len(given) not in (1, len(self._shape)):
            raise ValueError(
                f"distances must be one number or one per axis of {self._shape}, got {distances}"
            )
        widths = tuple(check_real("each entry of distances", d, positive=True) for d in given)
        widths *= len(self._shape) // len(widths)
        # A grid and its partner share these numbers, so a round trip gives the same grid.
        self._position_distances = self._reciprocal(widths) if harmonic else widths

    def _reciprocal(self, widths: tuple[float, ...]) -> tuple[float, ...]:
        pairs = zip(self._shape, widths)
        return tuple(1 / (n * d) if n * d < math.inf else 1 / n / d for n, d in pairs)

    def _variant(self, axes: list[int], harmonic: bool) -> "RGSpace":
        grid = RGSpace([self._shape[a] for a in axes], [self._position_distances[a] for a in axes])
        grid._harmonic = harmonic
        return grid

    def __repr__(self) -> str:
        return f"RGSpace(shape={self.shape}, distances={self.distances}, harmonic={self.harmonic})"

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def harmonic(self) -> bool:
        return self._harmonic

    @property
    def distances(self) -> tuple[float, ...]:
        """The width of a pixel along each axis."""
        widths = self._position_distances
        return self._reciprocal(widths) if self._harmonic else widths

    @property
    def extents(self) -> tuple[float, ...]:
        """The length of the grid along each axis."""
        return tuple(n * d for n, d in zip(self._shape, self.distances))

    @property
    def scalar_dvol(self) -> float:
        return math.prod(self.distances)

    def without_unit_axes(self) -> "RGSpace":
        """Return the same grid without its axes of length 1."""
        return self._variant([a for a, n in enumerate(self._shape) if n > 1], self._harmonic)

    def get_default_codomain(self) -> "RGSpace":
        """Return the grid on which the Fourier transform of a field on this grid lives.

        An axis with ``n`` pixels of width ``d`` gets the distance ``1/(n·d)``.
        """
        return self._variant(list(range(len(self._shape))), not self._harmonic)

    def check_codomain(self, codomain: Any) -> None:
        """Raise an error unless `codomain` is the Fourier partner of this grid."""
        check_type("the codomain", codomain, RGSpace)
        partner = self.get_default_codomain()
        fits = (codomain.shape, codomain.harmonic) == (partner.shape, partner.harmonic)
        if not (fits and np.allclose(codomain.distances, partner.distances, 1e-7, 0)):
            raise GeometryError(f"the codomain of {self} must be {partner}, got {codomain}")

    def folded_indices(self) -> list[np.ndarray]:
        """Return the distances ``min(i, n − i)`` of the pixels from the first, for each axis."""
        return [np.minimum(np.arange(n), np.arange(n, 0, -1)) for n in self._shape]

    def radii(self, halved_axes: Iterable[int] = ()) -> np.ndarray:
        """Return each pixel's distance from the first pixel, the shorter way round the grid.

        Along the `halved_axes`, only the first ``n//2 + 1`` pixels are kept, because the others are
        their mirror images.
        """
        require_memory(f"a grid of shape {self._shape}", 8 * self.size)
        unit = math.ldexp(0.5, math.frexp(max(self.distances))[1])  # The squares stay in range.
        squares = [(i * (d / unit)) ** 2 for i, d in zip(self.folded_indices(), self.distances)]
        for axis in halved_axes:
            squares[axis] = squares[axis][: self._shape[axis] // 2 + 1]
        radii = np.sqrt(functools.reduce(np.add.outer, squares))
        radii *= unit
        return radii

    def _require_harmonic(self) -> None:
        if not self._harmonic:
            raise NotImplementedError(f"only a harmonic grid has wave numbers, got {self}")

    def get_k_length_array(self) -> Field:
        self._require_harmonic()
        return Field(self, self.radii())

    def get_unique_k_lengths(self) -> np.ndarray:
        self._require_harmonic()
        lengths = np.unique(self.radii(range(len(self._shape))))
        return lengths[np.diff(lengths, prepend=-np.inf) > _SAME_LENGTH * lengths[-1]]

    def get_fft_smoothing_kernel_function(self, sigma: float) -> Callable[[Any], Any]:
        self._require_harmonic()
        width = check_real("sigma", sigma, signed=False)

        def kernel(k: Any) -> Any:
            phase = math.pi * (width * k)
            exponent = -2 * phase * phase
            return exponent.exp() if isinstance(k, Field) else np.exp(exponent)

        return kernel

    def get_conv_kernel_from_func(self, func: Callable[[np.ndarray], np.ndarray]) -> Field:
        """Return the harmonic transform of the radial profile `func`, as a Field on this grid.

        This grid must be harmonic. The result is normalised so that its zero mode is the pixel
        volume of this grid.
        """
        self._require_harmonic()
        profile = radial_profile(func, self.get_default_codomain().radii())
        return Field(self, hartley(AnyArray(profile)) * self.scalar_dvol)
