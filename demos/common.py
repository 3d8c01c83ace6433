"""The command line, the data folder and the figures that the demos share."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DATA = Path(__file__).parent / "data"


def options(description):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--device", default="auto", help='"cpu", a GPU index or "auto"')
    parser.add_argument("--small", action="store_true", help="a quick run on less data")
    parser.add_argument("--output", type=Path, default=Path("."), help="folder for the figure")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    # Without limits, `optimize_kl` runs until the posterior has settled.
    args.limits = {"total_iterations": 1, "n_samples": 4} if args.small else {}
    return args


def mean_and_std(samples, op=None):
    """The posterior mean and standard deviation of `op`, as ndarrays."""
    mean, variance = samples.sample_stat(op)
    return mean.asnumpy(), np.sqrt(variance.asnumpy())


def rms(values):
    return np.sqrt(np.mean(np.abs(values) ** 2))


def report_error(truth, mean, std):
    print(f"RMS error: {rms(mean - truth):.3f}, of a signal that varies by {truth.std():.3f}")
    print(f"Pixels within two standard deviations: {np.mean(abs(mean - truth) < 2 * std):.1%}")


def four_panels():
    return plt.subplots(1, 4, figsize=(13, 4.2), layout="constrained")


def show(axes, image, title, label="", **style):
    """Draw an image whose first axis points to the right, with its colour bar."""
    drawn = axes.imshow(image.T, origin="lower", interpolation="nearest", **style)
    axes.set(title=title, xticks=[], yticks=[])
    axes.figure.colorbar(drawn, location="bottom", label=label, shrink=0.85, pad=0.02)


def save(figure, path):
    figure.savefig(path, dpi=110, bbox_inches="tight")
    plt.close(figure)
    print(f"Wrote {path}")
