"""One iteration: draw samples, and move their mean."""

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


def _from_all_ranks(value: Any, comm: Any) -> list[Any]:
    return list(ranks.in_order([value], [1] * mpi.get_MPI_params_from_comm(comm)[0], comm))


def _start_energy(settings: Settings, position: MultiField) -> Any:
    hamiltonian = StandardHamiltonian(settings.likelihood, settings.sampling_controller)
    if not settings.n_samples:
        return EnergyAdapter(position, hamiltonian, settings.constants, True, True)
    return SampledKLEnergy(
        position,
        hamiltonian,
        settings.n_samples,
        settings.sampling_minimizer,
        constants=settings.constants,
        point_estimates=settings.point_estimates,
        comm=settings.comm,
    )


def _state_of(energy: Any, settings: Settings, start: MultiField) -> State:
    if settings.n_samples:
        return State(energy.samples.mean, energy.samples)
    return State.at_point(MultiField.union([start, energy.position]), settings.comm)


def _require_finite(index: int, settings: Settings, energy: Any, state: State) -> None:
    fine = math.isfinite(energy.value) and math.isfinite(energy.gradient_norm)
    if fine and settings.constants:  # The prior's energy vouches for all other keys.
        own = all(map(is_finite, state.samples.local_iterator()))
        fine = all(mpi.gather_integers(own, settings.comm))
    if not fine:
        own_finding = first_non_finite(settings.likelihood, state.samples.local_iterator())
        findings = filter(None, _from_all_ranks(own_finding, settings.comm))
        raise not_finite_error(index, next(findings, None))


def _minimised(
    index: int, settings: Settings, position: MultiField, announce: Callable[[str], None]
) -> tuple[float, Any]:
    """Return the energy's first value, and the energy at the end."""
    drawn: SampleListBase = SampleList([position])
    try:
        announce("sampling" if settings.n_samples else "minimising")
        # This uploads random numbers and constants. The minimisation meets all operators again.
        with own_copies():
            # The minimiser gets the only reference, so the start's linearisations can go early.
            energies = [_start_energy(settings, position)]
        first = energies[0].value
        drawn = energies[0].samples if settings.n_samples else drawn
        announce("minimising")
        with outcomes.phase("minimisation"):
            end = settings.minimizer(energies.pop())[0]
            note_coarse_energy(end)
        return first, end
    except ValueError as error:
        if (finding := _finding_after_failure(settings, drawn)) is None:
            raise
        raise not_finite_error(index, finding) from error


def _finding_after_failure(settings: Settings, drawn: SampleListBase) -> str | None:
    try:
        return first_non_finite(settings.likelihood, drawn.local_iterator())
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
        first, energy = _minimised(index, settings, position, announce)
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
    state = _state_of(energy, settings, position)
    _require_finite(index, settings, energy, state)
    reports = _from_all_ranks((ended.counts, dict(evaluations)), settings.comm)
    counts = reports[0][0].copy()
    for theirs, _ in reports[1:]:  # All ranks run the same minimisation, but their own sampling.
        counts.update({key: n for key, n in theirs.items() if key[0] != "minimisation"})
    unsampled = {*settings.constants, *settings.point_estimates}
    sampled = position.extract_by_keys(set(position) - unsampled if settings.n_samples else ())
    sampled_unknowns = Packing.of(sampled).size
    return state, Record(
        index,
        settings.method,
        settings.n_samples,
        sampled_unknowns,
        first,
        float(energy.value),
        terms=[position.size, energy.position.size, sampled_unknowns],
        outcomes=[[*key, n] for key, n in sorted(counts.items())],
        evaluations=[own for _, own in reports],
    )
