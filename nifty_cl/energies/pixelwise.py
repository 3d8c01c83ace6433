"""What the likelihoods of independent real pixels have in common."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..algebra.blocks import diagonal_of
from ..algebra.constants import Adder, FieldConstant, field_or_number, value_of
from ..algebra.diagonal import ScalingOperator
from ..algebra.energy_sum import sum_energy
from ..algebra.linear_combinations import identity
from ..algebra.operator import Operator
from ..algebra.sandwich import SandwichOperator
from ..arrays.any_array import AnyArray
from ..arrays.primitives import filled
from ..base.dtypes import inexact
from ..domains.multi_domain import makeDomain
from ..fields.multi_field import AnyField, arrays_of, from_arrays
from . import units
from .inputs import host_copy, stored_arrays
from .likelihood import LikelihoodEnergyOperator
from .noise import with_sampling_dtype


def reciprocal_or_zero(x: Any) -> Any:
    """``1/x``, but 0 where that overflows: a pixel that cannot vary has no weight."""
    void = abs(x) < float(np.finfo(x.dtype).tiny)
    return np.where(void, 0, 1 / np.where(void, 1, x))


class PixelwiseLikelihood(LikelihoodEnergyOperator):
    """A sum over pixels. A subclass gives its formulas, as functions of arrays.

    Each takes the input and then the `parameters`, which are numbers or fields on `domain`.
    """

    _energy: Callable[..., Any]
    _slope: Callable[..., Any]
    _fisher: Callable[..., Any]
    _flattened: Callable[..., Any]  # Its derivative is the square root of _fisher.
    _fisher_root: Callable[..., Any] | None = None  # For a _fisher that may not fit a dtype.
    _residual: Callable[..., Any]
    _draw: Callable[..., Any]  # Takes and returns host arrays.

    def __init__(self, domain: Any, *parameters: Any) -> None:
        self._domain = makeDomain(domain)
        self._parameters = [FieldConstant(p) if isinstance(p, AnyField) else p for p in parameters]

    def _evaluated(self, formula: Callable[..., Any], x: Any) -> Any:
        inputs = [values.astype(inexact(values.dtype), copy=False) for values in arrays_of(x)]
        for values in inputs:
            if values.dtype.kind == "c":
                raise TypeError(
                    f"the input of {type(self).__name__} must be real, got dtype {values.dtype};"
                    " use the model's .real"
                )
        x = from_arrays(self._domain, inputs)
        for parameter in self._parameters:
            units.require_held("the data and parameters of a likelihood", parameter, x)
        columns = [
            arrays_of(p.like(x)) if isinstance(p, FieldConstant) else [p] * len(inputs)
            for p in self._parameters
        ]
        results = (
            filled(like.shape, y, like.dtype, like.backend) if type(y) is float else AnyArray(y)
            for like, y in zip(inputs, map(formula, inputs, *columns))
        )
        return from_arrays(self._domain, results)

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        value = value_of(x)
        terms = self._evaluated(self._energy, value)
        if x.jac is None:
            return sum_energy(terms)
        energy = sum_energy(x.new(terms, diagonal_of(self._evaluated(self._slope, value))))
        if not x.want_metric:
            return energy
        if self._fisher_root is not None:
            white = ScalingOperator(self._domain, 1.0, terms.dtype)
            return energy.add_metric(SandwichOperator(self._root_of_data_metric(value), white))
        weights = diagonal_of(self._evaluated(self._fisher, value))
        cheese = with_sampling_dtype(weights, terms.dtype)
        return energy.add_metric(SandwichOperator(identity(self._domain), cheese))

    @property
    def _first_parameter(self) -> Any:
        return field_or_number(self._parameters[0])

    @property
    def _misfit_operator(self) -> Operator:
        return Adder(self._first_parameter, neg=True)

    def _root_of_data_metric(self, x: Any) -> Any:
        """The square root of the metric at the field `x`."""
        if self._fisher_root is None:
            return diagonal_of(self._evaluated(self._fisher, x).sqrt())
        return diagonal_of(self._evaluated(self._fisher_root, x))

    @property
    def data_domain(self) -> Any:
        return self._domain

    def normalized_residual(self, x: Any) -> Any:
        self._check_operand(x, self._domain)
        return self._evaluated(self._residual, x)

    def get_transformation(self) -> tuple[Any, Any]:
        return np.float64, _Flattening(self)

    def _mock_data(self, x: Any, factor: float) -> Any:
        self._refuse_scaled_draw(factor)
        self._check_drawable(x)

        def drawn(values: AnyArray, *parameters: Any) -> AnyArray:
            on_host = (host_copy(p) if isinstance(p, AnyArray) else p for p in parameters)
            data = np.asarray(self._draw(host_copy(values).astype(np.float64), *on_host))
            data = data.astype(values.dtype) if data.dtype.kind == "f" else data
            return AnyArray(data).at(values.backend, check_fail=False)

        return self._evaluated(drawn, x)

    def _check_drawable(self, x: Any) -> None:
        """Refuse an input at which the data have no distribution."""

    def fingerprint_arrays(self) -> Iterator[np.ndarray]:
        for parameter in self._parameters:
            yield from stored_arrays(parameter)


class _Flattening(Operator):
    """The map to the coordinates in which a likelihood's metric is the identity."""

    def __init__(self, likelihood: PixelwiseLikelihood) -> None:
        self._likelihood = likelihood
        self._domain = self._target = likelihood.domain

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        own = self._likelihood
        value = own._evaluated(own._flattened, value_of(x))
        if x.jac is None:
            return value
        return x.new(value, own._root_of_data_metric(x.val))

    def __repr__(self) -> str:
        return f"Transformation of {type(self._likelihood).__name__}"
