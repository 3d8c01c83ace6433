"""Transforms between a space and its harmonic partner."""

from typing import Any

from ...algebra.linear_operator import LinearOperator
from ...arrays.any_array import AnyArray
from ...arrays.fourier import fftn, hartley
from ...domains.domain import StructuredDomain
from ...fields.field import Field
from ...spaces import RGSpace
from .one_space import chosen_space, with_codomain


class _GridTransform(LinearOperator):
    _capability = LinearOperator._all_ops

    def __init__(self, domain: Any, target: Any = None, space: int | None = None) -> None:
        self._domain, self._space = chosen_space(domain, space, (RGSpace,))
        self._target = with_codomain(self._domain, self._space, target)
        self._axes = self._domain.axes[self._space]
        self._volumes = [float(d[self._space].scalar_dvol) for d in (self._domain, self._target)]

    def _plain_sum(self, x: Field) -> AnyArray:
        raise NotImplementedError(f"{type(self).__name__} must define _plain_sum")

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        values, volume = self._plain_sum(x), self._volumes[mode > self.ADJOINT_TIMES]
        return Field._wrap(self._tgt(mode), values if volume == 1 else values * volume)


class FFTOperator(_GridTransform):
    """The Fourier transform ``ΔV · Σ exp(∓2πi k·x) f`` over the RGSpace number `space`.

    The sign is negative from position to harmonic space, and ``ΔV`` is the pixel volume of the
    domain. `target` is the partner of that one space. The result is always complex.
    """

    def _plain_sum(self, x: Field) -> AnyArray:
        return fftn(x.val, self._axes, not x.domain[self._space].harmonic)


class HartleyOperator(_GridTransform):
    """The Hartley transform ``ΔV · (Re F + Im F)`` over the RGSpace number `space`.

    ``F`` is the plain Fourier sum with a negative exponent, and ``ΔV`` the pixel volume of the
    domain. The config ``hartley_convention`` can turn the plus into a minus. Real fields stay
    real; the parts of complex ones are transformed separately.
    """

    def _plain_sum(self, x: Field) -> AnyArray:
        return hartley(x.val, self._axes)


class HarmonicTransformOperator(LinearOperator):
    """From the harmonic space number `space` to the position space `target`, keeping fields real.

    It is a `HartleyOperator` on a grid and an `SHTOperator` on the sphere, without an inverse.
    """

    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(self, domain: Any, target: Any = None, space: int | None = None) -> None:
        domain, index = chosen_space(domain, space, (StructuredDomain,))
        if not domain[index].harmonic:
            raise TypeError(f"space {index} of domain must be harmonic, got {domain[index]}")
        self._transform = HartleyOperator(domain, target, index)
        self._domain, self._target = domain, self._transform.target

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        return self._transform.apply(x, mode)
