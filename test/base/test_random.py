import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nifty_cl.base import random
from nifty_cl.base.random import Random

DRAWS = [
    *[("normal", code, {"mean": 1.5, "std": 2.0}) for code in "fdFD"],
    ("normal", "D", {"mean": 1 + 2j}),
    *[("pm1", code, {}) for code in "ilfdFD"],
    *[("uniform", code, {"low": -2, "high": 3}) for code in "ilfdFD"],
]


@pytest.mark.parametrize(("kind", "code", "options"), DRAWS)
def test_a_seed_gives_the_incumbents_numbers(kind, code, options, incumbent):
    def draws(module):
        with module.Context(5), module.Context(module.spawn_sseq(3)[2]):
            draw = getattr(module.Random, kind)
            return [np.asarray(draw(np.dtype(code).type, (4, 5), **options)) for _ in range(2)]

    for ours, theirs in zip(draws(random), draws(incumbent.random)):
        assert ours.dtype == code
        assert_array_equal(ours, theirs)


def test_complex_draws_take_real_parts_first():
    real, imaginary = np.random.default_rng(9).normal(size=(2, 6))
    with random.Context(9):
        assert_array_equal(Random.normal(complex, 6), real + 1j * imaginary)


def test_a_state_repeats_draws_and_children():
    state = random.getState()
    first = Random.normal(float, 3), random.spawn_sseq(1)[0].generate_state(2)
    random.setState(state)
    assert_array_equal(Random.normal(float, 3), first[0])
    assert_array_equal(random.spawn_sseq(1)[0].generate_state(2), first[1])


def test_a_context_always_restores_the_stack():
    before = random.current_rng()
    with pytest.raises(RuntimeError, match="differ by 1"), random.Context(1):
        random.push_sseq_from_seed(2)
    with pytest.raises(KeyError), random.Context(1):
        random.push_sseq_from_seed(2)
        raise KeyError
    assert random.current_rng() is before


def test_threads_have_their_own_stacks():
    barrier, found = threading.Barrier(3, timeout=30), {}

    def draw(seed):
        with random.Context(seed):
            barrier.wait()
            found[seed] = Random.normal(float, 3)
            barrier.wait()

    workers = [threading.Thread(target=draw, args=(seed,)) for seed in (1, 2)]
    for worker in workers:
        worker.start()
    draw(0)
    for worker in workers:
        worker.join()
    for seed in range(3):
        assert_array_equal(found[seed], np.random.default_rng(seed).normal(size=3))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: Random.normal(int, 2), "dtype"),
        (lambda: Random.normal(float, 2, std=-1), "std"),
        (lambda: Random.normal(float, 2, mean=1j), "mean"),
        (lambda: Random.uniform(float, 2, 3, 1), "low and high"),
        (lambda: Random.uniform(int, 2, 0.5, 3), "low must be an integer"),
        (lambda: Random.pm1(float, (2, -1)), "shape"),
        (lambda: Random.normal(float, (10**7, 10**7)), "GiB"),
    ],
)
def test_bad_draws_are_refused(draw, message):
    with pytest.raises((TypeError, ValueError, MemoryError), match=message):
        draw()
