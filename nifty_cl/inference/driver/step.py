"""One iteration: draw samples, and move their mean."""

import functools
import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

from ...algebra.host_calls import own_copies
from ...base import mpi
from ...base.origin import is_built_in
from ...energies.hamiltonian import StandardHamiltonian
from ...fields.multi_field import MultiField
from ...fields.packing import Packing
from ...objectives.model import repeatable_bits
from ...objectives.replacing.guards import undisturbed
from ...objectives.tally import tally
from ...solvers import outcomes
from ...solvers.adapter import EnergyAdapter
from ...solvers.posterior import MeanNewtonCG, note_coarse_energy, note_missed_gain
from .. import ranks
from ..accelerated.iteration import BENDINGS, Iteration, Task
from ..kl.factory import SampledKLEnergy
from ..samples import SampleList, SampleListBase
from .compiling import compiling_what_repays
from .diagnosis import first_non_finite, is_finite, not_finite_error
from .history import Record
from .schedule import Settings


class State(NamedTuple):
    """What one iteration hands to the next."""

    position: MultiField
    samples: SampleListBase

    @staticmethod
    def at_point(position: MultiField, comm: Any) -> "State":
        """The state whose one sample, on rank 0, is `position`."""
        own = [position] if ranks.is_master(comm) else []
        return State(position, SampleList(own, comm, position.domain))


class _PlainIteration:
    """The iteration of ``nifty.cl``, with the members of an accelerated one."""

    def __init__(self, settings: Settings, position: MultiField) -> None:
        self._settings = settings
        self.is_bent = settings.sampling_minimizer is not None
        hamiltonian = StandardHamiltonian(settings.likelihood, settings.sampling_controller)
        self.energy: Any
        if not settings.n_samples:
            self.energy = EnergyAdapter(position, hamiltonian, settings.constants, True, True)
            return
        self.energy = SampledKLEnergy(
            position,
            hamiltonian,
            settings.n_samples,
            settings.sampling_minimizer,
            constants=settings.constants,
            point_estimates=settings.point_estimates,
            comm=settings.comm,
        )
        self._drawn = self.energy.samples

    def first_samples(self) -> SampleListBase:
        return self._drawn

    def minimise(self) -> None:
        # The minimiser gets the only reference, so the start's linearisations can go early.
        self.energy = self._settings.minimizer(vars(self).pop("energy"))[0]

    @property
    def samples(self) -> Any:
        return self.energy.samples


def _accelerated(settings: Settings, position: MultiField, new_keys: frozenset[str]) -> Iteration:
    keys, given = frozenset(position.domain), settings.given
    bending = BENDINGS[settings.bending]
    if bending is not None and "nonlinear_sampling_minimizer" in given:
        controller = getattr(settings.sampling_minimizer, "controller", None)
        if (limit := getattr(controller, "_iteration_limit", None)) is not None:
            bending = bending._replace(steps=limit)
    task = Task(
        settings.likelihood,
        settings.n_samples,
        keys - {*settings.point_estimates},
        keys - {*settings.constants},
        bending,
        settings.sampling_controller if "sampling_iteration_controller" in given else None,
        settings.minimizer if "kl_minimizer" in given else None,
        settings.comm,
    )
    return Iteration(task, position, new_keys)


def _require_finite(index: int, settings: Settings, energy: Any, state: State) -> None:
    fine = math.isfinite(energy.value) and math.isfinite(energy.gradient_norm)
    if fine and settings.constants:  # The prior's energy vouches for all other keys.
        own = all(map(is_finite, state.samples.local_iterator()))
        fine = all(mpi.gather_integers(own, settings.comm))
    if not fine:
        own_finding = first_non_finite(settings.likelihood, state.samples.local_iterator())
        findings = filter(None, ranks.from_all(own_finding, settings.comm))
        raise not_finite_error(index, next(findings, None))


def _minimised(
    index: int,
    settings: Settings,
    position: MultiField,
    new_keys: frozenset[str],
    announce: Callable[[str], None],
) -> tuple[float, Iteration | _PlainIteration]:
    """Return the energy's first value, and the iteration at its end."""
    drawn: Callable[[], SampleListBase] = functools.partial(SampleList, [position])
    try:
        announce("sampling" if settings.n_samples else "minimising")
        # This uploads random numbers and constants. The minimisation meets all operators again.
        with own_copies():
            iteration = (
                _accelerated(settings, position, new_keys)
                if settings.accelerated
                else _PlainIteration(settings, position)
            )
        first = iteration.energy.value
        drawn = iteration.first_samples if settings.n_samples else drawn
        announce("minimising")
        with outcomes.phase("minimisation"):
            iteration.minimise()
            note_coarse_energy(iteration.energy)
        return first, iteration
    except ValueError as error:
        if (finding := _finding_after_failure(settings, drawn)) is None:
            raise
        raise not_finite_error(index, finding) from error


def _finding_after_failure(settings: Settings, drawn: Callable[[], SampleListBase]) -> str | None:
    try:
        return first_non_finite(settings.likelihood, drawn().local_iterator())
    except ValueError:  # The model itself raises, which the first error says better.
        return None


def iterate(
    index: int,
    settings: Settings,
    position: MultiField,
    announce: Callable[[str], None],
    is_last: bool,
    new_keys: frozenset[str],
) -> tuple[State, Record]:
    """Run one iteration from `position`. `announce` is told the name of each phase."""
    with (
        outcomes.collect() as ended,
        tally() as evaluations,
        compiling_what_repays(index, settings),
        repeatable_bits(),
        undisturbed() if all(is_built_in(type(s)) for s in settings.solvers) else nullcontext(),
    ):
        first, iteration = _minimised(index, settings, position, new_keys, announce)
        energy = iteration.energy
        claims_minimum = ended.count("converged", "minimisation") + ended.count(
            "stalled", "minimisation"
        )
        is_limited = ended.count("iteration_limit", "minimisation")
        if (
            is_last
            and claims_minimum
            and not is_limited
            and type(settings.minimizer) is not MeanNewtonCG
        ):
            with outcomes.phase("minimisation"), tally():
                note_missed_gain(energy)
        if settings.n_samples:
            state = State((samples := iteration.samples).mean, samples)
        else:
            state = State.at_point(MultiField.union([position, energy.position]), settings.comm)
    _require_finite(index, settings, energy, state)
    reports = ranks.from_all((ended.counts, dict(evaluations)), settings.comm)
    counts = reports[0][0].copy()
    for theirs, _ in reports[1:]:  # All ranks run the same minimisation, but their own sampling.
        counts.update({key: n for key, n in theirs.items() if key[0] != "minimisation"})
    unsampled = {*settings.constants, *settings.point_estimates}
    sampled = position.extract_by_keys(set(position) - unsampled if settings.n_samples else ())
    sampled_unknowns = Packing.of(sampled).size
    return state, Record(
        index,
        "geoVI" if iteration.is_bent and settings.n_samples else settings.method,
        settings.n_samples,
        sampled_unknowns,
        first,
        float(energy.value),
        terms=[position.size, energy.position.size, sampled_unknowns],
        outcomes=[[*key, n] for key, n in sorted(counts.items())],
        evaluations=[own for _, own in reports],
    )
