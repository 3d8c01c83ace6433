"""Finding out before the work whether its files can be written. Nothing on the disk changes."""

import errno
import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def _blocked(code: int, path: Path, reason: str) -> OSError:
    return OSError(code, f"{str(path)!r} cannot be written, because {reason}")


def _check_below(parent: Path, path: Path) -> None:
    """Require that `parent` is a writable folder, or can be made as one, and can hold `path`."""
    parent = parent.absolute()
    folder = next(place for place in (parent, *parent.parents) if os.path.lexists(place))
    if not folder.is_dir():
        kind = "a file" if folder.exists() else "a dangling link"
        raise _blocked(errno.ENOTDIR, path, f"{str(folder)!r} must be a folder, but is {kind}")
    try:
        for name in path.absolute().relative_to(folder).parts:
            with suppress(FileNotFoundError):
                os.lstat(folder / name)
        os.scandir(folder).close()
        tempfile.TemporaryFile(dir=folder).close()  # os.access errs on network file systems.
    except ValueError as error:
        raise ValueError(f"{str(path)!r} cannot be the name of a file: {error}") from None
    except OSError as error:
        reason = f"the folder {str(folder)!r} does not take it: {error.strerror}"
        raise _blocked(error.errno or errno.EIO, path, reason) from None


def check_folder(path: Path) -> None:
    """Raise an OSError unless files can be written to this folder, which may be made first."""
    _check_below(path, path)


def check_writable(paths: Iterable[Path]) -> None:
    """Raise an OSError unless each file can be made or replaced, with the folders that it lacks."""
    folders: set[Path] = set()
    for path in paths:
        if path.parent not in folders:
            _check_below(path.parent, path)
            folders.add(path.parent)
        if path.is_dir():
            raise _blocked(errno.EISDIR, path, "a folder is in its place")
        if path.exists() and not path.is_file():
            raise _blocked(errno.EEXIST, path, "a device, pipe or socket is in its place")
