"""The native CUDA library of pyvkfft 2025.1. Its Python layer calls these with raw pointers."""

import ctypes
import functools
import math
import types

import numpy as np

from .. import device
from . import create, destroy, enqueue, lookup
from .cufft import transform


def _run(app, outer, buffer, inverse):
    """`buffer` holds the spectrum; `outer` the other side, or the input of a complex transform."""
    c = lookup(app)
    if c.device != device.current.device:
        raise device.error(device.INVALID_HANDLE, "the VkFFT plan belongs to another device")

    def work():
        if not c.real:
            source, target = (
                device.view(pointer, c.dtype.upper(), c.shape) for pointer in (outer, buffer)
            )
        else:
            *batch, n = c.shape
            spectrum = device.view(buffer, c.dtype.upper(), (*batch, n // 2 + 1))
            samples = (
                spectrum.view(c.dtype)[..., :n]
                if c.inplace
                else device.view(outer, c.dtype, c.shape)
            )
            source, target = (spectrum, samples) if inverse else (samples, spectrum)
        result = transform(source, target, c.axes, inverse)
        if inverse and c.normalise:
            result /= math.prod(c.shape[axis] for axis in c.axes)
        if (
            inverse and c.real and not c.inplace
        ):  # VkFFT works in this buffer; which sizes leave it intact depends on the card
            spectrum[...] = np.nan
        target[...] = result

    enqueue(c.stream, work)


def _make_config(
    sizes, ndim, buffer, second_buffer, stream, norm, precision, real, dct, dst, *rest
):
    batch, skip = rest[4:6]
    if not isinstance(norm, (int, np.integer)):
        raise ctypes.ArgumentError(f"norm={norm!r} is not an integer")
    if dct or dst or precision not in (4, 8):
        device.refusal("VkFFT's DCT, DST and half precision")()
    if real and (skip[0] or sizes[0] == 1):
        device.refusal("a real VkFFT transform whose fastest axis is skipped or has length 1")()
    # VkFFT lists the fastest axis first.
    return create(
        shape=(int(batch), *map(int, sizes[:ndim][::-1])),
        axes=[ndim - i for i in range(ndim) if not skip[i]][::-1],
        dtype={4: "f", 8: "d"}[precision],
        real=real,
        inplace=not second_buffer,
        normalise=norm,
        stream=stream,
        device=device.current.device,
    )


def _init_app(config, status, scratch_bytes, bluestein, uploads):
    uploads[:] = 1
    return config


_LIBRARY = types.SimpleNamespace(
    make_config=_make_config,
    init_app=_init_app,
    free_config=lambda config, destroy=destroy: destroy(config),
    free_app=lambda app: None,
    fft=lambda app, outer, buffer: _run(app, outer, buffer, False) or 0,
    ifft=lambda app, outer, buffer: _run(app, outer, buffer, True) or 0,
    vkfft_version=lambda: 10304,
    vkfft_max_fft_dimensions=lambda: 8,
    **dict.fromkeys(
        ["cuda_runtime_version", "cuda_driver_version", "cuda_compile_version"], lambda: 13000
    ),
)


def _checked(method, inverse):
    """pyvkfft hands over bare pointers. Raise where VkFFT would compute nonsense or overrun."""

    @functools.wraps(method)
    def call(app, src, dest=None):
        c = lookup(app.app)
        *batch, n = c.shape
        spectrum = 2 * math.prod(batch) * (n // 2 + 1 if c.real else n)  # in real numbers
        other = math.prod(c.shape) if c.real and not c.inplace else spectrum
        order = "F" if app.fast_axis == 0 else "C"
        for array, length in zip((dest, src) if inverse else (src, dest), (other, spectrum)):
            if array is not None and not (
                array.flags[f"{order}_CONTIGUOUS"]
                and array.dtype.char.lower() == c.dtype
                and array.nbytes == length * app.precision
            ):
                raise ValueError(
                    f"cuda_on_cpu: VkFFT takes this {array.dtype} array of shape {array.shape} "
                    f"and strides {array.strides} for {length} dense {np.dtype(c.dtype)} numbers "
                    f"in {order} order"
                )
        return method(app, src, dest)

    return call


def add_checks(cuda):
    cuda.VkFFTApp.fft, cuda.VkFFTApp.ifft = (
        _checked(cuda.VkFFTApp.fft, False),
        _checked(cuda.VkFFTApp.ifft, True),
    )


def patch_loader(base):
    load = base.load_library
    base.load_library = lambda name: _LIBRARY if name == "_vkfft_cuda" else load(name)
