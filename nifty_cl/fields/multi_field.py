"""Fields by name."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..arrays import norms
from ..arrays.any_array import AnyArray
from ..arrays.dispatch import common_backend
from ..arrays.magnitudes import widened, with_number
from ..arrays.primitives import filled, total
from ..backends.host import HOST
from ..base.checks import check_type
from ..base.dtypes import inexact, summable, weak
from ..domains.domain_tuple import DomainTuple
from ..domains.multi_domain import MultiDomain, check_same_domain
from .arithmetic import Binary, FieldArithmetic, scalar_operand, unwrapping_product
from .field import Field

if TYPE_CHECKING:
    from .packing import Packing


class Whole(NamedTuple):
    """The real vector on a device of which all keys of a MultiField are views."""

    packing: "Packing"
    vector: AnyArray


def by_key(name: str, value: Any, domain: MultiDomain) -> list[Any]:
    """One value for each key of `domain`, from a dict of them or from one for all."""
    if not isinstance(value, Mapping):
        return [value] * len(domain)
    if missing := [key for key in domain if key not in value]:
        raise KeyError(f"{name} must have the keys {list(domain)}, but lacks {missing}")
    return [value[key] for key in domain]


def _refuse_unknown(name: str, entries: Mapping[str, Any], domain: MultiDomain) -> None:
    if unknown := [key for key in entries if key not in domain]:
        raise ValueError(f"{name} may only have the domain's keys {list(domain)}, got {unknown}")


def zero_field(domain: Any, dtype: Any, backend: Any) -> Any:
    """Zeros on a DomainTuple or a MultiDomain."""
    if isinstance(domain, DomainTuple):
        return Field._wrap(domain, filled(domain.shape, 0, dtype, backend))
    return MultiField._wrap(domain, tuple(zero_field(d, dtype, backend) for d in domain.values()))


def arrays_of(x: Any) -> list[AnyArray]:
    """The one array of a Field, or those of a MultiField in the order of its keys."""
    return [x._val] if isinstance(x, Field) else [field._val for field in x._fields]


def from_arrays(domain: Any, arrays: Iterable[AnyArray]) -> Any:
    """Undo `arrays_of`, without checks."""
    if isinstance(domain, DomainTuple):
        return Field._wrap(domain, *arrays)
    return MultiField._wrap(domain, tuple(map(Field._wrap, domain.values(), arrays)))


def zeros_like(domain: Any, model: Any) -> Any:
    """Zeros on `domain`, with the device and the widest dtype of the field `model`."""
    arrays = arrays_of(model)
    dtype = inexact(np.result_type(*(a.dtype for a in arrays))) if arrays else np.float64
    backend = max((a.backend for a in arrays), key=lambda b: b.device_id, default=HOST)
    return zero_field(domain, dtype, backend)


class MultiField(FieldArithmetic):
    """Several Fields under names, which work like one field in arithmetic.

    The unknowns of a model are a MultiField. It is read like a dict and cannot be changed.
    `from_dict` and `makeField` are usually handier than this constructor. Where a method has an
    argument `dtype` or `device_id`, it takes one value for all keys, or a dict by key.

    Parameters
    ----------
    domain : MultiDomain or dict of domains
        The domain of each key.
    val : tuple of Field
        One Field for each key, in the order of the sorted keys.

    Examples
    --------
    >>> sky, gain = ift.full(ift.RGSpace(3), 2.0), ift.Field.scalar(0.5)
    >>> x = ift.MultiField.from_dict({"sky": sky, "gain": gain})
    >>> x.keys()
    ('gain', 'sky')
    >>> print((x + x)["sky"].asnumpy())
    [4. 4. 4.]
    """

    __slots__ = ("__dict__", "__weakref__", "_domain", "_fields", "_whole")
    _whole: Whole | None
    _domain: MultiDomain
    _fields: tuple[Field, ...]

    def __init__(self, domain: Any, val: Iterable[Field]) -> None:
        self._domain, self._fields, self._whole = MultiDomain.make(domain), tuple(val), None
        if len(self._fields) != len(self._domain):
            raise ValueError(
                f"val must hold a Field for each of {list(self._domain)}, got {len(self._fields)}"
            )
        for (key, part), field in zip(self._domain.items(), self._fields):
            check_same_domain(f"key {key!r}", check_type(repr(key), field, Field).domain, part)

    @staticmethod
    def _wrap(domain: MultiDomain, fields: tuple[Field, ...]) -> "MultiField":
        """The unchecked constructor."""
        self = object.__new__(MultiField)
        self._domain, self._fields, self._whole = domain, fields, None
        return self

    @staticmethod
    def from_dict(dct: Mapping[str, Field], domain: Any = None) -> "MultiField":
        """Return the MultiField of a dict of Fields.

        If `domain` is given, those of its keys that the dict lacks are filled with zeros.
        """
        for key, field in check_type("dct", dct, (Mapping, MultiField)).items():
            check_type(f"the entry {key!r}", field, Field)
        own = MultiDomain({key: field.domain for key, field in dct.items()})
        given = MultiField._wrap(own, tuple(dct[key] for key in own))
        if domain is None:
            return given
        domain = MultiDomain.make(domain)
        _refuse_unknown("dct", dct, domain)
        fields = (dct[k] if k in dct else zeros_like(d, given.real) for k, d in domain.items())
        return MultiField(domain, fields)

    @staticmethod
    def from_raw(domain: Any, arr: Mapping[str, Any]) -> "MultiField":
        """Return the MultiField of a dict of arrays."""
        domain = MultiDomain.make(domain)
        _refuse_unknown("arr", check_type("arr", arr, Mapping), domain)
        fields = []
        for (key, part), values in zip(domain.items(), by_key("arr", arr, domain)):
            try:
                fields.append(Field(part, values))
            except (TypeError, ValueError) as error:
                raise type(error)(f"key {key!r}: {error}") from None
        return MultiField._wrap(domain, tuple(fields))

    @staticmethod
    def full(domain: Any, val: Any, device_id: Any = -1) -> "MultiField":
        """Return a MultiField that is the number `val` everywhere."""
        domain = MultiDomain.make(domain)
        settings = by_key("val", val, domain), by_key("device_id", device_id, domain)
        return MultiField._wrap(domain, tuple(map(Field.full, domain.values(), *settings)))

    @staticmethod
    def from_random(
        domain: Any,
        random_type: str = "normal",
        dtype: Any = np.float64,
        device_id: Any = -1,
        **kwargs: Any,
    ) -> "MultiField":
        """Return a random MultiField, drawn key by key with `Field.from_random`."""
        domain = MultiDomain.make(domain)
        settings = by_key("dtype", dtype, domain), by_key("device_id", device_id, domain)
        fields = (
            Field.from_random(part, random_type, *own, **kwargs)
            for part, *own in zip(domain.values(), *settings)
        )
        return MultiField._wrap(domain, tuple(fields))

    @staticmethod
    def union(fields: Iterable["MultiField"], domain: Any = None) -> "MultiField":
        """Return a MultiField with the keys of all `fields`. If a key repeats, the last counts."""
        return MultiField.from_dict({k: v for field in fields for k, v in field.items()}, domain)

    def __reduce__(self) -> tuple[Any, ...]:
        return MultiField, (self._domain, self._fields), vars(self) or None

    def __repr__(self) -> str:
        rows = (f"\n  {k!r}: {f.dtype} {f.shape} on {f.backend}" for k, f in self.items())
        return f"MultiField({''.join(rows)})"

    # Contents

    @property
    def domain(self) -> MultiDomain:
        """The domain."""
        return self._domain

    def keys(self) -> tuple[str, ...]:
        """The names, sorted."""
        return self._domain.keys()

    def values(self) -> tuple[Field, ...]:
        """The Fields, in the order of the keys."""
        return self._fields

    def items(self) -> Iterator[tuple[str, Field]]:
        """Pairs of name and Field."""
        return zip(self._domain.keys(), self._fields)

    def to_dict(self) -> dict[str, Field]:
        """Return a dict of the Fields."""
        return dict(self.items())

    def __getitem__(self, key: str) -> Field:
        return self._fields[self._domain.position(key)]

    def __contains__(self, key: object) -> bool:
        return key in self._domain

    def __bool__(self) -> bool:
        # `if position:` tells a position from None, but `if a == b:` must not pass unnoticed.
        compared = bool(self._fields) and all(field.dtype == bool for field in self._fields)
        return super().__bool__() if compared else True

    def __iter__(self) -> Iterator[str]:
        return iter(self._domain)

    @property
    def size(self) -> int:
        """The number of pixels in all Fields."""
        return self._domain.size

    @property
    def val(self) -> dict[str, AnyArray]:
        """A dict with the values of each key, as read-only AnyArrays."""
        return {key: field.val for key, field in self.items()}

    @property
    def dtype(self) -> dict[str, np.dtype]:
        """A dict with the dtype of each key."""
        return {key: field.dtype for key, field in self.items()}

    @property
    def device_id(self) -> dict[str, int]:
        """A dict with the device of each key."""
        return {key: field.device_id for key, field in self.items()}

    def val_rw(self) -> dict[str, AnyArray]:
        """Return a dict of writable copies of the values, on their devices."""
        return {key: field.val_rw() for key, field in self.items()}

    def asnumpy(self) -> dict[str, np.ndarray]:
        """Return a dict of the values as read-only ndarrays."""
        return {key: field.asnumpy() for key, field in self.items()}

    def asnumpy_rw(self) -> dict[str, np.ndarray]:
        """Return a dict of the values as writable ndarrays."""
        return {key: field.asnumpy_rw() for key, field in self.items()}

    def _with(self, fields: Iterable[Field]) -> "MultiField":
        return MultiField._wrap(self._domain, tuple(fields))

    def at(self, device_id: Any = -1, check_fail: bool = True) -> "MultiField":
        """Return the MultiField on the device `device_id`."""
        devices = by_key("device_id", device_id, self._domain)
        return self._with(field.at(own, check_fail) for field, own in zip(self._fields, devices))

    def astype(self, dtype: Any) -> "MultiField":
        """The MultiField in another dtype."""
        return self._with(map(Field.astype, self._fields, by_key("dtype", dtype, self._domain)))

    # Pixel by pixel

    def _as_vectors(self, other: "MultiField") -> tuple["Packing", AnyArray, AnyArray] | None:
        """Both as vectors, if one of them is a `Whole` already and the other fits it."""
        if (whole := self._whole or other._whole) is None:
            return None
        left, right = map(whole.packing.vector_of, (self, other))
        return None if left is None or right is None else (whole.packing, left, right)

    def __neg__(self) -> "MultiField":
        own = self._whole
        return own.packing.unpack(-own.vector) if own else self._each_array(operator.neg)

    def _combine(self, function: Binary, other: Any) -> Any:
        if self._whole and isinstance(other, int | float):
            new = with_number(function, self._whole.vector, weak(other))
            if new.dtype == self._whole.vector.dtype:
                return self._whole.packing.unpack(new)
        elif isinstance(other, MultiField) and (found := self._as_vectors(other)):
            packing, *vectors = found
            if (new := function(*vectors)).dtype == packing.dtype:
                return packing.unpack(new)
        if isinstance(other, FieldArithmetic):
            pairs = zip(self._fields, self._partners(other))
            return self._with(a._combine(function, b) for a, b in pairs)
        if scalar_operand(other) is None:
            return NotImplemented
        return self._with(field._combine(function, other) for field in self._fields)

    def _partners(self, other: Any) -> tuple[Field, ...]:
        check_type("the other field", other, FieldArithmetic)
        check_same_domain("the other field", other.domain, self._domain)
        return other._fields

    def _each_array(self, function: Callable[[AnyArray], AnyArray]) -> "MultiField":
        return self._with(field._each_array(function) for field in self._fields)

    def _per_key(self, method: Callable[..., Any], op: str, args: Any, kwargs: Any) -> list[Any]:
        def part(value: Any, key: str) -> Any:
            return value[key] if isinstance(value, MultiField) else value

        return [
            method(f, op, *(part(a, k) for a in args), **{n: part(a, k) for n, a in kwargs.items()})
            for k, f in self.items()
        ]

    def ptw(self, op: str, *args: Any, **kwargs: Any) -> "MultiField":
        return self._with(self._per_key(Field.ptw, op, args, kwargs))

    def ptw_with_deriv(self, op: str, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        """Apply the pointwise function named `op`, and return its value and its derivative."""
        pairs = self._per_key(Field.ptw_with_deriv, op, args, kwargs)
        return self._with(pair[0] for pair in pairs), self._with(pair[1] for pair in pairs)

    def flexible_addsub(self, other: Any, neg: bool) -> "MultiField":
        if self._domain is check_type("other", other, MultiField).domain:
            return self - other if neg else self + other
        fields = self.to_dict()
        for key, field in other.items():
            if key in fields:
                fields[key] = fields[key].flexible_addsub(field, neg)
            else:
                fields[key] = -field if neg else field
        return MultiField.from_dict(fields)

    # Subsets

    def extract(self, subset: Any) -> "MultiField":
        """Return only the keys of the MultiDomain `subset`. It is an error if one is missing."""
        if subset is self._domain:
            return self
        subset = MultiDomain.make(subset)
        return MultiField(subset, [self[key] for key in subset])

    def extract_by_keys(self, keys: Iterable[str]) -> "MultiField":
        """Return only the given `keys`. Missing ones are ignored."""
        wanted = [keys] if isinstance(keys, str) else keys
        return MultiField.from_dict({key: self[key] for key in wanted if key in self._domain})

    def extract_part(self, subset: Any) -> "MultiField":
        """Return only the keys of the MultiDomain `subset`. Missing ones are ignored."""
        return self if subset is self._domain else self.extract_by_keys(subset.keys())

    # Reductions

    def _summed(self, terms: list[AnyArray], wide: bool) -> AnyArray:
        if not terms:
            return AnyArray(np.zeros(()))
        sums = [total(term, wide=True) for term in terms]
        if len({term.backend for term in terms} - {HOST}) > 1:
            sums = [part.at(HOST) for part in sums]
        backend = common_backend(sums)
        result = functools.reduce(operator.add, (part.at(backend) for part in sums))
        dtype = summable(np.result_type(*(term.dtype for term in terms)))
        return result if wide or dtype.kind not in "fc" else result.astype(dtype, copy=False)

    def _products(self, x: "MultiField", wide: bool) -> list[AnyArray]:
        lefts = (widened(a.val) if wide else a.val for a in self._fields)
        pairs = zip(lefts, self._partners(x))
        products = [unwrapping_product(a.conjugate(), b.val) for a, b in pairs]
        return [product.real for product in products] if x is self else products

    def sum(self, spaces: None = None) -> Field:
        """The sum over all keys, accumulated in double precision."""
        if spaces is not None:
            raise ValueError(f"spaces must be None for a MultiField, got {spaces}")
        return Field.scalar(self._summed(arrays_of(self), False))

    def vdot(self, x: Any) -> Any:
        """The sum of ``conj(self) · x`` over all keys."""
        if getattr(x, "jac", None) is not None:
            return (self.conjugate() * x).sum()
        return Field.scalar(self._summed(self._products(x, False), False))

    def s_vdot(self, x: "MultiField") -> Any:
        """Like `vdot`, but return a number instead of a scalar Field."""
        if all(field.backend is HOST for field in self._fields):
            return sum(map(Field.s_vdot, self._fields, self._partners(x)), 0.0)
        if isinstance(x, MultiField) and (found := self._as_vectors(x)):
            return total(widened(found[1]) * found[2]).item()
        return self._summed(self._products(x, True), True).item()

    def s_sum(self) -> Any:
        """Like `sum`, but return a number instead of a scalar Field."""
        return self.sum()._number()

    def s_all(self) -> bool:
        """Whether all values are non-zero."""
        return all(field.s_all() for field in self._fields)

    def s_any(self) -> bool:
        """Whether any value is non-zero."""
        return any(field.s_any() for field in self._fields)

    def norm(self, ord: float | None = 2) -> float:
        """The vector norm of all values together."""
        if ord is None or ord == 2:
            with np.errstate(all="ignore"):
                square = np.real(self.s_vdot(self))  # One read from a device, for all keys.
            if norms.is_reliable(square):
                return np.sqrt(square)
        return norms.norm(arrays_of(self), ord)


AnyField = Field | MultiField

Field._under_key = MultiField.from_dict
