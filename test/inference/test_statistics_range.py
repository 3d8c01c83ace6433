"""Sample statistics at the ends of a dtype's range, and doors at which a unit is dropped."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift

LINE = ift.RGSpace(2)


def samples_of(rows, dtype=float):
    return ift.SampleList([ift.makeField(LINE, np.array(row, dtype)) for row in rows])


@pytest.mark.parametrize(("size", "dtype"), [(1e38, np.float32), (5e307, float), (1e-300, float)])
@pytest.mark.parametrize("each", [False, True])
def test_mean_and_spread_fit_where_their_sums_do_not(size, dtype, each, tmp_path):
    samples = samples_of(size * np.array([[1, 3], [2, 3], [3, 3]]), dtype)
    assert_allclose(samples.average().asnumpy(), [2 * size, 3 * size], 1e-6)
    samples.save_to_hdf5(tmp_path / "out.h5", samples=each, mean=True, std=True)
    with h5py.File(tmp_path / "out.h5") as file:
        assert_allclose(file["stats/standard deviation"], [size, 0], 1e-6)
    assert ift.AnyArray(np.array([0.6, 0.8], dtype) * size).norm() == pytest.approx(size, 1e-6, 0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_mean_beside_an_infinite_sample_is_infinite():
    samples = samples_of([[np.inf, 1], [1, 2], [2, -np.inf]])
    assert_array_equal(samples.sample_stat()[0].asnumpy(), [np.inf, -np.inf])


@pytest.mark.parametrize(
    "door",
    [
        lambda unit: ift.full(LINE, 2.0 * unit),
        lambda unit: ift.LinearInterpolator(LINE, np.ones((1, 3)) * unit),
        lambda unit: ift.NormalTransform(1.0 * unit, 2.0, "a"),
        lambda unit: ift.SimpleCorrelatedField(
            ift.RGSpace(8), 0, None, [1, 0.5] * unit, None, None, (-3, 1)
        ),
    ],
)
def test_a_dropped_unit_is_named(door):
    with pytest.warns(UserWarning, match="mJy"):
        door(pytest.importorskip("astropy.units").mJy)


def test_a_top_hat_may_be_given_as_truth_values():
    grid = ift.RGSpace(16)
    flags, numbers = (
        ift.FuncConvolutionOperator(grid, lambda r, k=k: k * (r < 0.3)) for k in (True, 1.0)
    )
    x = ift.from_random(grid)
    assert_array_equal(flags(x).asnumpy(), numbers(x).asnumpy())
