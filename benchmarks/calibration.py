"""Measure how often the credible intervals of `optimize_kl` hold the truth.

    python benchmarks/calibration.py coverage [--truths 200] [--cases Poisson] [--methods geovi]
    python benchmarks/calibration.py exact [--truths 20]
    python benchmarks/calibration.py nuts        # needs numpyro

`coverage` draws truths from the prior and data from each truth. An exact posterior's 68% interval
then holds the truth in 68% of the cases. `exact` compares the hyperparameters of one case with
their exact posterior. `nuts` compares one Poisson problem with a long run of the No-U-Turn sampler.
All leave the solvers to `optimize_kl`.
"""

import argparse
import itertools
import logging

import numpy as np
from scipy import special, stats

import nifty_cl as ift

PIXELS, OBSERVED, RATE = 32, 24, 5.0
FLUCTUATIONS, SLOPE, OFFSET_STD, ZEROMODE = (1.0, 0.4), (-3.0, 0.5), 0.5, (0.5, 0.3)
NOISE, SMALL_NOISE, UNKNOWN_NOISE = 0.3, 0.02, (0.1, 0.07)
LEVELS = (0.68, 0.95)
CASES = ["Gaussian", "Poisson", "precise", "noise"]
METHODS = ["auto", "mgvi", "geovi"]
HYPERPARAMETERS = ("fluctuations", "loglogavgslope", "zeromode", "noise")


class Problem:
    """A correlated field of unknown spectrum, with data on three quarters of it."""

    def __init__(self, case):
        grid, self.case = ift.RGSpace(PIXELS), case
        offset_std = ZEROMODE if case in ("precise", "noise") else OFFSET_STD
        self.field = field = ift.SimpleCorrelatedField(
            grid, 0.0, offset_std, FLUCTUATIONS, None, None, SLOPE
        )
        mask = ift.MaskOperator(ift.makeField(grid, np.arange(PIXELS) >= OBSERVED))
        signals = {"Poisson": RATE * field.exp(), "precise": field.exp()}
        self.response = mask @ signals.get(case, field)
        self.noise = ift.LognormalTransform(*UNKNOWN_NOISE, "noise", 0)
        self.domain = field.domain
        if case == "noise":
            self.domain = ift.MultiDomain.union([field.domain, self.noise.domain])
        self.keys = [key for key in HYPERPARAMETERS if key in self.domain]
        self.groups = {
            "observed pixels": slice(OBSERVED),
            "pixels in the gap": slice(OBSERVED, PIXELS),
            **{key: [PIXELS + k] for k, key in enumerate(self.keys)},
        }

    def simulate(self):
        """A truth from the prior, its data and their likelihood."""
        truth = ift.from_random(self.domain)
        clean = self.response.force(truth)
        space = clean.domain
        if self.case == "Poisson":
            data = ift.makeField(space, ift.random.current_rng().poisson(clean.asnumpy()))
            return truth, data, ift.PoissonianEnergy(data) @ self.response
        if self.case == "noise":
            data = clean + ift.from_random(space, std=float(self.noise.force(truth).asnumpy()))
            residual = (self.response - data).ducktape_left("residual")
            weight = ift.ContractionOperator(space, None).adjoint @ self.noise**-2
            energy = ift.VariableCovarianceGaussianEnergy(space, "residual", "weight", float)
            return truth, data, energy @ (residual + weight.ducktape_left("weight"))
        noise = SMALL_NOISE if self.case == "precise" else NOISE
        data = clean + ift.from_random(space, std=noise)
        energy = ift.GaussianEnergy(data, ift.ScalingOperator(space, noise**-2))
        return truth, data, energy @ self.response

    def quantities(self, x):
        """The pixels, and the hyperparameters in units of their prior's spread."""
        return np.append(self.field.force(x).asnumpy(), [x[key].asnumpy() for key in self.keys])

    def posterior(self, likelihood, method, pairs):
        """One row of quantities per sample. `pairs` has the sample pairs of each iteration."""
        samples = ift.optimize_kl(
            likelihood, len(pairs), pairs.__getitem__, method=method, sanity_checks=False
        )
        return np.array([self.quantities(x) for x in samples.iterator()])


