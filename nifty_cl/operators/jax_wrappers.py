"""Functions written in JAX, as operators. JAX is imported when the first one is built."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..algebra.constants import value_of
from ..algebra.linear_operator import LinearOperator
from ..algebra.operator import Operator
from ..arrays.any_array import AnyArray
from ..arrays.primitives import filled
from ..base.dtypes import inexact, with_precision
from ..domains.multi_domain import MultiDomain, makeDomain
from ..fields.multi_field import arrays_of, by_key, from_arrays
from .functions import check_callable, result_field
from .jax_exchange import Exchange, import_jax

_BOTH_WAYS = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES


def _conjugated(tree: Any) -> Any:
    return import_jax().tree.map(lambda values: values.conj(), tree)


def _in_parts(linear: Callable[[Any], Any], vector: Any, model: Any) -> Any:
    """Apply a map that JAX defines for the dtypes of `model` only, to any real or complex input."""
    each = import_jax().tree.map

    def real_part(values: Any, wanted: Any) -> Any:
        return (values if wanted.dtype.kind == "c" else values.real).astype(wanted.dtype)

    def remainder(values: Any, wanted: Any) -> Any:
        return (0 * values if wanted.dtype.kind == "c" else values.imag).astype(wanted.dtype)

    result = linear(each(real_part, vector, model))
    lost = each(lambda v, wanted: v.dtype.kind == "c" != wanted.dtype.kind, vector, model)
    if not any(import_jax().tree.leaves(lost)):
        return result
    return each(lambda a, b: a + 1j * b, result, linear(each(remainder, vector, model)))


def _value(func: Any, x: Any) -> Any:
    return func(x)


def _jacobian(func: Any, x: Any, tangent: Any) -> Any:
    return _in_parts(lambda v: import_jax().jvp(func, (x,), (v,))[1], tangent, x)


def _adjoint_jacobian(func: Any, x: Any, cotangent: Any) -> Any:
    value, pullback = import_jax().vjp(func, x)
    return _conjugated(_in_parts(lambda v: pullback(v)[0], _conjugated(cotangent), value))


def _adjoint_from_transpose(func: Any, y: Any) -> Any:
    return _conjugated(func(_conjugated(y)))


class _Jitted:
    """A user's function, with one compiled version for each way in which it is used."""

    def __init__(self, name: str, func: Any) -> None:
        import_jax()
        self._name, self._func = name, check_callable(name, func)
        self._compiled: dict[Any, Any] = {}

    def run(self, use: Callable[..., Any], x: Any, target: Any, *point: Any) -> Any:
        """Return ``use(func, *point, x)`` as a field on `target` that is otherwise like `x`."""
        jax = import_jax()
        if use not in self._compiled:
            self._compiled[use] = jax.jit(functools.partial(use, self._func))
        # By default JAX would round float64 to float32.
        with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True):
            copied = functools.partial(result_field, self._name, domain=target, x=x)
            return Exchange.of(x).call(self._compiled[use], [*point, x], copied)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_compiled": {}}


class _JaxJacobian(LinearOperator):
    _capability = _BOTH_WAYS
    recordable = False

    def __init__(self, domain: Any, target: Any, func: _Jitted, point: Any) -> None:
        self._domain, self._target, self._func, self._point = domain, target, func, point

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        use = _jacobian if mode == self.TIMES else _adjoint_jacobian
        return self._func.run(use, x, self._tgt(mode), self._point)


class JaxOperator(Operator):
    """Turns a function `func` that JAX can compile and differentiate into an operator.

    `func` takes and returns an array, or a dict of them for a MultiDomain. Values stay on their GPU
    if JAX can use that GPU too, and otherwise pass through the host. Results have the device and
    the precision of the input, whatever JAX's own setting is.
    """

    recordable = False

    def __init__(self, domain: Any, target: Any, func: Callable[[Any], Any]) -> None:
        self._domain, self._target = makeDomain(domain), makeDomain(target)
        self._func = _Jitted("func", func)

    def _given_functions(self) -> list[Callable[[Any], Any]]:
        return [self._func._func]

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        value = self._func.run(_value, value_of(x), self._target)
        if x.jac is None:
            return value
        point = Exchange.of(x.val).staged(x.val)
        return x.new(value, _JaxJacobian(self._domain, self._target, self._func, point))


class JaxLinearOperator(LinearOperator):
    """Turns a linear function `func` written in JAX into a linear operator; see `JaxOperator`.

    The adjoint comes from the function `func_T`, which applies the transpose without conjugation.
    If `func_T` is not given, JAX derives it. It then needs `domain_dtype`, one dtype or a dict of
    them by key, to know which input is complex.
    """

    _capability = _BOTH_WAYS
    recordable = None

    def __init__(
        self,
        domain: Any,
        target: Any,
        func: Callable[[Any], Any],
        domain_dtype: Any = None,
        func_T: Callable[[Any], Any] | None = None,
    ) -> None:
        if domain_dtype is None and func_T is None:
            raise ValueError("domain_dtype or func_T must be given, got None for both")
        self._domain, self._target = makeDomain(domain), makeDomain(target)
        self._func = _Jitted("func", func)
        self._transpose = None if func_T is None else _Jitted("func_T", func_T)
        self._domain_dtype = domain_dtype
        if func_T is None and isinstance(self._domain, MultiDomain):
            dtypes = by_key("domain_dtype", domain_dtype, self._domain)
            self._domain_dtype = dict(zip(self._domain, dtypes))

    def _given_functions(self) -> list[Callable[[Any], Any]]:
        return [self._func._func]

    def _origin(self, y: Any) -> Any:
        """The zero of the domain, in the precision of `y` and where JAX will take it over."""
        model = np.result_type(*(values.dtype for values in arrays_of(y)))
        backend = Exchange.of(y).backend

        def zeros(domain: Any, dtype: Any) -> AnyArray:
            return filled(domain.shape, 0, with_precision(inexact(np.dtype(dtype)), model), backend)

        if isinstance(self._domain_dtype, Mapping):
            arrays = [zeros(self._domain[key], own) for key, own in self._domain_dtype.items()]
            return from_arrays(self._domain, arrays)
        return from_arrays(self._domain, [zeros(self._domain, self._domain_dtype)])

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        if mode == self.TIMES:
            return self._func.run(_value, x, self._target)
        if self._transpose is not None:
            return self._transpose.run(_adjoint_from_transpose, x, self._domain)
        return self._func.run(_adjoint_jacobian, x, self._domain, self._origin(x))
