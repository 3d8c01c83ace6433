"""Unnormalised Fourier and Hartley transforms of arrays of any layout, dtype and device."""

from collections.abc import Iterable

import numpy as np

from ..backends.protocol import Transform
from ..base import config
from ..base.dtypes import inexact, to_complex
from .any_array import AnyArray, wrap
from .primitives import primitive


def _sorted_axes(x: AnyArray, axes: Iterable[int] | None) -> tuple[int, ...]:
    wanted = range(x.ndim) if axes is None else tuple(axes)
    return tuple(sorted(np.lib.array_utils.normalize_axis_tuple(wanted, x.ndim, "axes")))


def _some_axes(x: AnyArray, axes: Iterable[int] | None) -> tuple[int, ...]:
    if found := _sorted_axes(x, axes):
        return found
    raise ValueError(f"a real transform needs an axis, got axes={axes} for shape {x.shape}")


@primitive
def transform(x: AnyArray, plan: Transform) -> AnyArray:
    """Run one transform; `x` has the dtype that it needs."""
    return wrap(x.backend.fourier(plan, x.val), x.backend)


def fftn(x: AnyArray, axes: Iterable[int] | None = None, forward: bool = True) -> AnyArray:
    """The plain sum with a negative exponent, or with a positive one if not `forward`."""
    axes, x = _sorted_axes(x, axes), x.astype(to_complex(inexact(x.dtype)), copy=False)
    return transform(x, Transform("forward" if forward else "backward", axes)) if axes else x


def rfftn(x: AnyArray, axes: Iterable[int] | None = None) -> AnyArray:
    """The forward transform of real values, without the negative half of the highest axis."""
    if x.dtype.kind == "c":
        raise TypeError(f"x must be real, got dtype {x.dtype}")
    return transform(x.astype(inexact(x.dtype), copy=False), Transform("r2c", _some_axes(x, axes)))


def irfftn(x: AnyArray, axes: Iterable[int] | None, length: int) -> AnyArray:
    """Undo `rfftn`, up to the number of pixels. The highest of `axes` gets `length` entries."""
    axes, x = _some_axes(x, axes), x.astype(to_complex(inexact(x.dtype)), copy=False)
    if length < 1 or x.shape[axes[-1]] != length // 2 + 1:
        raise ValueError(f"length {length} does not fit axis {axes[-1]} of shape {x.shape}")
    return transform(x, Transform("c2r", axes, length))


def hartley(x: AnyArray, axes: Iterable[int] | None = None) -> AnyArray:
    """``Re F ± Im F`` of the forward transform, with the sign of config ``hartley_convention``.

    The parts of complex input are transformed separately. Applied twice, it multiplies by the
    number of pixels.
    """
    axes = _sorted_axes(x, axes)
    if x.dtype.kind == "c":
        return hartley(x.real, axes) + 1j * hartley(x.imag, axes)
    x = x.astype(inexact(x.dtype), copy=False)
    plus = config.get("hartley_convention") == "non_canonical_hartley"
    return real_hartley(x, axes, plus) if axes else x


@primitive
def real_hartley(x: AnyArray, axes: tuple[int, ...], plus: bool) -> AnyArray:
    """A step of its own, so that the compiler can cancel two in a row."""
    return unfold_spectrum(rfftn(x, axes), axes, x.shape[axes[-1]], plus)


def unfold_spectrum(half: AnyArray, axes: tuple[int, ...], length: int, plus: bool) -> AnyArray:
    """Build the Hartley transform from the result of `rfftn`, using ``F(-k) = conj F(k)``."""
    *outer, last = axes
    kept = half.real + half.imag if plus else half.real - half.imag
    if length <= 2:
        return kept
    mirror = [slice(None, None, -1) if axis in outer else slice(None) for axis in range(last)]
    opposite = half[(*mirror, slice((length - 1) // 2, 0, -1))]
    rest = opposite.real - opposite.imag if plus else opposite.real + opposite.imag
    return np.concatenate([kept, np.roll(rest, 1, tuple(outer)) if outer else rest], axis=last)
