"""Files that are there in full or not at all, whenever the process or the machine dies."""

import errno
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_UNFINISHED = ".unfinished"
_ABANDONED_SECONDS = 3600
_FLAGS = os.O_RDWR | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


def sync_directory(directory: Path) -> None:
    """Make the names in a directory survive a power cut, where its file system offers that."""
    if os.name != "posix":
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def remove_unfinished(directory: Path, older_than: float = 0.0) -> None:
    """Delete what killed writers left in `directory`, if untouched for `older_than` seconds."""
    for leftover in Path(directory).glob(f".nifty_cl-*{_UNFINISHED}"):
        with suppress(OSError):  # Its owner may have finished, or may be another user.
            if not older_than or time.time() - leftover.stat().st_mtime > older_than:
                leftover.unlink()


def _make_directory(directory: Path) -> None:
    if not directory.is_dir():
        _make_directory(directory.parent)
        directory.mkdir(exist_ok=True)
        sync_directory(directory.parent)


def write_all(descriptor: int, data: Any) -> None:
    """Write a whole buffer; one system call may take only a part."""
    rest = memoryview(data).cast("B")
    while rest:
        rest = rest[os.write(descriptor, rest) :]


@contextmanager
def atomic_file(path: Path) -> Iterator[int]:
    """Yield the descriptor of a new file, which replaces `path` if the block ends without error.

    Missing directories are made. An OSError names `path`, which then keeps its old content.
    """
    path = Path(path)
    unfinished = path.with_name(f".nifty_cl-{secrets.token_hex(8)}{_UNFINISHED}")
    try:
        _make_directory(path.parent)
        remove_unfinished(path.parent, _ABANDONED_SECONDS)
        descriptor = os.open(unfinished, _FLAGS, 0o666)
        try:
            yield descriptor
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
        os.replace(unfinished, path)
        sync_directory(path.parent)
    except BaseException as error:
        with suppress(OSError):
            unfinished.unlink()
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(unfinished)):
            error.filename = str(path)
        raise


def write_atomically(path: Path, data: bytes | memoryview) -> None:
    """Replace the file `path` by one that holds `data`."""
    with atomic_file(path) as descriptor:
        write_all(descriptor, data)
