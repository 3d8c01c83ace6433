"""A value together with its derivative."""

import functools
import math
from collections.abc import Collection, Iterable
from typing import Any

from ..arrays import pointwise
from ..base.checks import check_type, describe
from ..base.dtypes import NUMBER_TYPES, inexact, weak
from ..domains.domain import Domain
from ..domains.domain_tuple import SCALAR, Spaces
from ..domains.multi_domain import MultiDomain, check_same_domain
from ..fields.arithmetic import FieldArithmetic, floating
from ..fields.field import Field
from ..fields.multi_field import AnyField, MultiField, arrays_of
from .blocks import BlockDiagonalOperator, NullOperator, diagonal_of
from .diagonal import ScalingOperator
from .following import Rederived, followed
from .interception import apply_of
from .linear_combinations import identity
from .linear_operator import LinearOperator
from .operator import Derivable, Operator, is_identity
from .sandwich import SandwichOperator, scaled_covariance
from .structural import OuterProduct, TransposeOperator, VdotOperator
from .types import AnyDomain, DeviceChoice, Input, SpacesLike

_CONSTANT = (FieldArithmetic, *NUMBER_TYPES)


def _negative_exponent(op: str, *args: object) -> float | None:
    """The exponent of a pointwise function that is a negative power."""
    if op not in ("reciprocal", "power") or not pointwise.is_built_in(op):
        return None
    exponent = weak(args[0]) if args else -1
    return exponent if isinstance(exponent, int | float) and exponent < 0 else None


def _root_of_factor(domain: AnyDomain, op: LinearOperator) -> ScalingOperator:
    if (factor := op._metric_factor()) is None:
        raise ValueError(f"the factor of an energy with a metric must not be negative, got {op}")
    return ScalingOperator(domain, math.sqrt(factor))


