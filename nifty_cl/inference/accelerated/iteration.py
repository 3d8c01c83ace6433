"""One iteration: a start for new fields, a frame, samples in it, and the move of their mean."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from ...algebra.operator import Operator
from ...base import mpi, random
from ...energies.likelihood import is_likelihood_energy
from ...fields.multi_field import MultiField
from ...objectives.sampled import SampledObjective
from ...solvers import outcomes
from ...solvers.adapter import ObjectiveEnergy
from ...solvers.controllers import IterationController
from ...solvers.minimizer import Minimizer
from .. import ranks
from ..kl.sampled_energy import residuals_of
from ..samples.residual_list import ResidualSampleList
from .coordinates import FrameEnergy
from .descent import AnchoredNewton
from .frame import Frame, System, on_keys
from .sampling import Bending, Sampler
from .solving import ErrorController, tolerance_for
from .structure import Structure, structure_of

_START_STEPS, _NEWTON_STEPS = 15, 8
# The start ends with a gain of this much for each unknown. Samples shift the mean by more.
_START_TOLERANCE = 1e-3
BENDINGS = {"mgvi": None, "auto": Bending(0.02, 5), "geovi": Bending(1e-4, 10)}


class Task(NamedTuple):
    """What an iteration is to do. Solvers that are None are the library's."""

    likelihood: Operator
    pairs: int
    sampled: frozenset[str]
    moved: frozenset[str]
    bending: Bending | None
    sampling_controller: IterationController | None
    minimizer: Minimizer | None
    comm: Any


def _usable_structure(task: Task, position: MultiField) -> Structure:
    def is_usable(key: str, others: Collection[str]) -> bool:
        is_real = all(position[own].dtype.kind == "f" for own in (key, *others))
        return is_real and key in task.sampled & task.moved

    return tuple(
        own for own in structure_of(task.likelihood) if is_usable(own.key, own.amplitude.domain)
    )


class Iteration:
    """Construction draws the samples. `minimise` then moves them."""

    def __init__(self, task: Task, position: MultiField, new_keys: Collection[str]) -> None:
        self._task, self._structure = task, _usable_structure(task, position)
        *seeds, shared = random.spawn_sseq(task.pairs + 1)
        with ranks.ensure_all_tasks_succeed(task.comm):
            if keys := [own.key for own in self._structure if own.key in new_keys]:
                position = self._started(position, keys, shared)
            self._frame = frame = self._frame_at(position, shared)
            sampling = System(frame, task.sampled)
            self._system = sampling if task.moved == task.sampled else System(frame, task.moved)
            self._tolerance = tolerance_for(sampling.packing.size)
            controller = task.sampling_controller or ErrorController(self._tolerance)
            bending = task.bending if is_likelihood_energy(task.likelihood) else None
            drawn = Sampler(sampling, sampling.preconditioner, controller).draw(
                seeds, bending, task.comm
            )
        self.is_bent = any(mpi.gather_integers(drawn.is_bent, task.comm))
        self._samples = ResidualSampleList(position, drawn.residuals, drawn.negative, task.comm)
        self._preconditioner = self._system.preconditioner
        self.energy = self._energy_at(self._system.mean, task.minimizer is not None)

    def _frame_at(self, position: MultiField, seed: np.random.SeedSequence) -> Frame:
        task = self._task
        return Frame(task.likelihood, self._structure, position, task.sampled | task.moved, seed)

    def _started(
        self, position: MultiField, keys: list[str], seed: np.random.SeedSequence
    ) -> MultiField:
        """Fit the excitations alone. From near zero, a joint step throws the spectrum far off."""
        task = self._task
        function = FrameEnergy(task.likelihood, self._structure, False)
        tolerance = _START_TOLERANCE * sum(position[key].size for key in keys)
        with outcomes.collect():
            for _ in range(_START_STEPS):
                system = System(frame := self._frame_at(position, seed), task.moved)
                start = ObjectiveEnergy(frame.objective(function, task.moved), system.mean, True)
                end = AnchoredNewton(system.metric, system.preconditioner_for(keys), tolerance, 1, 0.0)(
                    start
                )[0]
                position = MultiField.union([position, end.position])
                if not start.value - end.value > tolerance:
                    break
        return position

    def _energy_at(self, y: MultiField, want_metric: bool) -> ObjectiveEnergy:
        frame = self._frame
        function = FrameEnergy(frame.likelihood, frame.structure, want_metric)
        fixed = on_keys(frame.mean, self._task.moved)[1]
        objective = SampledObjective(function, fixed, residuals_of(self._samples), frame.constants)
        energy = ObjectiveEnergy(objective, y, True)
        energy._preconditioner = self._preconditioner
        return energy

    def minimise(self) -> None:
        """Replace `energy` by that at the minimum."""
        if self._task.minimizer is not None:
            self.energy = self._task.minimizer(self.energy)[0]
            return
        newton = AnchoredNewton(
            self._system.metric, self._preconditioner, self._tolerance, _NEWTON_STEPS
        )
        self.energy = newton(self.energy)[0]
        if newton.is_misled:
            careful = AnchoredNewton(None, self._preconditioner, self._tolerance, _NEWTON_STEPS)
            self.energy = careful(self._energy_at(self.energy.position, True))[0]

    def first_samples(self) -> ResidualSampleList:
        """The samples in the latent space, as they were drawn."""
        return self._latent(self._samples)

    @property
    def samples(self) -> ResidualSampleList:
        """The samples in the latent space, around the present mean."""
        return self._latent(self._samples.at(self.energy.position))

    def _latent(self, samples: ResidualSampleList) -> ResidualSampleList:
        frame = self._frame
        if not frame.structure:
            return samples
        mean = frame.latent(samples.mean)
        keys = self._task.sampled
        residuals = [
            frame.latent(y).extract_by_keys(keys) - mean.extract_by_keys(keys)
            for y in samples.local_iterator()
        ]
        return ResidualSampleList(mean, residuals, [False] * len(residuals), samples.comm)
