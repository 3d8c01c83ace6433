"""Run under mpiexec: chains on ranks have the bits of a serial run, also after a resume."""

import sys

import numpy as np
from exact_problems import one_count, table
from mpi4py import MPI

import nifty_cl as ift


def results(comm, counts, **options):
    shared = {"n_chains": 2, "n_warmup": 30, "comm": comm}
    for count in counts:
        with ift.random.Context(1):
            samples = ift.sample_posterior(
                one_count(), count, statistics={"x": None}, **shared, **options
            )
    with ift.random.Context(2):
        evidence = ift.log_evidence(one_count(), samples, max_steps=2, **shared)
    moments = [own["x"].asnumpy() for own in samples.statistics["x"]]
    return np.hstack(
        [table(samples)[:, 0], table(samples.chain(1))[:, 0], *moments, evidence.value]
    )


spread = results(MPI.COMM_WORLD, [8, 12], output_directory=sys.argv[1], resume=True)
if MPI.COMM_WORLD.Get_rank() == 0:
    np.testing.assert_array_equal(spread, results(None, [12]))
