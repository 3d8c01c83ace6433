"""One iteration: a start for new fields, a frame, samples in it, and the move of their mean."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from ...algebra.linear_operator import LinearOperator
from ...algebra.operator import Operator
from ...base import mpi, random
from ...energies.likelihood import is_likelihood_energy
from ...fields.multi_field import MultiField
from ...fields.packing import as_whole
from ...objectives.user_code import guarded
from ...solvers import outcomes
from ...solvers.adapter import ObjectiveEnergy
from ...solvers.controllers import IterationController
from ...solvers.energy import Energy
from ...solvers.minimizer import Minimizer
from ...solvers.vectors import real_dot
from .. import ranks
from ..diagnostics.correlation import has_correlated_residuals
from ..kl.sampled_energy import residuals_of
from ..samples.residual_list import ResidualSampleList
from .bending import Bending
from .descent import AnchoredNewton, Tilted
from .frame import Frame
from .functions import FrameEnergy
from .sampling import Sampler
from .solving import ROUGH, ErrorController, tolerance_for
from .start import noise_keys, started
from .structure import Structure, structure_of
from .systems import AmplitudeSystem, System

_ANCHORED_STEPS, _CAREFUL_STEPS = 12, 25
# Where bending leaves much, as with point sources, it only pushes the misfit into other keys.
BENDINGS = {"mgvi": None, "auto": Bending(0.05, 5, 0.15), "geovi": Bending(1e-4, 10)}
# In standard deviations of the amplitudes' keys.
_MOST_PULL = 3
_FIRST_PAIRS = 3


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


def usable_structure(
    likelihood: Operator, position: MultiField, keys: Collection[str]
) -> Structure:
    """The real excitations among `keys`."""

    def is_usable(key: str, others: Collection[str]) -> bool:
        return key in keys and all(position[own].dtype.kind == "f" for own in (key, *others))

    found = structure_of(likelihood, position)
    return tuple(own for own in found if is_usable(own.key, own.amplitude.domain))


def _noise_that_must_wait(
    task: Task, position: MultiField, new_keys: Collection[str], seed: np.random.SeedSequence
) -> set[str]:
    """The new noise levels, if the residuals still hold signal that they would swallow."""
    fresh = task.moved.intersection(new_keys)
    if not fresh or not hasattr(task.likelihood, "normalized_residual"):
        return set()
    keys = noise_keys(task.likelihood, position, fresh, seed)
    can_wait = keys and keys != task.moved
    with random.PrivateContext(seed):
        is_needed = can_wait and guarded(has_correlated_residuals, task.likelihood, position)
    return keys if is_needed else set()


def _with_adapted_priors(task: Task, position: MultiField, held: set[str]) -> MultiField:
    """The mean after an iteration without the keys `held`, in which spectra rise to the signal."""
    task = task._replace(
        pairs=_FIRST_PAIRS, moved=task.moved - held, sampling_controller=None, minimizer=None
    )
    with outcomes.collect():
        iteration = Iteration(task, position, ())
        iteration.minimise()
    return iteration.samples.mean


class Iteration:
    """Construction draws the samples. `minimise` then moves them."""

    def __init__(self, task: Task, position: MultiField, new_keys: Collection[str]) -> None:
        self._task = task
        structure = usable_structure(task.likelihood, position, task.sampled & task.moved)
        *seeds, shared = random.spawn_sseq(task.pairs + 1)

        def frame_at(mean: MultiField) -> Frame:
            return Frame(task.likelihood, structure, mean, task.sampled | task.moved, shared)

        with ranks.ensure_all_tasks_succeed(task.comm):
            position = started(task.likelihood, frame_at, position, task.moved, new_keys, shared)
            waiting = _noise_that_must_wait(task, position, new_keys, shared)
        if waiting:
            position = _with_adapted_priors(task, position, waiting)
        with ranks.ensure_all_tasks_succeed(task.comm):
            self._frame = frame_at(position)
            drawn = self._sampler().draw(seeds, task.comm)
            self._system = system = System(self._frame.without_information(), task.moved)
            amplitudes = system.amplitudes(self._frame)
        self.is_bent = any(mpi.gather_integers(any(own.is_bent for own in drawn), task.comm))
        residuals, negative = [own.residual for own in drawn], [own.negative for own in drawn]
        self._samples = ResidualSampleList(position, residuals, negative, task.comm)
        self._metric: LinearOperator = system.metric
        self._tilt: MultiField | None = None
        keys, pairs = frozenset[str](), None
        if amplitudes is not None:
            keys, pairs = amplitudes.keys, amplitudes.eigenpairs(residuals_of(self._samples))
            self._metric = system.with_curvature(keys, pairs)
            pull = self._false_pull(amplitudes, amplitudes.inverse(keys, pairs))
            self._tilt = as_whole(MultiField.union([0 * system.mean, -pull]))
        self._inverse = system.inverse(keys, pairs)
        self.energy = self._energy_at(system.mean, task.minimizer is not None)

    def _sampler(self) -> Sampler:
        task, system = self._task, System(self._frame, self._task.sampled)
        controller = task.sampling_controller or ErrorController(tolerance_for(system.packing.size))
        return Sampler(
            system, controller, task.bending if is_likelihood_energy(task.likelihood) else None
        )

    def _false_pull(self, amplitudes: AmplitudeSystem, inverse: LinearOperator) -> MultiField:
        pull = amplitudes.false_pull(residuals_of(self._samples))
        # A strong pull is a wall that the first step leaves. Subtracted for good, it overshoots.
        strength = real_dot(pull, inverse(pull)) / _MOST_PULL**2
        return pull / (1 + strength * strength)

    def _energy_at(self, y: MultiField, want_metric: bool) -> Energy:
        function = FrameEnergy(self._frame.likelihood, self._frame.structure, want_metric)
        objective = self._system.averaged(function, residuals_of(self._samples))
        energy = ObjectiveEnergy(objective, y, True)
        energy._preconditioner = self._inverse
        return energy if self._tilt is None else Tilted(energy, self._tilt, self._system.mean)

    def minimise(self) -> None:
        """Replace `energy` by that at the minimum."""
        if self._task.minimizer is not None:
            # The minimiser gets the only reference, so the start's linearisations can go early.
            self.energy = self._task.minimizer(vars(self).pop("energy"))[0]
            return
        tolerance = tolerance_for(self._system.packing.size)
        settings = self._inverse, ErrorController(tolerance, ROUGH), tolerance
        newton = AnchoredNewton(self._metric, *settings, _ANCHORED_STEPS)
        self.energy = newton(self.energy)[0]
        if newton.is_misled:
            careful = AnchoredNewton(None, *settings, _CAREFUL_STEPS)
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
