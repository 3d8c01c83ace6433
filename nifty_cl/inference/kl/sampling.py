"""Residuals of MGVI and geoVI.

With ``J`` the Jacobian of the likelihood's transformation ``t`` at the mean ``m``, a linear
residual solves ``(1 + JᴴJ) r = p + Jᴴn`` for white noise ``p`` and ``n``. geoVI then
minimises ``½ ‖g(x) − g(m) ∓ (p + Jᴴn)‖²`` with ``g(x) = x + Jᴴ t(x)``.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...algebra.blocks import BlockDiagonalOperator
from ...algebra.diagonal import DiagonalOperator, ScalingOperator
from ...algebra.linear_combinations import SumOperator, united
from ...algebra.linear_operator import LinearOperator, sample_of
from ...algebra.operator import is_identity
from ...algebra.sandwich import SandwichOperator
from ...backends.host import HOST
from ...base import random
from ...base.draw_ahead import Stream, streams_of
from ...base.dtypes import with_precision
from ...base.log import logger
from ...base.threads import parallel_map
from ...compiler.checking import probe
from ...energies.gaussian import GaussianEnergy
from ...energies.hamiltonian import StandardHamiltonian
from ...fields.multi_field import AnyField, MultiField, arrays_of, from_arrays
from ...fields.packing import Packing
from ...objectives.energy import EnergyFunction, in_precision_of, on_keys_of, variable
from ...objectives.flat_operator import worth_threads
from ...objectives.objective import Objective
from ...objectives.statistics import diagonal_preconditioner
from ...objectives.user_code import guarded
from ...solvers import outcomes
from ...solvers.adapter import ObjectiveEnergy
from ...solvers.controllers import IterationController
from ...solvers.minimizer import Minimizer
from ...solvers.posterior import note_unfinished_sample
from ...solvers.residuals import Residual, ResidualSampler
from ...solvers.vectors import epsilon_of
from .. import ranks
from .geometric import GeometricMetric, Mismatch, transformation_of

Sample = TypeVar("Sample")

# Two forms of one metric agree to this many roundings.
_SAME_METRIC = 100


def noise_of(covariance: LinearOperator, packing: Packing) -> Any:
    """A sample of a metric, rounded to the run's precision before it passes the Jacobian."""
    if type(covariance) is SumOperator:
        return united(noise_of(term, packing) for term in covariance.terms)
    if type(covariance) is SandwichOperator:
        return covariance.bun.adjoint_times(noise_of(covariance.cheese, packing))
    noise = sample_of(covariance, False, packing.backend)
    arrays = (
        a.astype(with_precision(a.dtype, packing.dtype), copy=False) for a in arrays_of(noise)
    )
    return from_arrays(noise.domain, arrays)


def _is_diagonal(op: LinearOperator) -> bool:
    """Such a metric needs no solver to draw from its inverse."""
    if type(op) is BlockDiagonalOperator:
        return all(map(_is_diagonal, op.blocks.values()))
    return type(op) in (ScalingOperator, DiagonalOperator)


class _LinearSample(NamedTuple):
    """``p + Jᴴn``, and the residual."""

    source: AnyField
    residual: AnyField


class _LinearSampler:
    """Draws linear residuals of the keys of `mean`."""

    def __init__(
        self,
        hamiltonian: StandardHamiltonian,
        mean: AnyField,
        fixed: MultiField | None,
        geometric: bool,
        probes: int,
    ) -> None:
        likelihood, self._mean = hamiltonian.likelihood_energy, mean
        others = [] if fixed is None else [fixed]
        prior = GaussianEnergy(domain=mean.domain, sampling_dtype=hamiltonian._prior_dtype)
        self._prior = prior(variable(mean, want_metric=True)).metric

        def data_metric() -> LinearOperator | None:
            if not geometric:
                return likelihood(variable(mean, *others, want_metric=True)).metric
            dtype, transformation = transformation_of(likelihood)
            jac = transformation(variable(mean, *others)).jac
            noise = ScalingOperator(jac.target, 1.0, dtype)
            return noise if is_identity(jac) else SandwichOperator.make(jac, noise)

        if (found := guarded(data_metric)) is None:
            raise ValueError(f"sampling needs a likelihood with a metric, got {likelihood}")
        self._data_metric = found
        standard = EnergyFunction(likelihood, True, GaussianEnergy)
        function = GeometricMetric(likelihood) if geometric else standard
        self._metric = Objective(function, fixed).metric_at(mean)
        #: The metric of a user's kind of Hamiltonian, where it is not the standard one.
        self._own_metric: LinearOperator | None = None
        if not hamiltonian._is_standard:
            own = guarded(hamiltonian, variable(mean, *others, want_metric=True)).metric
            usual = Objective(standard, fixed).metric_at(mean) if geometric else self._metric
            if own is None:
                raise ValueError(f"sampling needs a Hamiltonian with a metric, got {hamiltonian}")
            self._own_metric = None if _agree(own, usual, usual.packing) else own
        if geometric and self._own_metric is not None:
            logger.warning(
                f"The metric of {type(hamiltonian).__name__} is not that of its likelihood_energy"
                " plus the identity. geoVI takes the samples' spread from the former, and their"
                " curvature from the latter. Override likelihood_energy to make them agree."
            )
        preconditioner = None
        if probes > 1:
            covariance = self._own_metric or self._data_metric + self._prior
            preconditioner = diagonal_preconditioner(covariance, probes, mean)
        metric = self._own_metric or self._metric
        self._sampler = ResidualSampler(metric, hamiltonian.iteration_controller, preconditioner)

    def draw(self, stream: Stream) -> _LinearSample:
        packing = self._metric.packing
        with stream:
            if self._own_metric is not None:
                return self._draw_from(self._own_metric)
            data_metric, prior = self._data_metric, self._prior
            if _is_diagonal(data_metric) and _is_diagonal(whole := data_metric + prior):
                residual = self._like_mean(whole.draw_sample(True, packing.backend))
                return _LinearSample(whole(residual), residual)
            signal = self._like_mean(noise_of(prior, packing))
            noise = guarded(noise_of, data_metric, packing)
        noise = self._like_mean(on_keys_of(noise, signal))
        return _checked(self._sampler.from_signal(signal, noise))

    def _draw_from(self, metric: LinearOperator) -> _LinearSample:
        """The residual has the covariance ``metric⁻¹``. geoVI follows the likelihood from there."""
        device = self._metric.packing.backend.device_id
        try:
            residual = self._like_mean(guarded(sample_of, metric, True, device))
        except NotImplementedError:
            source = self._like_mean(guarded(sample_of, metric, False, device))
            residual = _checked(self._sampler.from_source(source)).residual
        return _LinearSample(self._metric(residual), residual)

    def _like_mean(self, field: AnyField) -> AnyField:
        return in_precision_of(field, self._mean).at(self._mean.device_id)


