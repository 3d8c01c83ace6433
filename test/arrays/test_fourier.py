import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nifty_cl.arrays import AnyArray, fourier, track_transfers
from nifty_cl.backends import cuda, cuda_fft
from nifty_cl.backends.devices import backend_for
from nifty_cl.base import config, threads

LAYOUTS = {
    "dense": lambda x: x,
    "fortran": lambda x: x.copy("F"),
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "strided": lambda x: np.stack([x, x], -1)[..., 1],
    "offset": lambda x: np.concatenate([x.ravel()[:1], x.ravel()])[1:].reshape(x.shape),
    "swapped": lambda x: x.swapaxes(0, x.ndim // 2).copy().swapaxes(0, x.ndim // 2),
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
}
GPU_ENGINES = [pytest.param(name, marks=pytest.mark.cuda) for name in ("cufft", "vkfft")]


@pytest.fixture(params=["host", "simulated", *GPU_ENGINES])
def backend(request, monkeypatch):
    engine = request.param
    if engine.endswith("fft"):
        if not cuda.probe()[0] or (engine == "vkfft" and not cuda_fft._vkfft_plan_class()):
            pytest.skip(f"needs a GPU and {engine}")
        monkeypatch.setenv("NIFTY_CL_GPU_FFT", engine)
    with config.override(simulated_devices=int(engine == "simulated")):
        return backend_for(
            -1 if engine == "host" else cuda.probe()[0] // 2 * engine.endswith("fft")
        )


def check_all_transforms(backend, shape, axes, code, layout):
    rng = np.random.default_rng(1)
    values = 5 * rng.normal(size=shape) + (1j * rng.normal(size=shape) if code in "FD" else 0)
    x = LAYOUTS[layout](AnyArray(values.astype(code)).at(backend))
    values = x.asnumpy().copy()
    real, complex_ = "fF" if code in "fF" else "dD"

    def check(result, expected, dtype):
        assert (result.backend, result.dtype, result.shape) == (backend, dtype, expected.shape)
        scale = 1 + abs(expected).max()
        assert_allclose(result.asnumpy(), expected, 0, scale * (1e-5 if real == "f" else 1e-13))

    def hartley(part, sign):
        spectrum = np.fft.fftn(part.astype(float), axes=axes)
        return spectrum.real + sign * spectrum.imag

    wide = values.astype(complex)
    check(fourier.fftn(x, axes), np.fft.fftn(wide, axes=axes), complex_)
    check(fourier.fftn(x, axes, False), np.fft.ifftn(wide, axes=axes, norm="forward"), complex_)
    for sign, name in ((1, "non_canonical_hartley"), (-1, "canonical_hartley")):
        with config.override(hartley_convention=name):
            expected = hartley(values.real, sign) + 1j * hartley(values.imag, sign)
            check(fourier.hartley(x, axes), expected, complex_ if code in "FD" else real)
    if code not in "FD":
        ordered = sorted(axis % len(shape) for axis in axes)
        expected = np.fft.rfftn(wide.real, axes=ordered)
        half = fourier.rfftn(x, axes)
        pixels = np.prod([shape[axis] for axis in axes])
        check(fourier.irfftn(half, axes, shape[ordered[-1]]), pixels * wide.real, real)
        check(half, expected, complex_)  # After the inverse, which must leave it intact.
    assert_array_equal(x.asnumpy(), values)


def test_any_layout_dtype_and_axes(backend):
    @settings(max_examples=60)
    @given(st.data())
    def check(data):
        shape = data.draw(st.lists(st.sampled_from([4, 1, 2, 3, 7]), min_size=1, max_size=4))
        axes = data.draw(st.lists(st.integers(-len(shape), -1), min_size=1, unique=True))
        code, layout = data.draw(st.sampled_from("dfDFl")), data.draw(st.sampled_from([*LAYOUTS]))
        check_all_transforms(backend, tuple(shape), tuple(axes), code, layout)

    check()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_awkward_shapes(backend, layout):
    for shape, axes in [((1,), (0,)), ((5, 1), (0, 1)), ((1, 6), (0,)), ((3, 4, 5), (0, 2))]:
        check_all_transforms(backend, shape, axes, "f", layout)
    check_all_transforms(backend, (5, 6, 2), (0, 1), "d", layout)


def test_a_second_transform_copies_and_plans_nothing(backend):
    x = AnyArray(np.ones((6, 5))).at(backend)
    plans = getattr(getattr(backend, "transforms", None), "plans", list)
    fourier.hartley(x)
    before = plans()
    with track_transfers() as log:
        fourier.hartley(x)
    assert len(log) == 0 and plans() == before


def test_large_host_transforms_have_the_same_bits_on_any_threads(rng, monkeypatch):
    values, results = rng.normal(size=(35, 50, 81)), []
    for count in (1, 3):
        monkeypatch.setattr(threads, "_chosen", count)
        half = fourier.rfftn(AnyArray(values))
        back = fourier.irfftn(half, None, 81)
        results.append([y.asnumpy() for y in (half, back, fourier.fftn(back, (0, 1), False))])
    for pair in zip(*results):
        assert_array_equal(*pair)
    half, back, partial = results[0]
    assert_allclose(half, np.fft.rfftn(values), atol=1e-10)
    assert_allclose(back / values.size, values, atol=1e-13)
    assert_allclose(partial, np.fft.ifftn(back, axes=(0, 1), norm="forward"), atol=1e-6)


def test_bad_input_is_refused():
    x = AnyArray(np.ones((2, 3)))
    with pytest.raises(TypeError, match="must be real"):
        fourier.rfftn(1j * x)
    with pytest.raises(ValueError, match="length 7"):
        fourier.irfftn(x, None, 7)
    with pytest.raises(ValueError, match="needs an axis"):
        fourier.rfftn(x, ())
    for axes in ((0, 0), (2,)):
        with pytest.raises(ValueError, match="axes"):
            fourier.fftn(x, axes)


def test_the_engine_can_be_demanded(monkeypatch):
    monkeypatch.setattr(cuda_fft, "_vkfft_plan_class", lambda: None)
    monkeypatch.delenv("NIFTY_CL_GPU_FFT", raising=False)
    assert cuda_fft.engine() == "cufft"
    for wanted, error in (("vkfft", RuntimeError), ("fftw", ValueError)):
        monkeypatch.setenv("NIFTY_CL_GPU_FFT", wanted)
        with pytest.raises(error, match="NIFTY_CL_GPU_FFT"):
            cuda_fft.engine()
