"""Those of the problems that nifty.re, the JAX branch of NIFTy, can run, with the same steps."""

import jax
import numpy as np
import problems
from nifty import re

jax.config.update("jax_enable_x64", True)


def likelihood_of(shape, counts, data=None):
    """`data` replace those of `problems.survey`."""
    maker = re.CorrelatedFieldMaker("")
    maker.set_amplitude_total_offset(0.0, problems.OFFSET_SPREAD)
    maker.add_fluctuations(shape, 1 / shape[0], non_parametric_kind="power", **problems.PRIOR)
    field = maker.finalize()
    seen, surveyed = problems.survey(shape, counts)
    data = surveyed if data is None else data
    modes = [np.fft.fftfreq(n) * n for n in shape[:-1]] + [np.arange(shape[-1] // 2 + 1)]
    blur = np.exp(-2 * sum((np.pi * problems.BLUR * k) ** 2 for k in np.ix_(*modes)))
    positions, xp = np.nonzero(seen.ravel())[0], jax.numpy

    def forward(latent):
        sky = field(latent)
        if counts:
            sky = xp.fft.irfftn(xp.fft.rfftn(xp.exp(sky)) * blur, shape)
        return sky.reshape(-1)[positions]

    if counts:
        noise = re.Poissonian(xp.array(data[seen]))
    else:
        sigma = problems.SIGMA
        noise = re.Gaussian(xp.array(data[seen]), lambda x: x / sigma**2, lambda x: x / sigma)
    return noise.amend(re.Model(forward, domain=field.domain, init=field.init))


def supports(problem):
    return problem.likelihood in (problems.gaps, problems.photons)


def solve(problem, iterations, callback):
    """With the fastest settings that we know: compiled CG, and big samples one at a time."""
    likelihood = likelihood_of(problem.shape, problem.likelihood is problems.photons)
    sampling, newton, inner = (
        {"miniter": n, "maxiter": n}
        for n in (problems.SAMPLING_CG, problems.NEWTON, problems.KL_CG // problems.NEWTON)
    )
    re.optimize_kl(
        likelihood,
        re.Vector(likelihood.init(jax.random.key(0))) * 0.1,
        n_total_iterations=iterations,
        n_samples=problems.PAIRS,
        key=jax.random.key(1),
        callback=lambda samples, state: callback(jax.block_until_ready(samples)),
        kl_kwargs={"minimize_kwargs": newton | {"cg_kwargs": inner}},
        kl_map=jax.vmap if problem.pixels < 50_000 else "smap",
        draw_linear_kwargs={"cg_kwargs": sampling, "cg": re.conjugate_gradient.static_cg},
        linear_minimizer_jit=True,
        sample_mode="linear_resample",
    )
