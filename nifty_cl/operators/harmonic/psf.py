"""Convolution with the image of a point spread function."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...algebra.linear_operator import LinearOperator
from ...algebra.types import SpacesLike
from ...domains.domain_tuple import DomainTuple
from ...fields.field import Field
from ...spaces import RGSpace
from ...spaces.tables import real_table
from ..padding import FieldZeroPadder
from .convolution import GridConvolution
from .one_space import position_space

# A smaller sum, relative to that of the magnitudes, is a rounded zero.
_LEAST_SUM = 1e-6
_PIXEL_TOLERANCE = 1e-3


class PsfLayout:
    """How a PSF of some shape lies on the periodic grid on which it is applied."""

    def __init__(
        self, domain: SpacesLike, space: int | None, shape: tuple[int, ...], periodic: bool
    ) -> None:
        from ducc0.fft import good_size

        self.domain, self.space = position_space(domain, space, (RGSpace,))
        self.axes, whole = self.domain.axes[self.space], self.domain.shape
        before, after = self.axes[0], len(whole) - 1 - self.axes[-1]
        #: That of the PSF, with an axis for each of the domain's.
        self.shape = (1,) * before + shape + (1,) * after if len(shape) == len(self.axes) else shape
        others = (
            m in (1, n) for a, (m, n) in enumerate(zip(self.shape, whole)) if a not in self.axes
        )
        if len(self.shape) != len(whole) or not all(others) or 0 in shape:
            also = f", or one for each axis of {whole}" if len(whole) > len(self.axes) else ""
            raise ValueError(
                f"psf must have an axis for each axis of {self.domain[self.space]}{also},"
                f" got shape {shape}"
            )
        lengths = [
            whole[a] if periodic else good_size(whole[a] + self.shape[a] // 2, True)
            for a in self.axes
        ]
        self.padder = FieldZeroPadder(self.domain, lengths, self.space)
        padded = self.padder.target.shape
        #: For each of the grid's axes: where the PSF's pixels go, with its centre at index 0.
        self.places = {
            a: (np.arange(self.shape[a]) - self.shape[a] // 2) % padded[a] for a in self.axes
        }

    def check_pixels(self, domain: DomainTuple) -> None:
        """Refuse a PSF on `domain` if both it and the grid state a pixel size, and these differ."""
        grid = self.domain[self.space]
        own = domain[self.space] if len(domain) == len(self.domain) else domain[0]
        if not isinstance(own, RGSpace) or len(own.shape) != len(grid.shape):
            return
        if any(g in (RGSpace(g.shape), RGSpace(g.shape, 1)) for g in (own, grid)):
            return
        if not np.allclose(own.distances, grid.distances, _PIXEL_TOLERANCE, 0):
            raise ValueError(
                f"psf must have the grid's pixel size {grid.distances}, got {own.distances}."
                " Resample it, or model the signal on its pixels and use a BinningOperator"
            )


def ConvolutionOperator(
    domain: SpacesLike,
    psf: ArrayLike | Field,
    periodic: bool = False,
    normalize: bool = True,
    space: int | None = None,
) -> LinearOperator:
    """Convolves a field on a grid with the image of a point spread function (PSF).

    The result is ``y[i] = Σ_j psf[c + i − j] x[j]``, so a point source turns into a copy of the
    PSF. Its centre ``c`` is the pixel ``n // 2`` of each axis of length ``n``. No pixel volumes
    enter. The adjoint convolves with the mirrored PSF. `convolve` also takes a PSF to be inferred.

    Parameters
    ----------
    domain : RGSpace or DomainTuple
        The grid, alone or in a product with other spaces.
    psf : array or Field
        The real image of a point source, of any size, on pixels as large as the grid's. It has the
        grid's axes. Give it all axes of `domain` for a PSF that differs from channel to channel.
    periodic : bool, default False
        Whether light that leaves at one edge comes back at the other. By default it is lost, and
        the field counts as zero outside the grid.
    normalize : bool, default True
        Whether to divide the PSF by its sum, so that it keeps the flux.
    space : int, optional
        The position of the grid in `domain`. It is needed only if there are several spaces.

    Examples
    --------
    >>> grid = ift.RGSpace(5)
    >>> star = ift.makeField(grid, np.array([0.0, 0, 0, 10, 0]))
    >>> blurred = ift.ConvolutionOperator(grid, [1, 3, 1])(star)
    >>> abs(blurred).asnumpy().round(10)
    array([0., 0., 2., 6., 2.])
    """
    kernel: Any = real_table("psf", psf)
    layout = PsfLayout(domain, space, kernel.shape, periodic)
    if isinstance(psf, Field):
        layout.check_pixels(psf.domain)
    kernel, padder = kernel.reshape(layout.shape), layout.padder
    if normalize:
        sums = kernel.sum(layout.axes, keepdims=True)
        if not np.all(sums > _LEAST_SUM * abs(kernel).sum(layout.axes, keepdims=True)):
            raise ValueError(
                f"psf must have a positive sum to be normalised, got {sums.min():.3g};"
                " pass normalize=False to use it as it is"
            )
        kernel = kernel / sums
    shape = [padder.target.shape[a] if a in layout.axes else n for a, n in enumerate(kernel.shape)]
    places = [layout.places.get(a, np.arange(n)) for a, n in enumerate(kernel.shape)]
    np.add.at(wrapped := np.zeros(shape), np.ix_(*places), kernel)
    gain = np.fft.rfftn(wrapped, axes=layout.axes)
    convolution = GridConvolution(padder.target, layout.space, gain, invertible=False)
    return convolution if padder.target is padder.domain else padder.adjoint @ convolution @ padder
