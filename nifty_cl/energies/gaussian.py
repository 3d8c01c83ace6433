"""The likelihood of Gaussian noise with a known covariance."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ..algebra.constants import Adder, FieldConstant, field_or_number, value_of
from ..algebra.diagonal import ScalingOperator
from ..algebra.linear_operator import LinearOperator, root_of, sample_of
from ..algebra.operator import Operator
from ..algebra.sandwich import SandwichOperator, scaled_covariance
from ..arrays.magnitudes import Extent
from ..base.checks import describe
from ..base.containers import Alias
from ..base.dtypes import inexact, iscomplextype
from ..base.errors import UsageError
from ..domains.multi_domain import check_same_domain, makeDomain
from ..fields.arithmetic import floating
from ..fields.constructors import full
from ..fields.multi_field import AnyField, arrays_of
from . import units
from .inputs import check_data, stored_arrays
from .likelihood import LikelihoodEnergyOperator
from .noise import (
    CurrentRoot,
    as_sandwich,
    check_variances,
    dtypes_like,
    listed_dtypes,
    may_change,
    noise_arrays,
    packed_dtypes,
    whitened_without_root,
    with_sampling_dtype,
)
from .quadratic import half_product


def _common_domain(data: Any, weight: Any, domain: Any) -> Any:
    given = {} if domain is None else {"domain": makeDomain(domain)}
    if data is not None:
        given["data"] = check_data("data", data, real=False).domain
    if weight is not None:
        if not isinstance(weight, LinearOperator):
            raise TypeError(
                f"inverse_covariance must be a LinearOperator, got {describe(weight)};"
                " use makeOp(1 / variance)"
            )
        given["the input of inverse_covariance"] = weight.domain
        given["the output of inverse_covariance"] = weight.target
    if not given:
        raise ValueError("one of data, inverse_covariance and domain must be given, got none")
    first = next(iter(given.values()))
    for name, found in given.items():
        check_same_domain(name, found, first)
    return first


def _are_equal(a: object, b: AnyField | None) -> bool:
    if not isinstance(a, AnyField) or b is None:
        return a is b
    return a.domain is b.domain and (a == b).s_all()


def _noise_dtype(stated: Any, values: Any, fallback: Any) -> Any:
    if values is None:
        return fallback if stated is None else stated
    if stated is not None and iscomplextype(stated) != iscomplextype(values.dtype):
        raise UsageError(
            "the sampling_dtype of inverse_covariance must be complex for complex data and real"
            f" for real data, got {np.dtype(stated)} for data of dtype {values.dtype}"
        )
    return inexact(values.dtype) if stated is None else stated


def _completed_sandwich(weight: SandwichOperator, data: Any, dtype: Any) -> SandwichOperator:
    """Its noise lives in the cheese, which may differ from the data in keys and in dtype."""
    stated = listed_dtypes(weight.sampling_dtype, weight.cheese.domain)
    if all(own is not None for own in stated) or (data is None and dtype is None):
        return weight
    example = full(weight.domain, 0.0).astype(dtype) if data is None else floating(data)
    inside = dtypes_like(weight.sampling_dtype, weight.bun(example))
    return SandwichOperator(weight.bun, with_sampling_dtype(weight.cheese, inside))


class GaussianEnergy(LikelihoodEnergyOperator):
    """The negative log-likelihood of data with Gaussian noise of a known covariance ``N``.

    It computes ``E(x) = ½ (x − data)ᴴ N⁻¹ (x − data)``, where ``x`` is the model's prediction of
    the data. Constants are left out, and the metric is ``N⁻¹``. Write ``energy @ model`` to get the
    likelihood of a model. For complex data, ``N`` is the covariance of the real part, and also that
    of the imaginary part.

    Parameters
    ----------
    data : Field or MultiField, optional
        The measured values. The default is zero.
    inverse_covariance : LinearOperator, optional
        ``N⁻¹``, such as ``makeOp(1 / variance)``. The default is the identity. MGVI needs its
        ``draw_sample``, and geoVI its ``get_sqrt``.
    domain : domain, optional
        The domain of the data. It is needed only if both arguments above are missing.
    sampling_dtype : dtype, optional
        Whether the noise is real or complex. It counts only if `inverse_covariance` has no sampling
        dtype and there are no `data`. Without any of the three, the input decides.

    Examples
    --------
    A prediction that misses one of two points by two standard deviations has ``χ²/2 = 2``:

    >>> data, sigma = ift.makeField(ift.UnstructuredDomain(2), np.array([1.0, 2.0])), 0.5
    >>> energy = ift.GaussianEnergy(data, ift.ScalingOperator(data.domain, 1 / sigma**2))
    >>> print(energy(ift.full(data.domain, 1.0)).asnumpy())
    2.0
    """

    # The names by which existing code reads these.
    _icov = Alias("_weight")

    def __init__(
        self,
        data: Any = None,
        inverse_covariance: Any = None,
        domain: Any = None,
        sampling_dtype: Any = None,
    ) -> None:
        self._domain = domain = _common_domain(data, inverse_covariance, domain)
        self._observed = None if data is None else FieldConstant(data)
        self._input_is_residual = data is None
        weight: Any = ScalingOperator(domain, 1.0, sampling_dtype if data is None else None)
        fallbacks = listed_dtypes(weight.sampling_dtype, domain)
        if inverse_covariance is not None:
            weight = as_sandwich(inverse_covariance)
            check_variances("inverse_covariance (1 / variance)", weight)
        if isinstance(weight, SandwichOperator):
            if weight._is_stateless:
                weight = _completed_sandwich(weight, data, sampling_dtype)
            self._sampling_dtype = weight.sampling_dtype
        else:
            stated = listed_dtypes(getattr(weight, "sampling_dtype", None), domain)
            values = [None] * len(stated) if data is None else arrays_of(data)
            dtypes = map(_noise_dtype, stated, values, fallbacks)
            self._sampling_dtype = packed_dtypes(list(dtypes), domain)
        self._set_weight(weight)

    def _set_weight(self, weight: Any) -> None:
        self._weight, self._sigmas = weight, units.gain(weight).power(-0.5)
        vars(self).pop("_fixed_root", None)

    def _input_units(self) -> Extent:
        return self._sigmas

    def _reweighted(self, factor: float) -> Any:
        if type(self) is not GaussianEnergy or not self._is_stateless:
            return None
        other = copy.copy(self)
        other._set_weight(scaled_covariance(self._weight, factor))
        return other

    def _misfit(self, x: Any) -> Any:
        x = floating(x)
        units.require_held("data", self._observed, x)
        units.require_resolved("the noise's standard deviation", self._sigmas.low, x)
        return x if self._observed is None else x - self._observed.like(x)

    def _weight_like(self, misfit: Any) -> Any:
        if isinstance(self._weight, SandwichOperator):
            return self._weight
        return with_sampling_dtype(self._weight, dtypes_like(self._sampling_dtype, misfit))

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        misfit = self._misfit(value_of(x))
        root = units.root_of_unit(self._sigmas, misfit)
        weighted = scaled_covariance(self._weight, root)(misfit)
        energy = half_product(x, misfit, weighted).scale(1 / root)
        return energy.add_metric(self._weight_like(misfit)) if x.want_metric else energy

    @property
    def _root_may_change(self) -> bool:
        return may_change(self._weight) or not self._is_stateless

    @cached_property
    def _fixed_root(self) -> Any:
        return root_of(self._weight)

    @property
    def data_domain(self) -> Any:
        return self._domain

    @property
    def _data(self) -> AnyField | None:
        return vars(self)["_data"] if "_data" in vars(self) else field_or_number(self._observed)

    @_data.setter
    def _data(self, data: AnyField | None) -> None:
        """A subclass may note the data again. Other data would never reach the energy."""
        if "_observed" in vars(self) and not _are_equal(data, self._data):
            raise AttributeError(
                f"the data of a GaussianEnergy cannot change, got {describe(data)}; build a new one"
            )
        vars(self)["_data"] = data

    @property
    def _misfit_operator(self) -> Operator:
        data = self._data
        return ScalingOperator(self._domain, 1.0) if data is None else Adder(data, neg=True)

    def _root_of_data_metric(self, x: AnyField) -> LinearOperator:
        return root_of(self._weight) if self._root_may_change else self._fixed_root

    def normalized_residual(self, x: Any) -> Any:
        self._check_operand(x, self._domain)
        misfit = self._misfit(x)
        try:
            root = self._root_of_data_metric(x)
        except NotImplementedError:
            return whitened_without_root(self._weight, misfit)
        return root(misfit)

    def get_transformation(self) -> tuple[Any, Any]:
        try:
            root = CurrentRoot(self._weight) if self._root_may_change else self._fixed_root
        except NotImplementedError as error:
            raise UsageError(
                f"inverse_covariance must have a square root for geoVI and get_transformation, but"
                f" {error}. Define get_sqrt, build it with makeOp or SandwichOperator.make, or"
                " sample with MGVI"
            ) from error
        return self._sampling_dtype, root

    def _mock_data(self, x: Any, factor: float) -> Any:
        weight = scaled_covariance(self._weight_like(self._misfit(x)), factor)
        return x + sample_of(weight, True, x.device_id)

    def fingerprint_arrays(self) -> Iterator[np.ndarray]:
        if self._observed is not None:
            yield from stored_arrays(self._observed)
        yield from noise_arrays(self._weight)
