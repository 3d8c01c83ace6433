"""Precision rules."""

from typing import Any

import numpy as np

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
COMPLEX64, COMPLEX128 = np.dtype(np.complex64), np.dtype(np.complex128)
FLOATING = (FLOAT32, FLOAT64, COMPLEX64, COMPLEX128)
NUMBER_TYPES = (int, float, complex, np.number, np.bool_)


def _floating(dtype: Any) -> np.dtype:
    found = np.dtype(dtype).newbyteorder("=")
    if dtype is None or found not in FLOATING:
        raise TypeError(f"dtype must be float32, float64, complex64 or complex128, got {dtype!r}")
    return found


def to_real(dtype: Any) -> np.dtype:
    """Return the real dtype of the same precision: float32 for complex64."""
    return FLOAT32 if _floating(dtype) in (FLOAT32, COMPLEX64) else FLOAT64


def to_complex(dtype: Any) -> np.dtype:
    """Return the complex dtype of the same precision: complex64 for float32."""
    return COMPLEX64 if _floating(dtype) in (FLOAT32, COMPLEX64) else COMPLEX128


def iscomplextype(dtype: Any) -> bool:
    """Whether `dtype` holds complex numbers."""
    return bool(np.dtype(dtype).kind == "c")


def issingleprec(dtype: Any) -> bool:
    """Whether `dtype` is float32 or complex64."""
    return np.dtype(dtype) in (FLOAT32, COMPLEX64)


def inexact(dtype: np.dtype) -> np.dtype:
    """Return the floating dtype in which values of `dtype` are processed."""
    if dtype.char in "fdFD":
        return dtype
    return COMPLEX128 if dtype.kind == "c" else FLOAT32 if dtype.char == "e" else FLOAT64


def with_precision(dtype: np.dtype, model: np.dtype) -> np.dtype:
    """Return `dtype` in the precision of `model`. Integers neither give nor take a precision."""
    if dtype.kind not in "fc" or model.kind not in "fc":
        return dtype
    single = model.char in "efF"
    if dtype.kind == "c":
        return COMPLEX64 if single else COMPLEX128
    return FLOAT32 if single else FLOAT64


def accumulator(dtype: np.dtype) -> np.dtype | None:
    """Return the dtype in which to sum values of `dtype`; None leaves integers to NumPy."""
    return {"f": FLOAT64, "c": COMPLEX128}.get(dtype.kind)


def summable(dtype: np.dtype) -> np.dtype:
    """Return the dtype of a sum of values of `dtype`: integers get 64 bits, and float16 gets 32."""
    if dtype.kind in "biu":
        return dtype if dtype.itemsize == 8 else np.dtype(np.int64)
    return FLOAT32 if dtype.char == "e" else dtype


def weak(number: Any) -> Any:
    """Turn a NumPy scalar into a Python one, which does not raise an array's precision."""
    return number.item() if isinstance(number, np.generic) else number
