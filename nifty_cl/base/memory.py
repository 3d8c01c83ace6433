"""How much memory the host can give."""

import functools
import os
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

if sys.platform != "win32":
    import resource

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ALWAYS_FITS = 1 << 28
CACHE_LINE = 64


def _meminfo(*keys: str) -> int | None:
    with suppress(OSError, KeyError, ValueError):
        rows = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
        return sum(int(rows[f"{key}:"]) for key in keys) * 1024
    return None


def total_memory() -> int:
    """The most bytes this process can hold, under the machine's and the job's limits."""
    limits = [_meminfo("MemTotal", "SwapTotal") or sys.maxsize]
    if sys.platform != "win32":
        if limits[0] == sys.maxsize:
            limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) > 0:
            limits.append(address_space)
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def free_memory() -> int:
    """An estimate of the bytes that can still be allocated."""
    return min(total_memory(), _meminfo("MemAvailable") or sys.maxsize)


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
