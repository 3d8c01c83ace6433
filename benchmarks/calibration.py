"""Measure how often the credible intervals of MGVI and geoVI hold the truth.

    python benchmarks/calibration.py coverage [--truths 200] [--families Gaussian Poisson]
    python benchmarks/calibration.py nuts        # needs numpyro

`coverage` draws truths from the prior and data from each truth. An exact posterior's 68% interval
then holds the truth in 68% of the cases. `nuts` compares one Poisson problem with a long run of
the No-U-Turn sampler. Both use the default solvers of `optimize_kl`.
"""

import argparse
import logging

import numpy as np

import nifty_cl as ift

PIXELS, OBSERVED, NOISE, RATE = 32, 24, 0.3, 5.0
FLUCTUATIONS, SLOPE, OFFSET_STD = (1.0, 0.4), (-3.0, 0.5), 0.5
LEVELS = (0.68, 0.95)
GROUPS = {
    "observed pixels": slice(OBSERVED),
    "pixels in the gap": slice(OBSERVED, PIXELS),
    "fluctuations": slice(PIXELS, PIXELS + 1),
    "slope": slice(PIXELS + 1, None),
}
METHODS = {
    "MGVI": None,
    "geoVI": ift.NewtonCG(ift.AbsDeltaEnergyController(0.05, 2, iteration_limit=15)),
}


class Problem:
    """A correlated field of unknown spectrum, with data on three quarters of it."""

    def __init__(self, family):
        grid, self.family = ift.RGSpace(PIXELS), family
        self.field = ift.SimpleCorrelatedField(
            grid, 0.0, OFFSET_STD, FLUCTUATIONS, None, None, SLOPE
        )
        mask = ift.MaskOperator(ift.makeField(grid, np.arange(PIXELS) >= OBSERVED))
        self.response = mask @ (self.field if family == "Gaussian" else RATE * self.field.exp())

    def simulate(self):
        """A truth from the prior, its data and their likelihood."""
        truth = ift.from_random(self.field.domain)
        clean = self.response(truth)
        if self.family == "Gaussian":
            data = clean + ift.from_random(clean.domain, std=NOISE)
            energy = ift.GaussianEnergy(data, ift.ScalingOperator(data.domain, NOISE**-2))
        else:
            data = ift.makeField(clean.domain, ift.random.current_rng().poisson(clean.asnumpy()))
            energy = ift.PoissonianEnergy(data)
        return truth, data, energy @ self.response

    def quantities(self, x):
        """The pixels, and the two hyperparameters in units of their prior's spread."""
        latent = [x[key].asnumpy() for key in ("fluctuations", "loglogavgslope")]
        return np.append(self.field(x).asnumpy(), latent)

    def posterior(self, likelihood, method, pairs):
        """One row of quantities per sample. `pairs` has the sample pairs of each iteration."""
        samples = ift.optimize_kl(
            likelihood,
            len(pairs),
            pairs.__getitem__,
            nonlinear_sampling_minimizer=METHODS[method],
            sanity_checks=False,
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
    for family in args.families:
        problem, hits = Problem(family), {method: [] for method in METHODS}
        for seed in range(args.truths):
            with ift.random.Context(seed):
                truth, _, likelihood = problem.simulate()
                for method, own in hits.items():
                    draws = problem.posterior(likelihood, method, args.pairs)
                    own.append([inside(draws, problem.quantities(truth), p) for p in LEVELS])
        for method, own in hits.items():
            for group, columns in GROUPS.items():
                # The pixels of one truth depend on each other, so each truth counts once.
                shares = 100 * np.array(own)[..., columns].mean(axis=-1)
                errors = shares.std(axis=0, ddof=1) / np.sqrt(args.truths)
                cells = (f"{m:8.1f} ± {e:3.1f}" for m, e in zip(shares.mean(axis=0), errors))
                print(f"{family:10}{method:7}{group:19}" + "".join(cells), flush=True)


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
        for method in METHODS:
            draws = problem.posterior(likelihood, method, args.pairs)
            shift = (draws.mean(axis=0) - exact.mean(axis=0)) / exact.std(axis=0)
            ratio = draws.std(axis=0) / exact.std(axis=0)
            for group, columns in GROUPS.items():
                rms, own = np.sqrt(np.mean(shift[columns] ** 2)), ratio[columns]
                spread = f"{own.mean():.2f}, {own.min():.2f} to {own.max():.2f}"
                print(f"{method:7}{group:19}{rms:30.2f}{spread:>32}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    families = ["Gaussian", "Poisson"]
    first, second = commands.add_parser("coverage"), commands.add_parser("nuts")
    first.add_argument("--truths", type=int, default=200)
    first.add_argument("--families", nargs="+", choices=families, default=families)
    second.add_argument("--draws", type=int, default=10_000, help="for each of four chains")
    for command, run, pairs in [
        (first, coverage, [2, 2, 4, 4, 20]),
        (second, nuts, [10] * 5 + [50] * 5 + [500]),
    ]:
        command.add_argument("--pairs", type=int, nargs="+", default=pairs, help="per iteration")
        command.set_defaults(run=run)
    args = parser.parse_args()
    ift.set_nthreads(1)
    ift.config.update("compile_min_size", 0)  # All truths share their kernels.
    ift.logger.setLevel(logging.ERROR)
    args.run(args)


if __name__ == "__main__":
    main()
