"""The base class of all maps between fields."""

import abc
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeGuard, cast

from ..base.checks import describe
from ..base.dtypes import NUMBER_TYPES, weak
from ..base.origin import is_built_in
from ..domains.domain import Domain
from ..domains.domain_tuple import Spaces
from ..domains.multi_domain import MultiDomain, check_same_domain, domain_union, makeDomain
from ..fields.arithmetic import FieldArithmetic
from ..fields.constructors import from_random
from ..fields.geometry import with_space
from ..fields.multi_field import AnyField, MultiField
from ..fields.operand import Operand
from .broadcasting import broadcasting, sum_of_keys
from .interception import apply_of, interceptable, is_interceptable, is_intercepting
from .promises import keeps_promise, remember_code, unpromised_classes
from .table import make
from .types import DomainLike, Input, SpacesLike


class Derivable(Operand):
    """The base of `Linearization`, which passes itself through operators."""

    __slots__ = ()
    target: Any

    def pass_through(self, op: "Operator") -> Any:
        """Return ``op(self)``."""
        raise NotImplementedError(f"{type(self).__name__} must define pass_through")


def is_operator(obj: object) -> TypeGuard["Operator"]:
    """Whether `obj` is an operator, and neither a field nor a Linearization."""
    return Operator in type(obj).__mro__


def is_identity(op: "Operator") -> bool:
    """Whether `op` returns its input, now and later, so that it may be left out."""
    return op.isIdentity() and op._is_stateless


def is_linearization(obj: object) -> bool:
    """Whether `obj` is a Linearization."""
    return isinstance(obj, Derivable)


def is_fieldlike(obj: object) -> bool:
    """Whether `obj` is a Field, a MultiField or a Linearization."""
    return isinstance(obj, FieldArithmetic | Derivable)


