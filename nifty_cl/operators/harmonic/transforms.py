"""Transforms between a space and its harmonic partner."""

import copy
from typing import Any

import numpy as np

from ...algebra.linear_operator import EndomorphicOperator, LinearOperator
from ...arrays.any_array import AnyArray
from ...arrays.fourier import fftn, hartley
from ...arrays.magnitudes import Extent, Factor, reach
from ...backends.host import HOST
from ...compiler.recording import RecordedArray
from ...domains.domain import StructuredDomain
from ...domains.domain_tuple import DomainTuple, Spaces, parse_spaces
from ...fields.field import Field
from ...fields.geometry import pixel_volume
from ...spaces import LMSpace, RGSpace
from .one_space import chosen_space, with_codomain
from .spherical import SHTOperator

_HEADROOM = 8  # In bits, for the positions at which a recording will be replayed.


def _may_overflow(x: AnyArray, sums: AnyArray) -> bool:
    """Whether the sums of a transform have overflowed or, in a recording, may do so later."""
    if type(x) is RecordedArray:
        largest = Extent.of_array(x.concrete).high
        return largest + x.size.bit_length() + _HEADROOM > reach(x.dtype)
    # A device could only tell after a wait.
    return sums.backend is HOST and not np.isfinite(sums.val.sum())


class _GridTransform(LinearOperator):
    _capability = LinearOperator._all_ops

    def __init__(self, domain: Any, target: Any = None, space: int | None = None) -> None:
        self._domain, self._space = chosen_space(domain, space, (RGSpace,))
        self._target = with_codomain(self._domain, self._space, target)
        self._axes = self._domain.axes[self._space]
        self._volumes = [pixel_volume(d[self._space]) for d in (self._domain, self._target)]
        self._log_volume = self._volumes[0].log2 if self._is_stateless else 0.0

    def _shifted(self, bits: int) -> LinearOperator:
        other = copy.copy(self)
        other._volumes = [self._volumes[0].shifted(bits), self._volumes[1].shifted(-bits)]
        return other

    def _plain_sum(self, x: Field) -> AnyArray:
        raise NotImplementedError(f"{type(self).__name__} must define _plain_sum")

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        volume: Factor = self._volumes[mode > self.ADJOINT_TIMES]
        if volume.log2 >= 0:
            return Field._wrap(self._tgt(mode), volume.applied(self._plain_sum(x)))
        with np.errstate(over="ignore", invalid="ignore"):
            values = self._plain_sum(x)
            overflows = _may_overflow(x.val, values)
        if overflows:  # The small volume may bring the result back into range.
            bits = x.size.bit_length() + 1
            values, volume = self._plain_sum(x * 2.0**-bits), volume.shifted(bits)
        return Field._wrap(self._tgt(mode), volume.applied(values))


class FFTOperator(_GridTransform):
    """The Fourier transform between a regular grid and its harmonic partner.

    From position space it computes ``y(k) = ΔV · Σ_x exp(−2πi k·x) f(x)``, where ``ΔV`` is the
    pixel volume of the domain. From a harmonic grid, the exponent is positive and the sum runs over
    ``k``. The result is always complex.

    The adjoint has the opposite sign in the exponent and the same ``ΔV``. The inverse has the
    opposite sign and the pixel volume of the target.

    Parameters
    ----------
    domain : domain
        The domain of the input: an RGSpace, or a product of spaces that contains one.
    target : RGSpace, optional
        The Fourier partner of that one RGSpace. The default is its ``get_default_codomain()``.
    space : int, optional
        The index of the RGSpace in `domain`. It is needed only if there are several spaces.

    Examples
    --------
    A cosine with one period on the grid has the amplitude ½ at ``k = 1`` and at ``k = −1``:

    >>> F = ift.FFTOperator(ift.RGSpace(4))
    >>> wave = ift.makeField(F.domain, np.array([1.0, 0.0, -1.0, 0.0]))
    >>> print(abs(F(wave)).asnumpy())
    [0.  0.5 0.  0.5]
    >>> np.allclose(F.inverse(F(wave)).asnumpy(), wave.asnumpy())
    True
    """

    def _plain_sum(self, x: Field) -> AnyArray:
        return fftn(x.val, self._axes, not x.domain[self._space].harmonic)


