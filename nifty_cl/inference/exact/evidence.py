"""The evidence of a model, with its error."""

import logging
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...algebra.energy_sum import wide_energies
from ...algebra.host_calls import own_copies
from ...algebra.operator import Operator
from ...arrays.any_array import AnyArray
from ...backends.devices import DeviceId
from ...base import random
from ...base.checks import check_integer, check_real
from ...base.dtypes import FLOAT64, issingleprec
from ...base.log import logger
from ...energies.densities import log_normalization
from ...fields.multi_field import MultiField
from ...objectives.energy import in_precision
from ...objectives.user_code import guarded
from .. import ranks
from ..samples.sample_list import SampleListBase
from .annealing import Bennett, Runs, anneal, bennett, first_betas
from .chains import Chains, Settings
from .inputs import check_likelihood, checked_position, compiling, first_position
from .particles import gathered
from .sampler import ACCEPTANCE, WARM_UP, new_chains, own_seed, run
from .verdict import ChainVerdict, judge

_RUNS, _FIRST_STEPS = 32, 16
_FIRST_SPACING, _WIDEST_SPACING = 16, 128
_HIGHEST_R_HAT, _LEAST_OVERLAP, _MOST_DIVERGENT = 1.05, 6, 0.01
# By Markov's inequality, an unbiased estimate exceeds the truth this much in under 5% of all cases.
_MARKOV_FACTOR = 20
# For a Gaussian posterior all runs agree, but the constants and the mass matrix are rounded.
_LEAST_ERROR = 1e-3


@dataclass(frozen=True, repr=False)
class Evidence:
    """The result of `log_evidence`: ``ln p(data)`` and its error. Print it for a summary."""

    #: ln p(data), as a density in the data's own units.
    value: float
    #: Its standard deviation from run to run, and its rounding.
    error: float
    #: ln p(data) is at least this with a probability of 95% or more, even if `ok` is false.
    lower_bound: float
    #: Why `value` cannot be trusted and what to try, as sentences.
    advice: tuple[str, ...]
    #: The temperatures between the Gaussian approximation and the posterior.
    n_steps: int
    #: The verdict on the short chains from which half of the runs began.
    chains: ChainVerdict

    @property
    def ok(self) -> bool:
        """Whether all checks passed, so that `value` and `error` can be trusted."""
        return not self.advice

    def __repr__(self) -> str:
        digits = 3 if self.error < 0.01 else 2
        estimate = f"ln p(data) = {self.value:.{digits}f} ± {self.error:.{digits}f}"
        if self.ok:
            return estimate
        first = f"{estimate} cannot be trusted. Quote only ln p(data) > {self.lower_bound:.2f}."
        return "\n".join([first, *(f"  Try: {sentence}" for sentence in self.advice)])


def _have_mixed(verdict: ChainVerdict) -> bool:
    is_long = min(verdict.ess_bulk.values()) >= 3 * _RUNS
    return is_long and max(verdict.r_hat.values()) <= _HIGHEST_R_HAT


