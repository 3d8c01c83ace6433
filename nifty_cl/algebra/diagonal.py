"""Multiplication by a number, and by a field."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..arrays.any_array import AnyArray
from ..arrays.constant import DerivedConstant, DeviceConstant
from ..base.checks import check_entries, check_type, describe
from ..base.containers import Alias
from ..base.dtypes import NUMBER_TYPES, inexact, weak
from ..domains.domain_tuple import DomainTuple, Spaces, parse_spaces
from ..domains.multi_domain import check_same_domain, makeDomain
from ..fields.constructors import from_random
from ..fields.field import Field
from ..fields.multi_field import zeros_like
from .linear_operator import EndomorphicOperator, LinearOperator

_DEEPEST = 32  # Lazily merged diagonals are evaluated by recursion.


def _checked_sampling_dtype(dtype: Any) -> Any:
    for part in dtype.values() if isinstance(dtype, Mapping) else [dtype]:
        try:
            usable = part is None or np.dtype(part).kind in "fc"
        except TypeError:
            usable = False
        if not usable:
            raise TypeError(f"sampling_dtype must be a float or complex dtype, got {part!r}")
    return dtype


def _shared_sampling_dtype(a: Any, b: Any) -> Any:
    first, second = a.sampling_dtype, b.sampling_dtype
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, Mapping) or isinstance(second, Mapping):
        return first if first == second else None
    return first if np.dtype(first) == np.dtype(second) else None


def _white_noise(op: EndomorphicOperator, device_id: Any, **kwargs: Any) -> Any:
    if op.sampling_dtype is None:
        raise RuntimeError(
            f"draw_sample needs to know if samples are real or complex; give {type(op).__name__}"
            " a sampling_dtype, such as float"
        )
    return from_random(op.domain, "normal", op.sampling_dtype, device_id=device_id, **kwargs)


class ScalingOperator(EndomorphicOperator):
    """Multiplication by one number. As a covariance it draws samples of `sampling_dtype`."""

    _capability = EndomorphicOperator._all_ops

    def __init__(self, domain: Any, factor: Any, sampling_dtype: Any = None) -> None:
        if isinstance(factor, Field) and factor.shape == ():
            factor = factor.val
        if isinstance(factor, np.ndarray | AnyArray) and factor.ndim == 0:
            factor = factor.item()
        if not isinstance(factor, NUMBER_TYPES):
            raise TypeError(f"factor must be a number, got {describe(factor)}")
        self._domain, self._factor = makeDomain(domain), weak(factor)
        self._sampling_dtype = _checked_sampling_dtype(sampling_dtype)

    @property
    def factor(self) -> Any:
        """The number."""
        return self._factor

    def _factor_after(self, flips: int) -> Any:
        factor = self._factor.conjugate() if flips & 1 else self._factor
        if flips & 2 and factor == 0:
            raise ZeroDivisionError("a ScalingOperator with factor 0 has no inverse")
        return 1 / factor if flips & 2 else factor

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        if self._factor == 1:
            return x
        factor = self._factor_after(mode.bit_length() - 1)
        return zeros_like(self._domain, x) if factor == 0 else x * factor

    def isIdentity(self) -> bool:
        return bool(self._factor == 1) and type(self).apply is ScalingOperator.apply

    def _flip_modes(self, trafo: int) -> Any:
        if type(self).apply is not ScalingOperator.apply:
            return super()._flip_modes(trafo)
        return ScalingOperator(self._domain, self._factor_after(trafo), self._sampling_dtype)

    def _merged_chain(self, other: LinearOperator, other_first: bool) -> Any:
        if type(other) is type(self) is ScalingOperator:
            dtype = _shared_sampling_dtype(self, other)
            return ScalingOperator(self._domain, self._factor * other._factor, dtype)
        plain = self._factor == 1 and self._sampling_dtype is None
        return other if plain and type(self) is ScalingOperator else None

    def _merged_sum(self, other: LinearOperator) -> Any:
        if type(other) is type(self) is ScalingOperator:
            dtype = _shared_sampling_dtype(self, other)
            return ScalingOperator(self._domain, self._factor + other._factor, dtype)
        return None

    def _scaled_metric(self, metric: Any) -> Any:
        usable = self._factor.imag == 0 and self._factor.real >= 0
        return metric.scale(self._factor.real) if usable else None

    def require_covariance(self, name: str, invertible: bool = False) -> None:
        """Refuse a factor that is no variance, calling the operator `name`."""
        factor = self._factor
        if factor.imag != 0 or not 0 <= factor.real < math.inf or (invertible and factor == 0):
            wanted = "positive" if invertible else "non-negative"
            raise ValueError(f"{name} must be real, finite and {wanted}, got {factor}")

    def draw_sample(self, from_inverse: bool = False, device_id: Any = -1) -> Any:
        self.require_covariance("the factor of a covariance", from_inverse)
        spread = math.sqrt(self._factor.real)
        return _white_noise(self, device_id, std=1 / spread if from_inverse else spread)

    def get_sqrt(self) -> "ScalingOperator":
        self.require_covariance("the factor under a square root")
        return ScalingOperator(self._domain, math.sqrt(self._factor.real), self._sampling_dtype)

    def __repr__(self) -> str:
        return f"ScalingOperator({self._factor})"


def _derived(function: Callable[..., Any], *operands: Any) -> DeviceConstant:
    constant = DerivedConstant(function, *operands)
    return constant if constant.depth < _DEEPEST else DeviceConstant(constant.at(constant.backend))


def _reciprocal(values: AnyArray) -> AnyArray:
    return 1 / values


class DiagonalOperator(EndomorphicOperator):
    """Multiplication by the Field `diagonal`, pixel by pixel.

    With a larger `domain`, the diagonal lives on its `spaces` and repeats along the others. As a
    covariance the operator draws samples of `sampling_dtype`.
    """

    _capability = EndomorphicOperator._all_ops

    # The names by which existing code reads these.
    _ldiag = Alias("diagonal.val")

    def __init__(
        self, diagonal: Field, domain: Any = None, spaces: Spaces = None, sampling_dtype: Any = None
    ) -> None:
        values = check_type("diagonal", diagonal, Field).val
        self._domain = diagonal.domain if domain is None else DomainTuple.make(domain)
        if spaces is None:
            check_same_domain("diagonal", diagonal.domain, self._domain)
        else:
            chosen = parse_spaces(spaces, len(self._domain))
            wanted = DomainTuple.make([self._domain[i] for i in chosen])
            check_same_domain("diagonal", diagonal.domain, wanted)
            values = diagonal.transpose(np.argsort(chosen)).val
            values = values.reshape(self._domain.shape_along(chosen))
        self._weights = DeviceConstant(values.astype(inexact(values.dtype), copy=False))
        self._sampling_dtype = _checked_sampling_dtype(sampling_dtype)

    def _with(self, weights: DeviceConstant, sampling_dtype: Any) -> "DiagonalOperator":
        other = object.__new__(DiagonalOperator)
        other._domain, other._weights = self._domain, weights
        other._sampling_dtype = sampling_dtype
        return other

    @property
    def diagonal(self) -> Field:
        """The diagonal on the whole domain."""
        weights = self._weights.at(self._weights.backend)
        return Field._wrap(self._domain, np.broadcast_to(weights, self._domain.shape))

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        weights = self._weights.like(x)
        if mode & 10:
            weights = weights.conjugate()
        return Field._wrap(self._domain, x.val * weights if mode & 3 else x.val / weights)

    def _flip_modes(self, trafo: int) -> Any:
        if type(self).apply is not DiagonalOperator.apply:
            return super()._flip_modes(trafo)
        weights = self._weights
        if trafo & 1 and weights.dtype.kind == "c":
            weights = _derived(np.conjugate, weights)
        if trafo & 2:
            weights = _derived(_reciprocal, weights)
        return self if weights is self._weights else self._with(weights, self._sampling_dtype)

    def _merged(self, function: Callable[..., Any], neutral: int, other: LinearOperator) -> Any:
        if type(self) is not DiagonalOperator:
            return None
        if type(other) is ScalingOperator:
            operand = other.factor
        elif type(other) is DiagonalOperator:
            operand = other._weights
        else:
            return None
        weights = (
            self._weights if operand == neutral else _derived(function, self._weights, operand)
        )
        return self._with(weights, _shared_sampling_dtype(self, other))

    def _merged_chain(self, other: LinearOperator, other_first: bool) -> Any:
        return self._merged(operator.mul, 1, other)

    def _merged_sum(self, other: LinearOperator) -> Any:
        return self._merged(operator.add, 0, other)

    def require_covariance(self, name: str, invertible: bool = False) -> None:
        """Refuse entries that are no variances, calling the operator `name`."""
        weights = self._weights.at(self._weights.backend)
        if type(weights) is not AnyArray:
            return  # A recording array has no values to check.
        good = (weights.real > 0 if invertible else weights.real >= 0) & np.isfinite(weights)
        if weights.dtype.kind == "c":
            good = good & (weights.imag == 0)
        if not good.all():
            wanted = f"real, finite and {'positive' if invertible else 'non-negative'}"
            remedy = "Drop pixels without a valid variance with a MaskOperator"
            check_entries(name, weights.asnumpy(), good.asnumpy(), wanted, remedy)

    def process_sample(self, samp: Field, from_inverse: bool) -> Field:
        """Turn white noise into a sample whose covariance is the operator, or its inverse."""
        self.require_covariance("the diagonal of a covariance", from_inverse)
        spread = np.sqrt(self._weights.like(samp).real)
        return Field._wrap(self._domain, samp.val / spread if from_inverse else samp.val * spread)

    def draw_sample(self, from_inverse: bool = False, device_id: Any = -1) -> Any:
        return self.process_sample(_white_noise(self, device_id), from_inverse)

    def get_sqrt(self) -> "DiagonalOperator":
        self.require_covariance("the diagonal under a square root")
        return self._with(_derived(np.sqrt, self._weights), self._sampling_dtype)
