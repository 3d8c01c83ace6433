"""The loop over iterations, with all that happens before and between them."""

import datetime
import functools
import time
from dataclasses import dataclass, field
from typing import Any

from ...algebra.host_calls import own_copies, warn_again
from ...base import mpi
from ...base.log import logger
from ...fields.multi_field import MultiField
from ...objectives.stopwatch import Stopwatch, timing
from ...objectives.user_code import guarded
from ...solvers.sharing import taking_turns
from .. import ranks
from ..diagnostics import fit_statistics
from ..diagnostics.correlation import Correlation, worst_correlations
from ..samples import ResidualSampleList, SampleList
from . import adjoints, drift, progress, seeds, verdict
from .callbacks import Callbacks
from .directory import RunDirectory
from .history import Record
from .nonlinearity import Excess, worst_excess
from .plan import Plan
from .position import Placement, check_fits, check_position
from .reports import is_exportable
from .schedule import Schedule, Settings
from .step import State, iterate


def _fit_of(likelihood: Any, samples: Any) -> dict[str, Any] | None:
    if not hasattr(likelihood, "normalized_residual"):
        return None
    with own_copies(), seeds.aside():
        return guarded(fit_statistics, likelihood, samples)


def _chi_squares(fit: dict[str, Any]) -> dict[str, dict[str, list[Any]]]:
    return {
        section: {
            key: [None if value is None else float(value) for value in (e["mean"], e["std"])]
            for key, e in entries.items()
        }
        for section, entries in fit["redchisq"].items()
    }


def _overall_chi_square(fit: dict[str, Any] | None) -> float | None:
    misfits = verdict.data_misfits(fit).values()
    total = sum(count for _, count, _ in misfits)
    return sum(chi_square * count for chi_square, count, _ in misfits) / total if total else None