class Operator(Operand, metaclass=abc.ABCMeta):
    """A differentiable map from fields on `domain` to fields on `target`.

    ``outer @ inner`` applies one operator after the other. ``+ - * / **`` act pixel by pixel, with
    another operator, a field, a NumPy array or a number. A scalar output is repeated for each pixel
    of the other operand. ``op[2:10, ::2]`` indexes the output like an array, and a slice of a grid
    is a grid again.

    A subclass sets ``_domain`` and ``_target`` and defines `apply`. The compiler replaces a user's
    operator by a faster equivalent where it can, and keeps checking the result against the
    original. The class attribute ``recordable = False`` forbids that. ``recordable = True``
    promises that `apply` holds no state, which saves the checks. A subclass that adds or overrides
    code must make that promise again, and patching the code ends it.

    Examples
    --------
    >>> grid = ift.RGSpace(4)
    >>> height = ift.NormalTransform(3, 1, "height")
    >>> model = height * ift.makeField(grid, np.arange(4.0)) + 1
    >>> model[1:](ift.full(model.domain, 0.0)).asnumpy()
    array([ 4.,  7., 10.])
    """

    _domain: Any
    _target: Any
    recordable: bool | None = True
    #: For classes of the library that hold no state, though the compiler cannot follow them.
    _is_pure_call = False
    #: Whether arithmetic may repeat its scalar output for each pixel of the other operand.
    _broadcasts = True
    # A Series of pandas would otherwise combine the operator with each of its entries.
    __pandas_priority__ = 10_000

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if not is_interceptable(cls.apply):
            cls.apply = interceptable(cls.apply)  # type: ignore[method-assign]
        if inspect.isfunction(call := cls.__call__) and not is_built_in(call):
            cls.__call__ = _as_one_step(call)  # type: ignore[method-assign]
        if "recordable" not in vars(cls) and cls.recordable and unpromised_classes(cls):
            cls.recordable = None
        remember_code(cls)

    @property
    def _is_traceable(self) -> bool:
        """Whether the compiler can follow `apply`. Operators inside answer for themselves."""
        return keeps_promise(self, self.recordable, thorough=True)

    @property
    def _is_stateless(self) -> bool:
        """Whether its own code always gives the same results, so that they may be kept."""
        return keeps_promise(self, self.recordable or self._is_pure_call)

    @property
    def _is_thread_safe(self) -> bool:
        """Whether several threads may run its own code at once."""
        return keeps_promise(self, self.recordable)

    def _given_functions(self) -> Sequence[Callable[..., object]]:
        """The user's functions that an operator of the library calls."""
        return ()

    def _known_as(self) -> "Operator":
        """The operator that messages name: itself, or the user's that it stands for."""
        return self

    @property
    def domain(self) -> Any:
        """The DomainTuple or MultiDomain of the input."""
        return self._domain

    @property
    def target(self) -> Any:
        """The DomainTuple or MultiDomain of the output."""
        return self._target

    @property
    def val(self) -> None:
        """Always None, because only fields and Linearizations have values."""
        return None

    @interceptable
    def apply(self, x: Input) -> Any:
        """Compute the output. A subclass defines this method, and users call ``op(x)``.

        `x` is a field, or a Linearization whose Jacobian is the identity. The result is of the same
        kind.
        """
        raise NotImplementedError(f"{type(self).__name__} must define apply")

    def _check_operand(self, x: Input, domain: DomainLike) -> None:
        name = f"the input of {type(self).__name__}"
        if not is_fieldlike(x):
            raise TypeError(
                f"{name} must be a field, got {describe(x)}; use makeField(domain, array)"
            )
        found = x.target if isinstance(x, Derivable) else x.domain
        check_same_domain(name, found, makeDomain(domain))

    def _check_input(self, x: Input) -> None:
        """Refuse input that is not a field or a Linearization on the operator's domain."""
        if isinstance(x, FieldArithmetic) and x.domain is self.domain:
            return
        self._check_operand(x, self.domain)
        if x.jac is not None and not x.jac.isIdentity():
            raise ValueError("apply needs a Linearization with unit Jacobian; call op(x) instead")

    def __call__(self, x: "Input | Operator") -> Any:
        """Apply the operator to a field or a Linearization, or chain it after an operator."""
        if isinstance(x, FieldArithmetic):
            return apply_of(self)(x)
        if isinstance(x, Derivable):
            return x.pass_through(self)
        if not is_operator(x):
            self._check_operand(cast(Input, x), self.domain)
        return self @ x

    def force(self, x: AnyField) -> Any:
        """Apply the operator to `x`, and ignore any keys of `x` that it does not take."""
        return self(x.extract(self.domain))

    def apply_to_random_sample(self, **kwargs: Any) -> Any:
        """Apply the operator to ``from_random(domain, **kwargs)``."""
        return self(from_random(self.domain, **kwargs))

    def __repr__(self) -> str:
        return type(self).__name__

    # Chains

    @staticmethod
    def identity_operator(dom: DomainLike) -> Any:
        """The operator that returns its input."""
        return make.scaling(dom, 1.0)

    def isIdentity(self) -> bool:
        """Whether the operator is known to return its input."""
        return False

    def _as_row(self) -> Sequence["Operator"]:
        """The operators that this one applies in a row, the first to act first; or none."""
        return ()

    def _as_terms(self) -> Sequence["Operator"]:
        """The operators on its input whose results this one combines; or none."""
        return ()

    def _from_terms(self, terms: Sequence["Operator"]) -> "Operator":
        """The same combination of other `terms`, which may take other input."""
        raise NotImplementedError(f"{type(self).__name__} combines no terms")

    def _rewritten(self, rewrite: Callable[["Operator"], "Operator"]) -> "Operator":
        """This operator, with `rewrite` applied to a model inside that must keep its input."""
        return self

    def _followed_by(self, outer: "Operator") -> Any:
        """Return ``outer @ self`` in a form of this class's choosing, or None."""
        return None

    def _chained_after(self, inner: "Operator") -> Any:
        return inner._followed_by(self) or make.chain([self, inner])

    def __matmul__(self, x: object) -> Any:
        if not is_operator(x):
            return NotImplemented
        if x.target is not self.domain:
            if isinstance(x.target, MultiDomain) and isinstance(self.domain, MultiDomain):
                return self.partial_insert(x)
            check_same_domain("the target of the right operator", x.target, self.domain)
        return self._chained_after(x)

    def partial_insert(self, x: "Operator") -> Any:
        """Return ``self @ x`` for an `x` whose output keys differ from this operator's input keys.

        Input keys that `x` does not supply become input of the result. Output keys of `x` that this
        operator does not take become output of the result.
        """
        for name, domain in (("the operator's domain", self.domain), ("x.target", x.target)):
            if not isinstance(domain, MultiDomain):
                raise TypeError(f"{name} must be a MultiDomain, got {domain}")
        both = domain_union([self.domain, x.target])
        outer, inner = self, x
        if unused := [key for key in both if key not in self.domain]:
            if not isinstance(self.target, MultiDomain):
                check_same_domain("the target of the right operator", x.target, self.domain)
            outer = outer + self.identity_operator(both.subset(unused))
        if free := [key for key in both if key not in x.target]:
            if not isinstance(x.domain, MultiDomain):
                check_same_domain("the target of the right operator", x.target, self.domain)
            inner = inner + self.identity_operator(both.subset(free))
        return outer @ inner

    def simplify_for_constant_input(self, c_inp: AnyField | None) -> tuple[None, Any]:
        """Hold the keys of `c_inp` fixed at its values.

        Returns a pair: None, and the operator that takes the remaining keys.
        """
        if c_inp is None or (isinstance(c_inp, MultiField) and not c_inp.keys()):
            return None, self
        return None, self @ make.insertion(self.domain, c_inp)

    def ducktape(self, name: str | SpacesLike) -> Any:
        """Return this operator with a named or a reshaped input.

        If `name` is a string, the result takes a MultiField and reads that key. If `name` is a
        domain with as many pixels as the operator's own, the result takes a field on that domain.
        """
        if isinstance(name, str):
            return self @ make.ducktape(self.domain, None, name)
        return self @ make.reshaper(name, self.domain)

    def ducktape_left(self, name: str | SpacesLike) -> Any:
        """Return this operator with a named or a reshaped output.

        If `name` is a string, the result gives a MultiField with that one key. If `name` is a
        domain with as many pixels as the operator's target, the result gives a field on it.
        """
        if isinstance(name, str):
            return make.ducktape(None, self.target, name) @ self
        return make.reshaper(self.target, name) @ self

    def __getitem__(self, index: object) -> Any:
        if isinstance(self.target, MultiDomain):
            if not isinstance(index, str):
                raise TypeError(
                    f"the index must be one of the output's keys {self.target.keys()},"
                    f" got {describe(index)}"
                )
            return make.ducktape(None, self.target, index) @ self
        if isinstance(index, str):
            raise TypeError(f"only an operator into a MultiDomain has keys, got key {index!r}")
        return make.index(self.target, index) @ self

    # Python would otherwise loop over an operator by indexing it, pixel after pixel.
    __iter__ = None

    # Arithmetic

    def ptw(self, op: str, *args: object, **kwargs: object) -> Any:
        return make.pointwise(self.target, op, *args, **kwargs) @ self

    def ptw_pre(self, op: str, *args: object, **kwargs: object) -> Any:
        """Apply the pointwise function named `op` to the input first."""
        return self @ make.pointwise(self.domain, op, *args, **kwargs)

    def scale(self, factor: complex) -> Any:
        """Multiply the output by a number."""
        return self if factor == 1 else make.scaling(self.target, factor) @ self

    def __neg__(self) -> Any:
        return self.scale(-1)

    def __abs__(self) -> Any:
        return self.ptw("abs")

    def _summed_with(self, other: "Operator", negative: bool) -> Any:
        return make.sum([self, -other if negative else other])

    @broadcasting
    def _plus(self, other: object, negative: bool) -> Any:
        if is_operator(other):
            return self._summed_with(other, negative)
        if isinstance(other, (FieldArithmetic, *NUMBER_TYPES)):
            return make.adder(other, negative, self.target) @ self
        return NotImplemented

    def __add__(self, x: object) -> Any:
        return self._plus(x, False)

    def __sub__(self, x: object) -> Any:
        return self._plus(x, True)

    def __radd__(self, x: object) -> Any:
        # Python's sum() starts with 0, which must not change an operator's kind.
        return self if isinstance(x, int) and x == 0 else self._plus(x, False)

    def __rsub__(self, x: object) -> Any:
        return (-self)._plus(x, False)

    @broadcasting
    def __mul__(self, x: object) -> Any:
        if is_operator(x):
            return make.product(self, x)
        if isinstance(x, FieldArithmetic):
            return make.diagonal(x, self.target) @ self
        return self.scale(weak(x)) if isinstance(x, NUMBER_TYPES) else NotImplemented

    def __rmul__(self, x: object) -> Any:
        return self.__mul__(x)

    @broadcasting
    def __truediv__(self, x: object) -> Any:
        if isinstance(x, NUMBER_TYPES):
            return self if x == 1 else make.scaling(self.target, x).inverse @ self
        if isinstance(x, FieldArithmetic):
            return make.diagonal(x, self.target).inverse @ self
        return make.quotient(self, x) if is_operator(x) else NotImplemented

    @broadcasting
    def __rtruediv__(self, x: object) -> Any:
        known = isinstance(x, (FieldArithmetic, *NUMBER_TYPES))
        return make.reciprocal(self.target, weak(x)) @ self if known else NotImplemented

    @broadcasting
    def __pow__(self, power: object) -> Any:
        if is_operator(power):
            return (power * self.ptw("log_of_base")).exp()
        known = isinstance(power, (FieldArithmetic, *NUMBER_TYPES))
        return self.ptw("power", power) if known else NotImplemented

    @broadcasting
    def __rpow__(self, base: object) -> Any:
        if isinstance(base, FieldArithmetic):
            return (self * base.ptw("log_of_base")).exp()
        return self.ptw("exponentiate", base) if isinstance(base, NUMBER_TYPES) else NotImplemented

    # Structure

    @property
    def real(self) -> Any:
        """The real part of the output."""
        return make.real(self.target) @ self

    @property
    def imag(self) -> Any:
        """The imaginary part of the output."""
        return make.imag(self.target) @ self

    def conjugate(self) -> Any:
        """The complex conjugate of the output."""
        return make.conjugation(self.target) @ self

    def sum(self, spaces: Spaces = None) -> Any:
        """The sum of the output over some spaces, or all."""
        if isinstance(self.target, MultiDomain):
            return sum_of_keys(self.target, spaces) @ self
        return make.contraction(self.target, spaces) @ self

    def integrate(self, spaces: Spaces = None) -> Any:
        """The integral of the output over some spaces, or all."""
        return make.contraction(self.target, spaces, 1) @ self

    def vdot(self, other: "Operator | AnyField") -> Any:
        """The sum of ``conj(output) · other``, for an operator or a field `other`."""
        if not isinstance(other, Operand):
            raise TypeError(f"other must be an operator or a field, got {describe(other)}")
        return (self.conjugate() * other).sum()

    def broadcast(self, index: int, space: Domain) -> Any:
        """Repeat the output along a new `space`, which takes position `index`."""
        return make.contraction(with_space(self.target, index, space), index).adjoint @ self

    def transpose(self, indices: Iterable[int]) -> Any:
        """Reorder the spaces of the output."""
        return make.transpose(self.target, indices) @ self

    def squeeze(self, aggressive: bool = False) -> Any:
        """Drop the output's spaces of shape (1,), or with `aggressive` all axes of length 1."""
        return make.squeeze(self.target, aggressive) @ self


class StandIn(Operator):
    """An operator of the library that runs code of `_source`, and so promises nothing."""

    _source: Operator

    @property
    def recordable(self) -> bool | None:  # type: ignore[override]
        """False if the source says so."""
        return False if self._source.recordable is False else None

    def _known_as(self) -> Operator:
        return self._source._known_as()


class _OwnCall(StandIn):
    """A user's ``__call__`` as an `apply`, so that a recording does not run through it."""

    def __init__(self, op: Operator, call: Callable[..., Any]) -> None:
        self._source, self._call = op, call
        self._domain, self._target = op.domain, op.target

    def apply(self, x: Input) -> Any:
        return self._call(self._source, x)


def _as_one_step(call: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(call, assigned=("__name__", "__qualname__", "__doc__"))
    def called(self: Operator, *args: Any, **kwargs: object) -> Any:
        if is_intercepting() and len(args) == 1 and not kwargs and not self._is_stateless:
            x = args[0]
            # As a step of its own it would not see the metric of its input.
            if is_fieldlike(x) and x.metric is None:
                return _OwnCall(self, call)(x)
        return call(self, *args, **kwargs)

    return called


remember_code(Operator)
Operator.register(FieldArithmetic)
Operator.register(Derivable)
