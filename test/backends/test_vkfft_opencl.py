"""The pyvkfft wrapper against the real VkFFT, which runs on a CPU through OpenCL.

Set ``NIFTY_CL_TEST_OPENCL=1`` to run it; docs/debugging.rst has the environment. The wrapper is
given arrays that follow CuPy's interface on the host. Each transform hands their bytes to VkFFT
with no regard to strides or dtype, as a bare pointer does.
"""

import os
from types import SimpleNamespace

import numpy as np
import pytest

from nifty_cl.backends import cuda_fft
from nifty_cl.backends.protocol import Transform

pytestmark = pytest.mark.skipif(
    os.environ.get("NIFTY_CL_TEST_OPENCL") != "1", reason="set NIFTY_CL_TEST_OPENCL=1"
)


class LikeCupy(np.ndarray):
    data = property(lambda self: SimpleNamespace(ptr=self.ctypes.data))


def memory_at(array):
    """The dense array that starts at the first element. Its parent leaves room for that."""
    return (
        np.ctypeslib.as_array(
            (np.ctypeslib.as_ctypes_type(np.uint8) * array.nbytes).from_address(array.ctypes.data)
        )
        .view(array.dtype)
        .reshape(array.shape)
    )


@pytest.fixture(scope="module")
def transforms():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POCL_WORK_GROUP_METHOD", "cbs")  # Else PoCL gets float64 wrong.
        patch.setenv("NIFTY_CL_GPU_FFT", "vkfft")
        import pyopencl
        import pyopencl.array
        import pyvkfft.opencl

        queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))

        class Plan:
            def __init__(self, shape, dtype, stream, **options):
                self.app = pyvkfft.opencl.VkFFTApp(shape, dtype, queue, **options)

            def run(self, method, *arrays):
                buffers = [pyopencl.array.to_device(queue, memory_at(a)) for a in arrays]
                method(*buffers)
                for array, buffer in zip(arrays, buffers):
                    memory_at(array)[...] = buffer.get()

            def fft(self, source, out):
                self.run(self.app.fft, source, out)

            def ifft(self, source, out):
                self.run(self.app.ifft, source, out)

        patch.setattr(cuda_fft, "_vkfft_plan_class", lambda: Plan)
        streams = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=0))
        yield cuda_fft.CudaFourier(SimpleNamespace(cuda=streams, empty_like=np.empty_like), int)


@pytest.mark.parametrize(
    ("shape", "axes", "code", "strided"),
    [
        ((16,), (0,), "d", False),
        ((15,), (0,), "f", True),
        ((6, 7), (0, 1), "d", True),
        ((5, 8), (1,), "f", False),
        ((4, 3, 5), (0, 2), "d", False),
        ((2, 3, 4, 6), (1, 3), "f", True),
        ((7, 1), (0, 1), "d", False),
        ((6, 1), (0,), "f", False),
        ((1, 1), (0, 1), "d", False),
        ((6, 5), (0, 1), "F", True),
        ((3, 17, 4), (1,), "D", True),
        ((5, 1, 4), (0, 1), "D", False),
    ],
)
def test_the_wrapper_drives_the_real_library(transforms, shape, axes, code, strided):
    rng, real = np.random.default_rng(0), code in "fd"
    parent = rng.normal(size=(*shape, 2)) + (0 if real else 1j * rng.normal(size=(*shape, 2)))
    values = parent.astype(code)[..., 0]
    values = values if strided else values.copy()

    def check(kind, source, expected):
        transform, before = Transform(kind, axes, shape[axes[-1]]), source.copy()
        out = np.zeros(*transform.result(source.shape, source.dtype))
        transforms.run(transform, source.view(LikeCupy), out.view(LikeCupy), False)
        tolerance = (1e-5 if code in "fF" else 1e-13) * abs(expected).max()
        np.testing.assert_allclose(out, expected, rtol=0, atol=tolerance)
        np.testing.assert_array_equal(source, before)
        return out

    spectrum = (np.fft.rfftn if real else np.fft.fftn)(values, axes=axes)
    found = check("r2c" if real else "forward", values, spectrum)
    check("c2r" if real else "backward", found, values * np.prod([shape[a] for a in axes]))
