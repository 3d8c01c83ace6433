"""Run the recipes as they stand, for several seeds, on the real data and on data from their models.

    python benchmarks/recipes.py [--seeds 8] [--exact]

With --exact, it also compares the fit of the real data with exact samples. It needs astropy.
"""

import argparse
import contextlib
import io
import logging
import runpy
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import nifty_cl as ift

DEMOS = Path(__file__).resolve().parents[1] / "demos"


def write_table(path, run, draws):
    table = run["table"].copy()
    table["velocity"] = draws.asnumpy()
    table.write(path, overwrite=True)


def write_image(path, run, draws):
    ift.write_fits(path, draws, like=run["image"], overwrite=True)


# The data, the quantities to recover, and how to store simulated data.
RECIPES = {
    "planet": ("hd164922.csv", ("period", "jitter"), write_table),
    "gamma_rays": ("fermi.fits", ("width",), write_image),
}


def executed(name, data, seed):
    """The variables of a recipe after its run."""
    sys.argv = [name, str(data)]
    with ift.random.Context(seed), contextlib.redirect_stdout(io.StringIO()):
        run = runpy.run_path(str(DEMOS / "recipes" / f"{name}.py"))
    plt.close("all")
    return run


def estimate(samples, op):
    mean, variance = samples.sample_stat(op)
    return float(mean.asnumpy()), float(np.sqrt(variance.asnumpy()))


def report(title, runs, quantities):
    print(
        f"{title}: the verdict is ok in {sum(r['samples'].verdict.ok for r in runs)} of {len(runs)}"
    )
    for quantity in quantities:
        estimates = (estimate(run["samples"], run[quantity]) for run in runs)
        print(f"  {quantity}: " + ", ".join(f"{mean:.5g} ± {std:.2g}" for mean, std in estimates))


def measure(name, seeds, exact):
    file, quantities, write = RECIPES[name]
    real = [executed(name, DEMOS / "data" / file, seed) for seed in range(seeds)]
    report(f"{name}, real data", real, quantities)
    model, likelihood = real[0], real[0]["likelihood"]
    if exact:
        chains = ift.sample_posterior(likelihood, 2000, start=model["samples"])
        report(f"{name}, exact samples", [model | {"samples": chains}], quantities)
    truths, runs = [], []
    for seed in range(seeds):
        with ift.random.Context(1000 + seed):
            truths.append(ift.from_random(likelihood.domain))
            write(file, model, likelihood.draw_data(truths[-1]))
        runs.append(executed(name, file, seed))
    report(f"{name}, simulated data", runs, quantities)
    for quantity in quantities:
        means, stds = np.transpose([estimate(run["samples"], run[quantity]) for run in runs])
        scores = (means - [model[quantity].force(truth).asnumpy() for truth in truths]) / stds
        print(
            f"  true {quantity}: within 3 standard deviations in {np.sum(abs(scores) < 3)} of"
            f" {seeds}; off by {scores.round(1)}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--exact", action="store_true")
    options = parser.parse_args()
    ift.logger.setLevel(logging.WARNING)
    plt.switch_backend("Agg")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in RECIPES:
            measure(name, options.seeds, options.exact)
