"""A plain NumPy function as an operator, with derivatives from its recorded graph."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..algebra.constants import value_of
from ..algebra.linear_operator import LinearOperator
from ..algebra.linearization import Linearization
from ..algebra.operator import Operator
from ..algebra.types import AnyDomain, DomainLike, Input
from ..arrays.any_array import AnyArray
from ..arrays.constant import DeviceConstant
from ..base.checks import describe
from ..base.dtypes import COMPLEX128, FLOAT32, FLOAT64, issingleprec, with_precision
from ..base.locks import lock_of
from ..compiler.autodiff import Derivatives
from ..compiler.graph import Spec
from ..compiler.primitives.complex import as_spec
from ..compiler.tracing.array import ArrayLike, Traced
from ..compiler.tracing.basics import lift
from ..compiler.tracing.derivation import derivatives_of
from ..compiler.tracing.errors import NeedsComplexInput
from ..compiler.tracing.tape import Tape, record
from ..domains.domain_tuple import DomainTuple
from ..domains.multi_domain import MultiDomain, makeDomain
from ..fields.arithmetic import floating
from ..fields.multi_field import AnyField, arrays_of
from .functions import check_callable, result_field

Arrays = Sequence[AnyArray]
#: For each key of the input: whether it is complex.
Kinds = tuple[bool, ...]


def _parts(domain: AnyDomain) -> list[DomainTuple]:
    return [*domain.values()] if isinstance(domain, MultiDomain) else [domain]


def _by_key(domain: AnyDomain, arrays: Sequence[ArrayLike]) -> ArrayLike:
    return dict(zip(domain.keys(), arrays)) if isinstance(domain, MultiDomain) else arrays[0]


def _is_complex(x: AnyArray | Spec) -> bool:
    return bool(x.dtype.kind == "c")


def _on_one_device(x: AnyField) -> list[AnyArray]:
    arrays = arrays_of(floating(x))
    backend = max(arrays, key=lambda array: array.device_id).backend
    return [array.at(backend) for array in arrays]


class _Function:
    """A tape in one precision."""

    def __init__(self, tape: Tape, dtype: np.dtype) -> None:
        self.derivatives: Derivatives = derivatives_of(tape, dtype)
        self.specs, self.result_specs = (
            [Spec(spec.shape, with_precision(spec.dtype, dtype)) for spec in specs]
            for specs in (tape.specs, tape.result_specs)
        )


def _cast(arrays: Arrays, specs: Sequence[Spec]) -> list[AnyArray]:
    return [array.astype(spec.dtype, copy=False) for array, spec in zip(arrays, specs)]


def _field(arrays: Arrays, domain: AnyDomain, like: AnyField) -> AnyField:
    return result_field("func", _by_key(domain, arrays), domain, floating(like))


class NumpyOperator(Operator):
    """Turns a function written in plain NumPy into an operator, and works out its derivatives.

    The function runs once, when the operator is built, on arrays that record what is done to them.
    Values, the Jacobian and its adjoint are then computed from that record, on any device and in
    the precision of the input, and are compiled together with the neighbouring operators. So later
    changes to variables that the function uses have no effect.

    What cannot be recorded, such as an ``if`` on the input's values, raises a TypeError that names
    the line.

    Parameters
    ----------
    domain : domain or dict of domains
        The domain of the input. For a dict of domains, `func` gets a dict of arrays.
    target : domain or dict of domains
        The domain of the output. For a dict of domains, `func` must return a dict of arrays.
    func : callable
        A function of one argument. It takes an array in the shape of `domain`, and returns one in
        the shape of `target`.

    Examples
    --------
    >>> grid = ift.RGSpace(3)
    >>> op = ift.NumpyOperator(grid, grid, lambda x: np.cumsum(x**2))
    >>> x = ift.makeField(grid, np.array([1.0, 2.0, 3.0]))
    >>> print(op(x).asnumpy())
    [ 1.  5. 14.]
    >>> jacobian = op(ift.Linearization.make_var(x)).jac
    >>> print(ift.to_dense(jacobian))
    [[2. 0. 0.]
     [2. 4. 0.]
     [2. 4. 6.]]
    """

    def __init__(
        self, domain: DomainLike, target: DomainLike, func: Callable[[Any], ArrayLike]
    ) -> None:
        self._domain, self._target = makeDomain(domain), makeDomain(target)
        self._func = check_callable("func", func)
        for name, own in (("domain", self._domain), ("target", self._target)):
            if not own.size or not all(part.size for part in _parts(own)):
                raise ValueError(f"{name} must have pixels under each key, got {own}")
        self._tapes: dict[Kinds, Tape] = {}
        self._functions: dict[tuple[Kinds, bool], _Function] = {}
        with contextlib.suppress(NeedsComplexInput):  # Real input raises it again.
            self._tape((False,) * len(_parts(self._domain)))

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_tapes": {**self._tapes}, "_functions": {}}

    def __repr__(self) -> str:
        return f"NumpyOperator({getattr(self._func, '__name__', type(self._func).__name__)})"

    def _results(self, arguments: Sequence[Traced]) -> list[Traced]:
        returned, target = self._func(_by_key(self._domain, arguments)), self._target
        named = {"the result of func": returned}
        if isinstance(target, MultiDomain):
            if not isinstance(returned, Mapping) or set(returned) != set(target):
                found = f"the keys {[*returned]}" if isinstance(returned, Mapping) else None
                raise ValueError(
                    f"the result of func must be a dict with the keys {[*target]},"
                    f" got {found or describe(returned)}"
                )
            named = {f"key {key!r} of the result of func": returned[key] for key in target}
        results = []
        for (name, value), part in zip(named.items(), _parts(target)):
            if value is None or isinstance(value, Mapping | str):
                raise TypeError(f"{name} must be an array, got {describe(value)}")
            results.append(result := lift(arguments[0].tracing, value))
            if result.shape != part.shape:
                raise ValueError(f"{name} must have the shape {part.shape}, got {result.shape}")
        return results

    def _recorded(self, kinds: Kinds) -> Tape:
        dtypes = (COMPLEX128 if kind else FLOAT64 for kind in kinds)
        return record(self._results, [*map(Spec, (p.shape for p in _parts(self._domain)), dtypes)])

    def _tape(self, kinds: Kinds) -> Tape:
        """Complex input needs a run of its own, for which `func` must still be the same."""
        if kinds not in self._tapes:
            for earlier, tape in [*self._tapes.items()][:1]:
                if self._recorded(earlier).checksum != tape.checksum:
                    raise RuntimeError(
                        f"{self!r} must run func again for input with other complex keys, but func"
                        " or what it refers to has changed since it first ran; build a new operator"
                    )
            self._tapes[kinds] = self._recorded(kinds)
        return self._tapes[kinds]

    def _function(self, arrays: Arrays) -> _Function:
        key = tuple(map(_is_complex, arrays)), all(issingleprec(x.dtype) for x in arrays)
        if key not in self._functions:
            with lock_of(self, "tracing"):
                if key not in self._functions:
                    tape = self._tape(key[0])
                    dtype = FLOAT32 if key[1] and tape.fits_single else FLOAT64
                    self._functions[key] = _Function(tape, dtype)
        return self._functions[key]

    def apply(self, x: Input) -> Any:
        self._check_input(x)
        function = self._function(arrays := _on_one_device(position := value_of(x)))
        arguments = _cast(arrays, function.specs)
        with np.errstate(all="ignore"):  # `where` computes both of its branches.
            if x.jac is None:
                results = function.derivatives.values(arguments)
            else:
                results, kept = function.derivatives.linearize(arguments)
        value = _field([*map(as_spec, results, function.result_specs)], self._target, position)
        if not isinstance(x, Linearization):
            return value
        return x.new(value, _NumpyJacobian(self, function, kept))


class _NumpyJacobian(LinearOperator):
    """It is linear over the real numbers, and its adjoint is that for the real part of `vdot`."""

    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(self, op: NumpyOperator, function: _Function, kept: Arrays) -> None:
        self._domain, self._target, self._name = op.domain, op.target, repr(op)
        self._function, self._kept = function, [*map(DeviceConstant, kept)]

    def _mapped(self, arrays: Arrays, forward: bool) -> list[AnyArray]:
        function = self._function
        source, target = (function.specs, function.result_specs)[:: 1 if forward else -1]
        pairs = [*zip(arrays, source)]
        if any(_is_complex(x) and not _is_complex(spec) for x, spec in pairs):
            # A complex change of a real array is taken part by part.
            real = [x if _is_complex(spec) else x.real for x, spec in pairs]
            imag = [np.zeros_like(x) if _is_complex(spec) else x.imag for x, spec in pairs]
            both = zip(self._mapped(real, forward), self._mapped(imag, forward))
            return [a + 1j * b for a, b in both]
        kept = [constant.at(arrays[0].backend) for constant in self._kept]
        linear = function.derivatives.jvp if forward else function.derivatives.vjp
        return [*map(as_spec, linear(kept, _cast(arrays, source)), target)]

    def apply(self, x: AnyField, mode: int) -> Any:
        self._check_input(x, mode)
        with np.errstate(all="ignore"):
            return _field(self._mapped(_on_one_device(x), mode == self.TIMES), self._tgt(mode), x)

    def __repr__(self) -> str:
        return f"Jacobian of {self._name}"
