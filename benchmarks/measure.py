"""Time one problem in one library, and print the figures as JSON. `run.py` starts it."""

import argparse
import importlib
import json
import logging
import os
import resource
import time
import timeit

import numpy as np
import problems


def timed_iterations(options, problem):
    stamps, energy = [time.perf_counter()], None

    def stamp(samples):
        stamps.append(time.perf_counter())

    library = importlib.import_module(options.library)
    library.logger.setLevel(logging.CRITICAL)
    if options.library == "nifty.re":
        peer = importlib.import_module("jax_problems")
        if not peer.supports(problem):
            return None
        peer.solve(problem, options.iterations, stamp)
    else:
        settings = {"device_id": options.device, "pairs": options.pairs}
        if options.float32:
            settings["dtype"] = np.float32
        if options.plain:
            library.config.update("compile", False)
        if options.mpi:
            settings["comm"] = importlib.import_module("mpi4py.MPI").COMM_WORLD
        library.set_nthreads(options.threads)
        energy = problems.solve(library, problem, options.iterations, stamp, **settings)
        if options.mpi and settings["comm"].rank:
            raise SystemExit
    return {
        "step": min(np.diff(stamps)[1:]),
        "total": stamps[-1] - stamps[0],
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "energy": energy,
    }


def transform_floor(options, problem):
    """The iteration's Hartley transforms in ducc0, divided by the number of threads."""
    from ducc0.fft import genuine_hartley

    source, target = np.random.default_rng(0).random((2, *problem.shape))
    best = min(timeit.repeat(lambda: genuine_hartley(source, out=target), number=3, repeat=30)) / 3
    return {"step": best * problem.transforms * problems.PRODUCTS / options.threads}


def field_addition(options):
    ift = importlib.import_module(options.library)
    a, b = (ift.from_random(ift.RGSpace(16)) for _ in range(2))
    return {"step": min(timeit.repeat(lambda: a + b, number=5000, repeat=9)) / 5000}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["nifty_cl", "nifty.cl", "nifty.re", "floor"])
    parser.add_argument("problem", choices=[*problems.PROBLEMS, "addition"])
    parser.add_argument("--pixels", type=int)
    parser.add_argument("--device", type=int, default=-1)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--iterations", type=int, default=3)
    parser.add_argument("--pairs", type=int, default=problems.PAIRS)
    for flag in ("--float32", "--plain", "--mpi"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    if options.problem == "addition":
        return print(json.dumps(field_addition(options)))
    problem = problems.PROBLEMS[options.problem]
    if options.pixels:
        problem = problem.resized(options.pixels)
    measure = transform_floor if options.library == "floor" else timed_iterations
    return print(json.dumps(measure(options, problem)))


if __name__ == "__main__":
    main()
