"""Messages between MPI ranks, and the helpers that `utilities` offers for them.

Every function takes ``comm=None`` for a serial run, and mpi4py is imported only when needed.
"""

import bisect
import functools
import hashlib
import itertools
import operator
import os
import pickle
import socket
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import random
from .checks import check_integer, describe

Term = TypeVar("Term")
Buffer = TypeVar("Buffer", bound=bytes | bytearray | memoryview | np.ndarray)

PIECE_BYTES = 1 << 30  # MPI counts in 32-bit integers.
GRACE_SECONDS = 10.0  # How long a failed rank waits for the others before it aborts the job.
_LAUNCHER_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
_give_way = getattr(os, "sched_yield", lambda: time.sleep(0))


def get_MPI_params_from_comm(comm: Any) -> tuple[int, int, bool]:
    """Return the number of ranks, this rank, and whether it is rank 0."""
    if comm is None:
        return 1, 0, True
    if not hasattr(comm, "Get_rank"):
        raise TypeError(f"comm must be an mpi4py communicator or None, got {describe(comm)}")
    rank = comm.Get_rank()
    return comm.Get_size(), rank, rank == 0


def get_MPI_params() -> tuple[Any, int, int, bool]:
    """Return the world communicator, its size, this rank, and whether it is rank 0.

    The communicator is None for a single process, with or without mpi4py.
    """
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as absent:  # RuntimeError: mpi4py finds no MPI library.
        if any(os.environ.get(name, "1") != "1" for name in _LAUNCHER_SIZES):
            raise RuntimeError(
                f"this process is one of several MPI ranks, but mpi4py cannot be used: {absent}."
                " Install nifty_cl[mpi]"
            ) from None
        return None, 1, 0, True
    size, rank, master = get_MPI_params_from_comm(MPI.COMM_WORLD)
    return (MPI.COMM_WORLD if size > 1 else None), size, rank, master


def shareRange(nwork: int, nshares: int, myshare: int) -> tuple[int, int]:
    """Split ``range(nwork)`` into `nshares` parts, and return the start and end of part `myshare`.

    If the parts cannot be equal, the first ones are longer by one.
    """
    each, rest = divmod(check_integer("nwork", nwork, 0), check_integer("nshares", nshares, 1))
    if check_integer("myshare", myshare, 0) >= nshares:
        raise ValueError(f"myshare must be less than nshares={nshares}, got {myshare}")
    start = myshare * each + min(myshare, rest)
    return start, start + each + (myshare < rest)


def is_distributed(comm: Any) -> bool:
    """Whether `comm` has more than one rank."""
    return get_MPI_params_from_comm(comm)[0] > 1


# Private communicators


@functools.cache
def _attribute_key() -> int:
    from mpi4py import MPI

    def free(comm: Any, key: int, channels: tuple[Any, Any]) -> None:
        for channel in channels:
            channel.Free()

    return int(MPI.Comm.Create_keyval(delete_fn=free))


def _channels(comm: Any) -> tuple[Any, Any]:
    """Copies of `comm` for data and for failures, so that neither meets a user's messages."""
    channels = comm.Get_attr(_attribute_key())
    if channels is None:
        channels = comm.Dup(), comm.Dup()
        comm.Set_attr(_attribute_key(), channels)
    return channels


# Messages


def _wait(request: Any) -> None:
    # A blocking call would keep the core from other ranks, and Python from seeing signals.
    while not request.Test():
        _give_way()


class Link(NamedTuple):
    """One end of a message: the non-blocking and the blocking MPI call that moves a piece of it."""

    start: Callable[[memoryview], object]
    complete: Callable[[memoryview], None]

    def move(self, buffer: Buffer, blocking: bool = False) -> Buffer:
        """Send or fill any number of bytes."""
        view = memoryview(buffer)
        for offset in range(0, len(view), PIECE_BYTES):
            piece = view[offset : offset + PIECE_BYTES]
            if blocking:
                self.complete(piece)
            else:
                _wait(self.start(piece))
        return buffer

    def put(self, value: object) -> None:
        """Send the ndarrays in `value` straight from their memory, after a pickle of the rest."""
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(value, 5, buffer_callback=buffers.append)
        raws = [buffer.raw() for buffer in buffers]
        header = pickle.dumps((outline, [len(raw) for raw in raws]))
        for part in (len(header).to_bytes(8, "little"), header, *raws):
            self.move(part)

    def get(self, like: object = None) -> Any:
        """Receive what `put` sends. It needs no `like`, which `tree_reduce` offers."""
        length = int.from_bytes(self.move(bytearray(8)), "little")
        outline, sizes = pickle.loads(self.move(bytearray(length)))
        return pickle.loads(outline, buffers=[self.move(np.empty(n, np.uint8)) for n in sizes])


