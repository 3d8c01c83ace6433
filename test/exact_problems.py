"""Small models whose posterior and evidence follow from dense matrices and a grid."""

import functools

import numpy as np

import nifty_cl as ift

PIXELS, SEEN = 24, 18
DATA = 2 * np.sin(np.arange(SEEN) / 2) + 0.3 * np.random.default_rng(0).normal(size=SEEN)
KEYS = ("fluctuations", "loglogavgslope", "noise")


def lognormal(mean, std, latent):
    q = np.log1p((std / mean) ** 2)
    return np.exp(np.log(mean) - q / 2 + np.sqrt(q) * latent)


@functools.cache
def series(shift=0.0):
    """A field of unknown spectrum with a gap, under noise of unknown level."""
    grid = ift.RGSpace(PIXELS)
    field = ift.SimpleCorrelatedField(grid, 0.0, None, (1, 0.5), None, None, (-3, 0.5))
    mask = ift.MaskOperator(ift.makeField(grid, np.arange(PIXELS) >= SEEN))
    residual = mask @ field - ift.makeField(mask.target, DATA + shift)
    noise = ift.LognormalTransform(0.3, 0.1, "noise", 0)
    weight = ift.ContractionOperator(mask.target, None).adjoint @ noise**-2
    energy = ift.VariableCovarianceGaussianEnergy(mask.target, "r", "w", float)
    return energy @ (residual.ducktape_left("r") + weight.ducktape_left("w"))


@functools.cache
def truth_of_series():
    """The mean and the spread of each hyperparameter's latent, and the log evidence."""
    axis, modes = np.linspace(-6, 6, 41), abs(np.fft.fftfreq(PIXELS, 1 / PIXELS))[1:]
    lags = abs(np.subtract.outer(np.arange(SEEN), np.arange(SEEN)))
    sizes, noises = lognormal(1, 0.5, axis)[:, None, None], lognormal(0.3, 0.1, axis)[:, None]
    logs = []
    for slope in -3 + 0.5 * axis:
        power = np.append(0, modes**slope / (modes**slope).sum())
        values, vectors = np.linalg.eigh(np.fft.fft(power).real[lags])
        variances = sizes**2 * values + noises**2
        logs.append(
            -((DATA @ vectors) ** 2 / variances + np.log(2 * np.pi * variances)).sum(-1) / 2
        )
    latents = np.meshgrid(axis, axis, axis, indexing="ij")
    weights = np.exp(np.stack(logs, 1) - sum(x**2 for x in latents) / 2)
    evidence = np.log(weights.sum() * ((axis[1] - axis[0]) / np.sqrt(2 * np.pi)) ** 3)
    means = [np.average(x, weights=weights) for x in latents]
    spreads = [np.average((x - m) ** 2, weights=weights) ** 0.5 for x, m in zip(latents, means)]
    return dict(zip(KEYS, zip(means, spreads))), evidence


@functools.cache
def one_count():
    """Three counts at the rate ``exp(x)``."""
    space = ift.UnstructuredDomain(1)
    return ift.PoissonianEnergy(ift.full(space, 3)) @ ift.Variable(space, "x").exp()


def table(samples):
    """One row for each sample."""
    return np.array(
        [np.hstack([f.asnumpy().ravel() for f in x.values()]) for x in samples.iterator()]
    )
