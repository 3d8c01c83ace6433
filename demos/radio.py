"""Image a radio galaxy from the visibilities of a small interferometer.

Each pair of antennas measures one Fourier component of the sky, and the Earth's rotation moves it
along an ellipse. The galaxy and the array are simulated.
"""

import numpy as np
from common import four_panels, mean_and_std, options, rms, save, show
from matplotlib.colors import PowerNorm

import nifty_cl as ift

FIELD_OF_VIEW, NOISE = np.radians(1 / 60), 0.05  # In radians, and in Jy for each real number.
# The core, a jet, two lobes and their hot spots: x, y, length, width and peak brightness.
PARTS = [
    (0, 0, 0.012, 0.012, 3),
    (0.09, 0, 0.07, 0.01, 0.6),
    (0.24, 0.015, 0.08, 0.06, 1),
    (-0.23, -0.02, 0.09, 0.07, 0.8),
    (0.32, 0, 0.018, 0.018, 3),
    (-0.32, 0.01, 0.018, 0.022, 2),
]


def galaxy(size):
    """The flux of each pixel, with 1 Jy in all."""
    east, north = np.indices((size, size)) / size - 0.5
    x, y = 0.8 * east + 0.6 * north, 0.8 * north - 0.6 * east
    image = sum(
        p * np.exp(-(((x - a) / u) ** 2 + ((y - b) / v) ** 2) / 2) for a, b, u, v, p in PARTS
    )
    return image / image.sum()


def baselines(size, n_times):
    """The uv tracks of twelve antennas on a Y, over six hours, in wavelengths."""
    arms = np.exp(2j * np.pi * np.arange(3) / 3 + 0.3j)
    antennas = np.outer(arms * [1, 0.85, 0.7], [0.01, 0.15, 0.45, 1]).ravel()
    longest = 0.25 * size / FIELD_OF_VIEW  # The length of the longest arm.
    first, second = np.triu_indices(len(antennas), 1)
    turns = np.exp(1j * np.linspace(-np.pi / 4, np.pi / 4, n_times))
    tracks = np.outer(antennas[first] - antennas[second], turns).ravel()
    return np.stack([tracks.real, np.sin(np.radians(55)) * tracks.imag], axis=1) * longest


def reconstruct(truth, uv, device, limits):
    """Return the dirty image, the sky model and the posterior samples."""
    grid = ift.RGSpace(truth.shape, FIELD_OF_VIEW / len(truth))
    gridder = ift.Gridder(grid, uv, eps=1e-5)
    noise = ift.from_random(gridder.domain, dtype=complex, std=NOISE)
    visibilities = gridder.adjoint(ift.makeField(grid, truth)) + noise

    sky = ift.SimpleCorrelatedField(
        grid,
        offset_mean=np.log(0.2 / grid.size),
        offset_std=(1.0, 0.3),
        fluctuations=(2.0, 0.5),
        flexibility=None,
        asperity=None,
        loglogavgslope=(-3.5, 0.5),
    ).exp()
    likelihood = ift.gaussian_likelihood(visibilities, gridder.adjoint @ sky, NOISE)
    samples = ift.optimize_kl(likelihood, device_id=device, **limits)
    return gridder(visibilities).asnumpy() / len(uv), sky, samples


def main():
    args = options(__doc__)
    size, n_times = (20, 5) if args.small else (64, 24)
    truth, uv = galaxy(size), baselines(size, n_times)
    dirty, sky, samples = reconstruct(truth, uv, args.device, args.limits)
    mean, std = mean_and_std(samples, sky)
    flux, flux_std = mean_and_std(samples, sky.sum())
    print(f"Relative error of the image: {rms(mean - truth) / rms(truth):.1%}")
    print(f"Total flux: {flux:.3f} ± {flux_std:.3f} Jy, of {truth.sum():.3f} Jy")

    figure, axes = four_panels()
    style = {"norm": PowerNorm(0.5, 0, 1e3 * truth.max()), "cmap": "inferno"}
    show(axes[0], 1e3 * truth, "True sky", "mJy per pixel", **style)
    show(
        axes[1], 1e3 * dirty, f"Dirty image of {len(uv)} visibilities", "mJy per beam", cmap="gray"
    )
    show(axes[2], 1e3 * mean, "Posterior mean", "mJy per pixel", **style)
    show(axes[3], 1e3 * std, "Posterior standard deviation", "mJy per pixel", vmin=0)
    inset = axes[1].inset_axes((0.01, 0.69, 0.3, 0.3), xticks=[], yticks=[], aspect=1)
    inset.plot(*np.concatenate([uv, -uv]).T, "C0.", markersize=0.4)
    inset.text(0.03, 0.03, "uv", transform=inset.transAxes)
    save(figure, args.output / "radio.png")


if __name__ == "__main__":
    main()