def link_to(comm: Any, target: int) -> Link:
    """The way to the rank `target`. All ranks must have used `comm` before."""
    channel = _channels(comm)[0]
    return Link(*(functools.partial(call, dest=target) for call in (channel.Isend, channel.Send)))


def link_from(comm: Any, source: int) -> Link:
    """The other end of `link_to`."""
    channel = _channels(comm)[0]
    return Link(*(functools.partial(call, source=source) for call in (channel.Irecv, channel.Recv)))


def _broadcasting(channel: Any, root: int) -> Link:
    return Link(*(functools.partial(call, root=root) for call in (channel.Ibcast, channel.Bcast)))


def link_of_all(comm: Any, root: int) -> Link:
    """The way from the rank `root` to all others."""
    return _broadcasting(_channels(comm)[0], root)


def _broadcast_on(channel: Any, value: Any, root: int) -> Any:
    link = _broadcasting(channel, root)
    if channel.Get_rank() != root:
        return link.get()
    link.put(value)
    return value


def broadcast(value: Any, comm: Any, root: int = 0) -> Any:
    """Return, on every rank, the `value` of the rank `root`."""
    return _broadcast_on(_channels(comm)[0], value, root) if is_distributed(comm) else value


def gather_integers(number: int, comm: Any) -> list[int]:
    """Return the `number` of each rank, on every rank."""
    if not is_distributed(comm):
        return [number]
    numbers = np.empty(comm.Get_size(), np.int64)
    _wait(_channels(comm)[0].Iallgather(np.array([number], np.int64), numbers))
    return numbers.tolist()


def ranks_on_node(comm: Any) -> tuple[int, int, int]:
    """Return this rank's index on its machine, the ranks there, and how many may use its cores."""
    if not is_distributed(comm):
        return 0, 1, 1
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
    places = _channels(comm)[0].allgather((socket.gethostname(), cores))
    here = {rank: own for rank, (host, own) in enumerate(places) if host == socket.gethostname()}
    sharing = sum(bool(own & cores) for own in here.values())
    return list(here).index(comm.Get_rank()), len(here), sharing


# Sums in a fixed order


def tree_reduce(
    combine: Callable[[Any, Any], Any],
    local_items: Iterable[Any],
    owners: Sequence[int],
    comm: Any,
    put: Callable[[Link, Any], None] = Link.put,
    get: Callable[[Link, Any], Any] = Link.get,
    like: Any = None,
) -> Any:
    """Combine all ranks' items in one binary tree, and return the result on every rank.

    Rank r has ``owners[r]`` consecutive items. For step = 1, 2, 4, …, item i + step is combined
    into item i, for each multiple i of 2·step. A rank holds, sends and receives at most a few
    items per level. They leave by ``put(link, item)`` and arrive by ``get(link, a local item)``,
    with `like` for that item on a rank that has none.
    """
    rank = get_MPI_params_from_comm(comm)[1]
    ends = list(itertools.accumulate(owners))
    count, first, end = ends[-1], ends[rank] - owners[rank], ends[rank]
    if count == 0:
        raise ValueError("there must be at least one item to combine, got none on any rank")
    if is_distributed(comm):
        _channels(comm)
    blocks: dict[int, Any] = {}
    for start, item in zip(range(first, end), local_items, strict=True):
        step = 1
        while start % (2 * step) == step and start - step >= first:
            start, step = start - step, 2 * step
            item = combine(blocks.pop(start), item)
        like = blocks[start] = item
    owner = functools.partial(bisect.bisect_right, ends)
    for step in (1 << level for level in range((count - 1).bit_length())):
        for left in range(0, count - step, 2 * step):
            right = left + step
            if first <= left < end and left + 2 * step > end:  # Else combined above, or elsewhere.
                if right < end:
                    partner = blocks.pop(right)
                else:
                    partner = get(link_from(comm, owner(right)), like)
                blocks[left] = combine(blocks[left], partner)
            elif left < first <= right < end:
                put(link_to(comm, owner(left)), blocks.pop(right))
    if rank != owner(0):
        return get(link_of_all(comm, owner(0)), like)
    if is_distributed(comm):
        put(link_of_all(comm, rank), blocks[0])
    return blocks[0]


