"""Covariances seen through a linear map."""

from typing import Any

from ..base.checks import check_type
from ..domains.multi_domain import check_same_domain
from .diagonal import ScalingOperator
from .linear_combinations import ChainOperator, tree_repr
from .linear_operator import EndomorphicOperator, LinearOperator, sample_of


class SandwichOperator(EndomorphicOperator):
    """``bunᴴ · cheese · bun``. Build it with `make`; `op` is that product, or None."""

    def __init__(self, bun: LinearOperator, cheese: LinearOperator, op: Any = None) -> None:
        self._bun, self._cheese, self._product = bun, cheese, op
        self._domain = bun.domain
        both_ways = sum(pair for pair in (3, 12) if bun.capability & pair == pair)
        self._capability = both_ways & cheese.capability

    @staticmethod
    def make(bun: Any, cheese: Any = None, sampling_dtype: Any = None) -> "SandwichOperator":
        """Return the sandwich. Without `cheese`, it is the identity with `sampling_dtype`."""
        check_type("bun", bun, LinearOperator)
        if cheese is None:
            cheese = ScalingOperator(bun.target, 1.0, sampling_dtype)
        check_type("cheese", cheese, LinearOperator)
        check_same_domain("the input of cheese", cheese.domain, bun.target)
        check_same_domain("the output of cheese", cheese.target, bun.target)
        if type(cheese) is SandwichOperator:
            bun, cheese = cheese._bun @ bun, cheese._cheese
        return SandwichOperator(bun, cheese)

    @property
    def bun(self) -> Any:
        """The outer operator."""
        return self._bun

    @property
    def cheese(self) -> Any:
        """The inner operator."""
        return self._cheese

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        if self._product is None:
            # Most sandwiches only pass through a chain rule, so the product waits until it is used.
            self._product = ChainOperator.make([self._bun.adjoint, self._cheese, self._bun])
        return self._product.apply(x, mode)

    def scale(self, factor: Any) -> Any:
        if factor.imag == 0 and factor.real >= 0:
            return SandwichOperator(self._bun, self._cheese.scale(factor))
        return super().scale(factor)

    @property
    def sampling_dtype(self) -> Any:
        return getattr(self._cheese, "sampling_dtype", None)

    def draw_sample(self, from_inverse: bool = False, device_id: Any = -1) -> Any:
        if not from_inverse:
            return self._bun.adjoint_times(sample_of(self._cheese, False, device_id))
        if not self._bun.capability & self.INVERSE_TIMES:
            raise NotImplementedError(
                "a sandwich draws from its inverse only if bun has one; use a SamplingEnabler"
            )
        return self._bun.inverse_times(sample_of(self._cheese, True, device_id))

    def get_sqrt(self) -> Any:
        return self.cheese.get_sqrt() @ self._bun

    def __repr__(self) -> str:
        return tree_repr("SandwichOperator (cheese, then bun)", [self._cheese, self._bun])
