"""Small helpers for writing operators and MPI scripts, known to scripts as ``ift.utilities``."""

import functools
import operator
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from .arrays.any_array import AnyArray
from .arrays.indexing import IndexMap, scatter_add
from .backends.devices import backend_for, device_available
from .base.checks import check_shape, check_type, describe
from .base.containers import frozendict, memo
from .base.dtypes import FLOATING, iscomplextype, issingleprec
from .base.mpi import (
    allreduce_sum,
    check_MPI_equality,
    check_MPI_synced_random_state,
    ensure_all_tasks_succeed,
    get_MPI_params,
    get_MPI_params_from_comm,
    shareRange,
)
from .domains.domain_tuple import infer_space, parse_spaces
from .domains.multi_domain import MultiDomain
from .models.distributions.normal import lognormal_moments, value_reshaper

__all__ = [
    "NiftyMeta",
    "Nop",
    "allreduce_sum",
    "assert_device_available",
    "check_MPI_equality",
    "check_MPI_synced_random_state",
    "check_dtype_or_none",
    "check_object_identity",
    "device_available",
    "ensure_all_tasks_succeed",
    "frozendict",
    "get_MPI_params",
    "get_MPI_params_from_comm",
    "get_slice_list",
    "indent",
    "infer_space",
    "iscomplextype",
    "issingleprec",
    "lognormal_moments",
    "memo",
    "my_lincomb",
    "my_lincomb_simple",
    "my_product",
    "my_sum",
    "myassert",
    "parse_spaces",
    "safe_cast",
    "shareRange",
    "special_add_at",
    "strtobool",
    "value_reshaper",
]

#: For classes that name a metaclass. Those of this library need none.
NiftyMeta = type

_TRUE, _FALSE = ("y", "yes", "t", "true", "on", "1"), ("n", "no", "f", "false", "off", "0")


class Nop:
    """Stands in for an object that is switched off: any method does nothing and returns it."""

    def nop(self, *args: Any, **kw: Any) -> Self:
        """Do nothing, whatever the arguments are."""
        return self

    def __getattr__(self, name: str) -> Callable[..., Self]:
        # Copying and pickling look for their hooks here.
        if name.startswith("__"):
            raise AttributeError(f"Nop has no special attribute {name}")
        return self.nop


def myassert(val: Any) -> None:
    """Raise an AssertionError unless `val` is true, also under ``python -O``."""
    if not val:
        raise AssertionError(f"val must be true, got {describe(val)}")


def assert_device_available() -> None:
    """Raise a RuntimeError that gives the reason if there is no device 0."""
    backend_for(0)


def check_object_identity(obj0: Any, obj1: Any) -> None:
    """Raise a ValueError unless `obj0` is `obj1`. Equal DomainTuples are always one object."""
    if obj0 is not obj1:
        raise ValueError(f"obj0 and obj1 must be the same object, got\n{obj0}\nand\n{obj1}")


def check_dtype_or_none(obj: Any, domain: Any = None) -> None:
    """Raise an error unless `obj` is a float or complex dtype, or None.

    If `domain` is a MultiDomain, `obj` may also be a dict with one of these for each key.
    """
    if isinstance(domain, MultiDomain) and isinstance(obj, Mapping):
        if absent := [key for key in domain if key not in obj]:
            raise KeyError(f"obj must have a dtype for each key of the domain, but lacks {absent}")
        for key in domain:
            check_dtype_or_none(obj[key])
    elif obj is not None and not (isinstance(obj, type | np.dtype) and np.dtype(obj) in FLOATING):
        raise TypeError(f"obj must be a real or complex floating dtype or None, got {obj!r}")


def safe_cast(tfunc: Callable[[Any], Any], val: Any) -> Any:
    """Return ``tfunc(val)``, or raise a ValueError if that is not equal to `val`."""
    converted = tfunc(val)
    if converted != val:
        raise ValueError(f"val must survive the conversion, but {val!r} became {converted!r}")
    return converted


def strtobool(val: str) -> bool:
    """Return True for "yes", "true", "on", "1", "y" or "t", and False for their opposites.

    Upper and lower case are the same.
    """
    word = check_type("val", val, str).lower()
    if word not in _TRUE + _FALSE:
        raise ValueError(f"val must be one of {_TRUE + _FALSE}, got {val!r}")
    return word in _TRUE


def indent(inp: str) -> str:
    """Put two spaces before each line that is not blank, and drop a final line break."""
    return textwrap.indent("\n".join(inp.splitlines()), "  ")


def _folded(combine: Callable[[Any, Any], Any], items: Iterable[Any]) -> Any:
    rest = iter(items)
    for first in rest:
        return functools.reduce(combine, rest, first)
    raise TypeError("there must be at least one item to combine, got none")


def my_sum(iterable: Iterable[Any]) -> Any:
    """Add up one or more items. Unlike `sum` it does not start from 0, so operators work too."""
    return _folded(operator.add, iterable)


def my_product(iterable: Iterable[Any]) -> Any:
    """Multiply one or more items, from the left."""
    return _folded(operator.mul, iterable)


def my_lincomb_simple(terms: Iterable[Any], factors: Iterable[Any]) -> Any:
    """Return ``Σ terms[i] · factors[i]``."""
    return my_sum(term * factor for term, factor in zip(terms, factors))


def my_lincomb(terms: Iterable[Any], factors: Iterable[Any]) -> Any:
    """Return ``Σ terms[i] · factors[i]``, and skip the product where a factor is 1."""
    return my_sum(term if factor == 1 else term * factor for term, factor in zip(terms, factors))


def get_slice_list(shape: Sequence[int], axes: Iterable[int] | None) -> Iterator[Any]:
    """Yield the index of each slice of an array of `shape` that spans the given `axes`.

    There is one slice for each position along the other axes. Without `axes` there is a single
    index, which selects the whole array.
    """
    shape, axes = check_shape("shape", shape, 0), () if axes is None else tuple(axes)
    if not axes:
        yield (slice(None),)
        return
    whole = np.lib.array_utils.normalize_axis_tuple(axes, len(shape), "axes")
    for position in np.ndindex(*(1 if axis in whole else n for axis, n in enumerate(shape))):
        yield tuple(slice(None) if axis in whole else i for axis, i in enumerate(position))


def special_add_at(a: Any, axis: int, index: Any, b: Any) -> Any:
    """Add entry ``i`` of `b` to entry ``index[i]`` of `a` along `axis`, in place, and return `a`.

    Repeated indices accumulate. `a` and `b` are ndarrays, or AnyArrays on one device.
    """
    axis = np.lib.array_utils.normalize_axis_index(axis, a.ndim, "axis")
    table = IndexMap(AnyArray(index).asnumpy(), a.shape[axis])
    sums = scatter_add(AnyArray(b), table, axis)
    a += sums if isinstance(a, AnyArray) else sums.val
    return a