def inside(draws, truth, level):
    """Whether the central interval holds the truth.

    The k-th of n sorted draws has the expected probability k/(n + 1) below it. With these
    plotting positions, a finite number of exact draws has the nominal coverage.
    """
    low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull")
    return (low <= truth) & (truth <= high)


def coverage(args):
    print(f"Coverage in percent ± standard error, over {args.truths} truths")
    print(f"{'':36}" + "".join(f"{level:>14.0%}" for level in LEVELS))
    for case, method in itertools.product(args.cases, args.methods):
        problem, hits = Problem(case), []
        for seed in range(args.truths):
            with ift.random.Context(seed):
                truth, _, likelihood = problem.simulate()
                draws = problem.posterior(likelihood, method, args.pairs)
            hits.append([inside(draws, problem.quantities(truth), p) for p in LEVELS])
        for group, columns in problem.groups.items():
            # The pixels of one truth depend on each other, so each truth counts once.
            shares = 100 * np.array(hits)[..., columns].mean(axis=-1)
            errors = shares.std(axis=0, ddof=1) / np.sqrt(args.truths)
            cells = (f"{m:8.1f} ± {e:3.1f}" for m, e in zip(shares.mean(axis=0), errors))
            print(f"{case:10}{method:7}{group:19}" + "".join(cells), flush=True)


def lognormal(latent, mean, std):
    log_variance = np.log1p((std / mean) ** 2)
    return mean * np.exp(np.sqrt(log_variance) * latent - log_variance / 2)


def exact_moments(data):
    """The posterior mean and spread of each hyperparameter of the case "noise".

    Given them, the data are Gaussian. That leaves an integral over four dimensions.
    """
    latent = stats.norm.ppf(stats.qmc.Sobol(4, seed=0).random_base2(13))
    fluctuations, slope, zeromode, noise = latent.T[..., None]
    k = np.abs(np.fft.fftfreq(PIXELS, 1 / PIXELS))[1:]
    power = k ** (SLOPE[0] + SLOPE[1] * slope)
    power *= lognormal(fluctuations, *FLUCTUATIONS) ** 2 / power.sum(axis=1, keepdims=True)
    by_lag = np.fft.fft(np.hstack([lognormal(zeromode, *ZEROMODE) ** 2, power])).real
    by_lag[:, :1] += lognormal(noise, *UNKNOWN_NOISE) ** 2
    covariance = by_lag[:, np.subtract.outer(range(OBSERVED), range(OBSERVED))]
    misfit = np.linalg.solve(covariance, data[None, :, None])[..., 0] @ data
    weights = special.softmax(-(misfit + np.linalg.slogdet(covariance)[1]) / 2)
    mean = weights @ latent
    return mean, np.sqrt(weights @ (latent - mean) ** 2)


def exact(args):
    problem, found = Problem("noise"), {method: [] for method in args.methods}
    for seed in range(args.truths):
        with ift.random.Context(seed):
            _, data, likelihood = problem.simulate()
            mean, std = exact_moments(data.asnumpy())
            for method, own in found.items():
                draws = problem.posterior(likelihood, method, args.pairs)[:, PIXELS:]
                own.append([(draws.mean(axis=0) - mean) / std, draws.std(axis=0) / std])
    print(f"{'':26}{'shift in exact std: mean, RMS':>30}{'std / exact std: mean':>26}")
    for method, own in found.items():
        for key, (shift, ratio) in zip(problem.keys, np.transpose(own)):
            shifts = f"{shift.mean():+.2f}, {np.sqrt(np.mean(shift**2)):.2f}"
            print(f"{method:7}{key:19}{shifts:>30}{ratio.mean():26.2f}")


