"""Run by test_runs_on_ranks.py under mpiexec: optimize_kl on all ranks against a serial run.

Each rank prints a line when all has held. DIRECTORY/serial holds a run that is to be resumed.
"""

import sys
from pathlib import Path

import pytest
from run_problems import SIZE, likelihood, logged, newton, same_bits, stop_after
from run_problems import infer_compiled as infer

import nifty_cl as ift

COMM, _, RANK, _ = ift.utilities.get_MPI_params()
DIRECTORY = Path(sys.argv[1])
OPTIONS = {
    "pairs": [1, 0, 2].__getitem__,
    "transitions": lambda i: (lambda samples: 0.9 * samples.average()) if i else None,
    "nonlinear_sampling_minimizer": lambda i: newton() if i == 2 else None,
    "export_operator_outputs": {"a": ift.Variable(ift.RGSpace(SIZE), "a")},
}


def check_the_same_bits_and_one_voice():
    serial = infer(**OPTIONS)
    with logged() as lines:
        spread = infer(comm=COMM, **OPTIONS)
    assert same_bits(serial, spread) and len(lines) == (0 if RANK else 4)
    assert serial[0].verdict.fits == spread[0].verdict.fits
    assert serial[0].verdict.energy_change == spread[0].verdict.energy_change
    assert serial[0].verdict.nonlinearity == spread[0].verdict.nonlinearity > 0
    histories = (result[0].verdict.history for result in (serial, spread))
    assert all(one.hyperparameters == other.hyperparameters for one, other in zip(*histories))


def check_the_default_solvers():
    grid = ift.RGSpace(16)
    field = ift.SimpleCorrelatedField(grid, 0, (1, 0.5), (1, 0.5), (1, 0.5), None, (-3, 0.5))
    energy = ift.PoissonianEnergy(ift.full(grid, 9)) @ field.exp()

    def run(comm):
        with ift.random.Context(1), ift.config.override(compile=False):
            options = {"method": "geovi", "comm": comm, "return_final_position": True}
            return ift.optimize_kl(energy, 1, 1, **options)

    assert same_bits(run(COMM), run(None))


def check_resuming_on_other_ranks():
    assert same_bits(infer(comm=COMM, output_directory=DIRECTORY / "serial", resume=True), infer())
    options = dict(OPTIONS, output_directory=DIRECTORY / "shared", resume=True)
    infer(comm=COMM, terminate_callback=lambda index: RANK == 1, **options)
    infer(comm=lambda i: COMM if i == 2 else None, terminate_callback=stop_after(1), **options)
    assert same_bits(infer(comm=COMM, **options), infer(**OPTIONS))


def check_devices():
    with ift.config.override(simulated_devices=2):
        result = infer(comm=COMM, device_id="auto", **OPTIONS)
        assert result[1].device_id["a"] == RANK % 2
        assert same_bits(result, infer(device_id=0, **OPTIONS))


def check_errors_reach_all_ranks():
    def fail_on_rank_1(samples):
        if RANK == 1:
            raise ValueError("the telescope is on fire")

    with pytest.raises(ValueError, match="on fire"):
        infer(comm=COMM, inspect_callback=fail_on_rank_1)
    with pytest.raises(RuntimeError, match="random seed must be the same"):
        infer(comm=COMM, seed=RANK)
    with pytest.raises(ValueError, match="only resume on the domain"):
        infer(likelihood(keys="a"), comm=COMM, output_directory=DIRECTORY / "serial", resume=True)


check_the_same_bits_and_one_voice()
check_the_default_solvers()
check_resuming_on_other_ranks()
check_devices()
check_errors_reach_all_ranks()
print(f"rank {RANK} is content", flush=True)
