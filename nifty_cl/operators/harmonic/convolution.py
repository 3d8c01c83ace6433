"""Periodic convolutions with radial kernels."""

from typing import Any

import numpy as np

from ...algebra.diagonal import ScalingOperator
from ...algebra.linear_operator import EndomorphicOperator
from ...arrays.any_array import AnyArray
from ...arrays.constant import DeviceConstant
from ...arrays.fourier import irfftn, rfftn
from ...base.checks import check_real
from ...domains.domain_tuple import DomainTuple
from ...fields.field import Field
from ...spaces import RGSpace
from .one_space import chosen_space, part_by_part

# Gains below this change no digit, but would fill the transform with slow subnormal numbers.
_NEGLIGIBLE_GAIN = 1e-24


class GridConvolution(EndomorphicOperator):
    """Multiplies the Fourier modes of one RGSpace by a real, even `gain`.

    `gain` covers the modes of a real transform: the last axis lacks its negative half.
    """

    _capability = EndomorphicOperator._all_ops

    def __init__(self, domain: DomainTuple, space: int, gain: np.ndarray) -> None:
        self._domain, self._axes = domain, domain.axes[space]
        gain = gain.reshape(gain.shape + (1,) * (len(domain.shape) - 1 - self._axes[-1]))
        pixels = domain[space].size
        self._factor = DeviceConstant(np.where(abs(gain) < _NEGLIGIBLE_GAIN, 0, gain / pixels))
        self._divisor = DeviceConstant(gain * pixels)

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)

        def convolved(values: AnyArray) -> AnyArray:
            modes = rfftn(values, self._axes)
            if mode <= self.ADJOINT_TIMES:
                modes = modes * self._factor.like(modes)
            else:
                modes = modes / self._divisor.like(modes)
            return irfftn(modes, self._axes, values.shape[self._axes[-1]])

        return Field._wrap(self._domain, part_by_part(convolved, x.val))


def HarmonicSmoothingOperator(domain: Any, sigma: float, space: int | None = None) -> Any:
    """The periodic Gaussian blur of the RGSpace number `space`.

    It multiplies each Fourier mode by ``exp(−2π²σ²k²)``. `sigma` has the unit of the grid's
    distances, and 0 gives the identity.
    """
    if check_real("sigma", sigma, signed=False) == 0:
        return ScalingOperator(domain, 1.0)
    domain, index = chosen_space(domain, space, (RGSpace,))
    if domain[index].harmonic:
        raise TypeError(f"space {index} of domain must not be harmonic, got {domain[index]}")
    modes = domain[index].get_default_codomain()
    gain = modes.get_fft_smoothing_kernel_function(sigma)(modes.radii(halved_axes=[-1]))
    return GridConvolution(domain, index, gain)
