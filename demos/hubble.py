"""Recover a part of the Hubble deep field from blurred, masked photon counts, with geoVI.

The image is real. The telescope is simulated, so the result can be compared with the truth.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import DATA, four_panels, mean_and_std, options, report_error, save, show
from matplotlib.colors import PowerNorm

import nifty_cl as ift

BLUR, BACKGROUND, BRIGHTEST = 1.0, 1.0, 100.0  # In pixels, and in photons per pixel.


def dead_pixels(size, rng):
    """The gaps between four chips, and scattered hits by cosmic rays."""
    dead = rng.random((size, size)) < 0.05
    gap = abs(np.arange(size) - size // 2) <= size // 100
    dead[gap] = dead[:, gap] = True
    return dead


def reconstruct(truth, device, limits):
    """Return the counts, with NaN in the dead pixels, the sky model and the posterior samples."""
    grid, rng = ift.RGSpace(truth.shape, 1.0), np.random.default_rng(0)
    dead = dead_pixels(len(truth), rng)
    telescope = ift.HarmonicSmoothingOperator(grid, BLUR) + BACKGROUND
    counts = np.full(truth.shape, np.nan)
    counts[~dead] = rng.poisson(telescope(ift.makeField(grid, truth)).asnumpy()[~dead])

    sky = ift.SimpleCorrelatedField(
        grid,
        offset_mean=2.0,
        offset_std=(0.5, 0.2),
        fluctuations=(0.8, 0.3),
        flexibility=(1.0, 0.5),
        asperity=None,
        loglogavgslope=(-2.5, 0.5),
    ).exp()
    likelihood = ift.poisson_likelihood(counts, telescope @ sky)
    # geoVI bends every sample along the posterior. The default bends only those that need it.
    samples = ift.optimize_kl(likelihood, method="geovi", device_id=device, **limits)
    return counts, sky, samples


def load(small):
    image = BRIGHTEST * plt.imread(DATA / "hubble.png")[::-1].T.astype(float)
    return image[85:105, 50:70] if small else image


def main():
    args = options(__doc__)
    truth = load(args.small)
    counts, sky, samples = reconstruct(truth, args.device, args.limits)
    mean, std = mean_and_std(samples, sky)
    report_error(truth, mean, std)

    figure, axes = four_panels()
    style = {"norm": PowerNorm(0.6, 0, BRIGHTEST), "cmap": plt.cm.magma.with_extremes(bad="0.5")}
    show(axes[0], truth, "Hubble deep field", "photons per pixel", **style)
    show(axes[1], counts, "Blurred counts; grey is masked", "photons", **style)
    show(axes[2], mean, "Posterior mean", "photons per pixel", **style)
    show(axes[3], std / mean, "Relative uncertainty", "standard deviation / mean")
    save(figure, args.output / "hubble.png")


if __name__ == "__main__":
    main()
