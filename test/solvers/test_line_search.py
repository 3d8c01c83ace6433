import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from solver_problems import array_energy, vector

import nifty_cl as ift
from nifty_cl.solvers.descent.line_search import LineEnergy


def wavy(rng):
    height, rate, shift = rng.normal(size=(3, 4))
    rate *= 10 ** rng.uniform(-1, 1.5)
    bowl, wall, centre = 10 ** rng.uniform(-3, 2), rng.normal() * 5, rng.normal() * 3
    return (
        lambda x: (
            height @ np.sin(rate * x + shift) + (bowl * (x - centre) ** 2 + np.exp(wall * x))[0]
        ),
        lambda x: (
            height * rate @ np.cos(rate * x + shift)
            + 2 * bowl * (x - centre)
            + wall * np.exp(wall * x)
        ),
    )


def search(value, gradient, lib=ift, longest=None, old=None, **options):
    start = array_energy(lib, np.zeros(1), value, gradient, longest=longest)
    with np.errstate(over="ignore"):
        end, success = lib.LineSearch(**options).perform_line_search(start, -start.gradient, old)
    return end, success, np.ravel(start.log)


def test_tries_the_incumbents_steps(incumbent, rng):
    for i in range(150):
        value, gradient = wavy(rng)
        options = {
            "c1": rng.choice([1e-4, 0.05]),
            "c2": rng.choice([0.9, 0.1, 0.001]),
            "preferred_initial_step_size": [None, 1.0][i % 2],
            "max_zoom_iterations": 10,
            "old": value(np.zeros(1)) + rng.exponential() if i % 3 else None,
            "longest": None if i % 7 else rng.exponential(),
        }
        ours, theirs = (search(value, gradient, lib, **options) for lib in (ift, incumbent))
        assert ours[1] == theirs[1]
        np.testing.assert_allclose([*ours[2], *ours[0].x], [*theirs[2], *theirs[0].x], rtol=1e-6)


@given(seed=st.integers(0, 10**6), c2=st.sampled_from([0.9, 0.1]))
def test_result_meets_the_wolfe_conditions(seed, c2):
    value, gradient = wavy(np.random.default_rng(seed))
    end, success, tried = search(value, gradient, c2=c2)
    slope = gradient(np.zeros(1))[0]
    assert success
    assert end.value <= value(np.zeros(1)) + 1e-4 * end.x[0] * slope
    assert abs(gradient(end.x)[0]) <= c2 * abs(slope)
    assert len(set(tried)) == len(tried)


def overflow():
    raise FloatingPointError("overflow")


@pytest.mark.parametrize("bad", [lambda: np.nan, lambda: np.inf, lambda: -np.inf, overflow])
@pytest.mark.parametrize(
    ("centre", "hole", "expected"),
    [(30, (3.3, 99), [0, 1, 2, 4, 3]), (0.3, (0.2, 0.6), [0, 1, 0.3, 0.15])],
)
def test_backs_off_from_missing_values(bad, centre, hole, expected):
    def value(x):
        return bad() if hole[0] < x[0] < hole[1] else (x[0] - centre) ** 2

    end, success, tried = search(value, lambda x: 2 * (x - centre))
    np.testing.assert_allclose(tried, expected)
    assert success and end.x[0] == tried[-1]


def test_holds_one_trial_and_skips_gradients_of_rejected_ones():
    start = array_energy(
        ift, np.zeros(1), lambda x: 1e4 * x[0] ** 4 - x[0], lambda x: 4e4 * x**3 - 1
    )
    alive, counts, build = weakref.WeakSet(), [], start.at

    def watched(position):
        counts.append(len(alive))
        alive.add(trial := build(position))
        return trial

    start.at = watched
    assert ift.LineSearch(c2=0.001).perform_line_search(start, vector(ift, [1.0]))[1]
    assert counts == [0] * 8
    assert len(start.gradients) == 4


def test_gives_up_when_rounding_hides_the_gain():
    end, success, tried = search(lambda x: 1e6 + 1e-10, lambda x: np.full(1, -1e-9), c1=0.4)
    assert not success and end.x[0] == 0 and len(tried) < 10


def test_uphill_direction_returns_the_start():
    start = array_energy(ift, np.ones(1), lambda x: x @ x, lambda x: 2 * x)
    assert ift.LineSearch().perform_line_search(start, start.gradient) == (start, False)


def test_line_energy():
    start = array_energy(ift, np.ones(1), lambda x: x @ x, lambda x: 2 * x)
    line = LineEnergy(1.0, start, vector(ift, [2.0]), offset=0.5).at(2.0)
    assert (line.energy.x[0], line.value, line.directional_derivative) == (4, 16, 16)
