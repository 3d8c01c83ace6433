"""The sky behind a FITS image of photon counts, whose point spread function is not known."""

import sys

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import PowerNorm

import nifty_cl as ift

# From the data to the posterior
image = ift.read_fits(sys.argv[1], angle_unit="deg")
(ny, nx), (dy, dx), edge = image.domain.shape, image.domain.distances, 8
grid = ift.RGSpace((ny + 2 * edge, nx + 2 * edge), (dy, dx))
sky = ift.SimpleCorrelatedField(
    grid, offset_mean=0, offset_std=(1, 0.5), fluctuations=(1, 0.5), loglogavgslope=(-3, 0.3)
).exp()
y, x = np.mgrid[-edge : edge + 1, -edge : edge + 1]
width = ift.LognormalTransform(0.15, 0.05, "width")
psf = (-0.5 * ((y * dy) ** 2 + (x * dx) ** 2) / width**2).exp()
inside = np.s_[edge:-edge, edge:-edge]
likelihood = ift.poisson_likelihood(image.field, ift.convolve(sky, psf, periodic=True)[inside])
samples = ift.optimize_kl(likelihood)
samples.save_to_fits("gamma_rays.fits", sky[inside], like=image, overwrite=True)

# The results
mean, variance = samples.sample_stat(width)
print(f"Width of the PSF: {mean.asnumpy():.3f} ± {variance.sqrt().asnumpy():.3f} degrees")

mean, std = ift.read_fits("gamma_rays.fits"), ift.read_fits("gamma_rays.fits", "STD")
scale = PowerNorm(0.5, 0, 15)
panels = [
    ("Counts", image.field, scale, "photons"),
    ("Posterior mean, without the blur", mean.field, scale, "photons per pixel"),
    ("Relative uncertainty", std.field / mean.field, None, "standard deviation / mean"),
]
frame = {"projection": mean.wcs}
figure, axes = plt.subplots(3, figsize=(8, 10), layout="constrained", subplot_kw=frame)
for panel, (title, field, norm, label) in zip(axes, panels):
    figure.colorbar(panel.imshow(field.asnumpy(), "magma", norm, origin="lower"), label=label)
    panel.set(title=title, xlabel="Galactic longitude", ylabel="Galactic latitude")
figure.savefig("gamma_rays.png", dpi=90)
