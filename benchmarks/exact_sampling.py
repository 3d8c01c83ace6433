"""Measure `sample_posterior`.

    python benchmarks/exact_sampling.py speed [--only numpyro] [--chain-method sequential]
    python benchmarks/exact_sampling.py choice
    python benchmarks/exact_sampling.py calibration [--truths 200] [--cases noise]
    python benchmarks/exact_sampling.py memory

`speed` counts effective samples per second against NumPyro's No-U-Turn sampler (NUTS). `choice`
runs NUTS in our own tuned coordinates, and counts gradients per effective sample. `calibration`
draws truths from the prior and data from each, so that a 68% interval must hold 68% of them.
`memory` runs short chains on a 512² image. `speed` needs numpyro, nifty and arviz.
"""

import argparse
import logging
import resource
import time

import calibration
import no_u_turn
import numpy as np
import problems

import nifty_cl as ift
from nifty_cl.inference.exact import inputs, sampler

CASES = {"series": ((1000,), False), "image": ((64, 64), True)}
CHAINS, DRAWS, NUMPYRO_WARM_UP = 4, 1000, 500
KEYS = ("asperity", "flexibility", "fluctuations", "loglogavgslope", "zeromode")


def worst(draws):
    """The key with the smallest bulk effective sample size, and that size."""
    import arviz

    sizes = {key: float(arviz.ess(np.reshape(draws[key], (CHAINS, -1)))) for key in KEYS}
    return min(sizes.items(), key=lambda item: item[1])


def by_key(samples):
    return {key: np.array([x[key].asnumpy() for x in samples]) for key in KEYS}


def ours(likelihood, *unused):
    samples = ift.sample_posterior(likelihood, CHAINS * DRAWS)
    return by_key([*samples.iterator()]), samples.verdict.divergences


def numpyro(likelihood, shape, counts, data, chain_method):
    """The same model in JAX, in double precision, with NumPyro's default settings."""
    import jax
    import jax_problems
    from numpyro import infer

    energy = jax_problems.likelihood_of(shape, counts, data)

    def potential(x):
        return energy(x) + sum((part**2).sum() for part in x.values()) / 2

    settings = {"num_warmup": NUMPYRO_WARM_UP, "num_samples": DRAWS, "num_chains": CHAINS}
    mcmc = infer.MCMC(
        infer.NUTS(potential_fn=potential),
        **settings,
        chain_method=chain_method,
        progress_bar=False,
    )
    starts = [energy.init(jax.random.key(k)) for k in range(CHAINS)]
    mcmc.run(jax.random.key(9), init_params=jax.tree.map(lambda *x: 0.1 * np.stack(x), *starts))
    draws = {key: np.asarray(mcmc.get_samples()[key]) for key in KEYS}
    return draws, int(mcmc.get_extra_fields()["diverging"].sum())


def speed(args):
    if args.only != "ours" and args.chain_method == "parallel":
        from numpyro import set_host_device_count

        set_host_device_count(CHAINS)  # Its chains then share one compilation, and all cores.
    for name, (shape, counts) in CASES.items():
        likelihood, data = problems.from_the_prior(ift, shape, counts)
        for method in (own for own in (ours, numpyro) if args.only in (None, own.__name__)):
            started = time.perf_counter()
            draws, divergences = method(likelihood, shape, counts, data, args.chain_method)
            seconds, (key, size) = time.perf_counter() - started, worst(draws)
            moments = " ".join(f"{own.mean():+.2f}±{own.std():.2f}" for own in draws.values())
            print(
                f"{name:7}{method.__name__:8}{seconds:6.1f} s, {size:4.0f} of {key},"
                f" {size / seconds:6.1f} per second, {divergences} divergences; {moments}",
                flush=True,
            )


def choice(args):
    for name, (shape, counts) in CASES.items():
        likelihood = problems.from_the_prior(ift, shape, counts)[0]
        with inputs.compiling():
            start = inputs.first_position(likelihood, "start", None, None, None)
            settings = sampler.Settings(CHAINS, sampler.WARM_UP, 1, sampler.ACCEPTANCE)
            chains = sampler.new_chains(
                likelihood, *start, settings, {}, sampler.own_seed(None), None
            )
            sampler.run(chains, 0)
            before = chains.n_gradients
            sampler.run(chains, DRAWS // 2)
            own = [x for chain in chains.own for x in chain.samples], chains.n_gradients - before
            found = {"microcanonical": own, "NUTS": no_u_turn.continued(chains, DRAWS // 2)}
        for method, (samples, gradients) in found.items():
            key, size = worst(by_key(samples))
            print(f"{name:7}{method:15}{gradients / size:6.0f} gradients per sample of {key}")


def coverage(args):
    print(f"Coverage in percent ± standard error, over {args.truths} truths")
    for case in args.cases:
        problem, hits, passed = calibration.Problem(case), [], 0
        for seed in range(args.truths):
            with ift.random.Context(seed):
                truth, _, likelihood = problem.simulate()
                samples = ift.sample_posterior(likelihood, 100, thin=4, n_warmup=100)
            draws = np.array([problem.quantities(x) for x in samples.iterator()])
            true, passed = problem.quantities(truth), passed + (not samples.verdict.different_modes)
            hits.append([calibration.inside(draws, true, level) for level in calibration.LEVELS])
        for group, entries in problem.groups.items():
            shares = 100 * np.array(hits)[..., entries].mean(-1)
            pairs = zip(shares.mean(0), shares.std(0, ddof=1) / np.sqrt(args.truths))
            print(f"{case:9}{group:20}" + "".join(f"{m:8.1f} ± {e:3.1f}" for m, e in pairs))
        print(f"{case:9}{args.truths - passed} runs reported different modes", flush=True)


def memory(args):
    ift.logger.setLevel(logging.INFO)
    likelihood = problems.from_the_prior(ift, (512, 512), True)[0]
    started = time.perf_counter()
    samples = ift.sample_posterior(likelihood, 100, n_warmup=30, statistics={"latent": None})
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"{samples.n_samples} samples in {time.perf_counter() - started:.0f} s, {peak:.0f} MB")


if __name__ == "__main__":
    tasks = {"speed": speed, "choice": choice, "calibration": coverage, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--only", choices=["ours", "numpyro"])
    parser.add_argument("--chain-method", choices=["parallel", "sequential"], default="parallel")
    parser.add_argument("--truths", type=int, default=200)
    parser.add_argument("--cases", nargs="+", choices=calibration.CASES, default=calibration.CASES)
    arguments = parser.parse_args()
    ift.logger.setLevel(logging.ERROR)
    tasks[arguments.task](arguments)
