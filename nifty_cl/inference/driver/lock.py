"""One live run per directory."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...base.log import logger

_held: set[int] = set()


def _drop_inherited_locks() -> None:
    """A forked worker that outlives a killed run must not keep its lock."""
    while _held:
        os.close(_held.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_inherited_locks)


def _acquire(descriptor: int, directory: Path) -> None:
    try:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (ImportError, OSError) as error:
        if getattr(error, "errno", None) in (errno.EWOULDBLOCK, errno.EACCES):
            raise RuntimeError(
                f"output_directory {str(directory)!r} is in use by another run that is still"
                " alive. Wait for it, end it, or choose another directory; under MPI, pass comm="
            ) from None
        logger.warning(f"{directory} cannot be locked ({error}), so start no second run in it.")


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Hold a directory's lock. The system releases it when the process dies, however it does."""
    descriptor = os.open(directory / ".lock", os.O_RDWR | os.O_CREAT, 0o666)
    _held.add(descriptor)
    try:
        _acquire(descriptor, directory)
        yield
    finally:
        if descriptor in _held:
            _held.remove(descriptor)
            os.close(descriptor)
