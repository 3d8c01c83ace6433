"""Infer a field on the sphere, and its power spectrum, with the Galactic plane masked.

The sky is simulated: it is a draw from the prior.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import mean_and_std, options, report_error, save

import nifty_cl as ift

NOISE = 0.5


def angles(sphere):
    """The longitude and the latitude of each pixel, ring by ring from the north."""
    latitude = np.arcsin(np.polynomial.legendre.leggauss(sphere.nlat)[0])[::-1]
    longitude = 2 * np.pi * (np.arange(sphere.nlon) + 0.5) / sphere.nlon - np.pi
    return np.meshgrid(longitude, latitude)


def reconstruct(sphere, device, limits):
    """Return the model, the true latent field, the data and the posterior samples."""
    sky = ift.SimpleCorrelatedField(
        sphere,
        offset_mean=0.0,
        offset_std=(0.3, 0.1),
        fluctuations=(1.0, 0.3),
        flexibility=(0.7, 0.3),
        asperity=None,
        loglogavgslope=(-3.0, 0.5),
    )
    longitude, latitude = angles(sphere)
    plane = (abs(latitude) < 0.15 + 0.25 * np.exp(-(longitude**2))).ravel()
    truth = ift.from_random(sky.domain)
    data = np.where(plane, np.nan, (sky(truth) + ift.from_random(sphere, std=NOISE)).asnumpy())

    likelihood = ift.gaussian_likelihood(data, sky, NOISE)
    samples = ift.optimize_kl(likelihood, device_id=device, **limits)
    return sky, truth, data, samples


def main():
    args = options(__doc__)
    sphere = ift.GLSpace(10 if args.small else 48)
    sky, truth, data, samples = reconstruct(sphere, args.device, args.limits)
    true_sky, (mean, std) = sky(truth).asnumpy(), mean_and_std(samples, sky)
    report_error(true_sky, mean, std)

    figure, axes = plt.subplot_mosaic(
        "abe;cde",
        per_subplot_kw={"abcd": {"projection": "mollweide"}},
        figsize=(13, 4.4),
        layout="constrained",
    )
    limit, (longitude, latitude) = abs(true_sky).max(), angles(sphere)
    style = {"vmin": -limit, "vmax": limit, "cmap": plt.cm.RdBu_r.with_extremes(bad="0.5")}
    maps = [
        ("Truth", true_sky, style),
        ("Data; grey is masked", data, style),
        ("Posterior mean", mean, style),
        ("Posterior standard deviation", std, {"vmin": 0}),
    ]
    for panel, (title, values, colours) in zip(map(axes.get, "abcd"), maps):
        mesh = panel.pcolormesh(longitude, latitude, values.reshape(latitude.shape), **colours)
        panel.set(title=title, xticks=[], yticks=[])
        figure.colorbar(mesh, shrink=0.7)
    c_l = sky.power_spectrum[1:] / (4 * np.pi)
    degrees = sky.power_spectrum.target[0].k_lengths[1:]
    spectra = np.array([power.asnumpy() for power in samples.iterator(c_l)])
    lines = axes["e"].loglog(degrees, spectra.T, "C0", alpha=0.4, linewidth=1)
    lines[0].set_label("posterior samples")
    axes["e"].loglog(degrees, c_l.force(truth).asnumpy(), "k--", label="truth")
    axes["e"].set(title="Angular power spectrum", xlabel="degree ℓ", ylabel="$C_ℓ$")
    axes["e"].legend()
    save(figure, args.output / "sphere.png")


if __name__ == "__main__":
    main()