class Linearization(Derivable):
    """A function's value `val` at one point, and its Jacobian `jac` there.

    Start from `make_var`, then apply operators and arithmetic as to a field. With `want_metric`,
    energies also attach their `metric`.
    """

    __slots__ = ("__dict__", "__weakref__", "_jac", "_metric", "_val", "_want_metric")

    def __init__(
        self,
        val: AnyField,
        jac: LinearOperator,
        metric: LinearOperator | None = None,
        want_metric: bool = False,
    ) -> None:
        if getattr(jac, "target", None) is not getattr(val, "domain", False):
            check_type("val", val, (Field, MultiField))
            check_same_domain("val", val.domain, check_type("jac", jac, LinearOperator).target)
        self._val, self._jac, self._metric, self._want_metric = val, jac, metric, want_metric

    @staticmethod
    def make_var(field: AnyField, want_metric: bool = False) -> "Linearization":
        """Make `field` the variable to differentiate by. Integers become floats."""
        field = floating(check_type("field", field, (Field, MultiField)))
        return Linearization(field, identity(field.domain), None, want_metric)

    @staticmethod
    def make_const(field: AnyField, want_metric: bool = False) -> "Linearization":
        """The value `field` with a zero Jacobian."""
        jac = NullOperator(field.domain, field.domain)
        return Linearization(floating(field), jac, None, want_metric)

    @staticmethod
    def make_const_empty_input(field: AnyField, want_metric: bool = False) -> "Linearization":
        """The value `field`, with a zero Jacobian whose domain has no keys."""
        jac = NullOperator(MultiDomain({}), field.domain, -1, field.device_id)
        return Linearization(floating(field), jac, None, want_metric)

    @staticmethod
    def make_partial_var(
        field: AnyField, constants: Collection[str], want_metric: bool = False
    ) -> "Linearization":
        """Like `make_var`, with a zero Jacobian for the keys in `constants`."""
        if len(constants) == 0:
            return Linearization.make_var(field, want_metric)
        blocks = {key: ScalingOperator(field.domain[key], 0.0) for key in constants}
        jac = BlockDiagonalOperator(field.domain, blocks)
        return Linearization(floating(field), jac, None, want_metric)

    def new(
        self, val: AnyField, jac: LinearOperator, metric: LinearOperator | None = None
    ) -> "Linearization":
        """Another Linearization with the same `want_metric`."""
        return Linearization(val, jac, metric, self._want_metric)

    def __repr__(self) -> str:
        return f"Linearization({self.domain} → {self.target})"

    @property
    def val(self) -> Any:
        """The value."""
        return self._val

    @property
    def jac(self) -> Any:
        """The Jacobian, a LinearOperator."""
        return self._jac

    @property
    def metric(self) -> Any:
        """The metric, or None."""
        return self._metric

    @property
    def want_metric(self) -> bool:
        """Whether energies should attach their metric."""
        return self._want_metric

    @property
    def domain(self) -> Any:
        """The domain of the function's input."""
        return self._jac.domain

    @property
    def target(self) -> Any:
        """The domain of the value."""
        return self._val.domain

    @property
    def device_id(self) -> Any:
        """The device of the value."""
        return self._val.device_id

    @property
    def gradient(self) -> Any:
        """The gradient of a scalar function."""
        check_same_domain("a value that has a gradient", self.target, SCALAR)
        one = inexact(self._val.real.dtype).type(1)
        return self._jac.adjoint_times(Field.full(SCALAR, one, arrays_of(self._val)[0].backend))

    def at(self, device_id: DeviceChoice) -> "Linearization":
        """The Linearization with its value on a device."""
        return self.new(self.val.at(device_id), self._jac, self._metric)

    def add_metric(self, metric: LinearOperator | None) -> "Linearization":
        """The Linearization with this metric."""
        return self.new(self._val, self._jac, metric)

    def with_want_metric(self) -> "Linearization":
        """The Linearization with `want_metric` set."""
        return Linearization(self._val, self._jac, self._metric, True)

    # The chain rule

    def trivial_jac(self) -> "Linearization":
        """The same value as a new variable, so that its Jacobian is the identity."""
        return Linearization(self._val, identity(self._val.domain), None, self._want_metric)

    def prepend_jac(self, jac: LinearOperator) -> "Linearization":
        """Apply the chain rule for an inner function whose Jacobian is `jac`."""
        if is_identity(jac) and jac.domain is self.domain:
            return self
        check_same_domain("the target of jac", jac.target, self.domain)
        metric = None if self._metric is None else SandwichOperator.make(jac, self._metric)
        return self.new(self._val, self._jac @ jac, metric)

    def pass_through(self, op: Operator) -> "Linearization":
        result = apply_of(op)(self.trivial_jac())
        if not isinstance(result, Linearization):
            raise TypeError(
                f"{type(op).__name__}.apply must return a Linearization when it is given one,"
                f" got {describe(result)}"
            )
        result = result.prepend_jac(self._jac)
        if self._metric is not None and getattr(op, "keeps_metric", False):
            return result.add_metric(self._metric)
        return result

    def pass_through_linear(self, op: LinearOperator) -> "Linearization":
        """Return ``op(self)`` for a linear operator."""
        factor = None if self._metric is None else op._metric_factor()
        if factor is None or self._metric is None:
            metric = None
        elif op._is_stateless:
            metric = scaled_covariance(self._metric, factor)
        else:
            root = Rederived(functools.partial(_root_of_factor, self.domain), op)
            metric = SandwichOperator(root, self._metric)
        return self.new(op(self._val), followed(op) @ self._jac, metric)

    # Arithmetic

    def ptw(self, op: str, *args: object, **kwargs: object) -> "Linearization":
        exponent = _negative_exponent(op, *args, *kwargs.values())
        if exponent is not None:
            value = self._val.ptw(op, *args, **kwargs)
            return self._with_relative_slope(value, value * exponent)
        value, slope = self._val.ptw_with_deriv(op, *args, **kwargs)
        return self.new(value, diagonal_of(slope) @ self._jac)

    def _with_relative_slope(self, value: AnyField, slope: AnyField) -> "Linearization":
        """For the derivative ``slope / val``, which may leave the range that holds both parts."""
        return self.new(value, diagonal_of(slope) @ (diagonal_of(1 / self._val) @ self._jac))

    def scale(self, factor: complex) -> "Linearization":
        """Multiply by a number."""
        return self if factor == 1 else ScalingOperator(self.target, factor)(self)

    def __neg__(self) -> "Linearization":
        return self.scale(-1)

    def __abs__(self) -> "Linearization":
        return self.ptw("abs")

    def _plus(self, other: object, negative: bool) -> Any:
        if isinstance(other, Linearization):
            value = self._val.flexible_addsub(other._val, negative)
            both = self._metric is not None and other._metric is not None and not negative
            metric = self.metric + other.metric if both else None
            return self.new(value, self._jac._summed_with(other._jac, negative), metric)
        if not isinstance(other, _CONSTANT):
            return NotImplemented
        value = self._val - other if negative else self._val + other
        return self.new(value, self._jac, self._metric)

    def __add__(self, other: object) -> Any:
        return self._plus(other, False)

    __radd__ = __add__

    def __sub__(self, other: object) -> Any:
        return self._plus(other, True)

    def __rsub__(self, other: object) -> Any:
        return (-self)._plus(other, False)

    def __mul__(self, other: object) -> Any:
        if isinstance(other, Linearization):
            value = floating(self._val) * other._val
            jac = diagonal_of(other._val) @ self._jac + diagonal_of(self._val) @ other._jac
            return self.new(value, jac)
        if isinstance(other, AnyField):
            return self.new(self._val * other, diagonal_of(other) @ self._jac)
        return self.scale(weak(other)) if isinstance(other, NUMBER_TYPES) else NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, other: object) -> Any:
        if isinstance(other, NUMBER_TYPES):
            return ScalingOperator(self.target, other).inverse(self)
        if isinstance(other, AnyField):
            return self.new(floating(self._val) / other, diagonal_of(other).inverse @ self._jac)
        if not isinstance(other, Linearization):
            return NotImplemented
        result = other.__rtruediv__(self._val)
        return self.new(result._val, diagonal_of(1 / other._val) @ self._jac + result._jac)

    def __rtruediv__(self, other: object) -> Any:
        if not isinstance(other, _CONSTANT):
            return NotImplemented
        value = weak(other) / floating(self._val)
        return self._with_relative_slope(value, -value)

    def __pow__(self, power: object) -> Any:
        if isinstance(power, Linearization):
            return (power * self.ptw("log_of_base")).exp()
        return self.ptw("power", power) if isinstance(power, _CONSTANT) else NotImplemented

    def __rpow__(self, base: object) -> Any:
        if isinstance(base, FieldArithmetic):
            return (self * base.ptw("log_of_base")).exp()
        return self.ptw("exponentiate", base) if isinstance(base, NUMBER_TYPES) else NotImplemented

    def vdot(self, other: Input) -> "Linearization":
        """The sum of ``conj(self) · other``, for a Linearization or a field `other`."""
        check_type("other", other, (Linearization, Field, MultiField))
        right = other.val if isinstance(other, Linearization) else other
        jac = (VdotOperator(right) @ self._jac).conjugate()
        if isinstance(other, Linearization):
            jac = jac + VdotOperator(self._val) @ other.jac
        return self.new(self._val.vdot(right), jac)

    def outer(self, other: "Linearization | Field | complex") -> "Linearization":
        """The outer product with a Linearization, a Field or a number."""
        if isinstance(other, NUMBER_TYPES):
            return self * other
        other = check_type("other", other, (Linearization, Field))
        right = other.val if isinstance(other, Linearization) else other
        swapped = OuterProduct(self.target, right)
        count = len(right.domain)
        order = [*range(count, len(swapped.target)), *range(count)]
        jac = TransposeOperator(swapped.target, order) @ swapped @ self._jac
        if isinstance(other, Linearization):
            jac = jac + OuterProduct(right.domain, self.val) @ other.jac
        return self.new(self.val.outer(right), jac)

    # Structure: each method is that of the identity operator, applied to this Linearization.

    @property
    def _unit(self) -> ScalingOperator:
        return identity(self._val.domain)

    def __getitem__(self, name: str) -> "Linearization":
        return self._unit[name](self)

    @property
    def real(self) -> "Linearization":
        """The real part."""
        return self._unit.real(self)

    @property
    def imag(self) -> "Linearization":
        """The imaginary part."""
        return self._unit.imag(self)

    def conjugate(self) -> "Linearization":
        """The complex conjugate."""
        return self._unit.conjugate()(self)

    def sum(self, spaces: Spaces = None) -> "Linearization":
        """The sum over some spaces, or all."""
        return self._unit.sum(spaces)(self)

    def integrate(self, spaces: Spaces = None) -> "Linearization":
        """The integral over some spaces, or all."""
        return self._unit.integrate(spaces)(self)

    def broadcast(self, index: int, space: Domain) -> "Linearization":
        """Repeat along a new `space`, which takes position `index`."""
        return self._unit.broadcast(index, space)(self)

    def transpose(self, indices: Iterable[int]) -> "Linearization":
        """Reorder the spaces."""
        return self._unit.transpose(indices)(self)

    def squeeze(self, aggressive: bool = False) -> "Linearization":
        """Drop the spaces of shape (1,); with `aggressive`, all axes of length 1."""
        return self._unit.squeeze(aggressive)(self)

    def ducktape_left(self, name: str | SpacesLike) -> "Linearization":
        """Put the value under the key `name`, or reshape it if `name` is a domain."""
        return self._unit.ducktape_left(name)(self)
