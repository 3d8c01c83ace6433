"""Map interstellar dust from how much it dims the stars.

Each star gives one noisy integral of the density, along its line of sight to the Sun in the middle.
The dust is simulated: it is a draw from the prior, whose power spectrum is nearly known.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import four_panels, mean_and_std, options, report_error, save, show
from matplotlib.colors import LogNorm, PowerNorm

import nifty_cl as ift

NOISE = 0.03


def reconstruct(size, stars, device, limits):
    """Return the true density, the data, the model and the posterior samples."""
    grid = ift.RGSpace((size, size))
    density = ift.SimpleCorrelatedField(
        grid,
        offset_mean=0.0,
        offset_std=0.3,
        fluctuations=(1.0, 0.05),
        flexibility=None,
        asperity=None,
        loglogavgslope=(-3.0, 0.05),
        padding=0.25,
    ).exp()
    sight_lines = ift.LOSResponse(grid, np.full_like(stars, 0.5), stars)
    truth = density(ift.from_random(density.domain))
    data = sight_lines(truth) + ift.from_random(sight_lines.target, std=NOISE)

    likelihood = ift.gaussian_likelihood(data, sight_lines @ density, NOISE)
    samples = ift.optimize_kl(likelihood, device_id=device, **limits)
    return truth.asnumpy(), data.asnumpy(), density, samples


def main():
    args = options(__doc__)
    size, n_stars = (16, 60) if args.small else (96, 2000)
    stars = np.random.default_rng(0).uniform(0, 1 - 1 / size, (2, n_stars))
    truth, data, density, samples = reconstruct(size, stars, args.device, args.limits)
    mean, std = mean_and_std(samples, density)
    report_error(truth, mean, std)

    figure, axes = four_panels()
    style = {"norm": LogNorm(truth.min(), truth.max()), "cmap": "inferno"}
    show(axes[0], truth, "True dust", "density", **style)
    dots = axes[1].scatter(*(stars * size), c=data, s=7, norm=PowerNorm(0.5), cmap="cividis")
    edges = (-0.5, size - 0.5)
    axes[1].set(title=f"{n_stars} stars", aspect=1, xlim=edges, ylim=edges, xticks=[], yticks=[])
    plt.colorbar(dots, location="bottom", label="extinction", shrink=0.85, pad=0.02)
    show(axes[2], mean, "Posterior mean", "density", **style)
    show(axes[3], std / mean, "Relative uncertainty", "standard deviation / mean")
    for panel in axes:
        panel.plot(size / 2, size / 2, "w*", markeredgecolor="k", markersize=12)
    save(figure, args.output / "tomography.png")


if __name__ == "__main__":
    main()
