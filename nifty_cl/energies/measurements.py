"""Likelihoods that hold data as they were measured: in their own shape and units, with gaps."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..algebra.blocks import diagonal_of
from ..algebra.constants import FieldConstant
from ..algebra.diagonal import ScalingOperator
from ..algebra.keys import ducktape
from ..algebra.linear_combinations import identity
from ..algebra.linear_operator import LinearOperator
from ..algebra.operator import Operator
from ..algebra.types import Input
from ..arrays.magnitudes import Extent
from ..base.checks import check_entries
from ..base.dtypes import to_complex
from ..base.random import current_rng
from ..domains.domain_tuple import DomainTuple
from ..domains.multi_domain import MultiDomain
from ..fields.arithmetic import floating
from ..fields.field import Field
from ..fields.multi_field import AnyField, arrays_of
from ..operators.selection import MaskOperator
from .counts import PoissonianEnergy
from .gaussian import GaussianEnergy
from .likelihood import LikelihoodEnergyOperator
from .probes import backend_of, field_of, host_arrays
from .variable_covariance import VariableCovarianceGaussianEnergy

_LOG_2PI = math.log(2 * math.pi)


class Measurement(LikelihoodEnergyOperator):
    """Evaluates `_of_present`, a likelihood of the data that are there, but reports on all pixels.

    `data` are in double precision on the host, with NaN for missing ones.
    """

    _of_present: LikelihoodEnergyOperator

    def __init__(self, pixels: DomainTuple, data: np.ndarray) -> None:
        self._domain = self._pixels = pixels
        self._values, self.present = data, ~np.isnan(data)
        self._mask: LinearOperator = identity(pixels)
        self._gaps: FieldConstant | None = None
        if not self.present.all():
            self._mask = MaskOperator(Field.from_raw(pixels, ~self.present))
            self._gaps = FieldConstant(Field.from_raw(pixels, np.where(self.present, 0, np.nan)))

    def _kept(self, values: np.ndarray) -> Field:
        """The entries of `values` that belong to data."""
        return Field.from_raw(
            self._mask.target, values[self.present].reshape(self._mask.target.shape)
        )

    def apply(self, x: Input) -> Any:
        self._check_input(x)
        return self._of_present(x)

    def get_transformation(self) -> tuple[Any, Operator]:
        return self._of_present.get_transformation()

    def _input_units(self) -> Extent:
        return self._of_present._input_units()

    @property
    def data_domain(self) -> DomainTuple:
        return self._pixels

    @property
    def observed(self) -> AnyField:
        """The data on the host, with NaN for missing ones."""
        return field_of(self._pixels, [self._values])

    def prediction(self, x: Any) -> Any:
        """The part of the input `x` that is held against the data."""
        return x

    @property
    def _misfit_operator(self) -> Operator:
        return self._mask.adjoint @ self._of_present._res

    def _root_of_data_metric(self, x: AnyField) -> LinearOperator:
        return self._mask.adjoint @ self._of_present._sqrt_data_metric_at(x) @ self._mask

    def _with_gaps(self, kept: Field) -> Field:
        whole = self._mask.adjoint_times(kept)
        return whole if self._gaps is None else whole + self._gaps.like(whole)

    def normalized_residual(self, x: Any) -> Field:
        return self._with_gaps(self._of_present.normalized_residual(x))

    def residual(self, x: AnyField) -> Field:
        self._check_operand(x, self._domain)
        return self._with_gaps(self._of_present._res.force(x))

    def scaled_by(self, factor: float) -> "Measurement | None":
        """The distribution whose energy is `factor` times this one, if there is one."""
        return self if factor == 1 else None

    def _mock_data(self, x: AnyField, factor: float) -> AnyField:
        if (scaled := self.scaled_by(factor)) is None:
            self._refuse_scaled_draw(factor)
        draws = (scaled or self)._drawn(*host_arrays(x))
        if draws.dtype.kind != "i":
            like = arrays_of(floating(x))[0].dtype
            draws = draws.astype(to_complex(like) if draws.dtype.kind == "c" else like)
        return field_of(self._pixels, [draws], backend_of(x))

    def _drawn(self, *inputs: np.ndarray) -> np.ndarray:
        raise NotImplementedError(f"{type(self).__name__} must define _drawn")

    def constants(self) -> np.ndarray | float:
        """What the energy leaves out of ln p, for each datum that is present."""
        raise NotImplementedError(f"{type(self).__name__} must define constants")

    def energies(self, *inputs: np.ndarray) -> np.ndarray:
        """The energy of each datum that is present, for the input's arrays on the host."""
        raise NotImplementedError(f"{type(self).__name__} must define energies")

    def fingerprint_arrays(self) -> Iterator[np.ndarray]:
        yield self.present
        yield from self._of_present.fingerprint_arrays()