@dataclass
class Run:
    """One call of `optimize_kl`. `state` is where iteration `first` starts."""

    schedule: Schedule
    plan: Plan
    placement: Placement
    callbacks: Callbacks
    comm: Any
    sanity_checks: bool
    first: int
    state: State
    origin: dict[str, Any]
    directory: RunDirectory | None = None
    history: list[Record] = field(default_factory=list)
    _start_name: str = "initial_position"
    #: The likelihood of `state`, and its `fit_statistics` if they were taken.
    _likelihood: Any = None
    _fit: dict[str, Any] | None = None
    _probed: Any = None
    _has_stored_origin = False

    def __post_init__(self) -> None:
        #: The index at which the run ends at the latest.
        self.total = self.plan.limit

    def _settings(self, index: int) -> Settings:
        return self.schedule.at(index, self.plan.pairs(index, self.history))

    def use(self, directory: RunDirectory, resume: bool) -> None:
        """Save to an open directory, and with `resume` go on from its checkpoint."""
        self.directory = directory
        with own_copies(), seeds.aside():
            state = directory.resume(self.origin, self.placement.common_device) if resume else None
            if state is None:
                directory.start_afresh(self.first, self.origin)
            else:
                self._take_up(directory, state)
        self.history = directory.checkpoint.history

    def _take_up(self, directory: RunDirectory, state: State) -> None:
        checkpoint, name = directory.checkpoint, f"the checkpoint {directory.loaded_file}"
        is_beyond = self.plan.is_open and checkpoint.iteration >= self.total
        if is_beyond or self.plan.has_settled(checkpoint.history):
            self.total = checkpoint.iteration + 1
        checkpoint.check_resumable(state, self.schedule, self.total, self.placement, name)
        # A checkpoint without seeds has been given the current ones.
        self._has_stored_origin = checkpoint.origin is not self.origin
        self.first, self.origin, self._start_name = (
            checkpoint.iteration + 1,
            checkpoint.origin,
            name,
        )
        if self.first <= self.total:
            self._likelihood = self.schedule.likelihood(checkpoint.iteration)
            if self._likelihood.domain is not state.position.domain:
                self._likelihood = None
        self.state = state
        if directory.lacks_reports and checkpoint.history:
            directory.make_up_reports(state, _fit_of(self._likelihood, state.samples))
        if self.first == self.total:
            position = self.placement.completed(state.position, state.position.domain)
            if isinstance(state.samples, ResidualSampleList):
                self.state = State(position, state.samples.at(position))
            elif state.samples.n_samples == 1:
                self.state = State.at_point(position, self.comm)
        if ranks.is_master(self.comm):
            logger.info(f"Resuming after iteration {checkpoint.iteration}, from {name}.")

    def check_all_iterations(self, exports: dict[str, Any]) -> None:
        """Refuse now what a later iteration would refuse, as far as that shows without numbers."""
        domain, name, unused = self.state.position.domain, self._start_name, set(exports)
        with seeds.aside():
            for index in range(self.first, self.total):
                wanted = self.schedule.at(index, 1).likelihood.domain
                self.schedule.is_fresh(index)
                self.placement.check_covers(wanted)
                if self.schedule.transition(index) is None:
                    check_fits(name, domain, wanted, index)
                domain, name = wanted, f"the result of iteration {index}"
                unused -= {key for key in unused if is_exportable(exports[key], domain)}
        if unused and self.first < self.total and ranks.is_master(self.comm):
            logger.warning(
                f"export_operator_outputs {sorted(unused)} will not be written: no iteration's"
                " likelihood has all the keys that they need, on the same domains."
            )

    def take_seeds(self) -> None:
        """Use up the run's seeds. A run in another thread may have taken the first choice."""
        count = max(self.total, self.plan.limit)  # The same, wherever an open run ends.
        if self._has_stored_origin:
            seeds.reserve(self.origin, count)
            return
        self.origin = seeds.claim(count)
        if self.directory is not None:
            self.directory.checkpoint.origin = self.origin

    def _start_of(self, index: int, settings: Settings) -> tuple[MultiField, frozenset[str]]:
        """An iteration's start, and the keys that no earlier iteration has fitted."""
        position, name = self.state.position, self._start_name
        if (transition := self.schedule.transition(index)) is not None:
            name = f"the result of transitions({index})"
            position = check_position(name, transition(self.state.samples))
        check_fits(name, position.domain, settings.likelihood.domain, index)
        new_keys = frozenset(settings.likelihood.domain) - frozenset(position if index else ())
        position = self.placement.completed(position, settings.likelihood.domain, settings.varying)
        if index == self.first or transition is not None:
            with own_copies():
                mpi.require_agreement(f"the start of iteration {index}", position, self.comm)
        if self.sanity_checks and settings.likelihood is not self._probed:
            adjoints.probe(settings.likelihood, position, index)
            self._probed = settings.likelihood
        self._start_name = f"the result of iteration {index}"
        return position, new_keys

    def _iteration(self, index: int, display: progress.Progress) -> None:
        started = time.monotonic()
        with ranks.ensure_all_tasks_succeed(self.comm):
            settings = self._settings(index)
            position, new_keys = self._start_of(index, settings)
        self.state = State.at_point(position, None)  # This frees the old samples.
        with taking_turns(settings.solvers):
            announce = functools.partial(display.phase, index)
            is_last = self.plan.may_be_last(index, self.history)
            self.state, record = iterate(index, settings, position, announce, is_last, new_keys)
        samples, self._likelihood, self._fit = self.state.samples, settings.likelihood, None
        record.accelerated = settings.accelerated
        if isinstance(samples, ResidualSampleList):
            record.hyperparameters = drift.hyperparameters(samples, settings.constants)
        record.seconds, record.finished_at = (
            time.monotonic() - started,
            str(datetime.datetime.now()),
        )
        self.history.append(record)
        if self.directory is not None:
            display.phase(index, "saving")
            self._fit = _fit_of(self._likelihood, samples)
            record.chi_square = _chi_squares(self._fit) if self._fit else {}
            with own_copies(), seeds.aside():
                guarded(self.directory.commit, self.state, record, self._likelihood, self._fit)
        if display.is_shown:
            fit = self._fit or _fit_of(self._likelihood, SampleList([samples.local_item(0)]))
            display.finished(record, _overall_chi_square(fit))

    def _excess(self) -> Excess | None:
        if self._likelihood is None or not isinstance(self.state.samples, ResidualSampleList):
            return None
        with own_copies(), seeds.aside():
            return guarded(worst_excess, self._likelihood, self.state.samples)

    def _correlations(self) -> dict[str, Correlation]:
        if not hasattr(self._likelihood, "normalized_residual"):
            return {}
        with own_copies(), seeds.aside():
            return guarded(worst_correlations, self._likelihood, self.state.samples)

    def go(self) -> None:
        """Run the iterations, and attach the verdict to the samples."""
        streams = seeds.Seeds(self.origin, self.schedule.is_fresh)
        is_master = ranks.is_master(self.comm)
        warn_again()
        with (
            progress.showing(self.first, self.total, self.plan.is_open, is_master) as display,
            timing(stopwatch := Stopwatch()),
        ):
            for index in range(self.first, self.total):
                with streams.stream(index):
                    self._iteration(index, display)
                    with ranks.ensure_all_tasks_succeed(self.comm):
                        if self.callbacks.want_to_stop(self.state.samples, index, self.comm):
                            break
                if self.plan.has_settled(self.history):
                    break
        hint = stopwatch.hint()
        if self.history:
            fit = self._fit or _fit_of(self._likelihood, self.state.samples)
            findings = fit, self._excess(), self._correlations()
            self.state.samples.verdict = verdict.judge(self.history, *findings)
            if is_master:
                logger.info(str(self.state.samples.verdict))
        if hint is not None and is_master:
            logger.info(hint)

    def dry_run(self) -> None:
        """Pass through all iterations with their transitions, but neither sample nor minimise."""
        streams = seeds.Seeds(self.origin, self.schedule.is_fresh)
        for index in range(self.first, self.total):
            with streams.stream(index):
                settings = self._settings(index)
                self.state = State.at_point(self._start_of(index, settings)[0], settings.comm)
        if ranks.is_master(self.comm):
            logger.info(f"Dry run: iterations {self.first} to {self.total - 1} fit together.")
