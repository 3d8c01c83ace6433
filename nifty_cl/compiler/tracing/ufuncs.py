"""What all ufuncs share: their operands, the dtype of the result, ``out=`` and ``where=``."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...backends.naming import qualified_name
from ..primitives.operands import BOOL
from .array import ArrayLike, Rule, Traced, full_name, implements
from .basics import INTEGER, converted, inexact, is_complex, lifted, nominal, spread, traced_in
from .errors import NeedsComplexInput
from .remedies import OTHER_FUNCTIONS, ZEROS_LIKE

#: Rules by `qualified_name`. They get floats, or at least one complex array, or any operands.
_REAL: dict[str, Callable[..., Any]] = {}
_COMPLEX: dict[str, Callable[..., Any]] = {}
_UNCONVERTED: dict[str, Callable[..., Any]] = {}


def _registrar(*tables: dict[str, Callable[..., Any]]) -> Callable[[str], Callable[[Rule], Rule]]:
    def for_names(names: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            for table in tables:
                table.update(dict.fromkeys(names.split(), rule))
            return rule

        return register

    return for_names


for_real, for_complex = _registrar(_REAL), _registrar(_COMPLEX)
for_both, for_any = _registrar(_REAL, _COMPLEX), _registrar(_UNCONVERTED)


@functools.cache
def _result_dtypes(ufunc: np.ufunc, dtypes: tuple[np.dtype, ...]) -> list[np.dtype]:
    """This also raises NumPy's own error for operands that it refuses."""
    return [*map(nominal, ufunc.resolve_dtypes((*dtypes, *[None] * ufunc.nout))[ufunc.nin :])]


def _tagged(result: Traced, dtype: np.dtype, is_ordered: bool) -> Traced:
    if dtype == INTEGER and result.dtype != BOOL:
        tagged = Traced(result.tracing, result.value, INTEGER)
    else:
        tagged = Traced(result.tracing, converted(result, dtype).value, dtype)
    tagged.is_ordered |= is_ordered
    return tagged


@implements("ufunc.__call__", view=True)
def _call(
    ufunc: np.ufunc,
    *inputs: ArrayLike,
    out: ArrayLike = None,
    where: ArrayLike = True,
    dtype: object = None,
    casting: str = "same_kind",
) -> Traced | tuple[Traced, ...]:
    *operands, anchor = lifted(*inputs, traced_in([inputs, out, where]))
    tracing, name = anchor.tracing, qualified_name(ufunc).removeprefix("scipy.special.")
    if dtype is not None and nominal(dtype) != BOOL:
        operands = [converted(x, dtype) for x in operands]
    is_ordered, given = all(x.is_ordered for x in operands), tuple(x.dtype for x in operands)
    if (rule := _UNCONVERTED.get(name)) is None:
        operands = [*map(inexact, operands)]
        rule = (_COMPLEX if any(map(is_complex, operands)) else _REAL).get(name)
    if rule is None or full_name(ufunc).startswith("ufunc."):
        what = full_name(ufunc) + " of complex values" * (rule is None and name in _REAL)
        raise tracing.refusal(what, OTHER_FUNCTIONS)
    dtypes = _result_dtypes(ufunc, given)
    if ufunc.nout > 1:
        if out is not None or where is not True:
            raise tracing.refusal(f"{full_name(ufunc)} with out= or where=", "Leave them out")
        return tuple(_tagged(own, kind, is_ordered) for own, kind in zip(rule(*operands), dtypes))
    result = _tagged(rule(*operands), dtypes[0], is_ordered)
    if where is not True:
        if out is None:
            remedy = "Add out=np.zeros_like(x), which gives the other entries a value"
            raise tracing.refusal(f"{full_name(ufunc)} with where= but without out=", remedy)
        result = np.where(where, result, out)
    return result if out is None else _into(out, result, full_name(ufunc), casting)


@implements("out=", view=True)
def _into(out: ArrayLike, result: Traced, name: str, casting: str = "same_kind") -> Traced:
    if not isinstance(out, Traced):
        raise result.tracing.refusal(f"{name} into an ndarray, as by out= or +=", ZEROS_LIKE)
    if not np.can_cast(result.dtype, out.dtype, casting):
        what = f"{name} of {result.dtype} into an array of {out.dtype}"
        remedy = "Write a = a + b for a += b, or make the array with that dtype"
        raise result.tracing.refusal(what, remedy, NeedsComplexInput)
    out.write(spread(converted(result, out.dtype), out.shape).value)
    return out


@implements("ufunc.outer")
def _outer(ufunc: np.ufunc, a: ArrayLike, b: ArrayLike) -> Traced:
    a, b = lifted(a, b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)
