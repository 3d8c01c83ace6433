"""Covariances seen through a linear map."""

import math
from collections.abc import Mapping
from typing import Any

from ..arrays.magnitudes import reach
from ..base.checks import check_type
from ..base.containers import Alias
from ..base.dtypes import FLOAT32, issingleprec
from ..domains.multi_domain import check_same_domain
from ..fields.multi_field import AnyField
from .blocks import BlockDiagonalOperator
from .diagonal import ScalingOperator
from .following import followed
from .gains import diagonal_gain
from .interception import apply_of
from .linear_combinations import ChainOperator, SumOperator, tree_repr
from .linear_operator import (
    BOTH_WAYS,
    INVERSE_MODES,
    EndomorphicOperator,
    LinearOperator,
    Needs,
    flipped_mode,
    root_of,
    sample_of,
)
from .types import DeviceChoice, SamplingDtype

_ORDINARY_FACTOR = 2.0**24


class SandwichOperator(EndomorphicOperator):
    """The product ``bunᴴ · cheese · bun`` of two linear operators, such as ``Rᴴ N⁻¹ R``.

    Build it with `make`. The constructor's `op` is the whole product as one operator, or None.
    """

    # The names by which existing code reads these.
    _op = Alias("_joined_product")

    def __init__(
        self, bun: LinearOperator, cheese: LinearOperator, op: LinearOperator | None = None
    ) -> None:
        self._bun, self._cheese, self._product = bun, cheese, op
        self._domain = bun.domain
        both_ways = sum(
            pair for pair in (BOTH_WAYS, INVERSE_MODES) if bun.capability & pair == pair
        )
        self._capability = both_ways & cheese.capability

    @staticmethod
    def make(
        bun: LinearOperator,
        cheese: LinearOperator | None = None,
        sampling_dtype: SamplingDtype = None,
    ) -> "SandwichOperator":
        """Return the operator ``bunᴴ · cheese · bun``.

        By default `cheese` is the identity, which draws samples of `sampling_dtype`.
        """
        check_type("bun", bun, LinearOperator)
        if cheese is None:
            cheese = ScalingOperator(bun.target, 1.0, sampling_dtype)
        check_type("cheese", cheese, LinearOperator)
        check_same_domain("the input of cheese", cheese.domain, bun.target)
        check_same_domain("the output of cheese", cheese.target, bun.target)
        if type(cheese) is SandwichOperator and cheese._is_stateless:
            bun, cheese = ChainOperator.make([cheese._bun, bun]), cheese._cheese
        return SandwichOperator(bun, cheese)

    @property
    def bun(self) -> Any:
        """The outer operator."""
        return self._bun

    @property
    def cheese(self) -> Any:
        """The inner operator."""
        return self._cheese

    @property
    def _joined_product(self) -> LinearOperator:
        if self._product is not None:
            return self._product
        # Most sandwiches only pass through a chain rule, so the product waits until it is used.
        adjoint = followed(self._bun, self.ADJOINT_BIT)
        product = ChainOperator.make([adjoint, self._cheese, self._bun])
        if self._is_stateless:
            self._product = product
        return product

    def apply(self, x: AnyField, mode: int) -> Any:
        self._check_input(x, mode)
        return apply_of(self._joined_product)(x, mode)

    def _needs(self, mode: int) -> Needs:
        back = flipped_mode(mode, self.ADJOINT_BIT)
        return [(self._bun, mode), (self._cheese, mode), (self._bun, back)]

    def scale(self, factor: complex) -> Any:
        if factor.imag == 0 and factor.real >= 0:
            if not self._is_stateless:
                return SandwichOperator(ScalingOperator(self.domain, math.sqrt(factor.real)), self)
            return SandwichOperator(self._bun, scaled_covariance(self._cheese, factor.real))
        return super().scale(factor)

    @property
    def sampling_dtype(self) -> Any:
        return getattr(self._cheese, "sampling_dtype", None)

    def draw_sample(self, from_inverse: bool = False, device_id: DeviceChoice = -1) -> Any:
        if from_inverse and not self._bun.capability & self.INVERSE_TIMES:
            raise NotImplementedError(
                "a sandwich draws from its inverse only if bun has one; use a SamplingEnabler"
            )
        mode, dtype = (
            self.INVERSE_TIMES if from_inverse else self.ADJOINT_TIMES,
            self.sampling_dtype,
        )
        is_single = dtype is not None and not isinstance(dtype, Mapping) and issingleprec(dtype)
        gain = diagonal_gain(self._cheese) if is_single else None
        if gain is None or abs(gain.high) < reach(FLOAT32):
            return apply_of(self._bun)(sample_of(self._cheese, from_inverse, device_id), mode)
        # A sample of the cheese alone may not fit, so its root joins the factors of the bun.
        self._cheese.require_covariance("the cheese of a covariance", from_inverse)  # type: ignore[attr-defined]
        white = ScalingOperator(self._cheese.domain, 1.0, self.sampling_dtype)
        return self.get_sqrt().apply(white.draw_sample(False, device_id), mode)

    def get_sqrt(self) -> Any:
        return root_of(self.cheese) @ self._bun

    def __repr__(self) -> str:
        return tree_repr("SandwichOperator (cheese, then bun)", [self._cheese, self._bun])


def scaled_covariance(op: LinearOperator, factor: float) -> Any:
    """A non-negative multiple of a covariance that can still draw samples and give its root."""
    if factor == 1:
        return op
    if type(op) is SumOperator and op._is_stateless:
        terms = [scaled_covariance(term, factor) for term in op._ops]
        return SumOperator(terms, op.domain, op.target, op.capability)
    if type(op) is BlockDiagonalOperator and op._is_stateless:
        return op._mapped(lambda block: scaled_covariance(block, factor))
    if not 1 / _ORDINARY_FACTOR < factor < _ORDINARY_FACTOR:
        diagonal_gain(op)  # A diagonal on a device takes in such a factor once its size is read.
    scaled = followed(op).scale(factor)
    if hasattr(scaled, "draw_sample") or not hasattr(op, "draw_sample"):
        return scaled
    return SandwichOperator(ScalingOperator(op.domain, math.sqrt(factor)), op)
