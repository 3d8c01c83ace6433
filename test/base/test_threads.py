import threading

import pytest

from nifty_cl.base import config, threads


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

    def task(item):
        with threads.exclusive_user_code():
            inside.append(item)
            threading.Event().wait(0.002)
            return inside.pop() == item and not inside and threads.inside_user_code()

    assert all(threads.parallel_map(task, range(8))) and not threads.inside_user_code()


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
