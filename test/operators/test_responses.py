import pickle

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift
from nifty_cl.backends import host_nufft
from nifty_cl.operators.responses import lines_of_sight

axes = st.lists(st.tuples(st.integers(1, 6), st.floats(0.1, 5)), min_size=1, max_size=3)
seeds = st.integers(0, 2**16)


def applied(op, values):
    return op(ift.makeField(op.domain, values)).asnumpy()


def rows(op):
    return np.array([applied(op.adjoint, unit) for unit in np.eye(op.target.size)])


def points_around(space, rng, count):
    return rng.uniform(-0.5, 1.3, (len(space.shape), count)) * np.array(space.extents)[:, None]


@given(axes, seeds)
def test_path_lengths_are_the_overlap_of_line_and_pixel(axes, seed):
    space, rng = ift.RGSpace(*zip(*axes)), np.random.default_rng(seed)
    starts, ends = points_around(space, rng, 6), points_around(space, rng, 6)
    for row, start, end in zip(rows(ift.LOSResponse(space, starts, ends)), starts.T, ends.T):
        centres = np.moveaxis(np.indices(space.shape), 0, -1)
        walls = [((centres + h) * space.distances - start) / (end - start) for h in (-0.5, 0.5)]
        enters, leaves = np.minimum(*walls).max(-1).clip(0), np.maximum(*walls).min(-1).clip(0, 1)
        assert_allclose(row, (leaves - enters).clip(0) * np.linalg.norm(end - start), atol=1e-11)


def test_lines_along_walls_through_corners_and_of_no_length():
    lines = {
        ((0.5, -5), (0.5, 9)): [[0, 0, 0], [1, 1, 1], [0, 0, 0]],
        ((-0.5, -5), (-0.5, 9)): np.zeros((3, 3)),
        ((7, 0), (7, 1)): np.zeros((3, 3)),
        ((1, 1), (1, 1)): np.zeros((3, 3)),
        ((3, 3), (-1, -1)): np.sqrt(2) * np.eye(3),
        ((0, 2), (1e-310, -9)): [[1, 1, 0.5], [0, 0, 0], [0, 0, 0]],
    }
    starts, ends = np.transpose(list(lines), (1, 2, 0))
    op = ift.LOSResponse(ift.RGSpace((3, 3), 1), starts, ends)
    assert_allclose(rows(op), list(lines.values()), atol=1e-14)


def test_batches_of_lines_change_nothing(rng, monkeypatch):
    space = ift.RGSpace((9, 7))
    starts, ends = points_around(space, rng, 11), points_around(space, rng, 11)
    ends[:, 3:7] = starts[:, 3:7]
    whole = rows(ift.LOSResponse(space, starts, ends, np.full(11, 0.05)))
    monkeypatch.setattr(lines_of_sight, "_CROSSINGS_PER_BATCH", 50)
    assert_array_equal(rows(ift.LOSResponse(space, starts, ends, np.full(11, 0.05))), whole)


def test_uncertain_lines_give_the_expected_length():
    parallaxes = np.linspace(0.25 - 0.1, 0.25 + 0.1, 2001)
    chances = np.exp(-0.5 * ((parallaxes - 0.25) / 0.02) ** 2)
    op = ift.LOSResponse(ift.RGSpace(2000, 0.005), [[1, 1]], [[5, 5]], [0.02, 0], 5)
    wanted = [np.average(1 / parallaxes, weights=chances), 4]
    assert_allclose(applied(op, np.ones(2000, int)), wanted, rtol=1e-6)


@given(axes, seeds)
def test_interpolation_is_scipys(axes, seed):
    space, rng = ift.RGSpace(*zip(*axes)), np.random.default_rng(seed)
    values, points = rng.normal(size=space.shape), 3 * points_around(space, rng, 7)
    pixels = points / np.array(space.distances)[:, None]
    wanted = scipy.ndimage.map_coordinates(values, pixels, order=1, mode="grid-wrap")
    assert_allclose(applied(ift.LinearInterpolator(space, points), values), wanted, atol=1e-12)


def test_regridding_keeps_a_bilinear_function():
    def sampled(space):
        x, y = np.ix_(*(np.arange(n) * d for n, d in zip(space.shape, space.distances)))
        return (1 + x) * (2 - y)

    op = ift.RegriddingOperator(ift.RGSpace((9, 7), (0.5, 0.1)), (4, 6))
    assert_allclose(op.target[0].extents, (4.5, 0.7))
    assert_allclose(applied(op, sampled(op.domain[0])), sampled(op.target[0]))


def plane_waves(space, points):
    """exp(2πi point·x), of shape (*grid, points)."""
    centred = np.moveaxis(np.indices(space.shape), 0, -1) - np.array(space.shape) // 2
    return np.exp(2j * np.pi * (centred * space.distances) @ points.T)


@given(axes, seeds)
def test_nuffts_are_the_direct_sums(axes, seed):
    space, rng = ift.RGSpace(*zip(*axes)), np.random.default_rng(seed)
    points, values = rng.normal(0, 2, (5, len(axes))), rng.normal(size=(5, 2)) @ [1, 1j]
    image, waves = rng.normal(size=space.shape), plane_waves(space, points)
    at_points = np.tensordot(image, waves.conj(), len(axes))
    op = (ift.Gridder if len(axes) == 2 else ift.Nufft)(space, points)
    assert_allclose(applied(op, values), (waves @ values).real, atol=1e-8)
    assert_allclose(applied(op.adjoint, image), at_points, atol=1e-8)
    moving = ift.VariablePositionNufft(space, 5, 1e-10)
    assert_allclose(applied(moving, {"grid": image, "coord": points}), at_points, atol=1e-8)


