"""The namespace of the array API standard, for AnyArrays.

NumPy's functions follow the standard and run on an AnyArray's device, so most names are NumPy's.
The modules here hold the others: those that make arrays, and those that CuPy lacks or spells in
another way.
"""

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from ...backends import cupy_api
from . import functions, linalg
from .creation import DTYPES, Creation, Info

if TYPE_CHECKING:
    from ..any_array import AnyArray

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")

_NUMPYS = """
    abs acos acosh add all any argmax argmin asin asinh atan atan2 atanh bitwise_and bitwise_invert
    bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor broadcast_arrays broadcast_shapes
    broadcast_to can_cast ceil concat conj copysign cos cosh diff divide equal exp expm1 flip floor
    floor_divide greater greater_equal hypot imag isdtype isfinite isinf isnan less less_equal log
    log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor matmul
    matrix_transpose max maximum mean meshgrid min minimum moveaxis multiply negative nextafter
    nonzero not_equal permute_dims positive pow prod real reciprocal remainder repeat result_type
    roll round searchsorted sign signbit sin sinh sqrt square squeeze stack subtract sum take tan
    tanh tensordot tile tril triu trunc unique_all unique_counts unique_inverse unique_values where
"""
_CREATION = """
    arange asarray astype empty empty_like eye from_dlpack full full_like linspace ones ones_like
    zeros zeros_like
"""
_NUMPYS_FFT = "fft fftn fftshift hfft ifft ifftn ifftshift ihfft irfft irfftn rfft rfftn"
_NUMPYS_LINALG = "cross det eigvalsh inv matmul matrix_power matrix_transpose solve"


def _named(source: object, names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names.split()}


def _all_of(module: ModuleType) -> dict[str, Any]:
    return {name: getattr(module, name) for name in module.__all__}


def _special(name: str) -> np.ufunc:
    """SciPy looks here for a device's special functions, before it tries formulas of its own."""
    if f"scipy.special.{name}" not in cupy_api.SPECIAL:
        raise AttributeError(f"scipy.special.{name} is not available on a device")
    # With SCIPY_ARRAY_API set, the public name is the wrapper that asks us.
    return getattr(importlib.import_module("scipy.special._ufuncs"), name)


def namespace(like: "AnyArray") -> ModuleType:
    """Build the namespace whose new arrays are, by default, on the device of `like`."""

    def without_scalars(function: Callable[..., Any]) -> Callable[..., Any]:
        """On the host, NumPy returns scalars where the standard has 0-d arrays."""

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            return make.asarray(result) if isinstance(result, np.generic) else result

        return call

    def module(suffix: str, members: dict[str, Callable[..., Any]]) -> ModuleType:
        made = ModuleType(f"{__name__}{suffix}", f"The array API standard on {like.backend}.")
        vars(made).update({name: without_scalars(member) for name, member in members.items()})
        return made

    make = Creation(like)
    xp = module("", _named(np, _NUMPYS) | _named(make, _CREATION) | _all_of(functions))
    vars(xp).update(
        _named(np, f"{DTYPES} e inf nan newaxis pi"),
        __array_api_version__=VERSIONS[-1],
        __array_namespace_info__=functools.partial(Info, like.device),
        fft=module(".fft", _named(np.fft, _NUMPYS_FFT) | _named(make, "fftfreq rfftfreq")),
        linalg=module(".linalg", _named(np.linalg, _NUMPYS_LINALG) | _all_of(linalg)),
        special=module(".special", {"__getattr__": _special}),
    )
    return xp
