"""Time `optimize_kl` from its call to a right posterior, and print JSON. `run.py` starts it.

The data are linear in a Gaussian field, so NumPy can integrate the field out. The reference is the
peak and the curvature of what is left for the hyperparameters, and the Wiener filter at that peak.
A posterior is right from the first of two iterations in a row in which

- its mean is within 0.3 standard deviations of the reference's, as an RMS over the pixels,
- its standard deviation is within 15% of the reference's, as the RMS of their ratio, and
- each hyperparameter's mean is within two of the reference's standard deviations.

Each iteration draws four pairs. The time includes compilation, but not these checks.
"""

import argparse
import importlib
import json
import logging
import os
import time
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

FLUCTUATIONS, SLOPE, NOISE = (1.0, 0.5), (-3.0, 0.5), (0.2, 0.2)
TRUE_FLUCTUATIONS, TRUE_SLOPE = 1.5, -3.6
MEAN_TOLERANCE, STD_TOLERANCE, HYPER_TOLERANCE = 0.3, 0.15, 2.0
PAIRS = 4
SOLVERS = ("default", "accelerate=False", "nifty.cl")


def lognormal(latent, mean, std):
    log_variance = np.log1p((std / mean) ** 2)
    return mean * np.exp(np.sqrt(log_variance) * latent - log_variance / 2)


class Problem(NamedTuple):
    """A power-law field, and data that have gaps (in one dimension) or a blur (in pixels)."""

    shape: tuple[int, ...]
    noise: float
    has_gaps: bool = False
    blur: float = 0.0
    infers_noise: bool = False

    @property
    def keys(self):
        return ["fluctuations", "loglogavgslope", *["noise"] * self.infers_noise]

    @property
    def k(self):
        """Each mode's frequency, in cycles per pixel."""
        return np.linalg.norm(np.meshgrid(*map(np.fft.fftfreq, self.shape), indexing="ij"), axis=0)

    @property
    def transfer(self):
        return np.exp(-2 * (np.pi * self.blur * self.k) ** 2)

    @property
    def seen(self):
        return np.arange(self.shape[0]) % 128 < (96 if self.has_gaps else 128)

    def power(self, fluctuations, slope):
        """The eigenvalues of the field's covariance."""
        power = np.where(self.k > 0, self.k, np.inf) ** slope
        return fluctuations**2 * power / power.mean()

    def data(self):
        white, noise = np.random.default_rng(0).normal(size=(2, *self.shape))
        gain = self.transfer * np.sqrt(self.power(TRUE_FLUCTUATIONS, TRUE_SLOPE))
        return (np.fft.ifftn(gain * np.fft.fftn(white)).real + self.noise * noise)[self.seen]

    def likelihood(self, ift):
        """The field's model, and the likelihood."""
        grid = ift.RGSpace(self.shape, 1.0)
        model = field = ift.SimpleCorrelatedField(grid, 0.0, None, FLUCTUATIONS, None, None, SLOPE)
        if self.blur:
            model = ift.HarmonicSmoothingOperator(grid, self.blur) @ model
        if self.has_gaps:
            model = ift.MaskOperator(ift.makeField(grid, ~self.seen)) @ model
        space, data = model.target, ift.makeField(model.target, self.data())
        if not self.infers_noise:
            weight = ift.ScalingOperator(space, self.noise**-2, float)
            return field, ift.GaussianEnergy(data, weight) @ model
        residual = (ift.Adder(data, neg=True) @ model).ducktape_left("residual")
        noise = ift.LognormalTransform(*NOISE, "noise", 0)
        weight = (ift.ContractionOperator(space, None).adjoint @ noise**-2).ducktape_left("weight")
        energy = ift.VariableCovarianceGaussianEnergy(space, "residual", "weight", float)
        return field, energy @ (residual + weight)

    def wiener_filter(self, data, latent):
        """The data's negative log-probability, and the field's mean and standard deviation."""
        power = self.power(lognormal(latent[0], *FLUCTUATIONS), SLOPE[0] + SLOPE[1] * latent[1])
        noise = lognormal(latent[2], *NOISE) if self.infers_noise else self.noise
        if self.has_gaps:
            cross = linalg.circulant(np.fft.ifft(power).real)[self.seen]
            root = linalg.cholesky(cross[:, self.seen] + noise**2 * np.eye(len(data)), lower=True)
            white, gain = (linalg.solve_triangular(root, own, lower=True) for own in (data, cross))
            energy = white @ white / 2 + np.log(root.diagonal()).sum()
            return energy, white @ gain, np.sqrt(power.mean() - (gain**2).sum(axis=0))
        modes, variance = np.fft.fftn(data, norm="ortho"), self.transfer**2 * power + noise**2
        energy = np.sum(abs(modes) ** 2 / variance + np.log(variance)) / 2
        mean = np.fft.ifftn(self.transfer * power / variance * modes, norm="ortho").real
        return energy, mean, np.sqrt(np.mean(power * noise**2 / variance))


