"""What a checkpoint holds besides its samples, and whether a run may go on from it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...base.log import logger
from ..storage import UnsupportedFileError
from ..storage.errors import blamed_on
from . import fingerprint
from .history import Record
from .layout import check_export_key
from .plan import MANY_PAIRS
from .position import Placement, check_fits
from .schedule import Schedule
from .step import State

VERSION = 1


@dataclass
class Checkpoint:
    """The ``state`` in a run's sample file. docs/formats.rst describes the entries."""

    iteration: int
    origin: dict[str, Any]
    call: str = ""
    exports: list[str] = field(default_factory=list)
    history: list[Record] = field(default_factory=list)
    data_marks: list[list[Any]] = field(default_factory=list)
    energy_mark: list[float] | None = None

    def as_json(self) -> dict[str, Any]:
        """The value to save."""
        return {**vars(self), "version": VERSION, "history": [*map(vars, self.history)]}

    @staticmethod
    def from_json(state: Any, path: Path) -> "Checkpoint":
        """Undo `as_json`. Errors name the file `path`."""
        with blamed_on(path):
            entries = dict(state)
            if (version := entries.pop("version")) != VERSION:
                raise UnsupportedFileError(f"its run state has version {version}, not {VERSION}")
            entries["history"] = [Record(**record) for record in entries["history"]]
            entries["exports"] = [*map(check_export_key, entries["exports"])]
            return Checkpoint(**entries)

    def note_data(self, index: int, likelihood: Any) -> None:
        """Remember the data of an iteration, if they are new."""
        marks = fingerprint.data_marks(likelihood)
        if not self.data_marks or not fingerprint.same_data(marks, self.data_marks[-1][1]):
            self.data_marks.append([index, marks])

    def _change(self, index: int, likelihood: Any, position: Any) -> str | None:
        """How `likelihood` differs from the one that iteration `index` had."""
        known = [marks for since, marks in self.data_marks if since <= index]
        if known and not fingerprint.same_data(known[-1], fingerprint.data_marks(likelihood)):
            return "its data or noise differ"
        if position is not None and self.energy_mark is not None:
            mark = fingerprint.energy_mark(likelihood, position)
            if not fingerprint.same_energy(mark, self.energy_mark):
                return f"its energy differs, {mark[0]:.10g} against {self.energy_mark[0]:.10g}"
        return None

    def _warn_of_unused_sampling(self, schedule: Schedule, name: str) -> None:
        last = self.history[-1]
        pairs, methods = schedule.sampling(self.iteration, max(last.pairs, MANY_PAIRS))
        if last.method not in methods or pairs != last.pairs:
            method = " or ".join(methods)
            logger.warning(
                f"{name} was made by {last.method} with n_samples={last.pairs}, and is returned as"
                f" it is. Raise total_iterations to get {method} with n_samples={pairs}."
            )

    def check_resumable(
        self, state: State, schedule: Schedule, total: int, placement: Placement, name: str
    ) -> None:
        """Refuse another domain, and a changed likelihood that would never be used."""
        index, left = min(self.iteration, total - 1), total - 1 - self.iteration
        likelihood, position = schedule.likelihood(index), None
        found, wanted = state.position.domain, likelihood.domain
        if left < 0:
            logger.warning(
                f"{name} is of iteration {self.iteration}, which is beyond"
                f" total_iterations={total}; its samples are returned."
            )
        elif found is wanted:
            position = placement.completed(state.position, wanted)
        elif left == 0 or schedule.transition(index + 1) is None:
            try:
                check_fits(name, found, wanted, index)
                reason = f"it lacks the keys {[key for key in wanted if key not in found]}"
            except ValueError as misfit:
                reason = str(misfit).rpartition(". ")[0]
            raise ValueError(
                f"a run can only resume on the domain of its checkpoint, but for {name} {reason}."
                " Convert it with transitions=, or start afresh with resume=False"
            )
        if (change := self._change(index, likelihood, position)) is None:
            if left == 0 and self.history:
                self._warn_of_unused_sampling(schedule, name)
            return
        message = f"likelihood_energy is not the one with which {name} was made: {change}"
        if left <= 0:
            raise ValueError(
                f"{message}, and no iteration is left that could use it."
                " Raise total_iterations, or start afresh with resume=False"
            )
        logger.warning(f"{message}. The run goes on with the new one.")
