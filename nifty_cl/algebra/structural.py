"""The linear operators behind the reductions, reshapings and complex parts of fields."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..arrays.any_array import AnyArray
from ..arrays.constant import DeviceConstant, in_range
from ..arrays.magnitudes import rounded, widened
from ..arrays.primitives import total
from ..base.checks import check_real, check_type
from ..base.containers import Alias
from ..base.dtypes import inexact
from ..domains.domain_tuple import SCALAR, DomainTuple, Spaces, parse_spaces
from ..domains.multi_domain import makeDomain
from ..fields import geometry
from ..fields.arithmetic import floating
from ..fields.field import Field
from ..fields.multi_field import AnyField, MultiField, arrays_of, from_arrays
from .linear_operator import BOTH_WAYS, FROM_DOMAIN, EndomorphicOperator, LinearOperator
from .types import DomainLike, SpacesLike


def _constant_of(values: AnyArray) -> DeviceConstant:
    return DeviceConstant(values.astype(inexact(values.dtype), copy=False))


def _times(constant: DeviceConstant, values: AnyArray) -> Any:
    return in_range(lambda x: constant.like(x) * x, values, constant)


class ContractionOperator(LinearOperator):
    """Sums a field over some of its spaces.

    It computes ``y[j] = Σ_i ΔV[i]^power · x[i, j]``, where ``i`` runs over the pixels of `spaces`
    and ``ΔV`` is their volume. The adjoint repeats its input along `spaces`, times the same
    weights, so it can spread one number over a grid.

    Parameters
    ----------
    domain : domain
        The domain of the input.
    spaces : int, tuple of int, or None
        The indices of the spaces to sum over. None sums over all. They count spaces and not array
        axes: a two-dimensional grid is one space.
    power : float, default 0
        The exponent of the pixel volumes: 0 gives the plain sum, and 1 the integral.

    Examples
    --------
    >>> domain = ift.UnstructuredDomain(2), ift.RGSpace(3, distances=0.5)
    >>> x = ift.makeField(domain, np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]))
    >>> print(ift.ContractionOperator(domain, 1)(x).asnumpy())
    [ 6. 15.]
    >>> print(ift.ContractionOperator(domain, 1, power=1)(x).asnumpy())
    [3.  7.5]
    """

    _capability = BOTH_WAYS

    def __init__(self, domain: SpacesLike, spaces: Spaces, power: float = 0) -> None:
        self._domain = DomainTuple.make(domain)
        self._spaces = parse_spaces(spaces, len(self._domain))
        self._target, self._power = self._domain.without(self._spaces), check_real("power", power)
        self._axes = self._domain.axes_of(self._spaces)
        if power:
            self._volume = geometry.common_weight(self._domain, power, self._spaces)
            self._log_volume = self._volume.log2 if self._is_stateless else 0.0

    def _shifted(self, bits: int) -> LinearOperator:
        other = copy.copy(self)
        other._volume = self._volume.shifted(bits)
        return other

    def _weighted(self, values: AnyArray) -> Any:
        return geometry.relatively_weighted(self._domain, values, self._power, self._spaces)

    def apply(self, x: Field, mode: int) -> Any:
        self._check_input(x, mode)
        if mode == self.TIMES and self._power:
            sums = geometry.scaled_sum(self._weighted(x.val), self._axes, self._volume)
            return Field._wrap(self._target, sums)
        if mode == self.TIMES:
            return Field._wrap(self._target, total(x.val, self._axes))
        values = self._volume.applied(floating(x).val) if self._power else x.val
        spread = geometry.spread(values, self._domain, self._spaces)
        return Field._wrap(self._domain, self._weighted(spread) if self._power else spread)


def IntegrationOperator(domain: SpacesLike, spaces: Spaces) -> ContractionOperator:
    """Return the operator that integrates over `spaces`."""
    return ContractionOperator(domain, spaces, 1)


class Realizer(EndomorphicOperator):
    """Takes the real part. It is linear over the real numbers only."""

    _capability = BOTH_WAYS

    def __init__(self, domain: DomainLike) -> None:
        self._domain = makeDomain(domain)

    def apply(self, x: AnyField, mode: int) -> Any:
        self._check_input(x, mode)
        return x.real


class Imaginizer(EndomorphicOperator):
    """Takes the imaginary part of complex input. The adjoint multiplies real input by ``i``."""

    _capability = BOTH_WAYS

    def __init__(self, domain: DomainLike) -> None:
        self._domain = makeDomain(domain)

    def apply(self, x: AnyField, mode: int) -> Any:
        self._check_input(x, mode)
        return x.imag if mode == self.TIMES else 1j * x.real


class ConjugationOperator(EndomorphicOperator):
    """Takes the complex conjugate. It is linear over the real numbers only."""

    _capability = EndomorphicOperator._all_ops

    def __init__(self, domain: DomainLike) -> None:
        self._domain = makeDomain(domain)

    def apply(self, x: AnyField, mode: int) -> Any:
        self._check_input(x, mode)
        return x.conjugate()


class _Reshaper(LinearOperator):
    _capability = LinearOperator._all_ops

    def __init__(self, domain: SpacesLike, target: SpacesLike) -> None:
        self._domain, self._target = DomainTuple.make(domain), DomainTuple.make(target)
        if self._domain.size != self._target.size:
            raise ValueError(
                f"target must have the domain's {self._domain.size} pixels,"
                f" got shape {self._target.shape}"
            )

    def apply(self, x: Field, mode: int) -> Any:
        self._check_input(x, mode)
        target = self._tgt(mode)
        return Field._wrap(target, x.val.reshape(target.shape))


class DomainChangerAndReshaper(_Reshaper):
    """Moves a Field to the domain `target`, which must have as many pixels as `domain`.

    The values are reshaped in C order, as by `numpy.reshape`.
    """


class SqueezeOperator(_Reshaper):
    """Removes the spaces of shape (1,) from the domain of a Field.

    If `aggressive` is true, it also removes the axes of length 1 inside the other spaces.
    """

    def __init__(self, domain: SpacesLike, aggressive: bool = False) -> None:
        super().__init__(domain, geometry.squeezed(DomainTuple.make(domain), aggressive))


class TransposeOperator(LinearOperator):
    """Reorders the spaces: space ``i`` of the target is space ``indices[i]`` of the domain."""

    _capability = LinearOperator._all_ops

    def __init__(self, domain: SpacesLike, indices: Iterable[int]) -> None:
        self._domain = DomainTuple.make(domain)
        self._target, self._axes = geometry.transposed(self._domain, indices)
        self._axes_back = tuple(map(int, np.argsort(self._axes)))

    def apply(self, x: Field, mode: int) -> Any:
        self._check_input(x, mode)
        axes = self._axes if mode & FROM_DOMAIN else self._axes_back
        return Field._wrap(self._tgt(mode), np.transpose(x.val, axes))


class VdotOperator(LinearOperator):
    """Takes the inner product with a fixed field: it maps ``x`` to ``field.vdot(x)``."""

    _capability = BOTH_WAYS
    # The names by which existing code reads these.
    _field = Alias("_given_field")

    def __init__(self, field: AnyField) -> None:
        self._domain, self._target = check_type("field", field, (Field, MultiField)).domain, SCALAR
        self._parts = [_constant_of(values) for values in arrays_of(field)]

    @property
    def _given_field(self) -> AnyField:
        return from_arrays(self._domain, (part.at(part.backend) for part in self._parts))

    def apply(self, x: AnyField, mode: int) -> Any:
        self._check_input(x, mode)
        if mode == self.ADJOINT_TIMES:
            (number,) = arrays_of(x)
            return from_arrays(self._domain, (_times(part, number) for part in self._parts))
        pairs = list(zip(self._parts, arrays_of(x)))
        if all(part._survives(values.dtype) for part, values in pairs):
            return from_arrays(self._domain, (part.like(values) for part, values in pairs)).vdot(x)
        wide = self.apply(x._each_array(widened), mode)
        return wide._with(rounded(wide.val, np.result_type(*(a.dtype for a in arrays_of(x)))))


class OuterProduct(LinearOperator):
    """Takes the outer product with a fixed Field: ``y[i, j] = field[i] · x[j]``.

    The input ``x`` lives on `domain`.
    """

    _capability = BOTH_WAYS

    def __init__(self, domain: SpacesLike, field: Field) -> None:
        self._domain = DomainTuple.make(domain)
        self._target = DomainTuple.make([*check_type("field", field, Field).domain, *self._domain])
        self._axes = tuple(range(len(field.shape)))
        self._left = _constant_of(field.val.reshape(field.shape + (1,) * len(self._domain.shape)))

    def apply(self, x: Field, mode: int) -> Any:
        self._check_input(x, mode)
        if mode == self.TIMES:
            return Field._wrap(self._target, _times(self._left, x.val))

        def contracted(values: AnyArray) -> Any:
            return total(self._left.like(values).conjugate() * values, self._axes)

        return Field._wrap(self._domain, in_range(contracted, floating(x).val, self._left))