def test_whole_shifts_roll_the_fft(rng):
    space = ift.RGSpace((5, 4), 0.3)
    image, op = rng.normal(size=(5, 4)), ift.ShiftedPositionFFT(space, 1e-12, None, 1)
    for shift in (0.0, 1.0):
        result = applied(op, {"grid": image, "delta_coord": np.full((5, 4, 1), shift)})
        wanted = np.roll(applied(ift.FFTOperator(space), image), -int(shift), 1)
        assert_allclose(result, wanted, atol=1e-11)


def test_nufft_in_blocks_is_right_and_has_the_same_bits_on_any_number_of_threads(rng, monkeypatch):
    monkeypatch.setattr(host_nufft, "_SMALLEST_BLOCK", 1000)
    space, points = ift.RGSpace((6, 5)), rng.normal(0, 3, (9001, 2))
    op, values, results = ift.Nufft(space, points), rng.normal(size=9001), []
    try:
        for threads in (1, 2, 5):
            ift.set_nthreads(threads)
            results.append(applied(op.adjoint, applied(op, values)))
    finally:
        ift.set_nthreads(0)
    assert_array_equal(results[1:], [results[0]] * 2)
    waves = plane_waves(space, points).reshape(30, -1)
    assert_allclose(results[0], (waves @ values).real @ waves.conj(), atol=1e-5)


GRID, POINTS = ift.RGSpace((4, 4)), np.array([[0.1, 0.2, 0.3], [0.6, 0.5, 0.4]])
RESPONSES = [
    lambda points: ift.LOSResponse(GRID, points, points + 0.5),
    lambda points: ift.LinearInterpolator(GRID, points),
    lambda points: ift.Nufft(GRID, points.T).adjoint,
]


@pytest.mark.parametrize("build", RESPONSES)
def test_responses_keep_their_points_and_survive_pickling(rng, build):
    image, points = rng.normal(size=(4, 4)), POINTS.astype(">f8")
    op = build(points)
    points[:] = 0
    assert_array_equal(
        applied(pickle.loads(pickle.dumps(op)), image), applied(build(POINTS), image)
    )


@pytest.mark.parametrize("build", RESPONSES)
def test_no_points_give_no_data(build):
    op = build(np.empty((2, 0)))
    assert applied(op, np.ones((4, 4))).shape == (0,)
    assert_array_equal(applied(op.adjoint, np.empty(0)), np.zeros((4, 4)))


@pytest.mark.parametrize("build", RESPONSES)
@pytest.mark.parametrize(
    ("points", "error", "words"),
    [
        (POINTS.T, ValueError, "must have shape"),
        (POINTS[0], ValueError, "must have shape"),
        (POINTS * [1, np.nan, 1], ValueError, "finite, got nan"),
        (POINTS * 1j, TypeError, "real numbers"),
        (np.ma.masked_less(POINTS, 0.15), ValueError, "masked"),
    ],
)
def test_bad_points(build, points, error, words):
    with pytest.raises(error, match=words):
        build(points)


def moved_to(position):
    op = ift.VariablePositionNufft(GRID, 1, 1e-6)
    return applied(op, {"grid": np.ones((4, 4)), "coord": np.full((1, 2), position)})


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ift.LOSResponse(ift.HPSpace(1), POINTS, POINTS), TypeError, "single RGSpace"),
        (lambda: ift.LOSResponse(GRID, POINTS, POINTS[:, 1:]), ValueError, "ends must have"),
        (lambda: ift.LOSResponse(GRID, POINTS, -POINTS, [1]), ValueError, "one per line"),
        (lambda: ift.LOSResponse(GRID, POINTS, -POINTS, [0, -1, 0]), ValueError, "non-negative"),
        (lambda: ift.LOSResponse(GRID, POINTS, -POINTS, [0, 1, 0]), ValueError, "truncation"),
        (lambda: ift.LOSResponse(GRID, POINTS, -POINTS, None, -1), ValueError, "truncation"),
        (lambda: ift.LinearInterpolator(ift.HPSpace(1), POINTS), TypeError, "RGSpaces"),
        (lambda: ift.RegriddingOperator(GRID, (4, 5)), ValueError, "new_shape"),
        (lambda: ift.RegriddingOperator(GRID, (2,)), ValueError, "new_shape"),
        (lambda: ift.RegriddingOperator(GRID, (2, 0)), ValueError, "positive"),
        (lambda: ift.Nufft(GRID, POINTS.T, 1e-20), ValueError, "eps must be at least"),
        (lambda: ift.Nufft(ift.RGSpace((2,) * 4), np.ones((1, 4))), ValueError, "1 to 3 axes"),
        (lambda: ift.Gridder(ift.RGSpace(4), POINTS.T), ValueError, "two axes"),
        (lambda: ift.Gridder(GRID, POINTS), ValueError, "uv must have shape"),
        (lambda: ift.VariablePositionNufft(GRID, 0, 1e-6), ValueError, "npoints"),
        (lambda: ift.ShiftedPositionFFT(GRID, 1e-6, None, 2), ValueError, "shift_directions"),
        (lambda: moved_to(np.nan), ValueError, "'coord' must be finite"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()
