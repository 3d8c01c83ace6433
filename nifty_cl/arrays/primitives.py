"""Sums, allocation and scalar reads that keep an array's device and precision."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from ..backends.host import HOST
from ..backends.protocol import Backend
from ..base.dtypes import accumulator, summable
from . import gate
from .any_array import AnyArray, wrap

Marked = TypeVar("Marked", bound=Callable[..., Any])


def primitive(function: Marked) -> Marked:
    """Mark a function of one array, its first argument, as a single step for the compiler.

    Its body may use raw arrays and backends. It must not change its input, and its other
    arguments must be constants.
    """

    @functools.wraps(function)
    def recorded_or_run(x: AnyArray, *args: Any) -> Any:
        if type(x) is AnyArray:
            return function(x, *args)
        return x._execute(recorded_or_run, (x, *args), {})

    return cast(Marked, recorded_or_run)


def ready_to_add(x: AnyArray) -> AnyArray:
    """The array in a dtype whose sums do not wrap."""
    return x.astype(summable(x.dtype), copy=False)


def _as_sum_of(x: AnyArray, sums: AnyArray) -> AnyArray:
    return sums.astype(summable(x.dtype), copy=False)


def total(x: AnyArray, axes: tuple[int, ...] | None = None, *, wide: bool = False) -> AnyArray:
    """Sum in double precision. The result has the precision of `x`, unless `wide`."""
    result = AnyArray(np.sum(x, axis=axes, dtype=accumulator(x.dtype)))
    return result if wide or x.dtype.kind not in "fc" else _as_sum_of(x, result)


def running_sum(x: AnyArray, axis: int = -1) -> AnyArray:
    """The cumulative sum along an axis, accumulated in double precision."""
    result = np.cumsum(x, axis=axis, dtype=accumulator(x.dtype))
    return _as_sum_of(x, result) if x.dtype.kind in "fc" else result


def filled(shape: tuple[int, ...], value: Any, dtype: Any, backend: Backend) -> AnyArray:
    """A locked array of one number, which takes the memory of one element."""
    return np.broadcast_to(wrap(backend.full((), value, np.dtype(dtype)), backend).lock(), shape)


def wide_dot(a: AnyArray, b: AnyArray) -> AnyArray:
    """``Σ a b`` of real arrays, with the products in float64 too."""
    return total(a.astype(float, copy=False) * b.astype(float, copy=False))


def read_scalars(x: AnyArray) -> list[Any]:
    """Fetch the few numbers in `x` with one scalar read."""
    return list(gate.transfer(x.val, x.backend, HOST, scalar=True).ravel().tolist())
