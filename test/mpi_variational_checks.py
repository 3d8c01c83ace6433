"""Run under mpiexec: every rank must get the bits of a serial run."""

import sys

import numpy as np
from mpi4py import MPI
from run_problems import assert_compiled
from solver_problems import flat, vector

import nifty_cl as ift

ift.config.update("compile", "strict")
ift.config.update("compile_min_size", 0)


def results(comm):
    data = vector(ift, [1.0, 3.0, -2.0])
    R = ift.makeOp(data)
    hamiltonian = ift.StandardHamiltonian(ift.GaussianEnergy(data) @ R)
    with ift.random.Context(1):
        mean, samples = ift.wiener_filter(R, 1.0, 1.0, data, 2, comm=comm)
        _, stats = ift.estimate_evidence_lower_bound(
            hamiltonian, samples, 2, verbose=False, output_directory=comm and sys.argv[1]
        )
        fit = ift.MeanFieldVI(mean, hamiltonian, 2, True, comm=comm)
        for minimizer in ift.NewtonCG, ift.ADVIOptimizer:
            fit.minimize(minimizer(ift.GradientNormController(iteration_limit=2)))
    assert_compiled(fit.KL._objective)
    return np.hstack([flat(x) for x in (*samples.iterator(), *stats.values(), fit.KL.position)])


np.testing.assert_array_equal(results(MPI.COMM_WORLD), results(None))
