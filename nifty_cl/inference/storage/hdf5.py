"""HDF5 files that are written atomically, and sealed with a checksum."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from ...base.signals import deferred_signals
from .atomic import atomic_file, write_all
from .errors import UnsupportedFileError, blamed_on, require
from .h5py_import import import_h5py

FORMAT_VERSION = 1
_SEAL_BYTES = 512  # HDF5 leaves a "user block" of this size at the start alone.
_SEAL = re.compile(rb"nifty_cl samples\nversion (\d+)\nbytes (\d+)\nsha256 (\w{64})\n\0*")


class _Shield:
    """The file as h5py sees it. HDF5 cannot close a file after a failed write, and may crash later.

    So errors, and signals whose handlers may raise, are held back until `check`.
    """

    def __init__(self, descriptor: int, deliver_signals: Callable[[], None]) -> None:
        self._descriptor, self._deliver_signals = descriptor, deliver_signals
        self._error: BaseException | None = None

    def _attempt(self, action: Any, argument: Any) -> Any:
        if self._error is None:
            try:
                return action(self._descriptor, argument)
            except BaseException as error:
                self._error = error
        return None

    def write(self, data: Any) -> None:
        self._attempt(write_all, data)

    def truncate(self, size: int) -> None:
        self._attempt(os.ftruncate, size)

    def read(self, size: int) -> bytes:
        return (self._attempt(os.read, size) or b"").ljust(size, b"\0")

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return os.lseek(self._descriptor, offset, whence)

    def tell(self) -> int:
        return self.seek(0, os.SEEK_CUR)

    def flush(self) -> None:
        """Nothing is buffered here."""

    def check(self) -> None:
        self._deliver_signals()
        if self._error is not None:
            raise self._error


class Writer:
    """An HDF5 file under construction."""

    def __init__(self, file: Any, shield: _Shield) -> None:
        self.file, self._shield = file, shield

    def put(self, name: str, values: Any) -> None:
        """Store an array as the dataset `name`."""
        self.file.create_dataset(name, data=values, track_times=False)
        self._shield.check()


def _digest(stream: Any) -> str:
    stream.seek(_SEAL_BYTES)
    return hashlib.file_digest(stream, "sha256").hexdigest()


def _seal(descriptor: int) -> None:
    with open(descriptor, "rb", buffering=0, closefd=False) as stream:
        digest, size = _digest(stream), stream.tell()
        stream.seek(0)
    text = f"nifty_cl samples\nversion {FORMAT_VERSION}\nbytes {size}\nsha256 {digest}\n"
    write_all(descriptor, text.encode().ljust(_SEAL_BYTES, b"\0"))


@contextmanager
def writing(path: Path, sealed: bool) -> Iterator[Writer]:
    """Yield a new HDF5 file, which replaces `path` if the block ends without error."""
    h5py = import_h5py()
    with atomic_file(path) as descriptor:
        with deferred_signals() as deliver:
            shield, reserved = _Shield(descriptor, deliver), _SEAL_BYTES if sealed else None
            try:
                with h5py.File(shield, "w", userblock_size=reserved) as file:
                    yield Writer(file, shield)
            except Exception:
                shield.check()  # A failed write is the cause of whatever HDF5 reports after it.
                raise
        shield.check()
        if sealed:
            _seal(descriptor)


def _verify(stream: BinaryIO) -> None:
    head, size = stream.read(_SEAL_BYTES), os.fstat(stream.fileno()).st_size
    require(size > _SEAL_BYTES, f"it is truncated to {size} bytes")
    seal: Any = _SEAL.fullmatch(head)
    require(seal, "it does not start as a nifty_cl sample file does")
    if int(seal[1]) != FORMAT_VERSION:
        raise UnsupportedFileError(
            f"it has format version {int(seal[1])}, but this nifty_cl knows only version"
            f" {FORMAT_VERSION}; upgrade nifty_cl"
        )
    expected = int(seal[2])
    change = "truncated" if size < expected else "extended"
    require(size == expected, f"it is {change} to {size} bytes from {expected}")
    require(_digest(stream).encode() == seal[3], "its checksum does not match its content")


@contextmanager
def reading(path: Path) -> Iterator[Any]:
    """Yield a sealed file as an h5py.File. HDF5 sees it only once its checksum has matched."""
    h5py = import_h5py()
    with open(path, "rb") as stream:
        with blamed_on(path):
            _verify(stream)
            file = h5py.File(stream, "r")
        with file:
            yield file
