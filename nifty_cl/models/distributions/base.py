"""What the maps from standard normal pixels to another distribution have in common."""

from typing import Any

from ...algebra.blocks import diagonal_of
from ...algebra.constants import FieldConstant, value_of
from ...algebra.operator import Operator
from ...arrays.any_array import AnyArray
from ...base.dtypes import inexact
from ...domains.multi_domain import makeDomain
from ...fields.multi_field import AnyField, arrays_of, from_arrays


class QuantileMap(Operator):
    """``F⁻¹(Φ(x))`` in each pixel, with one `parameter` that is a number or a field."""

    def __init__(self, domain: Any, parameter: Any = None) -> None:
        self._domain = self._target = makeDomain(domain)
        is_field = isinstance(parameter, AnyField)
        self._parameter = FieldConstant(parameter) if is_field else parameter

    def _mapped(self, x: Any, parameter: Any, with_slope: bool) -> tuple[Any, Any]:
        """The value at the array `x`, and its derivative or None."""
        raise NotImplementedError(f"{type(self).__name__} must define _mapped")

    def _real_arrays(self, x: Any) -> list[AnyArray]:
        for values in arrays_of(x):
            if values.dtype.kind == "c":
                raise TypeError(
                    f"the input of {type(self).__name__} must be real, got dtype {values.dtype}"
                )
        return [values.astype(inexact(values.dtype), copy=False) for values in arrays_of(x)]

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        inputs = self._real_arrays(value_of(x))
        parameters: list[Any] = [self._parameter] * len(inputs)
        if isinstance(self._parameter, FieldConstant):
            parameters = arrays_of(self._parameter.like(value_of(x)))
        pairs = [self._mapped(*own, x.jac is not None) for own in zip(inputs, parameters)]
        value = from_arrays(self._domain, (pair[0] for pair in pairs))
        if x.jac is None:
            return value
        return x.new(value, diagonal_of(from_arrays(self._domain, (pair[1] for pair in pairs))))
