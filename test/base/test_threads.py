import signal
import threading

import pytest

from nifty_cl.base import config, threads, workers
from nifty_cl.base.signals import deferred_signals


@pytest.fixture(autouse=True)
def four_threads(monkeypatch):
    monkeypatch.setattr(threads, "_chosen", 4)


def test_tasks_run_side_by_side_and_see_the_callers_settings():
    barrier = threading.Barrier(4, timeout=30)

    def task(item):
        barrier.wait()
        return item, config.get("matmul_precision")

    with config.override(matmul_precision="high"):
        assert threads.parallel_map(task, range(8)) == [(i, "high") for i in range(8)]


def test_nested_maps_divide_the_threads():
    def outer(_):
        return threads.threads_here(), threads.parallel_map(lambda _: threads.threads_here(), "ab")

    assert threads.parallel_map(outer, "ab") == [(2, [1, 1])] * 2
    assert threads.threads_here() == 4


def test_the_error_of_the_first_failing_task_is_raised():
    def task(item):
        if item >= 2:
            raise KeyError(item)

    with pytest.raises(KeyError, match="2"):
        threads.parallel_map(task, range(9))


def test_user_code_is_entered_by_one_thread_at_a_time():
    inside = []

    def alone(item):
        inside.append(item)
        threading.Event().wait(0.002)
        return inside.pop() == item and not inside and threads.has_turn()

    def task(item):
        return all(threads.parallel_map(lambda k: threads.in_turn(alone, k), [item, -item]))

    assert all(threads.parallel_map(task, [1, 2])) and not threads.has_turn()
    assert all(threads.parallel_map(task, range(8)))


@pytest.mark.parametrize("main_is_waiting", [False, True])
def test_ctrl_c_is_raised_once_all_tasks_have_stopped(main_is_waiting):
    main, barrier, running = threading.main_thread(), threading.Barrier(4, timeout=30), set()

    def task(item):
        running.add(item)
        try:
            barrier.wait()
            if threading.current_thread() is main and main_is_waiting:
                return
            for _ in range(30_000):
                threads.stop_if_cancelled()
                threading.Event().wait(0.001)
            raise AssertionError("the task was never cancelled")
        finally:
            running.remove(item)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, signal.pthread_kill, [main.ident, signal.SIGINT]).start()
            threads.parallel_map(task, range(4))
    finally:
        signal.signal(signal.SIGINT, before)
    assert not running
    assert threads.parallel_map(abs, [-1, -2]) == [1, 2]


def test_an_error_cancels_nested_tasks_and_is_the_one_raised():
    barrier = threading.Barrier(3, timeout=30)

    def spin(_):
        barrier.wait()
        for _ in range(30_000):
            threads.stop_if_cancelled()
            threading.Event().wait(0.001)
        raise AssertionError("the task was never cancelled")

    def task(item):
        if item == 0:
            return threads.parallel_map(spin, "ab")
        barrier.wait()
        raise KeyError(item)

    with pytest.raises(KeyError):
        threads.parallel_map(task, range(2))


def test_threads_are_reused():
    barrier = threading.Barrier(4, timeout=30)
    threads.parallel_map(lambda _: barrier.wait(), range(4))
    count = threading.active_count()
    for _ in range(50):
        threads.parallel_map(lambda _: barrier.wait(), range(4))
    assert threading.active_count() <= count


def test_the_caller_does_the_work_if_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(workers, "_idle", [])
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert threads.parallel_map(abs, [-1, -2, -3]) == [1, 2, 3]


def test_deferred_signals_arrive_at_the_end_of_the_block():
    before, done = signal.signal(signal.SIGINT, signal.default_int_handler), []
    try:
        with pytest.raises(KeyboardInterrupt), deferred_signals():
            signal.raise_signal(signal.SIGINT)
            done.append(True)
        assert done and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


def test_the_default_number_of_threads(monkeypatch):
    monkeypatch.setattr(threads, "available_cores", lambda: 12)
    monkeypatch.setattr(threads, "_ranks_on_node", 1)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    threads.set_nthreads(0)
    assert threads.nthreads() == 12
    threads.share_cores_with(2)
    assert threads.nthreads() == 6
    monkeypatch.setenv("OMP_NUM_THREADS", "3,2")
    assert threads.nthreads() == 3
    threads.set_nthreads(5)
    assert threads.nthreads() == 5
    with pytest.raises(ValueError, match="nthr must be non-negative, got -1"):
        threads.set_nthreads(-1)
