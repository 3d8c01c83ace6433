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
    """Return samples of the exact posterior ``∝ exp(−likelihood(x) − ½ xᴴx)``.

    They come from Markov chains that tune themselves. Read the samples' `verdict` before you use
    them: it says whether the chains agree and are long enough.

    :param likelihood: An energy on a MultiDomain, as for `optimize_kl`.
    :param n_samples: The samples of all chains together, rounded up to a multiple of `n_chains`.
    :param n_chains: The number of chains. Comparing them is what reveals a failure.
    :param start: A result of `optimize_kl` or of this function. With None, a short variational fit
        is made first. With a position, that fit begins there.
    :param n_warmup: The transitions of each chain that tune the sampler, and are not returned.
    :param thin: Only one of this many transitions is kept as a sample.
    :param statistics: Operators or functions by name. ``samples.statistics[name]`` is then the mean
        and the variance of their output over all transitions, also those that are not kept.
    :param target_acceptance: The share of trajectories to accept. A higher one takes smaller steps,
        which helps against divergences.
    :param output_directory: Where checkpoints go, about once a minute. None writes nothing.
    :param resume: Whether to go on from the directory's checkpoint, if it has one. That overrides
        `start`, `dtype` and the seed. A larger `n_samples` extends a finished run.
    :param device_id: The device to work on. None is that of `start`, or else the host.
    :param dtype: float32 or float64. None keeps that of `start`, and otherwise takes float64.
    :param comm: An MPI communicator over which to spread the chains.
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
