"""The number of threads, and independent tasks that are spread over them."""

import contextvars
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

from .checks import check_integer
from .workers import Offer

Item = TypeVar("Item")
Result = TypeVar("Result")

_chosen: int | None = None
_ranks_on_node = 1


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


class _Cancelled(BaseException):
    """Ends a task whose sibling has failed. It is no Exception, so users' code lets it pass."""


class _Team:
    """The threads of one `parallel_map`. `share` is the number that each may use in turn."""

    def __init__(self, share: int) -> None:
        self.share, self.outer, self.cancelled = share, _team.get(), False
        self.turn: threading.RLock = self.outer.turn if self.outer else threading.RLock()


_team: contextvars.ContextVar[_Team | None] = contextvars.ContextVar("nifty_cl.team", default=None)
_has_turn = contextvars.ContextVar("nifty_cl.has_turn", default=False)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=functools.partial(_team.set, None))


def threads_here() -> int:
    """The threads left to the calling task, once its siblings have theirs."""
    team = _team.get()
    return nthreads() if team is None else team.share


def stop_if_cancelled() -> None:
    """End the calling task if Ctrl-C or an error has made its result useless.

    Loops that can run on a worker thread call this in each step.
    """
    team = _team.get()
    while team is not None:
        if team.cancelled:
            raise _Cancelled
        team = team.outer


def in_turn(function: Callable[..., Result], *args: object) -> Result:
    """Call `function` while no other task of the outermost `parallel_map` is in such a call.

    Threads that a user has started belong to no map, so users' code can wait for them in here.
    """

    def call() -> Result:
        _has_turn.set(True)
        stop_if_cancelled()
        return function(*args)

    # A context of its own undoes the setting even if Ctrl-C comes at the worst moment.
    if (team := _team.get()) is None or _has_turn.get():
        return contextvars.copy_context().run(call)
    with team.turn:
        return contextvars.copy_context().run(call)


def has_turn() -> bool:
    """Whether the caller runs within `in_turn`, so that its own tasks could not take turns."""
    return _has_turn.get()


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], parallel: bool = True
) -> list[Result]:
    """Return ``[function(item) for item in items]``, computed on threads.

    Tasks see the caller's scoped settings. An error or Ctrl-C cancels the other tasks, and is
    raised once they have stopped. A second Ctrl-C does not wait for that, so a task must hold on to
    all the memory that it uses.
    """
    tasks = list(items)
    budget = threads_here() if parallel and len(tasks) > 1 else 1
    if budget == 1:
        return [function(task) for task in tasks]
    workers = min(budget, len(tasks))
    team, tickets = _Team(budget // workers), itertools.count()
    results: dict[int, Result] = {}
    errors: dict[int, BaseException] = {}

    def work() -> None:
        _team.set(team)
        while not team.cancelled and (index := next(tickets)) < len(tasks):
            try:
                results[index] = function(tasks[index])
            except BaseException as error:
                errors[index], team.cancelled = error, True

    offers = [
        Offer(functools.partial(contextvars.copy_context().run, work)) for _ in range(workers - 1)
    ]
    try:
        for offer in offers:
            offer.submit()
        contextvars.copy_context().run(work)
        for offer in offers:
            offer.close()
    except BaseException:
        team.cancelled = True
        for offer in offers:
            offer.close()
        raise
    if errors:
        raise _most_telling(errors)
    return [results[index] for index in range(len(tasks))]


def _most_telling(errors: dict[int, BaseException]) -> BaseException:
    """Take out an interrupt if there is one, and otherwise the error of the first failed task."""
    ordered = [errors.pop(index) for index in sorted(errors)]
    return min(ordered, key=lambda e: (isinstance(e, _Cancelled), isinstance(e, Exception)))