def tree_sum(terms: Sequence[Term]) -> Term:
    """The sum of items that are all at hand, in the order of `tree_reduce`."""
    return terms[0] if len(terms) == 1 else tree_reduce(operator.add, terms, [len(terms)], None)


def allreduce_sum(obj: Iterable[Any], comm: Any) -> Any:
    """Return the sum of the items in the lists `obj` of all MPI ranks.

    The result is the same to the last bit, however the items are divided among the ranks.
    """
    items = list(obj)
    return tree_reduce(operator.add, items, gather_integers(len(items), comm), comm)


# Agreement


def _equal(a: Any, b: Any) -> bool:
    if type(a) is type(b) and hasattr(a, "asnumpy"):
        same_domain = getattr(a, "domain", None) == getattr(b, "domain", None)
        return same_domain and _equal(a.asnumpy(), b.asnumpy())
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_equal(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple) and type(a) is type(b):
        return len(a) == len(b) and all(map(_equal, a, b))
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return bool(np.array_equal(a, b, equal_nan=a.dtype.kind in "fc"))
    return bool(a == b)


def require_agreement(what: str, value: Any, comm: Any) -> None:
    """Raise a RuntimeError on all ranks unless they all have the same `value`."""
    if is_distributed(comm):
        reference = broadcast(value, comm)
        verdicts = gather_integers(reference is value or _equal(value, reference), comm)
        if differing := [rank for rank, same in enumerate(verdicts) if not same]:
            raise RuntimeError(
                f"{what} must be the same on all MPI ranks, but ranks {differing} differ from"
                " rank 0"
            )


def check_MPI_equality(obj: Any, comm: Any, hash: bool = False) -> None:
    """Raise a RuntimeError unless `obj` is equal on all MPI ranks.

    If `hash` is true, the ranks exchange only a checksum of it.
    """
    if hash and is_distributed(comm):
        obj = hashlib.sha256(pickle.dumps(obj.asnumpy() if hasattr(obj, "asnumpy") else obj))
        obj = obj.digest()
    require_agreement("obj", obj, comm)


def check_MPI_synced_random_state(comm: Any) -> None:
    """Raise a RuntimeError unless all ranks would draw the same random numbers."""
    generator = random.current_rng().bit_generator
    require_agreement("the random state", (generator.state, generator.seed_seq.state), comm)


# Failure


def _portable(error: BaseException) -> BaseException:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:  # Not every exception survives pickling; its message must.
        return RuntimeError(f"{type(error).__name__}: {error}")


def _settle(channel: Any, error: BaseException | None) -> BaseException | None:
    """Meet the other ranks, and return the error that this one should raise."""
    rank, failed = channel.Get_rank(), np.empty(channel.Get_size(), np.uint8)
    request = channel.Iallgather(np.array([error is not None], np.uint8), failed)
    if error is None:
        _wait(request)
    else:
        deadline = time.monotonic() + GRACE_SECONDS
        while not request.Test():
            if time.monotonic() > deadline:
                report = "".join(traceback.format_exception(error))
                print(f"MPI rank {rank} failed, which ends all ranks:\n{report}", file=sys.stderr)
                sys.stdout.flush()
                sys.stderr.flush()
                time.sleep(0.2)  # The launcher drops output that it has not forwarded yet.
                channel.Abort(1)
            time.sleep(0.001)
    if not failed.any():
        return None
    culprit = int(failed.argmax())
    theirs = _broadcast_on(channel, None if error is None else _portable(error), culprit)
    if error is None:
        error = theirs
        error.add_note(f"This error happened on MPI rank {culprit}.")
    vars(error)["_known_to_all_ranks"] = True
    return error


@contextmanager
def ensure_all_tasks_succeed(comm: Any) -> Iterator[None]:
    """Return a ``with`` block in which an error on one MPI rank stops all ranks with its message.

    All ranks must enter the block. They wait for each other at its end, and then all raise the
    error. If the others do not get there within ten seconds, because they are waiting for the
    failed rank or are busy, the error is printed and the job is aborted. Blocks may be nested.
    """
    if not is_distributed(comm):
        yield
        return
    channel = _channels(comm)[1]
    try:
        yield
    except BaseException as error:
        if not hasattr(error, "_known_to_all_ranks"):
            _settle(channel, error)
        raise
    if (elsewhere := _settle(channel, None)) is not None:
        raise elsewhere
