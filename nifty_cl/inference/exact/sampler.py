"""The entry point of exact sampling."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...algebra.host_calls import own_copies
from ...algebra.operator import Operator
from ...backends.devices import DeviceId
from ...base import mpi, random
from ...base.checks import check_integer, check_type
from ...base.log import logger
from ...base.memory import require_memory
from ...fields.field import Field
from ...fields.multi_field import MultiField
from ...fields.packing import Packing
from .. import ranks
from ..driver import seeds
from ..driver.directory import check_directory
from ..driver.schedule import check_flag
from ..samples.outputs import Transform, as_function
from ..samples.sample_list import SampleListBase
from .chains import Chains, Settings
from .checkpoint import Checkpoints, Statistics
from .inputs import check_likelihood, checked_position, compiling, first_position
from .progress import counted
from .result import ChainSampleList
from .start import Kind, start_at

WARM_UP, ACCEPTANCE = 250, 0.9
_FEWEST_TRANSITIONS = 4


def own_seed(comm: Any) -> np.random.SeedSequence:
    """The next child of the current random stream, which all ranks must share."""
    ranks.join(comm)
    mpi.require_agreement("the random seed", seeds.current_origin(), comm)
    return random.spawn_sseq(1)[0]


def new_chains(
    likelihood: Operator,
    position: MultiField,
    kind: Kind,
    settings: Settings,
    statistics: Statistics,
    seed: np.random.SeedSequence,
    comm: Any,
) -> Chains:
    """Chains before their first transition."""
    own = ranks.local_range(settings.n_chains, comm)
    with own_copies():  # This uploads constants. The transitions meet all operators again.
        geometry, points = start_at(likelihood, position, kind, own, seed, comm)
        chains = Chains(geometry, settings, statistics, seed, comm)
        chains.place(points)
    return chains


def run(chains: Chains, transitions: int, checkpoints: Checkpoints | None = None) -> None:
    """Finish the warm-up, and go on until each chain has made that many `transitions` after it."""
    n_warmup, is_master, first = (
        chains.settings.n_warmup,
        ranks.is_master(chains.comm),
        chains.index,
    )
    for name, before, count in [("Warm-up", 0, n_warmup), ("Sampling", n_warmup, transitions)]:
        for _ in counted(name, range(chains.index - before, count), is_master):
            chains.advance()
            if checkpoints is not None and checkpoints.is_due():
                checkpoints.save(chains)
    if checkpoints is not None and chains.index > first:
        checkpoints.save(chains)


def _checked_statistics(statistics: object, position: MultiField) -> Statistics:
    functions = {}
    for name, op in check_type("statistics", statistics or {}, Mapping).items():
        functions[check_type("each key of statistics", name, str)] = function = as_function(op)
        check_type(f"the result of statistics[{name!r}]", function(position), (Field, MultiField))
    return functions


def sample_posterior(
    likelihood: Operator,
    n_samples: int,
    *,
    n_chains: int = 4,
    start: SampleListBase | MultiField | None = None,
    n_warmup: int = WARM_UP,
    thin: int = 1,
    statistics: Mapping[str, Transform] | None = None,
    target_acceptance: float = ACCEPTANCE,
    output_directory: str | PathLike[str] | None = None,
    resume: bool = False,
    device_id: DeviceId | None = None,
    dtype: DTypeLike | None = None,
    comm: Any = None,
) -> ChainSampleList:
    """Draw samples of the exact posterior, with Markov chains that tune themselves.

    The posterior is proportional to ``exp(−likelihood(x) − ½ xᴴx)``. Read ``samples.verdict``
    before you use the samples: it says whether the chains agree and are long enough. A "transition"
    is one move of a chain.

    Parameters
    ----------
    likelihood : Operator
        The negative log-likelihood as a function of named latent variables, as for `optimize_kl`.
    n_samples : int
        The number of samples of all chains together. It is rounded up to a multiple of `n_chains`.
    n_chains : int, default 4
        The number of chains. Comparing them is what reveals a failure.
    start : sample list or MultiField, optional
        A result of `optimize_kl` or of this function. By default, a short variational fit is made
        first. If it is a latent position, that fit begins there.
    n_warmup : int, default 250
        The number of transitions of each chain that tune the sampler, and are not returned.
    thin : int, default 1
        The number of transitions for each sample that is kept.
    statistics : dict, optional
        Operators or functions by name. ``samples.statistics[name]`` is then the mean and the
        variance of their output over all transitions, also those that `thin` drops.
    target_acceptance : float, default 0.9
        The fraction of proposed moves that should be accepted. A higher one makes the sampler take
        smaller steps, which helps if the verdict reports divergences.
    output_directory : str or Path, optional
        The folder in which a checkpoint is saved about once a minute. By default nothing is
        written.
    resume : bool, default False
        Whether to go on from the checkpoint in that folder, if there is one. The checkpoint then
        overrides `start`, `dtype` and the seed. A larger `n_samples` extends a finished run.
    device_id : int or str, optional
        The device to work on. The default is that of `start`, or else the host.
    dtype : dtype, optional
        The precision, float32 or float64. The default is that of `start`, or else float64.
    comm : MPI communicator, optional
        The processes over which to spread the chains. By default MPI is not used.

    Returns
    -------
    ChainSampleList
        Samples of the latent variables, one chain after the other.

    Examples
    --------
    Two parameters with the prior 0 ± 1 are measured as 2 and −4, with errors of 1. The posterior
    has the means 1 and −2, and the variance ½:

    >>> model = ift.NormalTransform(0.0, 1.0, "x", N_copies=2)
    >>> data = ift.makeField(model.target, np.array([2.0, -4.0]))
    >>> with ift.random.Context(1):
    ...     samples = ift.sample_posterior(ift.GaussianEnergy(data) @ model, 2000)
    >>> samples.verdict.ok
    True
    >>> mean, variance = samples.sample_stat(model)
    >>> print(mean.asnumpy().round(), np.allclose(variance.asnumpy(), 0.5, atol=0.1))
    [ 1. -2.] True
    """
    check_likelihood(likelihood)
    settings = Settings.checked(n_chains, n_warmup, thin, target_acceptance)
    each = -(-check_integer("n_samples", n_samples, 1) // settings.n_chains)
    if (transitions := each * settings.thin) < _FEWEST_TRANSITIONS:
        raise ValueError(
            f"n_samples times thin must give each of the {n_chains} chains {_FEWEST_TRANSITIONS}"
            f" transitions or more, got {n_samples} times {thin}"
        )
    if check_flag("resume", resume) and output_directory is None:
        raise ValueError("resume=True needs an output_directory to resume from, got None")
    root = None if output_directory is None else check_directory(output_directory)
    seed = own_seed(comm)
    with ranks.ensure_all_tasks_succeed(comm), compiling(), ExitStack() as until_the_end:
        with random.PrivateContext(seed), own_copies():
            position, kind = first_position(likelihood, "start", start, device_id, dtype)
            functions, packing = _checked_statistics(statistics, position), Packing.of(position)
        count = each * len(ranks.local_range(settings.n_chains, comm))
        what = f"keeping {count} samples (lower n_samples, and raise thin)"
        require_memory(what, count * packing.size * packing.dtype.itemsize)
        checkpoints = None if root is None else Checkpoints(root, comm, until_the_end)
        if checkpoints is not None and checkpoints.exists:
            if not resume:
                raise FileExistsError(
                    f"output_directory must hold no chains yet, got {str(root)!r}, which does."
                    " Pass resume=True to go on with them, or choose another directory"
                )
            with own_copies():
                chains = checkpoints.load(likelihood, settings, functions, packing.backend)
            if (done := chains.index - settings.n_warmup) > transitions:
                least = -(-done // settings.thin) * settings.n_chains
                raise ValueError(f"n_samples must be at least {least} to resume, got {n_samples}")
        else:
            with own_copies():
                position = checked_position(likelihood, position)
            chains = new_chains(likelihood, position, kind, settings, functions, seed, comm)
        run(chains, transitions, checkpoints)
        samples = ChainSampleList._of(chains)
    if samples.MPI_master:
        logger.log(logging.INFO if samples.verdict.ok else logging.WARNING, str(samples.verdict))
    return samples
