"""Normal draws that worker threads make for the coming pairs of samples."""

import threading
import time
import weakref

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from run_problems import infer, same_bits

import nifty_cl as ift
from nifty_cl.base import draw_ahead, random, threads, workers
from nifty_cl.base.random import NormalDraw, Random

STEPS = [
    lambda: Random.normal(float, 5),
    lambda: Random.normal(float, (5, 1)),
    lambda: Random.normal(np.float32, 5),
    lambda: Random.normal(complex, 5, 1 + 2j, 3),
    lambda: Random.normal(float, 5, 0.0, 0),
    lambda: Random.normal(float, 5, -0.0, 0),
    lambda: Random.normal(float, 5, 0, np.arange(5.0)),
    lambda: Random.normal(float, ()),
    lambda: Random.uniform(float, 2),
    lambda: random.current_rng().integers(9, size=1, dtype=np.uint32),  # It keeps half a word.
    lambda: random.spawn_sseq(1)[0].generate_state(1),
    lambda: np.array(bool(random.setState(random.getState()))),
]


@pytest.fixture
def draws(monkeypatch):
    """For each draw, whether a worker made it. There are two, and none is too late to begin."""
    found, call, close = [], NormalDraw.__call__, workers.Offer.close
    begun, work = weakref.WeakSet(), draw_ahead._Worker._work

    def watched(request, rng):
        values = call(request, rng)
        found.append((threading.current_thread().name == "nifty_cl", weakref.ref(values)))
        return values

    def announced(worker):
        begun.add(worker._offer)
        work(worker)

    def patient(offer):
        while getattr(offer._work, "__func__", None) is announced and offer not in begun:
            time.sleep(1e-4)
        close(offer)

    monkeypatch.setattr(NormalDraw, "__call__", watched)
    monkeypatch.setattr(draw_ahead._Worker, "_work", announced)
    monkeypatch.setattr(workers.Offer, "close", patient)
    monkeypatch.setattr(threads, "_chosen", 3)
    return found


def ahead_and_own(draws):
    ahead = sum(by_worker for by_worker, _ in draws)
    return ahead, len(draws) - ahead


def run(tasks, ahead=True):
    results = []
    with draw_ahead.streams_of(np.random.SeedSequence(1).spawn(len(tasks)), ahead) as streams:
        for stream, steps in zip(streams, tasks):
            with stream:
                results += [(a.dtype, a.shape, a.tobytes()) for a in (step() for step in steps)]
                results.append(random.current_rng().bit_generator.state)
    return results


@settings(max_examples=50, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(*[st.lists(st.sampled_from(STEPS), max_size=4)] * 3)
def test_no_sequence_of_draws_changes_a_bit(draws, common, first, other):
    tasks = [common + first, common + other, common + first, other + first]
    assert run(tasks) == run(tasks, ahead=False)


def test_no_draw_stands_in_for_a_similar_one(draws):
    for first in STEPS:
        tasks = [[first, STEPS[0]], *([other, STEPS[0]] for other in STEPS)]
        assert run(tasks) == run(tasks, ahead=False)


def test_the_values_are_numpys(draws):
    found = run([[STEPS[0]]] * 3)[::2]
    for (_, _, values), seed in zip(found, np.random.SeedSequence(1).spawn(3), strict=True):
        assert values == np.random.default_rng(seed).normal(size=5).tobytes()
    assert ahead_and_own(draws) == (2, 1)


def test_workers_draw_while_the_first_task_runs(draws):
    def wait_for_both():
        deadline = time.monotonic() + 60
        while ahead_and_own(draws)[0] < 2 and time.monotonic() < deadline:
            time.sleep(1e-3)
        assert ahead_and_own(draws) == (2, 1)
        return np.zeros(0)

    run([[STEPS[0], wait_for_both], *[[STEPS[0]]] * 4])


def test_memory_is_bounded(draws, monkeypatch):
    def count_arrays():
        assert sum(values() is not None for _, values in list(draws)) <= 3 * 2
        return np.zeros(0)

    room = 3 * 2 * 40  # Two draws for the running task, and for each worker.
    monkeypatch.setattr(draw_ahead, "free_memory", lambda: room / draw_ahead.SHARE_OF_MEMORY)
    run([[count_arrays, *[STEPS[0]] * 5]] * 11)
    assert ahead_and_own(draws) == (10 * 2, 5 + 10 * 3)


@pytest.mark.parametrize("failing", [0, 1])
def test_an_interrupt_frees_workers_and_arrays(draws, failing):
    def interrupt():
        raise KeyboardInterrupt

    run([[STEPS[0]]] * 5)
    idle, state = len(workers._idle), random.getState()
    with pytest.raises(KeyboardInterrupt):
        run([[STEPS[0], interrupt] if k == failing else [STEPS[0]] for k in range(5)])
    assert (len(workers._idle), random.getState()) == (idle, state)
    assert not any(values() is not None for _, values in draws)


@pytest.mark.parametrize("accelerate", [False, True])
def test_only_a_device_has_its_samples_drawn_ahead(device_id, draws, monkeypatch, accelerate):
    def inferred():
        draws.clear()
        with ift.config.override(compile=False):
            result = infer(None, 1, 3, device_id=device_id, accelerate=accelerate)
        return result, *ahead_and_own(draws)

    result, ahead, own = inferred()
    monkeypatch.setattr(threads, "_chosen", 1)
    plain, none, total = inferred()
    assert same_bits(result, plain)
    assert (none, ahead + own) == (0, total)  # No worker's draw was wasted.
    assert ahead >= 2 * 3 if device_id >= 0 else ahead == 0
