"""The likelihood of Gaussian noise whose variance is inferred too."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..algebra.blocks import BlockDiagonalOperator, diagonal_of
from ..algebra.constants import value_of
from ..algebra.diagonal import ScalingOperator
from ..algebra.energy_sum import sum_energy
from ..algebra.keys import ducktape
from ..algebra.linear_operator import LinearOperator
from ..algebra.sandwich import SandwichOperator
from ..base.checks import check_type
from ..base.dtypes import iscomplextype, to_real
from ..domains.domain_tuple import DomainTuple
from ..domains.multi_domain import MultiDomain
from ..fields.arithmetic import floating
from ..fields.field import Field
from ..fields.multi_field import MultiField
from .inputs import require
from .likelihood import LikelihoodEnergyOperator
from .noise import dtypes_like, with_sampling_dtype


class VariableCovarianceGaussianEnergy(LikelihoodEnergyOperator):
    """The negative log-likelihood of Gaussian residuals whose variances are inferred too.

    It is ``Σ ½ w |r|² − k ln w``, for residuals ``r`` with the inverse variances ``w``. The input
    has both on `domain`, under `residual_key` and `inverse_covariance_key`. ``k`` is ½ if
    `sampling_dtype` is real, and 1 if it is complex. `gaussian_likelihood` builds this in one call.

    The Fisher metric is ``w`` for ``r``, and ``k/w²`` for ``w``. No change of coordinates turns
    this metric into the identity, so the transformation ``(√w r, k ln w)`` that geoVI uses is an
    approximation. With ``use_full_fisher=False``, the metric is derived from that transformation.
    """

    _input_is_residual = True

    def __init__(
        self,
        domain: Any,
        residual_key: str,
        inverse_covariance_key: str,
        sampling_dtype: Any,
        use_full_fisher: bool = True,
    ) -> None:
        self._residual_key = check_type("residual_key", residual_key, str)
        self._weight_key = check_type("inverse_covariance_key", inverse_covariance_key, str)
        if residual_key == inverse_covariance_key:
            raise ValueError(
                f"residual_key and inverse_covariance_key must differ, got {residual_key!r} twice"
            )
        if sampling_dtype is None or np.dtype(sampling_dtype).kind not in "fc":
            raise TypeError(
                f"sampling_dtype must be a float or complex dtype, got {sampling_dtype!r}"
            )
        self._pixels = DomainTuple.make(domain)
        self._domain = MultiDomain(self._both(self._pixels, self._pixels))
        self._dtypes = self._both(sampling_dtype, to_real(sampling_dtype))
        self._complex = iscomplextype(sampling_dtype)
        self._half_parts = 1.0 if self._complex else 0.5
        self._full_fisher = bool(use_full_fisher)
        residual, weight = (
            ducktape(None, self._domain, key) for key in (residual_key, inverse_covariance_key)
        )
        # The weight is real, so its share of a complex gradient must be too.
        weight = weight.real if self._complex else weight
        whitened = (weight.sqrt() * residual).ducktape_left(residual_key)
        logarithm = weight.log().scale(self._half_parts).ducktape_left(inverse_covariance_key)
        self._transformation = whitened + logarithm

    def _both(self, for_residual: Any, for_weight: Any) -> dict[str, Any]:
        return {self._residual_key: for_residual, self._weight_key: for_weight}

    def _split(self, x: MultiField) -> tuple[Any, Any]:
        residual, weight = floating(x[self._residual_key]), floating(x[self._weight_key])
        if iscomplextype(residual.dtype) and not self._complex:
            raise TypeError(
                f"sampling_dtype must be complex for residuals of dtype {residual.dtype},"
                f" got {np.dtype(self._dtypes[self._residual_key])}"
            )
        if iscomplextype(weight.dtype):
            raise TypeError(f"key {self._weight_key!r} must be real, got dtype {weight.dtype}")
        return residual, weight

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        value = value_of(x)
        residual, weight = self._split(value)
        weighted = weight * residual.conjugate()  # The square of the residual alone may not fit.
        half_square = 0.5 * (weighted * residual).real
        terms = half_square - self._half_parts * weight.log()
        if x.jac is None:
            return sum_energy(terms)
        slopes = self._both(weighted, (half_square - self._half_parts) / weight)
        by_residual, by_weight = (
            diagonal_of(slope) @ ducktape(None, self._domain, key) for key, slope in slopes.items()
        )
        jac = by_residual + by_weight
        energy = sum_energy(x.new(terms, jac.real if self._complex else jac))
        return energy.add_metric(self._metric_at(floating(value))) if x.want_metric else energy

    def _metric_at(self, x: MultiField) -> Any:
        if not self._full_fisher:
            return self.get_metric_at(x)
        weight = x[self._weight_key]
        # The weight's own entry, k/w², is applied in its factors, whose product may not fit.
        bun = BlockDiagonalOperator(self._domain, {self._weight_key: diagonal_of(1 / weight)})
        blocks = self._both(diagonal_of(weight), ScalingOperator(self._pixels, self._half_parts))
        cheese = BlockDiagonalOperator(self._domain, blocks)
        return SandwichOperator(bun, with_sampling_dtype(cheese, dtypes_like(self._dtypes, x)))

    @property
    def data_domain(self) -> Any:
        return self._pixels

    @property
    def _misfit_operator(self) -> LinearOperator:
        return ducktape(None, self._domain, self._residual_key)

    def _root_of_data_metric(self, x: Any) -> LinearOperator:
        return diagonal_of(self._split(x)[1].sqrt())

    def normalized_residual(self, x: Any) -> Any:
        self._check_operand(x, self._domain)
        residual, weight = self._split(x)
        return weight.sqrt() * residual

    def get_transformation(self) -> tuple[Any, Any]:
        return dict(self._dtypes), self._transformation

    def _mock_data(self, x: Any, factor: float) -> Any:
        self._refuse_scaled_draw(factor)
        residual, weight = self._split(x)
        require("the inverse variances", weight, lambda w: w > 0, "positive")
        dtype = dtypes_like(self._dtypes[self._residual_key], residual)
        noise = Field.from_random(self._pixels, "normal", dtype, residual.backend)
        return residual + noise / weight.sqrt()

    def fingerprint_arrays(self) -> Iterator[np.ndarray]:
        yield np.asarray(self._half_parts)
