"""Samples spread over MPI ranks: who has which, and sums that do not depend on it.

Arrays arrive on the device that the receiving rank works on; `messages` says how they travel.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..arrays.any_array import AnyArray
from ..backends.devices import set_rank_on_node
from ..base import mpi
from ..base.memory import share_memory_with
from ..base.mpi import ensure_all_tasks_succeed
from ..base.threads import share_cores_with
from . import messages

__all__ = [
    "broadcast",
    "dealt_out",
    "ensure_all_tasks_succeed",
    "from_all",
    "in_order",
    "is_master",
    "join",
    "local_range",
    "on_master",
    "ordered_reduce",
    "ordered_sum",
    "shares",
]


def is_master(comm: Any) -> bool:
    """Whether this is rank 0, or a serial run."""
    return mpi.get_MPI_params_from_comm(comm)[2]


def join(comm: Any) -> None:
    """Share cores, memory and GPUs with the other ranks on this machine. All ranks must call it.

    Ranks that may run on the same cores divide them, and ``device_id="auto"`` then gives each
    rank of a machine its own GPU, in turn.
    """
    if mpi.is_distributed(comm):
        index, count, sharing = mpi.ranks_on_node(comm)
        set_rank_on_node(index)
        share_cores_with(sharing)
        share_memory_with(count)


def local_range(count: int, comm: Any) -> range:
    """The indices that this rank gets of `count` items."""
    size, rank, _ = mpi.get_MPI_params_from_comm(comm)
    return range(*mpi.shareRange(count, size, rank))


def shares(count: int, comm: Any) -> list[int]:
    """How many of `count` items `local_range` gives to each rank."""
    size = mpi.get_MPI_params_from_comm(comm)[0]
    return [len(range(*mpi.shareRange(count, size, rank))) for rank in range(size)]


def broadcast(value: Any, comm: Any, root: int = 0, like: Any = None) -> Any:
    """Return the `value` of the rank `root`. Fields and arrays arrive on the device of `like`."""
    if not mpi.is_distributed(comm):
        return value
    if comm.Get_rank() != root:
        return messages.get(mpi.link_of_all(comm, root), like)
    messages.put(mpi.link_of_all(comm, root), value)
    return value


def in_order(
    local_items: Iterable[Any], owners: Sequence[int], comm: Any, like: Any = None
) -> Iterator[Any]:
    """Yield all ranks' items on every rank, one at a time. Rank r has ``owners[r]`` of them."""
    rank, items = mpi.get_MPI_params_from_comm(comm)[1], iter(local_items)
    for owner, count in enumerate(owners):
        for _ in range(count):
            yield broadcast(next(items) if owner == rank else None, comm, owner, like)


def from_all(value: Any, comm: Any) -> list[Any]:
    """Each rank's `value`, on every rank."""
    return list(in_order([value], [1] * mpi.get_MPI_params_from_comm(comm)[0], comm))


def on_master(local_items: Iterable[Any], owners: Sequence[int], comm: Any) -> Iterator[Any]:
    """Yield all ranks' items on rank 0, on the host, and None for each on the other ranks.

    The ranks meet before each item. So inside `ensure_all_tasks_succeed`, an error in making or
    in using an item is raised on all of them.
    """
    rank, items = mpi.get_MPI_params_from_comm(comm)[1], iter(local_items)
    for owner, count in enumerate(owners):
        for _ in range(count):
            with ensure_all_tasks_succeed(comm):
                item = messages.on_host(next(items)) if owner == rank else None
            if owner == rank != 0:
                messages.put(mpi.link_to(comm, 0), item)
            elif rank == 0 != owner:
                item = messages.get(mpi.link_from(comm, owner))
            yield item if rank == 0 else None


def dealt_out(items: Iterator[Any], count: int, comm: Any) -> list[Any]:
    """Spread the `count` items that rank 0 yields as `local_range` does, and return this rank's."""
    rank, own = mpi.get_MPI_params_from_comm(comm)[1], []
    for owner, share in enumerate(shares(count, comm)):
        for _ in range(share):
            with ensure_all_tasks_succeed(comm):
                item = next(items) if rank == 0 else None
            if owner == rank:
                own.append(item if rank == 0 else messages.get(mpi.link_from(comm, 0)))
            elif rank == 0:
                messages.put(mpi.link_to(comm, owner), item)
    return own


def ordered_reduce(
    combine: Callable[[Any, Any], Any],
    local_items: Iterable[Any],
    owners: Sequence[int],
    comm: Any,
    like: Any = None,
) -> Any:
    """`ordered_sum` for any `combine`, and for fields, numbers and tuples of them too.

    `local_items` may be a generator; only a logarithmic number of items is kept at a time.
    """
    return mpi.tree_reduce(combine, local_items, owners, comm, messages.put, messages.get, like)


def ordered_sum(
    local_arrays: Sequence[AnyArray],
    count: int,
    comm: Any,
    like: AnyArray | None = None,
    owners: Sequence[int] | None = None,
) -> AnyArray:
    """Return, on every rank, the sum of `count` arrays, with the same bits for any ranks.

    The order is always ``for step in 1, 2, 4, …: item[i] += item[i + step]`` for the multiples i
    of 2·step. The inputs are not changed, and the sum of one item is that item. Items are spread
    as by `local_range`, unless `owners` gives each rank's number. A rank without items gets the
    result on the device of `like`.
    """
    size, rank, _ = mpi.get_MPI_params_from_comm(comm)
    owners = shares(count, comm) if owners is None else owners
    if len(owners) != size or sum(owners) != count:
        raise ValueError(f"owners must be {size} numbers that add up to {count}, got {owners}")
    if len(local_arrays) != owners[rank]:
        raise ValueError(
            f"local_arrays must have {owners[rank]} items on rank {rank}, got {len(local_arrays)}"
        )
    return ordered_reduce(operator.add, local_arrays, owners, comm, like)