class PoissonMeasurement(Measurement):
    """Counts, whose expectation is the input."""

    def __init__(self, pixels: DomainTuple, counts: np.ndarray) -> None:
        super().__init__(pixels, counts)
        self._of_present = PoissonianEnergy(self._kept(counts)) @ self._mask

    def _drawn(self, *inputs: np.ndarray) -> np.ndarray:
        (rates,) = inputs
        is_rate = (rates >= 0) & (rates < 1e18)
        check_entries("the expected counts", rates, is_rate | ~self.present, "from 0 to 1e18")
        draws = np.asarray(current_rng().poisson(np.where(is_rate, rates, 0)))
        return draws if self._gaps is None else np.where(is_rate, draws, np.nan)

    def constants(self) -> np.ndarray:
        from scipy.special import gammaln

        return -gammaln(self._values[self.present] + 1)

    def energies(self, *inputs: np.ndarray) -> np.ndarray:
        from scipy.special import xlogy

        rates = inputs[0][self.present]
        return rates - xlogy(self._values[self.present], rates)


class _Normal(Measurement):
    @property
    def _parts(self) -> int:
        return 2 if self._values.dtype.kind == "c" else 1

    def _noisy(self, mean: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        noise = current_rng().standard_normal((self._parts, *mean.shape))
        return np.asarray(
            mean + sigma * (noise[0] + 1j * noise[1] if self._parts == 2 else noise[0])
        )

    def _half_squares(self, mean: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        return abs((mean[self.present] - self._values[self.present]) / sigma[self.present]) ** 2 / 2


class GaussianMeasurement(_Normal):
    """Gaussian data around the input. `sigma` is NaN where the noise is not known."""

    def __init__(self, pixels: DomainTuple, data: np.ndarray, sigma: np.ndarray) -> None:
        super().__init__(pixels, data)
        self._sigma, kept = sigma, self._kept(sigma)
        if (values := sigma[self.present]).min() == values.max():
            weight = ScalingOperator(kept.domain, float(values[0]) ** -2)
        else:
            weight = diagonal_of(kept**-2)
        self._of_present = GaussianEnergy(self._kept(data), weight) @ self._mask

    def scaled_by(self, factor: float) -> Measurement | None:
        if factor == 1 or not factor > 0:
            return super().scaled_by(factor)
        return GaussianMeasurement(self._pixels, self._values, self._sigma / math.sqrt(factor))

    def _drawn(self, *inputs: np.ndarray) -> np.ndarray:
        return self._noisy(inputs[0], self._sigma)

    def constants(self) -> np.ndarray:
        return -self._parts * (np.log(self._sigma[self.present]) + _LOG_2PI / 2)

    def energies(self, *inputs: np.ndarray) -> np.ndarray:
        return self._half_squares(inputs[0], self._sigma)


class InferredNoiseMeasurement(_Normal):
    """Gaussian data around the key "mean", whose variance is ``fixed² + spread²``.

    The spread is the key "spread". `fixed` is NaN where the noise is not known.
    """

    def __init__(self, pixels: DomainTuple, data: np.ndarray, fixed: np.ndarray) -> None:
        super().__init__(pixels, data)
        self._domain, self._fixed = MultiDomain({"mean": pixels, "spread": pixels}), fixed
        mean, spread = (self._mask @ ducktape(None, self._domain, key) for key in self._domain)
        variance = spread**2 + self._kept(fixed) ** 2 if fixed[self.present].any() else None
        weight = spread**-2 if variance is None else variance.reciprocal()
        energy = VariableCovarianceGaussianEnergy(mean.target, "r", "w", data.dtype)
        residual = mean - self._kept(data)
        self._of_present = energy @ (residual.ducktape_left("r") + weight.ducktape_left("w"))

    def prediction(self, x: Any) -> Any:
        return x["mean"]

    def _drawn(self, *inputs: np.ndarray) -> np.ndarray:
        return self._noisy(inputs[0], np.hypot(inputs[1], self._fixed))

    def constants(self) -> float:
        return -self._parts * _LOG_2PI / 2

    def energies(self, *inputs: np.ndarray) -> np.ndarray:
        sigma = np.asarray(np.hypot(inputs[1], self._fixed))
        return self._half_squares(inputs[0], sigma) + self._parts * np.log(sigma[self.present])
