"""Multiplication by a number, and by a field."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..arrays.any_array import AnyArray
from ..arrays.constant import DerivedConstant, DeviceConstant, in_range, reciprocal
from ..arrays.magnitudes import Extent, holds, reach
from ..base.checks import check_entries, check_type, describe
from ..base.containers import Alias
from ..base.dtypes import FLOAT64, NUMBER_TYPES, inexact, weak
from ..domains.domain_tuple import DomainTuple, Spaces, parse_spaces
from ..domains.multi_domain import check_same_domain, makeDomain
from ..fields.arithmetic import floating
from ..fields.constructors import from_random
from ..fields.field import Field
from ..fields.multi_field import AnyField, zeros_like
from .linear_operator import (
    ADJOINT_MODES,
    FROM_DOMAIN,
    INVERSE_MODES,
    EndomorphicOperator,
    LinearOperator,
    flipped_mode,
    reverses_order,
)
from .types import DeviceChoice, DomainLike, SamplingDtype, SpacesLike

_DEEPEST = 32  # Lazily merged diagonals are evaluated by recursion.
_HARMLESS_BITS = 8  # A number this near 1 joins any diagonal.

#: Operators in the order in which they act, each with its flips.
Steps = tuple[tuple[LinearOperator, int], ...]


def _checked_sampling_dtype(dtype: SamplingDtype) -> Any:
    for part in dtype.values() if isinstance(dtype, Mapping) else [dtype]:
        try:
            usable = part is None or np.dtype(part).kind in "fc"
        except TypeError:
            usable = False
        if not usable:
            raise TypeError(f"sampling_dtype must be a float or complex dtype, got {part!r}")
    return dtype


def _shared_sampling_dtype(a: EndomorphicOperator, b: EndomorphicOperator) -> Any:
    first, second = a.sampling_dtype, b.sampling_dtype
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, Mapping) or isinstance(second, Mapping):
        return first if first == second else None
    return first if np.dtype(first) == np.dtype(second) else None


def _white_noise(op: EndomorphicOperator, device_id: DeviceChoice, **kwargs: Any) -> Any:
    if op.sampling_dtype is None:
        raise RuntimeError(
            f"draw_sample needs to know if samples are real or complex; give {type(op).__name__}"
            " a sampling_dtype, such as float"
        )
    return from_random(op.domain, "normal", op.sampling_dtype, device_id=device_id, **kwargs)


def may_merge(first: LinearOperator, second: LinearOperator) -> bool:
    """Whether two operators stay what they are, so that one new operator can stand for both."""
    return first._is_stateless and second._is_stateless


def _is_product_held(product: complex, *factors: complex) -> bool:
    if 1e-300 < abs(product) < 1e300 or 0 in factors or 1 in factors:
        return True
    return Extent.times(*map(Extent.of_number, factors)).fits(FLOAT64)


class ScalingOperator(EndomorphicOperator):
    """Multiplies a field by one number.

    It computes ``y = factor · x``. The adjoint multiplies by the complex conjugate of `factor`, and
    the inverse divides by `factor`. As a covariance it describes white noise.

    Parameters
    ----------
    domain : domain or dict of domains
        The domain of the input and of the output.
    factor : number
        The real or complex factor. In a covariance it is the variance of each pixel.
    sampling_dtype : dtype, optional
        The dtype of the samples that the operator draws as a covariance, such as ``float`` or
        ``complex``. Without it, ``draw_sample`` fails.

    Examples
    --------
    >>> N = ift.ScalingOperator(ift.RGSpace(10_000), 4.0, sampling_dtype=float)
    >>> print(N(ift.full(N.domain, 1.5)).asnumpy()[:3])
    [6. 6. 6.]
    >>> with ift.random.Context(1):
    ...     print(f"{N.draw_sample().s_std():.1f}")
    2.0
    """

    _capability = EndomorphicOperator._all_ops

    def __init__(
        self,
        domain: DomainLike,
        factor: complex | Field | AnyArray,
        sampling_dtype: SamplingDtype = None,
    ) -> None:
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
        """The number by which the operator multiplies."""
        return self._factor

    def _factor_after(self, flips: int) -> Any:
        factor = self._factor.conjugate() if flips & self.ADJOINT_BIT else self._factor
        if flips & self.INVERSE_BIT and factor == 0:
            raise ZeroDivisionError("a ScalingOperator with factor 0 has no inverse")
        return 1 / factor if flips & self.INVERSE_BIT else factor

    def apply(self, x: AnyField, mode: int) -> Any:
        self._check_input(x, mode)
        if self._factor == 1:
            return x
        flips = mode.bit_length() - 1
        if flips & self.INVERSE_BIT and not holds(FLOAT64, self._factor):
            return floating(x) / self._factor_after(flips & self.ADJOINT_BIT)
        factor = self._factor_after(flips)
        return zeros_like(self._domain, x) if factor == 0 else floating(x) * factor

    def isIdentity(self) -> bool:
        return bool(self._factor == 1) and type(self).apply is ScalingOperator.apply

    def _flip_modes(self, trafo: int) -> Any:
        lacks_reciprocal = trafo & self.INVERSE_BIT and not holds(FLOAT64, self._factor)
        if not self._is_stateless or lacks_reciprocal:
            return super()._flip_modes(trafo)
        return ScalingOperator(self._domain, self._factor_after(trafo), self._sampling_dtype)

    def _merged_chain(self, other: LinearOperator, other_first: bool) -> Any:
        if type(other) is type(self) is ScalingOperator and may_merge(self, other):
            factor = self._factor * other._factor
            if not _is_product_held(factor, self._factor, other._factor):
                return None
            return ScalingOperator(self._domain, factor, _shared_sampling_dtype(self, other))
        plain = self._factor == 1 and self._sampling_dtype is None
        return other if plain and type(self) is ScalingOperator and self._is_stateless else None

    def _merged_sum(self, other: LinearOperator) -> Any:
        if type(other) is type(self) is ScalingOperator and may_merge(self, other):
            dtype = _shared_sampling_dtype(self, other)
            return ScalingOperator(self._domain, self._factor + other._factor, dtype)
        return None

    def _metric_factor(self) -> float | None:
        usable = self._factor.imag == 0 and self._factor.real >= 0
        return self._factor.real if usable else None

    def require_covariance(self, name: str, invertible: bool = False) -> None:
        """Raise a ValueError unless the factor is a variance: real, finite and not negative.

        With `invertible`, zero is refused too. The message calls the operator `name`.
        """
        factor = self._factor
        if factor.imag != 0 or not 0 <= factor.real < math.inf or (invertible and factor == 0):
            wanted = "positive" if invertible else "non-negative"
            raise ValueError(f"{name} must be real, finite and {wanted}, got {factor}")

    def draw_sample(self, from_inverse: bool = False, device_id: DeviceChoice = -1) -> Any:
        self.require_covariance("the factor of a covariance", from_inverse)
        spread = math.sqrt(self._factor.real)
        return _white_noise(self, device_id, std=1 / spread if from_inverse else spread)

    def get_sqrt(self) -> "ScalingOperator":
        self.require_covariance("the factor under a square root")
        return ScalingOperator(self._domain, math.sqrt(self._factor.real), self._sampling_dtype)

    def __repr__(self) -> str:
        return f"ScalingOperator({self._factor})"


def _derived(function: Callable[..., Any], *operands: DeviceConstant | complex) -> DeviceConstant:
    constant = DerivedConstant(function, *operands)
    return constant if constant.depth < _DEEPEST else DeviceConstant(constant.at(constant.backend))


def _is_surely_held(weights: DeviceConstant) -> bool:
    """Whether merged weights are known to lie within the range of float64."""
    return weights._is_at_hand and (weights._extent or Extent()).fits(FLOAT64)


def _steps_of(op: LinearOperator) -> Steps:
    return getattr(op, "_steps", ()) or ((op, 0),)


class DiagonalOperator(EndomorphicOperator):
    """Multiplies a field by a fixed Field, pixel by pixel.

    It computes ``y[i] = diagonal[i] · x[i]``. The adjoint multiplies by the complex conjugate of
    the diagonal, and the inverse divides by the diagonal. No pixel volumes enter.

    Parameters
    ----------
    diagonal : Field
        The factors. In a covariance they are the variances of the pixels.
    domain : domain, optional
        The domain of the input and of the output. The default is that of `diagonal`.
    spaces : int or tuple of int, optional
        If `domain` has more spaces than `diagonal`: the indices of those on which `diagonal` lives.
        It is repeated along the others.
    sampling_dtype : dtype, optional
        The dtype of the samples that the operator draws as a covariance, such as ``float`` or
        ``complex``. Without it, ``draw_sample`` fails.

    Examples
    --------
    Apply a gain to each of two channels:

    >>> channels, times = ift.UnstructuredDomain(2), ift.RGSpace(3)
    >>> gains = ift.makeField(channels, np.array([1.0, 5.0]))
    >>> op = ift.DiagonalOperator(gains, domain=(channels, times), spaces=0)
    >>> print(op(ift.full(op.domain, 1.0)).asnumpy())
    [[1. 1. 1.]
     [5. 5. 5.]]
    """

    _capability = EndomorphicOperator._all_ops

    # The names by which existing code reads these.
    _ldiag, _dtype, _trafo = Alias("diagonal.val"), Alias("_sampling_dtype"), 0
    # The factors of a product that may overflow, and which `apply` therefore takes one by one.
    _steps: Steps = ()

    def __init__(
        self,
        diagonal: Field,
        domain: SpacesLike | None = None,
        spaces: Spaces = None,
        sampling_dtype: SamplingDtype = None,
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

    def _with(
        self, weights: DeviceConstant, sampling_dtype: SamplingDtype, steps: Steps = ()
    ) -> Any:
        other = object.__new__(DiagonalOperator)
        other._domain, other._weights, other._steps = self._domain, weights, steps
        other._sampling_dtype = sampling_dtype
        return other

    @property
    def diagonal(self) -> Field:
        """The diagonal, as a Field on the operator's whole domain."""
        weights = self._weights.at(self._weights.backend)
        return Field._wrap(self._domain, np.broadcast_to(weights, self._domain.shape))

    def apply(self, x: Field, mode: int) -> Any:
        self._check_input(x, mode)
        if self._steps:
            for op, flips in self._steps if mode & FROM_DOMAIN else reversed(self._steps):
                x = op.apply(x, flipped_mode(mode, flips))
            return x

        def weighted(values: AnyArray) -> AnyArray:
            weights = self._weights.like(values)
            if mode & ADJOINT_MODES:
                weights = weights.conjugate()
            return values / weights if mode & INVERSE_MODES else values * weights

        values = x.val if x.dtype.char != "e" else floating(x).val
        return Field._wrap(self._domain, in_range(weighted, values, self._weights))

    def _flip_modes(self, trafo: int) -> Any:
        if not self._is_stateless:
            return super()._flip_modes(trafo)
        weights, steps = self._weights, self._steps
        if trafo & self.ADJOINT_BIT and weights.dtype.kind == "c":
            weights = _derived(np.conjugate, weights)
        if trafo & self.INVERSE_BIT:
            weights = _derived(reciprocal, weights)
            if weights._is_at_hand and not _is_surely_held(weights):
                steps = _steps_of(self)
        if weights is self._weights and not steps:
            return self
        ordered = steps[::-1] if reverses_order(trafo) else steps
        steps = tuple((op, flips ^ trafo) for op, flips in ordered)
        return self._with(weights, self._sampling_dtype, steps)

    def _merged(self, function: Callable[..., Any], neutral: int, other: LinearOperator) -> Any:
        if type(self) is not DiagonalOperator:
            return None
        if type(other) is ScalingOperator:
            operand = other.factor
        elif type(other) is DiagonalOperator:
            operand = other._weights
        else:
            return None
        if not may_merge(self, other):
            return None
        dtype = _shared_sampling_dtype(self, other)
        if operand == neutral:
            return self._with(self._weights, dtype, self._steps)
        return self._with(_derived(function, self._weights, operand), dtype)

    def _merged_chain(self, other: LinearOperator, other_first: bool) -> Any:
        merged = self._merged(operator.mul, 1, other)
        if merged is None or merged._weights is self._weights:
            return merged
        first, second = map(_steps_of, (other, self) if other_first else (self, other))
        bits = Extent.of_number(other.factor).high if type(other) is ScalingOperator else math.inf
        harmless = abs(bits) <= _HARMLESS_BITS
        whole = not (self._steps or getattr(other, "_steps", ()))
        if not (whole and (harmless or _is_surely_held(merged._weights))):
            merged._steps = first + second
        return merged

    def _merged_sum(self, other: LinearOperator) -> Any:
        return self._merged(operator.add, 0, other)

    def require_covariance(self, name: str, invertible: bool = False) -> None:
        """Raise a ValueError unless all entries are variances: real, finite and not negative.

        With `invertible`, zeros are refused too. The message calls the operator `name`.
        """
        weights = self._weights.at(self._weights.backend)
        if type(weights) is not AnyArray:
            return  # A recording array has no values to check.
        if self._steps and (self._weights._extent or Extent()).high < -reach(FLOAT64):
            raise ValueError(
                f"{name} must be large enough for float64, got a product that vanishes;"
                " give its square root to SandwichOperator.make, or use other units"
            )
        good = (weights.real > 0 if invertible else weights.real >= 0) & np.isfinite(weights)
        if weights.dtype.kind == "c":
            good = good & (weights.imag == 0)
        if not good.all():
            wanted = f"real, finite and {'positive' if invertible else 'non-negative'}"
            remedy = "Drop pixels without a valid variance with a MaskOperator"
            check_entries(name, weights.asnumpy(), good.asnumpy(), wanted, remedy)

    def process_sample(self, samp: Field, from_inverse: bool) -> Field:
        """Turn the white noise `samp` into a sample whose covariance is this operator.

        With `from_inverse`, the covariance is the operator's inverse.
        """
        self.require_covariance("the diagonal of a covariance", from_inverse)

        def coloured(noise: AnyArray) -> AnyArray:
            spread = np.sqrt(self._weights.like(noise).real)
            return noise / spread if from_inverse else noise * spread

        return Field._wrap(self._domain, in_range(coloured, floating(samp).val, self._weights))

    def draw_sample(self, from_inverse: bool = False, device_id: DeviceChoice = -1) -> Any:
        return self.process_sample(_white_noise(self, device_id), from_inverse)

    def get_sqrt(self) -> "DiagonalOperator":
        self.require_covariance("the diagonal under a square root")
        return self._with(_derived(np.sqrt, self._weights), self._sampling_dtype)
