"""Linear operators from a user's functions."""

from collections.abc import Callable, Mapping
from typing import Any

from ..algebra.host_calls import with_host_fallback
from ..algebra.linear_operator import MODE_NAMES, LinearOperator
from ..arrays.any_array import AnyArray, frozen
from ..base.checks import describe
from ..base.dtypes import inexact, with_precision
from ..domains.multi_domain import MultiDomain, check_same_domain, makeDomain
from ..fields.arithmetic import floating
from ..fields.field import Field
from ..fields.multi_field import MultiField, arrays_of, from_arrays

ArrayFunction = Callable[[Any], Any]


def check_callable(name: str, function: Any) -> Any:
    """Return `function` if it can be called."""
    if not callable(function):
        raise TypeError(f"{name} must be a function, got {describe(function)}")
    return function


def _array_like(name: str, values: Any, shape: tuple[int, ...], model: AnyArray) -> AnyArray:
    array = frozen(values.val if isinstance(values, Field) else values, name)
    if array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, got {array.shape}")
    dtype = with_precision(inexact(array.dtype), model.dtype)
    return array.astype(dtype, copy=False).at(model.backend)


def result_field(name: str, result: Any, domain: Any, x: Any) -> Any:
    """Turn what the function `name` returned into a field with the device and precision of `x`."""
    name = f"the result of {name}"
    models = arrays_of(x) or [AnyArray(0.0)]
    if x.domain is not domain:
        models = [max(models, key=lambda m: (m.real.dtype.itemsize, m.device_id))]
    if isinstance(result, Field | MultiField):
        check_same_domain(name, result.domain, domain)
        result = result.val
    if not isinstance(domain, MultiDomain):
        return Field._wrap(domain, _array_like(name, result, domain.shape, models[0]))
    if not isinstance(result, Mapping) or set(result) != set(domain):
        found = f"the keys {list(result)}" if isinstance(result, Mapping) else describe(result)
        raise ValueError(f"{name} must be a dict with the keys {list(domain)}, got {found}")
    arrays = (
        _array_like(f"key {key!r} of {name}", result[key], part.shape, model)
        for (key, part), model in zip(domain.items(), models * len(domain))
    )
    return from_arrays(domain, arrays)


class FunctionOperator(LinearOperator):
    """A linear operator that is made of plain functions.

    `times` applies the operator, and `adjoint`, `inverse` and `adjoint_inverse` apply what their
    names say. Pass None for those that do not exist, and test the others with
    `check_linear_operator`.

    Each function takes a read-only AnyArray, or a dict of them for a MultiDomain, and returns an
    array, a dict of arrays or a field. The result gets the device and the precision of the input.

    `recordable` says whether the compiler may record the functions; see the attribute of that name
    in `Operator`.
    """

    def __init__(
        self,
        domain: Any,
        target: Any,
        times: ArrayFunction,
        adjoint: ArrayFunction | None,
        *,
        inverse: ArrayFunction | None = None,
        adjoint_inverse: ArrayFunction | None = None,
        recordable: bool | None = None,
    ) -> None:
        self._domain, self._target = makeDomain(domain), makeDomain(target)
        given: dict[str, Any] = {"times": times, "adjoint": adjoint}
        given |= {"inverse": inverse, "adjoint_inverse": adjoint_inverse}
        self._functions = {
            mode: (name, check_callable(name, function))
            for mode, (name, function) in zip(MODE_NAMES, given.items())
            if function is not None or mode == self.TIMES
        }
        self._capability = sum(self._functions)
        # The keyword speaks of the functions, and not of code that a subclass adds.
        answers = (None if recordable is None else bool(recordable), type(self).recordable)
        self.recordable = False if False in answers else all(answers) or None

    def _given_functions(self) -> list[ArrayFunction]:
        return [function for _, function in self._functions.values()]

    @with_host_fallback
    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        name, function = self._functions[mode]
        return result_field(name, function(floating(x).val), self._tgt(mode), x)
