"""What can go wrong with a file, and the limits that a reader enforces."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...base.checks import describe

MOST_NESTING = 32
MOST_SAMPLES = 1_000_000
MOST_MANIFEST_BYTES = 1 << 28
MOST_PICKLE_STEPS = 20_000_000


class DamagedFileError(RuntimeError):
    """A stored result is cut short, changed, or not what its name says."""


class UnsupportedFileError(RuntimeError):
    """A stored result is intact, but needs a newer version or a class that is not defined."""


class OverwriteError(FileExistsError, RuntimeError):
    """A file is in the way, and ``overwrite=True`` was not given."""


def as_path(name: str, value: Any) -> Path:
    """Return text or a path as a Path, which must end in a file's name."""
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be text or a path, got {describe(value)}")
    text = os.fsdecode(value)
    if os.path.basename(text) in ("", ".", ".."):
        raise ValueError(f"{name} must end in a file's name, got {text!r}")
    return Path(text)


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Raise an OverwriteError if `path` exists and must be kept."""
    if not overwrite and path.exists():
        raise OverwriteError(f"{path} already exists; pass overwrite=True to replace it")


def require(condition: Any, otherwise: str) -> None:
    """Refuse a file's content; `blamed_on` adds the file's name."""
    if not condition:
        raise ValueError(otherwise)


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Report whatever goes wrong in making sense of a file with that file's name."""
    try:
        yield
    except DamagedFileError:
        raise
    except (UnsupportedFileError, MemoryError) as error:
        kind = MemoryError if isinstance(error, MemoryError) else UnsupportedFileError
        raise kind(f"{path} cannot be read: {error}") from None
    except Exception as error:
        if isinstance(error, OSError) and error.filename is not None:
            raise  # The file could not be opened, which says nothing about its content.
        reason = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise DamagedFileError(f"{path} is damaged: {reason}") from None
