"""The array that a traced function sees, and the way from NumPy's calls to their rules."""

import functools
import inspect
import math
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from ...backends.naming import qualified_name
from ...backends.protocol import Shape
from ..graph import Graph, Node, Spec, Value
from .remedies import OTHER_FUNCTIONS, no_truth, no_values
from .state import Tracing

#: A traced array, or anything that NumPy turns into an array.
ArrayLike = Any
Rule = TypeVar("Rule", bound=Callable[..., Any])

#: For a function: its rule, and whether the rule may return a view of an argument.
_RULES: dict[object, tuple[Callable[..., Any], bool]] = {}
_signature = functools.cache(inspect.signature)
_MOST_NODES = 500_000


def implements(*functions: object, view: bool = False) -> Callable[[Rule], Rule]:
    """Register a rule with the signature of `functions`, less the arguments that it refuses."""

    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(functions, (rule, view)))
        return rule

    return register


def full_name(function: Callable[..., Any]) -> str:
    name = qualified_name(function)
    return name if name.startswith(("scipy.", "ufunc.")) else f"numpy.{name}"


class Lens(NamedTuple):
    """How a view follows its base. `put` takes the base's value and the view's new one."""

    get: Callable[[Value], Value]
    put: Callable[[Value, Value], Value] | None
    #: False where NumPy makes either a view or a copy, depending on the order in memory.
    is_certain: bool = True


def _method(function: Callable[..., Any]) -> Callable[..., "Traced"]:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., "Traced"], ...]:
    def in_place(self: "Traced", other: ArrayLike) -> "Traced":
        return ufunc(self, other) if self.is_number else ufunc(self, other, out=self)

    return _method(ufunc), lambda self, other: ufunc(other, self), in_place


def _part(function: Callable[["Traced"], "Traced"]) -> property:
    return property(function, lambda self, value: function(self).fill(value))


