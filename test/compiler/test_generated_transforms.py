"""The generated Fourier transforms against SciPy's."""

import numpy as np
import pytest
import scipy.fft
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import nifty_cl as ift
from nifty_cl.backends.protocol import Transform
from nifty_cl.compiler.fft_plans import GeneratedTransform, axis_passes, generated_transform

LENGTHS = [2, 3, 4, 5, 6, 7, 8, 9, 10, 14, 16, 18, 21, 30, 32, 50, 64, 96, 98]
GUARD = 64


def truth(transform, x):
    kind, axes, length = transform
    x = x.astype(np.result_type(x.dtype, float))
    if kind == "c2r":
        sizes = [*(x.shape[axis] for axis in axes[:-1]), length]
        return scipy.fft.irfftn(x, sizes, axes, "forward")
    if kind == "backward":
        return scipy.fft.ifftn(x, axes=axes, norm="forward")
    return (scipy.fft.rfftn if kind == "r2c" else scipy.fft.fftn)(x, axes=axes)


def check(kind, shape, axes, dtype):
    """Return whether the transform is generated at all."""
    transform = Transform(kind, axes, shape[axes[-1]] if kind == "c2r" else 0)
    if kind == "c2r":
        shape = Transform("r2c", axes).result(shape, np.dtype(dtype))[0]
    real, imag = np.random.default_rng(0).normal(size=(2, *shape)).astype(dtype)
    x = real if kind == "r2c" else real + 1j * imag
    if (passes := axis_passes(transform, x.shape, x.dtype)) is None:
        return False
    wanted, before = truth(transform, x), x.copy()
    memory = np.full(wanted.size + 2 * GUARD, 7, transform.result(x.shape, x.dtype)[1])
    out = memory[GUARD:-GUARD].reshape(wanted.shape)
    GeneratedTransform(passes)(x, out, False)
    assert np.linalg.norm(out - wanted) < 4 * np.finfo(dtype).eps * np.linalg.norm(wanted)
    assert (memory[:GUARD] == 7).all() and (memory[-GUARD:] == 7).all()
    np.testing.assert_array_equal(x, before)
    return True


@settings(max_examples=20)
@given(
    st.sampled_from(["r2c", "c2r", "forward", "backward"]),
    st.lists(st.sampled_from(LENGTHS), min_size=2, max_size=3).map(tuple),
    st.sets(st.integers(0, 2), min_size=1),
    st.sampled_from([np.float64, np.float32]),
)
def test_random_grids(kind, shape, picked, dtype):
    axes = {axis % len(shape) for axis in picked}
    if kind in ("r2c", "c2r"):
        axes.add(len(shape) - 1)
    assume(check(kind, shape, tuple(sorted(axes)), dtype))


@pytest.mark.parametrize("kind", ["r2c", "c2r"])
@pytest.mark.parametrize("shape", [(4096, 10), (5, 8192), (360, 420)])
def test_long_lines(kind, shape):
    assert check(kind, shape, (0, 1), np.float64)


@pytest.mark.parametrize("shape", [(1 << 16,), (128, 127), (11 * 16, 128), (64, 64), (2, 1 << 14)])
def test_other_grids_are_left_to_ducc(shape):
    assert (
        generated_transform(Transform("r2c", tuple(range(len(shape)))), shape, np.dtype(float))
        is None
    )


def test_threads_change_no_bit_and_lines_stay_apart(rng):
    x, results = rng.normal(size=(10, 192, 250)), []
    x[3, 5, 7] = np.nan
    transform = Transform("r2c", (1, 2))
    try:
        for threads in (1, 2, 5):
            ift.set_nthreads(threads)
            results.append(out := np.empty(*transform.result(x.shape, x.dtype)))
            generated_transform(transform, x.shape, x.dtype)(x, out, False)
    finally:
        ift.set_nthreads(0)
    assert len({result.tobytes() for result in results}) == 1
    assert np.isfinite(np.delete(out, 3, axis=0)).all()