def nuts_draws(problem, truth, data, draws):
    """Sample the Poisson problem, written anew from its formula, with four chains."""
    import jax
    import jax.numpy as jnp
    from numpyro import diagnostics, infer

    jax.config.update("jax_enable_x64", True)
    k = np.abs(np.fft.fftfreq(PIXELS, 1 / PIXELS))[1:]
    log_variance = np.log1p((FLUCTUATIONS[1] / FLUCTUATIONS[0]) ** 2)

    def quantities(x):
        xi, fluctuations, slope = x[:PIXELS], x[PIXELS], x[PIXELS + 1]
        spread = FLUCTUATIONS[0] * jnp.exp(np.sqrt(log_variance) * fluctuations - log_variance / 2)
        power = k ** (SLOPE[0] + SLOPE[1] * slope)
        modes = jnp.fft.fft(xi * jnp.append(OFFSET_STD, spread * jnp.sqrt(power / power.sum())))
        return jnp.append(modes.real + modes.imag, x[PIXELS:])

    def energy(x):
        log_rate = np.log(RATE) + quantities(x)[:OBSERVED]
        return jnp.sum(jnp.exp(log_rate) - data.asnumpy() * log_rate) + x @ x / 2

    flat = np.append(truth["xi"].asnumpy(), problem.quantities(truth)[PIXELS:])
    np.testing.assert_allclose(quantities(flat), problem.quantities(truth), atol=1e-10)
    sampler = infer.MCMC(
        infer.NUTS(potential_fn=energy, target_accept_prob=0.95),
        num_warmup=1000,
        num_samples=draws,
        num_chains=4,
        chain_method="vectorized",
        progress_bar=False,
    )
    starts = 0.1 * np.random.default_rng(0).normal(size=(4, PIXELS + 2))
    sampler.run(jax.random.key(0), init_params=starts)
    chains = np.asarray(jax.vmap(jax.vmap(quantities))(sampler.get_samples(group_by_chain=True)))
    print(
        f"NUTS: {4 * draws} draws, {sampler.get_extra_fields()['diverging'].sum()} divergent,"
        f" largest R-hat {diagnostics.split_gelman_rubin(chains).max():.3f},"
        f" smallest effective size {diagnostics.effective_sample_size(chains).min():.0f}"
    )
    return chains.reshape(-1, PIXELS + 2)


def nuts(args):
    problem = Problem("Poisson")
    with ift.random.Context(0):
        truth, data, likelihood = problem.simulate()
        exact = nuts_draws(problem, truth, data, args.draws)
        print(f"{'':26}{'mean: RMS shift in NUTS std':>30}{'std / NUTS std: mean, range':>32}")
        for method in args.methods:
            draws = problem.posterior(likelihood, method, args.pairs)
            shift = (draws.mean(axis=0) - exact.mean(axis=0)) / exact.std(axis=0)
            ratio = draws.std(axis=0) / exact.std(axis=0)
            for group, columns in problem.groups.items():
                rms, own = np.sqrt(np.mean(shift[columns] ** 2)), ratio[columns]
                spread = f"{own.mean():.2f}, {own.min():.2f} to {own.max():.2f}"
                print(f"{method:7}{group:19}{rms:30.2f}{spread:>32}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    parsers = {}
    for run, pairs in [
        (coverage, [2, 2, 4, 4, 20]),
        (exact, [2, 2, 4, 4, 20]),
        (nuts, [10] * 3 + [50] * 2 + [500]),
    ]:
        parsers[run] = command = commands.add_parser(run.__name__)
        command.add_argument("--pairs", type=int, nargs="+", default=pairs, help="per iteration")
        command.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
        command.add_argument("--accelerate", action=argparse.BooleanOptionalAction)
        command.set_defaults(run=run)
    parsers[coverage].add_argument("--truths", type=int, default=200)
    parsers[coverage].add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parsers[exact].add_argument("--truths", type=int, default=20)
    parsers[nuts].add_argument("--draws", type=int, default=10_000, help="for each of four chains")
    args = parser.parse_args()
    ift.set_nthreads(1)
    ift.config.update("compile_min_size", 0)  # All truths share their kernels.
    ift.config.update("accelerate", args.accelerate)
    ift.logger.setLevel(logging.ERROR)
    args.run(args)


if __name__ == "__main__":
    main()
