"""The transforms of `numpy.fft`."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...backends.protocol import Shape, Transform
from ..primitives.complex import packed, unpacked
from ..primitives.fourier import NUMPY_FOURIER
from .array import Traced, implements
from .basics import converted, inexact, is_complex, known_number
from .hermitian import whole_spectrum, with_cheap_real_part
from .shapes import along

_POWERS = {None: (0, 1), "backward": (0, 1), "ortho": (0.5, 0.5), "forward": (1, 0)}


def _resized(x: Traced, axis: int, length: int) -> Traced:
    widths = [(0, max(length - n, 0) * (k == axis)) for k, n in enumerate(x.shape)]
    return along(np.pad(x, widths), axis, slice(length))


def _transformed(x: Traced, plan: Transform) -> Traced:
    node = x.graph.add(NUMPY_FOURIER, [packed(x.graph, x.value)], plan)
    return Traced(x.tracing, node if plan.kind == "c2r" else unpacked(x.graph, node))


def _complex(x: Traced, axes: Shape, is_inverse: bool) -> Traced:
    if known_number(x.imag) == 0:
        half = _transformed(x.real, Transform("r2c", axes))
        spectrum = whole_spectrum(half, axes, x.shape[axes[-1]])
        return spectrum.conj() if is_inverse else spectrum
    result = _transformed(x, Transform("backward" if is_inverse else "forward", axes))
    return with_cheap_real_part(result, x if is_inverse else x.conj(), axes)


def _transform(
    kind: str,
    a: Traced,
    s: Sequence[int | None] | None,
    axes: Sequence[int] | None,
    norm: str | None,
) -> Traced:
    """`kind` is the name of NumPy's function for one axis."""
    if norm not in _POWERS:
        raise ValueError(f"norm must be one of {[*_POWERS]}, got {norm!r}")
    if axes is None:
        axes = range(-(a.ndim if s is None else len(s)), 0)
    x, axes = inexact(a), [normalize_axis_index(axis, a.ndim) for axis in axes]
    if len({*axes}) < len(axes) or not axes:
        raise a.tracing.refusal(f"numpy.fft over the axes {axes}", "Name each axis once")
    given = [None] * len(axes) if s is None else s
    lengths = [x.shape[k] if n in (None, -1) else n for k, n in zip(axes, given, strict=True)]
    if kind == "irfft" and given[-1] is None:
        lengths[-1] = 2 * (x.shape[axes[-1]] - 1)
    if min(lengths) < 1:
        raise ValueError(f"a transform needs lengths of 1 or more, got {lengths}")
    if kind == "rfft" and is_complex(x):
        raise TypeError("a real transform needs real input, got complex values")
    for axis, length in zip(axes, lengths):
        x = _resized(x, axis, length // 2 + 1 if (kind, axis) == ("irfft", axes[-1]) else length)
    scale, ordered = math.prod(lengths) ** -_POWERS[norm][kind[0] == "i"], tuple(sorted(axes))
    # The scale goes to the spectrum, where it joins the factors of a filter.
    if kind in ("fft", "ifft"):
        return (
            _complex(x, ordered, False) * scale
            if kind == "fft"
            else _complex(x * scale, ordered, True)
        )
    # The primitive halves the highest axis, and NumPy the one that is named last.
    x = np.swapaxes(x, axes[-1], ordered[-1])
    if kind == "rfft":
        x = _transformed(x, Transform("r2c", ordered)) * scale
    else:
        x = _transformed(converted(x * scale, complex), Transform("c2r", ordered, int(lengths[-1])))
    return np.swapaxes(x, axes[-1], ordered[-1])


def _for_one_axis(kind: str) -> Callable[..., Traced]:
    return lambda a, n=None, axis=-1, norm=None: _transform(kind, a, [n], [axis], norm)


def _for_axes(kind: str, default: Shape | None) -> Callable[..., Traced]:
    return lambda a, s=None, axes=default, norm=None: _transform(kind, a, s, axes, norm)


for _kind in ("fft", "ifft", "rfft", "irfft"):
    implements(getattr(np.fft, _kind))(_for_one_axis(_kind))
    implements(getattr(np.fft, f"{_kind}2"))(_for_axes(_kind, (-2, -1)))
    implements(getattr(np.fft, f"{_kind}n"))(_for_axes(_kind, None))

_REVERSED = {None: "forward", "backward": "forward", "forward": "backward"}


@implements(np.fft.hfft)
def _hfft(a: Traced, n: int | None = None, axis: int = -1, norm: str | None = None) -> Traced:
    return np.fft.irfft(a.conj(), n, axis, _REVERSED.get(norm, norm))


@implements(np.fft.ihfft)
def _ihfft(a: Traced, n: int | None = None, axis: int = -1, norm: str | None = None) -> Traced:
    return np.fft.rfft(a, n, axis, _REVERSED.get(norm, norm)).conj()
