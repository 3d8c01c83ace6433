"""Residuals of MGVI and geoVI.

With ``J`` the Jacobian of the likelihood's transformation ``t`` at the mean ``m``, a linear
residual solves ``(1 + JᴴJ) r = p + Jᴴn`` for white noise ``p`` and ``n``. geoVI bends it by
minimising ``½ ‖g(x) − g(m) ∓ (p + Jᴴn)‖²`` with ``g(x) = x + Jᴴ t(x)``.
"""

from typing import Any

from ...algebra.blocks import BlockDiagonalOperator, makeOp
from ...algebra.diagonal import DiagonalOperator, ScalingOperator
from ...algebra.energy_sum import sum_energy, wide_energies
from ...algebra.linear_combinations import SumOperator, identity, united
from ...algebra.linear_operator import sample_of
from ...algebra.linearization import Linearization
from ...algebra.sandwich import SandwichOperator
from ...algebra.structural import VdotOperator
from ...base import random
from ...base.dtypes import with_precision
from ...base.threads import parallel_map
from ...energies.gaussian import GaussianEnergy
from ...fields.multi_field import arrays_of, from_arrays
from ...fields.packing import Packing
from ...objectives.energy import (
    complex_where,
    energy_model,
    energy_outputs,
    finite_or_infinite,
    in_precision_of,
    variable,
)
from ...objectives.flat_operator import FlatOperator, worth_threads
from ...objectives.model import model_of
from ...objectives.points import LinearMap, Outputs
from ...objectives.tally import count
from ...objectives.user_code import guarded
from ...solvers import outcomes
from ...solvers.adapter import EvaluatedEnergy
from ...solvers.linear.quadratic import QuadraticEnergy
from ...solvers.posterior import SamplingCG
from ...solvers.probing import approximation2endo
from .. import ranks
from ..samples.residual_list import ResidualSampleList


def _noise_of(covariance: Any, packing: Packing) -> Any:
    """A sample of a metric, rounded to the run's precision before it passes the Jacobian."""
    if type(covariance) is SumOperator:
        return united(_noise_of(term, packing) for term in covariance.terms)
    if type(covariance) is SandwichOperator:
        return covariance.bun.adjoint_times(_noise_of(covariance.cheese, packing))
    noise = sample_of(covariance, False, packing.backend)
    arrays = (
        a.astype(with_precision(a.dtype, packing.dtype), copy=False) for a in arrays_of(noise)
    )
    return from_arrays(noise.domain, arrays)


def _is_diagonal(op: Any) -> bool:
    """Such a metric needs no solver to draw from its inverse."""
    if type(op) is BlockDiagonalOperator:
        return all(map(_is_diagonal, op.blocks.values()))
    return type(op) in (ScalingOperator, DiagonalOperator)


def _transformation(likelihood: Any) -> tuple[Any, Any]:
    if not hasattr(likelihood, "get_transformation"):
        raise TypeError(f"geoVI needs a likelihood energy, got {type(likelihood).__name__}")
    return likelihood.get_transformation()


class _Mismatch(EvaluatedEnergy):
    """The energy that geoVI minimises for one sample. `shift` is ``±(p + Jᴴn)``."""

    def __init__(self, likelihood: Any, parts: tuple[Any, ...], shift: Any, start: Any) -> None:
        self._likelihood, self._constants = likelihood, (shift, *parts)
        self._vectors = [Packing.of(field).pack(field) for field in self._constants]
        self._evaluate(start)

    def _evaluate(self, position: Any) -> None:
        likelihood = self._likelihood

        def function(x: Any, shift: Any, mean: Any, fixed: Any = None) -> Outputs:
            transformation = _transformation(likelihood)[1]
            at_mean = transformation(variable(mean, fixed, False))
            moved = transformation(variable(x, fixed, False)) - at_mean.val
            gap = Linearization.make_var(x) - (mean + shift) + at_mean.jac.adjoint(moved)
            with wide_energies():
                value = 0.5 * sum_energy((gap.val.conjugate() * gap.val).real)
            slope = VdotOperator(gap.val) @ gap.jac
            return energy_outputs(Linearization(value, slope, SandwichOperator.make(gap.jac)), x)

        packings = [*map(Packing.of, (position, *self._constants))]
        model = model_of(likelihood, "geoVI", function, packings)
        self._position, self._point = position, model.at(packings[0].pack(position), *self._vectors)
        count("linearisations")
        self._value = finite_or_infinite(self._point.vectors[0], True)
        self._gradient = self._point.field(1)

    @property
    def metric(self) -> Any:
        return FlatOperator(self._point.packings[1], [self._point])


