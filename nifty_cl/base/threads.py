"""The number of threads, and the pool that spreads independent tasks over them."""

import contextvars
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from .checks import check_integer

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_WORKERS = 1024  # Threads start on demand, so this is only a ceiling.
_chosen: int | None = None
_ranks_on_node = 1
_share: contextvars.ContextVar[int | None] = contextvars.ContextVar("nifty_cl.share", default=None)
_pool = ThreadPoolExecutor(_MOST_WORKERS, "nifty_cl")
_user_code = threading.RLock()


def _restart_in_child() -> None:
    global _pool, _user_code
    _pool, _user_code = ThreadPoolExecutor(_MOST_WORKERS, "nifty_cl"), threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_in_child)


def available_cores() -> int:
    """The number of cores on which this process may run."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def nthreads() -> int:
    """Return the number of threads that the library uses.

    Unless `set_nthreads` was called, it is the number of cores that this process may use, and
    at most ``OMP_NUM_THREADS``. MPI ranks that run on the same cores divide them.
    """
    if _chosen is not None:
        return _chosen
    cores = max(1, available_cores() // _ranks_on_node)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) > 0 else cores


def set_nthreads(nthr: int) -> None:
    """Use `nthr` threads; 0 restores the default. Results do not depend on the number."""
    global _chosen
    _chosen = check_integer("nthr", nthr, 0) or None


def share_cores_with(ranks: int) -> None:
    """Note that `ranks` processes, this one included, run on the same cores."""
    global _ranks_on_node
    _ranks_on_node = check_integer("ranks", ranks, 1)


def threads_here() -> int:
    """The threads left to the calling task, once its siblings have theirs."""
    return _share.get() or nthreads()


@contextmanager
def exclusive_user_code() -> Iterator[None]:
    """Let one thread at a time into users' code, which then has all cores to itself."""
    with _user_code:
        # Tasks started in here would wait for the lock that this thread holds.
        token = _in_user_code.set(True)
        try:
            yield
        finally:
            _in_user_code.reset(token)


_in_user_code = contextvars.ContextVar("nifty_cl.in_user_code", default=False)


def inside_user_code() -> bool:
    """Whether the caller runs within `exclusive_user_code`."""
    return _in_user_code.get()


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], parallel: bool = True
) -> list[Result]:
    """Return ``[function(item) for item in items]``, computed on threads.

    Tasks see the caller's scoped settings. If several fail, the first one's error is raised.
    """
    tasks = list(items)
    budget = threads_here() if parallel and len(tasks) > 1 else 1
    if budget == 1:
        return [function(task) for task in tasks]
    workers = min(budget, len(tasks))
    results: list[Any] = [None] * len(tasks)
    errors: dict[int, BaseException] = {}
    tickets = itertools.count()

    def work() -> None:
        _share.set(budget // workers)
        while not errors and (index := next(tickets)) < len(tasks):
            try:
                results[index] = function(tasks[index])
            except BaseException as error:
                errors[index] = error

    helpers = [_pool.submit(contextvars.copy_context().run, work) for _ in range(workers - 1)]
    try:
        contextvars.copy_context().run(work)
    except BaseException as interrupt:
        errors[-1] = interrupt
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    if errors:
        raise errors[min(errors)]
    return results
