"""CuPy's counterparts of NumPy's functions, adapted where they would surprise."""

import functools
import importlib
import threading
from typing import Any

import numpy as np

from ..base import config
from . import array_methods, cuda_order, cuda_writes, cupy_api
from .naming import qualified_name
from .protocol import Function, Raw, check_alignment

_MOST_JOINED = 8  # For more arrays, CuPy uploads a table of their addresses.
_compute_type = threading.RLock()  # CuPy has one setting for all threads.


def _getitem(array: Raw, index: Any) -> Raw:
    """One element is a copy, as in NumPy, and not a view."""
    result = array[index]
    parts = index if isinstance(index, tuple) else (index,)
    return result if result.ndim or any(part is ... for part in parts) else result.copy()


def _view(array: Raw, dtype: np.dtype) -> Raw:
    result = array.view(dtype)
    check_alignment(result.data.ptr, result.dtype)
    return result


def _concatenate(cupy: Any, arrays: Any, axis: int | None = 0, **options: Any) -> Raw:
    arrays = list(arrays)
    while len(arrays) > _MOST_JOINED:
        starts = range(0, len(arrays), _MOST_JOINED)
        arrays = [cupy.concatenate(arrays[i : i + _MOST_JOINED], axis) for i in starts]
    return cupy.concatenate(arrays, axis, **options)


def _stack(cupy: Any, arrays: Any, axis: int = 0, **options: Any) -> Raw:
    return _concatenate(cupy, [cupy.expand_dims(array, axis) for array in arrays], axis, **options)


def _interp(cupy: Any, *arrays: Raw, **options: Any) -> Raw:
    return cupy.interp(*(a if a.flags.c_contiguous else a.copy() for a in arrays), **options)


def _in_matmul_precision(product: Function) -> Function:
    from cupy._core import _routines_linalg as blas

    def run(*args: Any, **kwargs: Any) -> Raw:
        high = config.get("matmul_precision") == "high"
        wanted = blas.COMPUTE_TYPE_TF32 if high else blas.COMPUTE_TYPE_DEFAULT
        with _compute_type:
            before = {t: blas.get_compute_type(t) for t in (np.float32, np.complex64)}
            try:
                for dtype in before:
                    blas.set_compute_type(dtype, wanted)
                return product(*args, **kwargs)
            finally:
                for dtype, compute_type in before.items():
                    blas.set_compute_type(dtype, compute_type)

    return run


_ADAPTERS: dict[str, Function] = {
    "concatenate": _concatenate,
    "stack": _stack,
    "interp": _interp,
    "put": cuda_writes.put,
    "put_along_axis": cuda_writes.put_along_axis,
    "maximum.at": functools.partial(cuda_writes.extremum_at, "maximum"),
    "minimum.at": functools.partial(cuda_writes.extremum_at, "minimum"),
    "median": cuda_order.median,
    "nanmedian": cuda_order.nanmedian,
    "quantile": cuda_order.quantile,
    "percentile": cuda_order.percentile,
    "partition": cuda_order.partition,
    "argpartition": cuda_order.argpartition,
    "nanargmax": cuda_order.nanargmax,
    "nanargmin": cuda_order.nanargmin,
    "clip": cuda_order.clip,
    "histogram": cuda_order.histogram,
}
_MATRIX_PRODUCTS = frozenset(
    {"matmul", "dot", "inner", "tensordot", "einsum", "linalg.matmul", "linalg.matrix_power"}
)


@functools.lru_cache(maxsize=2048)
def counterpart(function: Function) -> Function | None:
    """Return what does the work of `function` on CuPy's arrays, or None."""
    if function is array_methods.setitem:
        return functools.partial(cuda_writes.setitem, importlib.import_module("cupy"))
    if function in array_methods.ALL:
        return {array_methods.getitem: _getitem, array_methods.view: _view}.get(function, function)
    name = qualified_name(function)
    if name in cupy_api.WITHHELD:
        return None
    special = name.startswith("scipy.special.")
    found: Any = importlib.import_module("cupyx.scipy.special" if special else "cupy")
    if name in _ADAPTERS:
        return functools.partial(_ADAPTERS[name], found)
    for part in name.removeprefix("scipy.special.").split("."):
        found = getattr(found, part, None)
    return _in_matmul_precision(found) if name in _MATRIX_PRODUCTS else found