def _independent_draws(chains: Chains) -> tuple[list[list[AnyArray]], ChainVerdict]:
    """Whitened points of this rank's chains, at times so far apart that the chains have mixed."""
    spacing, count = _FIRST_SPACING, max(-(-_RUNS // chains.settings.n_chains), 2)
    draws: list[list[AnyArray]] = []
    run(chains, 0)
    while True:
        while len(draws) < count:
            for _ in range(spacing):
                chains.advance()
            draws.append([z.copy() for z, _ in chains.particles.current])
        verdict = judge(chains)
        if _have_mixed(verdict) or verdict.different_modes or spacing >= _WIDEST_SPACING:
            return draws, verdict
        spacing, draws = 2 * spacing, draws[::-2][::-1]


def _more_steps(runs: Runs, tolerance: float) -> int:
    """The gap between the two directions is the works' variance, and falls as 1 / steps."""
    forward, backward = runs.works()
    wanted = min(1.4 * len(forward) * tolerance**2, 4)
    factor = (np.median(forward) - np.median(backward)) / wanted
    return round((len(runs.betas) - 1) * float(np.clip(factor, 2, 12)))


def _rounding(chains: Chains) -> float:
    """How far the likelihood's values are from those in double precision, where the chains are."""
    likelihood = chains.geometry.target.likelihood

    def gap(x: MultiField) -> float:
        wide = in_precision(x, FLOAT64)
        return float((guarded(likelihood, x) - guarded(likelihood, wide)).real.asnumpy())

    if not any(map(issingleprec, chains.geometry.target.packing.dtypes)):
        return 0.0
    with ranks.ensure_all_tasks_succeed(chains.comm), wide_energies(), own_copies():
        gaps = [gap(chain.x) for chain in chains.own]
    return float(np.sqrt(np.mean(np.square(gathered(gaps, chains.comm)))))


def _advice(verdict: ChainVerdict, found: Bennett, steps: int) -> list[str]:
    advice = []
    if verdict.different_modes:
        advice.append(
            "The posterior has several modes, which differ in"
            f" {', '.join(map(repr, verdict.different_modes))}. Restrict the prior to one at a"
            " time, and add up the evidences, each times its share of the prior."
        )
    elif not _have_mixed(verdict) or verdict.divergences > _MOST_DIVERGENT * math.prod(
        verdict.shape
    ):
        advice.append(
            "Short chains did not explore the posterior; see this result's `chains`. Pass a larger"
            " n_warmup or target_acceptance, or the samples of a better fit."
        )
    if found.overlap < _LEAST_OVERLAP:
        advice.append(
            f"In {steps} steps, the runs to and from the posterior did not meet. Raise max_steps."
        )
    return advice


def log_evidence(
    likelihood: Operator,
    samples: SampleListBase | MultiField | None = None,
    *,
    tolerance: float = 0.25,
    max_steps: int = 2000,
    n_chains: int = 4,
    n_warmup: int = WARM_UP,
    target_acceptance: float = ACCEPTANCE,
    device_id: DeviceId | None = None,
    dtype: DTypeLike | None = np.float64,
    comm: Any = None,
) -> Evidence:
    """Estimate the logarithm of the evidence, ``ln p(data)``, with which models are compared.

    The evidence is the mean of the likelihood over the prior. All constants are included, so the
    difference between two models of the same data is the logarithm of their Bayes factor. It is
    computed by annealing between a Gaussian fit and the posterior, which short Markov chains
    explore first.

    Parameters
    ----------
    likelihood : Operator
        The negative log-likelihood as a function of named latent variables, as for `optimize_kl`.
    samples : sample list or MultiField, optional
        A result of `optimize_kl` or `sample_posterior` to start from. By default, a short
        variational fit is made first. If it is a latent position, that fit begins there.
    tolerance : float, default 0.25
        The error of ``ln p(data)`` to aim for. Halving it takes four times as long.
    max_steps : int, default 2000
        The largest number of temperatures to anneal through. The time grows in proportion to the
        number that is used.
    n_chains : int, default 4
        The number of Markov chains, at least 2.
    n_warmup : int, default 250
        The number of moves of each chain that tune the sampler.
    target_acceptance : float, default 0.9
        The fraction of proposed moves that should be accepted. A higher one gives smaller steps.
    device_id : int or str, optional
        The device to work on. The default is that of `samples`, or else the host.
    dtype : dtype or None, default float64
        The precision; None takes that of `samples`. The default holds even for samples in float32,
        because rounding errors add up over the data. In float32, the result's ``error`` includes
        the rounding.
    comm : MPI communicator, optional
        The processes over which to spread the chains. By default MPI is not used.

    Returns
    -------
    Evidence
        It has the ``value`` and its ``error``. If its ``ok`` is false, printing it says why, and
        only its ``lower_bound`` holds.

    Examples
    --------
    Two parameters with the prior 0 ± 1 are measured with errors of 1. So each measurement has the
    variance 2, and ``ln p(data) = −Σ data²/4 − ln 4π = −7.53``:

    >>> model = ift.NormalTransform(0.0, 1.0, "x", N_copies=2)
    >>> data = ift.makeField(model.target, np.array([2.0, -4.0]))
    >>> with ift.random.Context(1):
    ...     evidence = ift.log_evidence(ift.GaussianEnergy(data) @ model)
    >>> print(evidence.ok, f"{evidence.value:.1f}")
    True -7.5
    """
    check_likelihood(likelihood)
    tolerance = float(check_real("tolerance", tolerance, positive=True))
    max_steps = check_integer("max_steps", max_steps, 2)
    # Thinned by so much, the chains keep no samples.
    settings = Settings.checked(
        check_integer("n_chains", n_chains, 2), n_warmup, 2**31, target_acceptance
    )
    seed = own_seed(comm)
    with ranks.ensure_all_tasks_succeed(comm), compiling():
        with random.PrivateContext(seed), own_copies():
            position, kind = first_position(likelihood, "samples", samples, device_id, dtype)
            position = checked_position(likelihood, position)
            constant = log_normalization(likelihood, position)
        chains = new_chains(likelihood, position, kind, settings, {}, seed, comm)
        draws, verdict = _independent_draws(chains)
        betas = first_betas(min(_FIRST_STEPS, max_steps))
        while True:
            runs, steps = anneal(chains, draws, betas), len(betas) - 1
            found = bennett(*(works := runs.works()))
            is_done = found.error <= tolerance and found.overlap >= _LEAST_OVERLAP
            if is_done or steps == max_steps or (verdict.different_modes and steps > _FIRST_STEPS):
                break
            betas = runs.respaced(min(_more_steps(runs, tolerance), max_steps))
        rounding = _rounding(chains)
    constant += chains.geometry.mass.log_determinant
    best = float(np.logaddexp.reduce(-works[0])) - math.log(_MARKOV_FACTOR * len(works[0]))
    advice = _advice(verdict, found, steps)
    if rounding > tolerance:
        advice.insert(0, f"Rounding moves the energy by {rounding:.2g}. Pass dtype=np.float64.")
    error, bound = math.hypot(found.error, rounding, _LEAST_ERROR), constant + best - 2 * rounding
    result = Evidence(constant - found.value, error, bound, tuple(advice), steps, verdict)
    if ranks.is_master(comm):
        logger.log(logging.INFO if result.ok else logging.WARNING, str(result))
    return result
