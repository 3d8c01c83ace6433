"""How much memory the host can give."""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

if sys.platform != "win32":
    import resource

_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
_LAUNCHERS_RANKS_ON_NODE = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
_ALWAYS_FITS = 1 << 28
CACHE_LINE = 64

_ranks_on_node = 1


class _CgroupFiles(NamedTuple):
    limit: str
    usage: str
    #: The rows of memory.stat for cached files, which count as usage but give way.
    cache: tuple[str, str]


_VERSION_1 = _CgroupFiles(
    "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)
_VERSION_2 = _CgroupFiles("memory.max", "memory.current", ("active_file", "inactive_file"))


def _rows(path: Path, *keys: str) -> int:
    """The sum of some rows in a table of the kernel, or 0 without them."""
    with suppress(OSError, KeyError, ValueError):
        rows = (line.split() for line in path.read_text().splitlines())
        table = {row[0].rstrip(":"): row[1] for row in rows if row[1:]}
        return sum(int(table[key]) for key in keys)
    return 0


def _cgroups() -> Iterator[tuple[int, int]]:
    """The limit and the usage of this process's control group, and of each one around it."""
    try:
        memberships = [
            line.split(":", 2) for line in (_PROC / "self/cgroup").read_text().splitlines()
        ]
    except OSError:
        return
    for _, controllers, name in memberships:
        if controllers and "memory" not in controllers.split(","):
            continue
        files, group = _VERSION_1 if controllers else _VERSION_2, Path(name.lstrip("/"))
        for folder in (_CGROUPS / controllers / own for own in (group, *group.parents)):
            try:
                limit = int((folder / files.limit).read_text())
                usage = int((folder / files.usage).read_text())
            except (OSError, ValueError):  # It has no limit, or lies outside the container.
                continue
            yield limit, usage - _rows(folder / "memory.stat", *files.cache)


def _address_space() -> int:
    limit = 0 if sys.platform == "win32" else resource.getrlimit(resource.RLIMIT_AS)[0]
    return limit if limit > 0 else sys.maxsize


def _machine_memory() -> int:
    if sys.platform == "win32":
        return sys.maxsize
    with_swap = 1024 * _rows(_PROC / "meminfo", "MemTotal", "SwapTotal")
    return with_swap or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def total_memory() -> int:
    """The most bytes this process can hold, under the machine's and the job's limits."""
    return min(_machine_memory(), _address_space(), *(limit for limit, _ in _cgroups()))


def share_memory_with(ranks: int) -> None:
    """Note that `ranks` processes, this one included, run on this machine."""
    global _ranks_on_node
    _ranks_on_node = ranks


def free_memory() -> int:
    """An estimate of this rank's share of the bytes that can still be allocated."""
    available = 1024 * _rows(_PROC / "meminfo", "MemAvailable") or _machine_memory()
    shared = min([available, *(limit - usage for limit, usage in _cgroups())])
    launched = (int(os.environ.get(name, 1)) for name in _LAUNCHERS_RANKS_ON_NODE)
    own = _address_space() - 1024 * _rows(_PROC / "self/status", "VmSize")
    return max(0, min(shared // max(_ranks_on_node, *launched), own))


def require_memory(what: str, nbytes: int) -> None:
    """Refuse at once what could never fit, rather than let the system kill the process."""
    if nbytes > _ALWAYS_FITS and nbytes > (limit := total_memory()):
        raise MemoryError(
            f"{what} needs {nbytes / 2**30:.1f} GiB of memory,"
            f" but this process can have at most {limit / 2**30:.1f} GiB"
        )


@functools.cache
def encourage_reuse() -> None:
    """Make the C library keep freed arrays for reuse, since fresh pages are slow to touch.

    glibc does so for sizes up to the largest block that it has seen freed, to at most 32 MiB. This
    block is never touched, so it takes no memory. Other allocators are not affected.
    """
    np.empty(31 << 20, np.uint8)
