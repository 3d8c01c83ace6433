"""Saving and loading by base name. Only rank 0 touches the disk."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any

from ...base.errors import NoResultsError
from .. import ranks
from . import old_results, sample_file
from .contents import Contents
from .errors import as_path, refuse_existing
from .obstacles import check_writable

SUFFIX = ".samples.h5"
#: The two names of the checkpoint that each iteration overwrites. NIFTy 8 used the second.
ROLLING_TAGS = ("latest", "last")


def file_for(file_name_base: Any) -> Path:
    """The file in which samples are saved under a base name; the suffix may be there already."""
    path = as_path("file_name_base", file_name_base)
    return path if path.name.endswith(SUFFIX) else Path(f"{path}{SUFFIX}")


def find(file_name_base: Any) -> Path | None:
    """The file from which loading would start, in our format or an old one, or None."""
    base = as_path("file_name_base", file_name_base)
    options = file_for(base), old_results.file_of(base, 0), old_results.file_of(base, "mean")
    return next((path for path in options if path.exists()), None)


def _name_in_use(base: Path) -> Path:
    """A run's checkpoint opens by either of its names."""
    if base.name.removesuffix(SUFFIX) in ROLLING_TAGS and base.absolute().parent.name == "pickle":
        return next(filter(find, [base, *map(base.with_name, ROLLING_TAGS)]), base)
    return base


def opened(file_name_base: Any) -> AbstractContextManager[Contents]:
    """A context in which one process reads the contents under a base name, item by item."""
    base = _name_in_use(as_path("file_name_base", file_name_base))
    path = find(base)
    if path is None:
        raise NoResultsError(
            f"no samples are saved under the base name {str(file_name_base)!r}: there is neither"
            f" {file_for(file_name_base)} nor {old_results.file_of(file_name_base, 0)}"
        )
    if path.name.endswith(SUFFIX):
        return sample_file.opened(path)
    return nullcontext(old_results.read(base))


def save(
    file_name_base: Any, contents: Contents, owners: Sequence[int], comm: Any, overwrite: bool
) -> None:
    """Write the items of all ranks to one file. Rank r has ``owners[r]`` of them."""
    with ranks.ensure_all_tasks_succeed(comm):
        path, items = file_for(file_name_base), ranks.on_master(contents.items, owners, comm)
        if ranks.is_master(comm):
            refuse_existing(find(file_name_base) or path, overwrite)
            check_writable([path])
            sample_file.write(path, contents._replace(items=items))
        deque(items, 0)


def load(file_name_base: Any, comm: Any = None) -> Contents:
    """Return the contents under a base name, on the host, with this rank's share of the items."""
    with ExitStack() as stack:
        summary = None
        items: Iterator[Any] = iter(())
        with ranks.ensure_all_tasks_succeed(comm):
            if ranks.is_master(comm):
                contents = stack.enter_context(opened(file_name_base))
                summary, items = tuple(contents._replace(items=())), iter(contents.items)
        contents = Contents(*ranks.broadcast(summary, comm))
        own = ranks.dealt_out(items, contents.n_samples, comm)
    for before, index in itertools.pairwise(range(len(own))):
        if sample_file.same_bits(own[before][0], own[index][0]):  # A mirrored pair needs one copy.
            own[index] = own[before][0], own[index][1]
    return contents._replace(items=own)


def load_state(file_name_base: Any) -> Any:
    """Return the state that was saved with some samples, or None. It involves no other rank."""
    with opened(file_name_base) as contents:
        return contents.state