class Traced:
    """An array with a shape and a dtype, but without values. A write gives it a new node."""

    __array_priority__ = 1000
    _outranks_arrays = True

    def __init__(self, tracing: Tracing, value: Value, dtype: np.dtype | None = None) -> None:
        self.tracing, self._value, spec = tracing, value, Spec.of(value)
        self._shape: Shape = spec.shape
        self.dtype: np.dtype = spec.dtype if dtype is None else dtype
        #: Whether NumPy would have a scalar here, which ``+=`` replaces and does not change.
        self.is_number = not spec.shape
        #: Whether NumPy's array would be C-contiguous for certain.
        self.is_ordered = sum(length > 1 for length in spec.shape) <= 1
        self._origin: tuple[Traced, Lens] | None = None
        self._seen: Value | None = None
        #: The number of writes to all arrays that may share its memory, and how many it has seen.
        self._writes, self._writes_seen = [0], 0

    shape = property(lambda self: self._shape)
    ndim = property(lambda self: len(self._shape))
    size = property(lambda self: math.prod(self._shape))

    @property
    def graph(self) -> Graph:
        return self.tracing.graph

    # Views and writes

    def viewed(self, lens: Lens, is_ordered: bool = False) -> "Traced":
        value = lens.get(self.value)
        is_part = self.dtype.kind == "c" and isinstance(value, Node)
        view = Traced(self.tracing, value, None if is_part else self.dtype)
        if not self.is_number:
            view.is_number, view.is_ordered, view._writes = False, is_ordered, self._writes
            view._writes_seen = self._writes[0]
            if lens.is_certain:
                view._origin, view._seen = (self, lens), self.value
        return view

    @property
    def value(self) -> Value:
        """What it holds after all writes so far."""
        if self._origin is not None:
            base, lens = self._origin
            if (current := base.value) != self._seen:
                self._value, self._seen = lens.get(current), current
        elif self._writes[0] != self._writes_seen:
            raise self.tracing.refusal(
                "the use of an array after a write to another that may or may not share its memory",
                "Call .copy() on the result of reshape, ravel or einsum before you write to either",
            )
        return self._value

    def write(self, value: Value) -> None:
        """Replace all of it, also in the arrays that it is a view of."""
        if self._origin is None:
            self._writes[0] = self._writes_seen = self._writes[0] + 1
        else:
            base, lens = self._origin
            if lens.put is None:
                raise ValueError("assignment destination is read-only; write to a .copy() of it")
            base.write(lens.put(base.value, value))
            self._seen = base.value
        self._value = value

    # NumPy's protocols

    def call(self, function: Any, args: Any, kwargs: dict[str, Any], name: str = "") -> Any:
        """Apply the rule of `function`."""
        self.tracing.check_running()
        if len(self.graph.nodes) > _MOST_NODES:
            raise self.tracing.refusal(
                f"more than {_MOST_NODES} operations", "Replace loops by work on whole arrays"
            )
        if function not in _RULES:
            raise self.tracing.refusal(name or full_name(function), OTHER_FUNCTIONS)
        rule, may_be_view = _RULES[function]
        out = None if may_be_view else kwargs.pop("out", None)
        try:
            _signature(rule).bind(*args, **kwargs)
        except TypeError as error:
            what = f"{name or full_name(function)} with these arguments ({error})"
            raise self.tracing.refusal(what, f"It takes {[*_signature(rule).parameters]}") from None
        result = rule(*args, **kwargs)
        if out is not None:
            return self.call("out=", (out, result, name or full_name(function)), {})
        if may_be_view or not isinstance(result, Traced):
            return result
        return Traced(self.tracing, result.value, result.dtype)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if ("like=", function) in _RULES:  # NumPy does not pass that argument on.
            return self.call(("like=", function), (self, *args), {**kwargs}, full_name(function))
        return self.call(function, args, {**kwargs})

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        name = full_name(ufunc) + f".{method}" * (method != "__call__")
        if len(kwargs.get("out", ())) == 1:
            (kwargs["out"],) = kwargs["out"]
        return self.call(f"ufunc.{method}", (ufunc, *inputs), kwargs, name)

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        caller = sys._getframe(1)
        is_sparse = str(caller.f_globals.get("__name__")).startswith("scipy.sparse.")
        if is_sparse and caller.f_code.co_name.endswith("mul_dispatch"):
            return np.array(None)  # This makes a sparse matrix leave ``@`` to `__rmatmul__`.
        raise no_values(self.tracing, "an ndarray")

    def __getitem__(self, index: object) -> "Traced":
        return self.call(operator.getitem, (self, index), {})

    def __setitem__(self, index: object, value: ArrayLike) -> None:
        self.call(operator.setitem, (self, index, value), {})

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator["Traced"]:
        return (self[k] for k in range(len(self)))

    def __matmul__(self, other: ArrayLike) -> "Traced":
        return self.call(np.linalg.matmul, (self, other), {})

    def __rmatmul__(self, other: ArrayLike) -> "Traced":
        return self.call(np.linalg.matmul, (other, self), {})

    def __imatmul__(self, other: ArrayLike) -> "Traced":
        return np.matmul(self, other, out=self)

    def __round__(self, ndigits: int = 0) -> "Traced":
        return np.round(self, ndigits)

    def __repr__(self) -> str:
        return f"Traced(shape={self.shape}, dtype={self.dtype})"

    def __bool__(self) -> NoReturn:
        raise no_truth(self.tracing)

    def _as_number(self, *args: object) -> NoReturn:
        raise no_values(self.tracing, "a Python number")

    __float__ = __int__ = __complex__ = __index__ = __trunc__ = item = tolist = _as_number

    def __getattr__(self, name: str) -> NoReturn:
        if name[0] != "_" and hasattr(np.ndarray, name):
            raise self.tracing.refusal(f"ndarray.{name}", OTHER_FUNCTIONS)
        raise AttributeError(f"a traced array has no attribute {name!r}; it acts as an ndarray")

    # The methods of ndarray

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __divmod__, __rdivmod__ = _operators(np.divmod)[:2]
    __lshift__, __rshift__ = _method(np.left_shift), _method(np.right_shift)
    __lt__, __le__, __gt__, __ge__ = map(
        _method, (np.less, np.less_equal, np.greater, np.greater_equal)
    )
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)  # type: ignore[assignment]
    __neg__, __pos__, __abs__, __invert__ = map(
        _method, (np.negative, np.positive, np.abs, np.invert)
    )
    __hash__ = None  # type: ignore[assignment]
    real, imag = _part(np.real), _part(np.imag)
    T, mT = property(np.transpose), property(np.matrix_transpose)
    sum, prod, mean, var, std = map(_method, (np.sum, np.prod, np.mean, np.var, np.std))
    min, max, argmin, argmax = map(_method, (np.min, np.max, np.argmin, np.argmax))
    all, any, cumsum, cumprod = map(_method, (np.all, np.any, np.cumsum, np.cumprod))
    ravel, squeeze, swapaxes = map(_method, (np.ravel, np.squeeze, np.swapaxes))
    take, repeat, diagonal, trace = map(_method, (np.take, np.repeat, np.diagonal, np.trace))
    dot, round, searchsorted = map(_method, (np.dot, np.round, np.searchsorted))

    def clip(self, min: ArrayLike = None, max: ArrayLike = None, out: object = None) -> "Traced":
        return np.clip(self, min, max, out=out)

    def conjugate(self) -> "Traced":
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conj = conjugate

    def reshape(self, *shape: Any, **options: Any) -> "Traced":
        return self.call(np.reshape, (self, shape[0] if len(shape) == 1 else shape), options)

    def transpose(self, *axes: Any) -> "Traced":
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> "Traced":
        return np.ravel(self, order).copy()

    @property
    def flat(self) -> "Traced":
        return self.call("ndarray.flat", (self,), {})

    def copy(self, order: str = "C") -> "Traced":
        return np.copy(self, order)

    def __copy__(self, memo: object = None) -> "Traced":
        return np.copy(self)

    __deepcopy__ = __copy__

    def astype(self, dtype: object, **options: Any) -> "Traced":
        return self.call(np.astype, (self, dtype), options)

    def fill(self, value: ArrayLike) -> None:
        self[...] = value