PROBLEMS = {
    "gaps": Problem((512,), 0.25, has_gaps=True),
    "blur": Problem((128, 128), 0.2, blur=1.5),
    "noise-level": Problem((2048,), 0.05, infers_noise=True),
}


class Reference:
    def __init__(self, problem):
        data, self.keys = problem.data(), problem.keys

        def energy(latent):
            return problem.wiener_filter(data, latent)[0] + latent @ latent / 2

        def gradient(latent):
            return optimize.approx_fprime(latent, energy, 1e-4)

        self.peak = optimize.fmin(energy, np.ones(len(self.keys)), disp=False)
        curvature = optimize.approx_fprime(self.peak, gradient, 1e-4)
        self.spread = np.sqrt(np.linalg.inv(curvature).diagonal())
        _, self.mean, self.std = problem.wiener_filter(data, self.peak)

    def errors(self, samples, field):
        """The three errors of the samples, each in units of its tolerance."""
        mean, variance = (own.asnumpy() for own in samples.sample_stat(field))
        average = samples.average()
        latent = np.array([average[key].asnumpy() for key in self.keys])
        # Mirrored samples have no degree of freedom in their mean.
        ratio = np.sqrt(np.mean(variance / self.std**2) * (1 - 1 / samples.n_samples))
        return [
            np.sqrt(np.mean(((mean - self.mean) / self.std) ** 2)) / MEAN_TOLERANCE,
            abs(ratio - 1) / STD_TOLERANCE,
            np.max(abs(latent - self.peak) / self.spread) / HYPER_TOLERANCE,
        ]


def solver_arguments(ift, solvers):
    if solvers != "nifty.cl":
        return {} if solvers == "default" else {"accelerate": False}
    # nifty.cl has no defaults, so it gets the solvers of accelerate=False.
    stop = ift.AbsDeltaEnergyController
    return {
        "kl_minimizer": ift.NewtonCG(stop(0.1, convergence_level=2, iteration_limit=20)),
        "sampling_iteration_controller": stop(0.01, convergence_level=3, iteration_limit=500),
        "nonlinear_sampling_minimizer": None,
    }


def time_to_right(options):
    ift = importlib.import_module("nifty.cl" if options.solvers == "nifty.cl" else "nifty_cl")
    ift.logger.setLevel(logging.CRITICAL)
    ift.set_nthreads(options.threads)
    problem = PROBLEMS[options.problem]
    reference, (field, likelihood) = Reference(problem), problem.likelihood(ift)
    durations, errors = [], []

    def inspect(samples):
        nonlocal start
        durations.append(time.perf_counter() - start)
        errors.append(reference.errors(samples, field.force))
        start = time.perf_counter()

    def is_right():
        return len(errors) > 1 and bool(np.max(errors[-2:]) < 1)

    start = time.perf_counter()
    ift.optimize_kl(
        likelihood,
        options.iterations,
        PAIRS,
        inspect_callback=inspect,
        terminate_callback=lambda _: is_right() or sum(durations) > options.seconds,
        device_id=options.device,
        **solver_arguments(ift, options.solvers),
    )
    needed = durations[:-1] if is_right() else durations
    figures = {"right": is_right(), "iterations": len(needed), "seconds": sum(needed)}
    return figures | {"errors": np.round(errors, 2).tolist()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("solvers", choices=SOLVERS)
    parser.add_argument("problem", choices=PROBLEMS)
    parser.add_argument("--device", type=int, default=-1)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--iterations", type=int, default=60, help="give up after so many")
    parser.add_argument("--seconds", type=float, default=60, help="or after so long")
    print(json.dumps(time_to_right(parser.parse_args())))


if __name__ == "__main__":
    main()
