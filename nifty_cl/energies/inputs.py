"""Checks of the data and parameters that energies are given."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..algebra.constants import FieldConstant
from ..arrays.any_array import AnyArray
from ..base.checks import check_entries, check_real, describe
from ..domains.multi_domain import check_same_domain
from ..fields.arithmetic import floating
from ..fields.field import Field
from ..fields.multi_field import MultiField, arrays_of

DROP_PIXELS = "Drop such pixels from the data and from the model with a MaskOperator"


def host_copy(values: AnyArray) -> np.ndarray:
    """The values on the host, for work that is no part of the model."""
    return values.at(-1, check_fail=False).asnumpy()


def stored_arrays(constant: Any) -> Iterator[np.ndarray]:
    """The host arrays of a FieldConstant or a number."""
    if isinstance(constant, FieldConstant):
        yield from map(host_copy, arrays_of(constant.like(MultiField.from_dict({}))))
    else:
        yield np.asarray(constant)


def _named_arrays(name: str, field: Any) -> Iterator[tuple[str, AnyArray]]:
    if isinstance(field, Field):
        yield name, field.val
    else:
        yield from ((f"key {key!r} of {name}", part.val) for key, part in field.items())


def require(
    name: str, field: Any, test: Callable[[Any], Any], requirement: str, remedy: str = ""
) -> None:
    """Refuse a field unless `test` of its values is true everywhere. Good data stay on a device."""
    for label, values in _named_arrays(name, field):
        good = AnyArray(test(values))
        if not good.all():
            check_entries(label, host_copy(values), host_copy(good), requirement, remedy)


def check_data(name: str, data: Any, *, real: bool = True) -> Any:
    """Return a finite Field or MultiField."""
    if not isinstance(data, Field | MultiField):
        raise TypeError(
            f"{name} must be a field, got {describe(data)}; use makeField(domain, array)"
        )
    for label, values in _named_arrays(name, data):
        if real and values.dtype.kind == "c":
            raise TypeError(f"{label} must be real, got dtype {values.dtype}")
    require(name, data, np.isfinite, "finite (no NaN or infinity)", DROP_PIXELS)
    return data


def check_parameter(name: str, value: Any, domain: Any, above: float) -> Any:
    """Return a number, or a field on `domain`, all of which is greater than `above`."""
    wanted = "positive" if above == 0 else f"greater than {above}"
    if isinstance(value, Field | MultiField):
        check_same_domain(name, check_data(name, value).domain, domain)
        require(name, value, lambda values: values > above, wanted)
        return floating(value)
    if (number := check_real(name, value)) <= above:
        raise ValueError(f"{name} must be {wanted}, got {number}")
    return number