class HartleyOperator(_GridTransform):
    """The Hartley transform, a relative of the Fourier transform that keeps real fields real.

    It computes ``ΔV · (Re F + Im F)`` over the RGSpace ``domain[space]``. ``F`` is the plain
    Fourier sum with a negative exponent, and ``ΔV`` the pixel volume of the domain. The setting
    ``hartley_convention`` can turn the plus into a minus. The real and the imaginary part of a
    complex field are transformed separately.
    """

    def _plain_sum(self, x: Field) -> AnyArray:
        return hartley(x.val, self._axes)


class HarmonicTransformOperator(LinearOperator):
    """Transforms harmonic modes into a field in position space, and keeps real fields real.

    On a regular grid it is the `HartleyOperator`, by default
    ``y(x) = ΔV · Σ_k (cos(2π k·x) − sin(2π k·x)) a(k)``, where ``ΔV`` is the volume of a mode. On
    the sphere it is the `SHTOperator`, ``y = Σ a_lm Y_lm / √(4π)``. The adjoint has the same
    coefficients and sums over the pixels. The operator offers no inverse.

    Parameters
    ----------
    domain : domain
        The domain of the input: a harmonic RGSpace or an LMSpace, or a product that contains one.
    target : RGSpace, GLSpace or HPSpace, optional
        The position space that replaces the harmonic one. The default is that space's
        ``get_default_codomain()``.
    space : int, optional
        The index of the harmonic space in `domain`. It is needed only if there are several spaces.

    Examples
    --------
    The mode ``k = 1`` becomes a wave with one period on the grid:

    >>> grid = ift.RGSpace(4)
    >>> HT = ift.HarmonicTransformOperator(grid.get_default_codomain(), grid)
    >>> print(HT(ift.makeField(HT.domain, np.array([0.0, 1.0, 0.0, 0.0]))).asnumpy())
    [ 1. -1. -1.  1.]
    """

    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(self, domain: Any, target: Any = None, space: int | None = None) -> None:
        domain, index = chosen_space(domain, space, (StructuredDomain,))
        if not domain[index].harmonic:
            raise TypeError(f"space {index} of domain must be harmonic, got {domain[index]}")
        kind = SHTOperator if isinstance(domain[index], LMSpace) else HartleyOperator
        self._transform: LinearOperator = kind(domain, target, index)
        self._domain, self._target = domain, self._transform.target
        self._log_volume = self._transform._log_volume if self._is_stateless else 0.0

    def _shifted(self, bits: int) -> LinearOperator:
        return self._transform._shifted(bits)

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        return self._transform.apply(x, mode)


class FFTShiftOperator(EndomorphicOperator):
    """Rolls each axis of some RGSpaces by ``n//2``, which moves the zero mode to the centre.

    `spaces` are indices into `domain`, which may count from the end. None picks every RGSpace.
    """

    _capability = EndomorphicOperator._all_ops

    def __init__(self, domain: Any, spaces: Spaces = None) -> None:
        self._domain = domain = DomainTuple.make(domain)
        if spaces is None:
            spaces = [i for i, space in enumerate(domain) if isinstance(space, RGSpace)]
            if not spaces:
                raise TypeError(f"domain must contain an RGSpace, got {domain}")
        given: Any = spaces if np.iterable(spaces) else [spaces]
        count = len(domain)
        indices = [i + count if i in range(-count, 0) else i for i in given]
        for index in parse_spaces(indices, count):
            chosen_space(domain, index, (RGSpace,))
        self._axes = domain.axes_of(indices)

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        if not self._axes:
            return x
        sign = 1 if mode in (self.TIMES, self.ADJOINT_INVERSE_TIMES) else -1
        shifts = tuple(sign * (x.shape[axis] // 2) for axis in self._axes)
        return Field._wrap(self._domain, np.roll(x.val, shifts, self._axes))
