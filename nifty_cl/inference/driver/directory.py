"""A run's output directory: opening it, resuming from it, and committing iterations to it."""

import itertools
import os
import secrets
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ...base import mpi
from ...base.checks import describe
from ...base.log import logger
from .. import ranks, storage
from ..samples import ResidualSampleList, load_with_state
from ..storage import ROLLING_TAGS
from ..storage.obstacles import check_writable
from . import fingerprint, reports
from .checkpoint import Checkpoint
from .history import Record
from .layout import Layout, Takeover, index_of
from .lock import locked
from .position import check_position
from .step import State

_PLOT_FOLDERS = ("energy_history", "minisanity_history")


def check_directory(value: Any) -> Path:
    """Return `output_directory` as an absolute path, which a callback's chdir cannot move."""
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise TypeError(f"output_directory must be a path or None, got {describe(value)}")
    if (path := Path(value).absolute()).exists() and not path.is_dir():
        raise ValueError(f"output_directory must be a directory, got the file {str(value)!r}")
    return path


def check_strategy(value: Any) -> str:
    """Return `save_strategy`."""
    if value not in ("all", *ROLLING_TAGS):
        raise ValueError(f'save_strategy must be "latest" or "all", got {describe(value)}')
    return value


class RunDirectory:
    """All ranks of `comm` call every method, and rank 0 alone touches the disk.

    `plots` says whether to draw the energy, and the reduced χ².
    """

    #: The state to save with the next samples. `start_afresh` or `resume` sets it.
    checkpoint: Checkpoint
    #: After `resume`: the file that it read, and whether a kill came before its reports were done.
    loaded_file: Path
    lacks_reports: bool

    def __init__(
        self,
        root: Path,
        strategy: str,
        exports: dict[str, Any],
        plots: tuple[bool, bool],
        comm: Any,
    ) -> None:
        self._layout, self._strategy, self._exports = Layout(root), strategy, exports
        self._rolling_tag = strategy
        self._plots, self._comm = plots, comm
        self._plot_folders = [*itertools.compress(_PLOT_FOLDERS, plots)]
        self._call = secrets.token_hex(8)
        self._resumed = False
        self._marked_likelihood: Any = None

    def _on_master(self, work: Callable[..., Any], *args: Any) -> Any:
        with ranks.ensure_all_tasks_succeed(self._comm):
            result = work(*args) if ranks.is_master(self._comm) else None
        return mpi.broadcast(result, self._comm)

    def open(self, until: ExitStack, also_writes: Sequence[str] = ()) -> None:
        """Make the directory, lock it for as long as `until` is open, and clear up after a kill.

        A path that the run could not write is refused here, or when the run starts or resumes.
        """

        def work() -> None:
            check_writable([self._layout.root / ".lock"])
            self._layout.root.mkdir(parents=True, exist_ok=True)
            until.enter_context(locked(self._layout.root))
            self._layout.check_free(self._exports, self._plot_folders, also_writes)
            self._layout.remove_unfinished(self._exports)
            self._layout.recover()

        self._on_master(work)

    def start_afresh(self, index: int, origin: dict[str, Any]) -> None:
        """Begin at iteration `index`. The history before it stays, for runs in several calls."""
        self.checkpoint = Checkpoint(index - 1, origin)
        tag = self._on_master(self._layout.current_tag)
        state = self._on_master(self._layout.readable_state, tag)
        if index:
            self._keep_name(tag)
        try:
            earlier = Checkpoint.from_json(state, self._layout.root)
        except (storage.DamagedFileError, storage.UnsupportedFileError):
            earlier = self.checkpoint  # There is no earlier run of this library, and no history.
        self.checkpoint.exports = earlier.exports
        self.checkpoint.history = [record for record in earlier.history if record.index < index]
        self.checkpoint.data_marks = [entry for entry in earlier.data_marks if entry[0] < index]
        self._on_master(self._layout.check_takeover, self._takeover(index))

    def _keep_name(self, tag: str | None) -> None:
        """Go on under the folder's own name, "last" or "latest", by which others read it."""
        if tag in ROLLING_TAGS:
            self._rolling_tag = tag

    def _find(self) -> tuple[str, Path, int | None] | None:
        layout = self._layout
        if (tag := layout.current_tag()) is not None:
            return tag, storage.find(layout.base(tag)) or layout.base(tag), layout.last_finished()
        if layout.counter.exists():
            raise storage.DamagedFileError(
                f"the run cannot resume: {layout.counter} exists, but {layout.base('')} holds no"
                " checkpoint. Restore it, or start afresh with resume=False"
            )
        return None

    def resume(self, origin: dict[str, Any], device_id: Any) -> State | None:
        """Load the last checkpoint, if there is one. `origin` serves for one without seeds."""
        if (found := self._on_master(self._find)) is None:
            return None
        self._loaded_tag, self.loaded_file, finished = found
        self._keep_name(self._loaded_tag)
        samples, saved = load_with_state(self._layout.base(found[0]), self._comm, device_id)
        if saved is not None:
            self.checkpoint = Checkpoint.from_json(saved, self.loaded_file)
        else:
            finished = finished if (named := index_of(found[0])) is None else named
            if finished is None:
                raise storage.DamagedFileError(
                    f"the run cannot resume: neither {self.loaded_file} nor {self._layout.counter}"
                    " gives the iteration. Pass the samples' mean as initial_position instead"
                )
            logger.warning(
                f"{self.loaded_file} holds no state of optimize_kl, so the run goes on with the"
                " current seed, without its history, and without a check of the likelihood."
            )
            self.checkpoint = Checkpoint(finished, origin)
        self._resumed, self.lacks_reports = True, finished != self.checkpoint.iteration
        self._on_master(self._layout.check_takeover, self._takeover(self.checkpoint.iteration + 1))
        if isinstance(samples, ResidualSampleList):
            position = samples.mean
        else:
            position = samples.average() if samples.n_samples > 1 else next(samples.iterator())
        return State(check_position(str(self.loaded_file), position), samples)

    def _with_samples(self, state: State, work: Callable[[], None]) -> None:
        """Run `work` on the ranks that share their samples with the run's rank 0."""
        with ranks.ensure_all_tasks_succeed(self._comm):
            if mpi.broadcast(ranks.is_master(self._comm), state.samples.comm):
                work()

    def _takeover(self, index: int) -> Takeover:
        tag = f"iteration_{index}" if self._strategy == "all" else self._rolling_tag
        every_export = sorted({*self.checkpoint.exports, *self._exports})
        folders = [*self._exports, *self._plot_folders]
        return Takeover(self._call, tag, index, self._resumed, every_export, folders)

    def commit(self, state: State, record: Record, likelihood: Any, fit: Any) -> None:
        """Save an iteration, and then all that is derived from it."""
        checkpoint, is_first = self.checkpoint, self.checkpoint.call != self._call
        takeover = self._takeover(record.index)
        if likelihood is not self._marked_likelihood:
            checkpoint.note_data(record.index, likelihood)
            self._marked_likelihood = likelihood
        checkpoint.iteration, checkpoint.call = record.index, self._call
        checkpoint.exports = takeover.exports if record.index else sorted(self._exports)
        checkpoint.energy_mark = fingerprint.energy_mark(likelihood, state.position)
        if is_first:
            self._on_master(self._layout.begin, takeover)
        base = self._layout.base(takeover.tag)
        self._with_samples(
            state, lambda: state.samples.save(base, True, state=checkpoint.as_json())
        )
        if is_first:
            self._on_master(self._layout.finish, takeover)
        self._report(takeover.tag, state, fit)

    def make_up_reports(self, state: State, fit: Any) -> None:
        """Write what a kill right after the loaded checkpoint has left out."""
        self._report(self._loaded_tag, state, fit)

    def _report(self, tag: str, state: State, fit: Any) -> None:
        root, history = self._layout.root, self.checkpoint.history

        def write_rest() -> None:
            reports.write_tables(root, history[-1], fit)
            reports.write_plots(root, tag, history, *self._plots)
            if tag in ROLLING_TAGS and "last" in (tag, self._strategy):
                self._layout.add_second_names(tag, self._exports)
            storage.write_atomically(self._layout.counter, str(history[-1].index).encode())

        self._with_samples(
            state, lambda: reports.write_exports(root, tag, self._exports, state.samples)
        )
        self._on_master(write_rest)