class _LinearSampler:
    """Draws linear residuals at one mean. `parts` are its sampled and its other keys."""

    def __init__(self, hamiltonian: Any, parts: tuple[Any, ...], geometric: bool) -> None:
        likelihood, self._mean = hamiltonian.likelihood_energy, parts[0]
        fixed = parts[1] if len(parts) > 1 else None
        self._controller = hamiltonian.iteration_controller
        self._prior = hamiltonian.simplify_for_constant_input(fixed)[1].prior_energy

        def data_metric(mean: Any, fixed: Any = None) -> Any:
            if not geometric:
                return likelihood(variable(mean, fixed, True)).metric
            dtype, transformation = _transformation(likelihood)
            jac = transformation(variable(mean, fixed, False)).jac
            noise = ScalingOperator(jac.target, 1.0, dtype)
            return noise if jac.isIdentity() else SandwichOperator.make(jac, noise)

        def whole_metric(mean: Any, fixed: Any = None) -> Outputs:
            moved = _transformation(likelihood)[1](variable(mean, fixed, False))
            metric = SandwichOperator.make(moved.jac) + identity(mean.domain)
            vector = complex_where(mean, moved.jac.adjoint_times(moved.val))
            return Outputs([], [LinearMap(metric, vector, vector)])

        self._data_metric = guarded(data_metric, *parts)
        if self._data_metric is None:
            raise ValueError(f"sampling needs a likelihood with a metric, got {likelihood}")
        if geometric:
            model = model_of(likelihood, "geoVI start", whole_metric, [*map(Packing.of, parts)])
        else:
            model = energy_model(likelihood, parts, True, GaussianEnergy)
        point = model.at(*map(Packing.pack, model.packings, parts))
        count("linearisations")
        self._metric = FlatOperator(point.signatures[0].source, [point])
        self._preconditioner = None

    def estimate_preconditioner(self, probes: int) -> None:
        prior = self._prior(Linearization.make_var(self._mean, True)).metric
        diagonal = approximation2endo(self._data_metric + prior, probes, like=self._mean)
        self._preconditioner = makeOp(diagonal).inverse

    def draw(self, seed: Any) -> tuple[Any, Any]:
        """Return ``p + Jᴴn`` and the residual."""
        packing = self._metric.packing
        with random.PrivateContext(seed):
            prior = self._prior(Linearization.make_var(self._mean, True)).metric
            if _is_diagonal(self._data_metric) and _is_diagonal(whole := self._data_metric + prior):
                residual = self._like_mean(whole.draw_sample(True, packing.backend))
                return whole(residual), residual
            signal = _noise_of(prior, packing)
            noise = guarded(_noise_of, self._data_metric, packing)
        signal, source = (
            self._like_mean(f) for f in (signal, signal.flexible_addsub(noise, False))
        )
        solver = SamplingCG(self._controller.fork() or self._controller)
        end, _ = solver(QuadraticEnergy(signal, self._metric, source), self._preconditioner)
        return source, end.position

    def _like_mean(self, field: Any) -> Any:
        return in_precision_of(field, self._mean).at(self._mean.device_id)


def draw_residuals(
    mean: Any,
    parts: tuple[Any, ...],
    hamiltonian: Any,
    minimizer: Any,
    n_samples: int,
    mirror: bool,
    napprox: int,
    comm: Any,
) -> ResidualSampleList:
    """Draw samples around `mean`, whose sampled keys are ``parts[0]``; with `minimizer`, geoVI's.

    Each pair has a random stream of its own, so neither threads nor ranks change it.
    """
    with ranks.ensure_all_tasks_succeed(comm):
        sampler = _LinearSampler(hamiltonian, parts, minimizer is not None)
        if napprox > 1:
            sampler.estimate_preconditioner(napprox)
        seeds, copies = random.spawn_sseq(n_samples), 2 if mirror else 1
        own = [divmod(i, copies) for i in ranks.local_range(copies * n_samples, comm)]
        pairs, threads = sorted({pair for pair, _ in own}), worth_threads(Packing.of(parts[0]))
        independent = threads and hamiltonian.iteration_controller.fork() is not None
        with outcomes.phase("sampling"):
            drawn = parallel_map(sampler.draw, [seeds[pair] for pair in pairs], independent)
        linear = [(*drawn[pairs.index(pair)], bool(mirrored)) for pair, mirrored in own]
        del sampler

        def bent(sample: tuple[Any, Any, bool]) -> Any:
            source, residual, negative = sample
            shift, start = (-source, -residual) if negative else (source, residual)
            energy = _Mismatch(hamiltonian.likelihood_energy, parts, shift, parts[0] + start)
            return (minimizer.fork() or minimizer)(energy)[0].position - parts[0]

        residuals, signs = [sample[1] for sample in linear], [sample[2] for sample in linear]
        if minimizer is not None:
            with outcomes.phase("nonlinear sampling"):
                residuals = parallel_map(bent, linear, threads and minimizer.fork() is not None)
            signs = [False] * len(linear)
    return ResidualSampleList(mean, residuals, signs, comm)
