"""Convolutions with radial kernels, on periodic grids and on the sphere."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...algebra.diagonal import DiagonalOperator, ScalingOperator
from ...algebra.linear_operator import EndomorphicOperator
from ...arrays.any_array import AnyArray
from ...arrays.constant import DeviceConstant
from ...arrays.fourier import irfftn, rfftn
from ...base.checks import check_real
from ...domains.domain_tuple import DomainTuple
from ...fields.field import Field
from ...spaces import GLSpace, HPSpace, LMSpace, RGSpace
from ...spaces.beams import Profile, beam_gains
from .one_space import part_by_part, position_space, replaced
from .spherical import SHTOperator

# Gains below this share of the largest change no digit, but would give slow subnormal numbers.
_NEGLIGIBLE_GAIN = 1e-24


class GridConvolution(EndomorphicOperator):
    """Multiplies the Fourier modes of one RGSpace by `gain`, the transform of a real kernel.

    `gain` covers the modes of a real transform: the last axis lacks its negative half. It has the
    axes of the grid or those of the whole domain, and is real if the operator is `invertible`.
    """

    def __init__(self, domain: DomainTuple, space: int, gain: np.ndarray, invertible: bool) -> None:
        self._domain, self._axes = domain, domain.axes[space]
        if gain.ndim < len(domain.shape):
            gain = gain.reshape(gain.shape + (1,) * (len(domain.shape) - 1 - self._axes[-1]))
        pixels = domain[space].size
        is_negligible = abs(gain) < _NEGLIGIBLE_GAIN * abs(gain).max()
        self._factor = DeviceConstant(np.where(is_negligible, 0, gain / pixels))
        self._capability = self._all_ops if invertible else self.TIMES | self.ADJOINT_TIMES
        if invertible:
            self._divisor = DeviceConstant(gain * pixels)

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)

        def convolved(values: AnyArray) -> AnyArray:
            modes = rfftn(values, self._axes)
            if mode <= self.ADJOINT_TIMES:
                factor = self._factor.like(modes)
                modes = modes * (factor if mode == self.TIMES else factor.conjugate())
            else:
                modes = modes / self._divisor.like(modes)
            return irfftn(modes, self._axes, values.shape[self._axes[-1]])

        return Field._wrap(self._domain, part_by_part(convolved, x.val))


def _resolved_modes(sphere: GLSpace | HPSpace) -> tuple[LMSpace, np.ndarray]:
    """The modes that a sphere's quadrature tells apart, and the squared norm that it gives each."""
    if isinstance(sphere, HPSpace):
        modes = sphere.get_default_codomain()
        return modes, np.ones(modes.size)
    modes = LMSpace(sphere.nlat - 1, min(sphere.nlat - 1, sphere.nlon // 2))
    norms = np.ones(modes.size)
    if 2 * modes.mmax == sphere.nlon:  # The pixels lie on the crests of this order's cosine.
        norms[-2 * (modes.lmax + 1 - modes.mmax) :] = 2
    return modes, norms


class SphereConvolution(EndomorphicOperator):
    """Multiplies the harmonics of one pixelised sphere by the Legendre transform of `func`.

    A map has more pixels than resolved harmonics. What those leave over gets the mean gain of the
    next degrees, so a beam far below a pixel changes nothing. The mean bypasses the transforms,
    whose quadrature is not exact on a HEALPix map.
    """

    _capability = EndomorphicOperator.TIMES | EndomorphicOperator.ADJOINT_TIMES

    def __init__(self, domain: DomainTuple, space: int, func: Profile) -> None:
        self._domain, self._space = domain, space
        modes, norms = _resolved_modes(domain[space])
        finer = np.arange(modes.lmax + 1, max(modes.lmax + 2, math.isqrt(domain[space].size)))
        gains = beam_gains(func, int(finer[-1]))
        self._fine_gain = float(np.average(gains[finer], weights=2 * finer + 1))
        excess = gains[modes.get_k_length_array().asnumpy().astype(int)] - self._fine_gain
        harmonic = replaced(domain, space, modes)
        transform = SHTOperator(harmonic, domain[space], space)
        diagonal = DiagonalOperator(Field(modes, 4 * math.pi * excess / norms), harmonic, space)
        self._filter = transform @ diagonal @ transform.adjoint

    def _mean(self, x: Field) -> Field:
        return x.mean(self._space).broadcast(self._space, self._domain[self._space])

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        if mode == self.TIMES:
            mean = self._mean(x)
            rest = x - mean
            return mean + self._fine_gain * rest + self._filter(rest.weight(1, self._space))
        density = x.weight(-1, self._space)
        filtered = self._fine_gain * density + self._filter(x)
        return (filtered + self._mean(density - filtered)).weight(1, self._space)


def HarmonicSmoothingOperator(domain: Any, sigma: float, space: int | None = None) -> Any:
    """Return the linear operator that blurs a field on a regular grid with a Gaussian.

    It multiplies each Fourier mode by ``exp(−2π²σ²k²)``. So it keeps the sum of the field, is its
    own adjoint, and wraps around the edges of the grid.

    Parameters
    ----------
    domain : domain
        The domain of the input and of the output: an RGSpace in position space, or a product of
        spaces that contains one.
    sigma : float
        The standard deviation of the Gaussian, in the unit of the grid's distances and not in
        pixels. Zero gives the identity.
    space : int, optional
        The index of the RGSpace in `domain`. It is needed only if there are several spaces.

    Examples
    --------
    >>> grid = ift.RGSpace(16, distances=0.5)
    >>> point = ift.makeField(grid, np.eye(16)[8])
    >>> blurred = ift.HarmonicSmoothingOperator(grid, sigma=1.0)(point)
    >>> print(blurred.asnumpy()[5:12].round(2))
    [0.06 0.12 0.18 0.2  0.18 0.12 0.06]
    """
    if check_real("sigma", sigma, signed=False) == 0:
        return ScalingOperator(domain, 1.0)
    domain, index = position_space(domain, space, (RGSpace,))
    modes = domain[index].get_default_codomain()
    gain = modes.get_fft_smoothing_kernel_function(sigma)(modes.radii(halved_axes=[-1]))
    return GridConvolution(domain, index, gain, invertible=True)


def FuncConvolutionOperator(
    domain: Any, func: Callable[[np.ndarray], np.ndarray], space: int | None = None
) -> Any:
    """Return the operator that convolves a field with the radial kernel ``func(distance)``.

    It acts on ``domain[space]``. The kernel is normalised, so the mean of a field stays as it is.
    An RGSpace is periodic. On a GLSpace or an HPSpace the distance is an angle in radians, and the
    kernel may be far narrower than a pixel.
    """
    domain, index = position_space(domain, space, (RGSpace, GLSpace, HPSpace))
    if not isinstance(domain[index], RGSpace):
        return SphereConvolution(domain, index, func)
    modes = domain[index].get_default_codomain()
    kernel = modes.get_conv_kernel_from_func(func)
    gain = kernel.asnumpy()[..., : modes.shape[-1] // 2 + 1] / modes.scalar_dvol
    return GridConvolution(domain, index, gain, invertible=False)