def _checked(drawn: Residual) -> _LinearSample:
    note_unfinished_sample(drawn.solution)
    return _LinearSample(drawn.source, drawn.solution.x)


def _agree(a: LinearOperator, b: LinearOperator, packing: Packing) -> bool:
    """Whether two metrics do the same to an irregular vector, key by key."""
    vector = packing.unpack(probe(packing.size, packing.dtype, packing.backend))
    wanted, tolerance = b(vector), _SAME_METRIC * epsilon_of(vector)
    pairs = zip(arrays_of(guarded(a, vector) - wanted), arrays_of(wanted))
    return all(not d.size or abs(d).max() <= tolerance * abs(w).max() for d, w in pairs)


def draw_pairs(
    draw: Callable[[Stream], Sample],
    seeds: Sequence[np.random.SeedSequence],
    copies: int,
    packing: Packing,
    controller: IterationController,
    comm: Any,
) -> list[tuple[Sample, bool]]:
    """This rank's share of `copies` times each seed's sample, and whether each is the mirror image.

    On the host, threads take whole samples. For a device, they draw the random numbers ahead.
    """
    own = [divmod(i, copies) for i in ranks.local_range(copies * len(seeds), comm)]
    pairs = sorted({pair for pair, _ in own})
    independent = worth_threads(packing) and controller.fork() is not None
    streams = streams_of([seeds[pair] for pair in pairs], ahead=packing.backend is not HOST)
    with outcomes.phase("sampling"), streams as each:
        drawn = parallel_map(draw, each, independent)
    return [(drawn[pairs.index(pair)], bool(mirrored)) for pair, mirrored in own]


def draw_residuals(
    mean: AnyField,
    fixed: MultiField | None,
    hamiltonian: StandardHamiltonian,
    minimizer: Minimizer | None,
    n_samples: int,
    mirror: bool,
    napprox: int,
    comm: Any,
) -> tuple[list[AnyField], list[bool]]:
    """This rank's residuals of the keys of `mean`, and whether each is subtracted.

    With `minimizer` they are geoVI's. Each pair has a random stream of its own, so neither threads
    nor ranks change it.
    """
    with ranks.ensure_all_tasks_succeed(comm):
        sampler = _LinearSampler(hamiltonian, mean, fixed, minimizer is not None, napprox)
        seeds, copies = random.spawn_sseq(n_samples), 2 if mirror else 1
        packing, controller = Packing.of(mean), hamiltonian.iteration_controller
        linear = draw_pairs(sampler.draw, seeds, copies, packing, controller, comm)
        del sampler
        if minimizer is None:
            return [sample.residual for sample, _ in linear], [negative for _, negative in linear]

        def nonlinear_residual(task: tuple[_LinearSample, bool]) -> AnyField:
            (source, residual), negative = task
            shift, start = (-source, -residual) if negative else (source, residual)
            objective = Objective(Mismatch(hamiltonian.likelihood_energy), fixed, [shift, mean])
            energy = ObjectiveEnergy(objective, mean + start, nanisinf=True)
            return (minimizer.fork() or minimizer)(energy)[0].position - mean

        with outcomes.phase("nonlinear sampling"):
            independent = worth_threads(packing) and minimizer.fork() is not None
            return parallel_map(nonlinear_residual, linear, independent), [False] * len(linear)
