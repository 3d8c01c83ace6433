"""Inference problems for any library with the interface of nifty.cl, with a fixed amount of work.

Their data come from NumPy alone, so each library solves the same problem.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import own_classes

PRIOR = {
    "fluctuations": (1.0, 0.5),
    "flexibility": (1.0, 0.5),
    "asperity": (0.5, 0.2),
    "loglogavgslope": (-3.0, 0.5),
}
OFFSET_SPREAD = (0.3, 0.1)
SIGMA = 0.5
BLUR = 0.004

PAIRS, SAMPLING_CG, NEWTON, NEWTON_CG = 2, 40, 4, 25
KL_CG = 5 + NEWTON_CG * (NEWTON - 1)  # NewtonCG's first step takes five.
PRODUCTS = PAIRS * (SAMPLING_CG + 2 * KL_CG)


def survey(shape, counts=False):
    """Which pixels were seen (70%), and noisy data on all of them."""
    rng = np.random.default_rng(0)
    phases = np.indices(shape) / np.reshape(shape, (-1,) + (1,) * len(shape))
    truth = np.cos(6 * np.pi * phases).mean(axis=0)
    data = rng.poisson(np.exp(truth)) if counts else rng.normal(truth, SIGMA)
    return rng.random(shape) < 0.7, data


def _prior_field(ift, *grids):
    maker = ift.CorrelatedFieldMaker("")
    for k, grid in enumerate(grids):
        maker.add_fluctuations(grid, **PRIOR, prefix=f"axis{k}" * (len(grids) > 1))
    maker.set_amplitude_total_offset(0.0, OFFSET_SPREAD)
    return maker.finalize(prior_info=0)


def _normal_noise(ift, model, data):
    precision = ift.ScalingOperator(model.target, 1 / SIGMA**2, float)
    return ift.GaussianEnergy(ift.makeField(model.target, data), precision) @ model


def _observed(ift, sky, counts=False, data=None):
    seen, surveyed = survey(sky.target.shape, counts)
    data = surveyed if data is None else data
    model = ift.MaskOperator(ift.makeField(sky.target, ~seen)) @ sky
    if counts:
        return ift.PoissonianEnergy(ift.makeField(model.target, data[seen])) @ model
    return _normal_noise(ift, model, data[seen])


def gaps(ift, shape):
    return _observed(ift, _prior_field(ift, ift.RGSpace(shape)))


def photons(ift, shape, point_sources=False):
    grid = ift.RGSpace(shape)
    sky = _prior_field(ift, grid).exp()
    if point_sources:
        sky = sky + ift.InverseGammaOperator(grid, 1.5, 0.01).ducktape("points")
    return _observed(ift, ift.HarmonicSmoothingOperator(grid, BLUR) @ sky, counts=True)


def from_the_prior(ift, shape, counts):
    """The likelihood of `photons` or `gaps` for data from its own model, and those data."""
    grid, rng = ift.RGSpace(shape), np.random.default_rng(0)
    sky = _prior_field(ift, grid)
    sky = ift.HarmonicSmoothingOperator(grid, BLUR) @ sky.exp() if counts else sky
    truth = {key: rng.standard_normal(part.shape) for key, part in sky.domain.items()}
    clean = sky(ift.makeField(sky.domain, truth)).asnumpy()
    data = rng.poisson(clean) if counts else rng.normal(clean, SIGMA)
    return _observed(ift, sky, counts, data), data


def stars(ift, shape):
    return photons(ift, shape, point_sources=True)


def padded(ift, shape):
    grid = ift.RGSpace(shape)
    padder = ift.FieldZeroPadder(grid, [3 * n // 2 for n in shape])
    return _observed(ift, padder.adjoint @ _prior_field(ift, padder.target[0]))


def product(ift, shape):
    return _observed(ift, _prior_field(ift, ift.RGSpace(shape[:-1]), ift.RGSpace(shape[-1])))


def rays(ift, shape):
    grid, rng = ift.RGSpace(shape), np.random.default_rng(0)
    response = 20 * ift.LOSResponse(grid, *rng.random((2, len(shape), 1000)))
    density = ift.makeField(grid, survey(shape)[1]).sigmoid()
    data = rng.normal(response(density).asnumpy(), SIGMA)
    return _normal_noise(ift, response @ _prior_field(ift, grid).sigmoid(), data)


def own_operator(ift, shape):
    grid = ift.RGSpace(shape)
    return _normal_noise(
        ift, own_classes.echo(ift, grid) @ _prior_field(ift, grid), survey(shape)[1]
    )


def telescope(ift, shape):
    grid = ift.RGSpace(shape)
    return _observed(ift, own_classes.telescope(ift, grid) @ _prior_field(ift, grid).exp(), True)


def stations(ift, shape):
    grid, rng = ift.RGSpace(shape), np.random.default_rng(0)
    response = own_classes.stations(ift, grid, rng.random((2, grid.size // 2)))
    data = response(ift.makeField(grid, survey(shape)[1])).asnumpy()
    return _normal_noise(ift, response @ _prior_field(ift, grid), data)


def saturation(ift, shape):
    grid = ift.RGSpace(shape)
    parts = _prior_field(ift, grid), ift.HarmonicSmoothingOperator(grid, BLUR)
    sky, blur = (own_classes.wrapped(ift, part) for part in parts)
    return _observed(ift, blur @ own_classes.saturation(ift, grid) @ sky)


class Problem(NamedTuple):
    likelihood: Callable
    shape: tuple[int, ...]
    #: Real transforms of the whole grid in one metric product, where the floor is meaningful.
    transforms: int = 0
    geovi: bool = False

    def resized(self, pixels):
        side = round(pixels ** (1 / len(self.shape)))
        return self._replace(shape=(side,) * len(self.shape))

    @property
    def pixels(self):
        return math.prod(self.shape)


PROBLEMS = {
    "series": Problem(gaps, (4096,), 2),
    "image": Problem(photons, (512, 512), 6),
    "cube": Problem(gaps, (64, 64, 64), 2),
    "tomography": Problem(rays, (128, 128), geovi=True),
    "point-sources": Problem(stars, (256, 256), 6),
    "padded": Problem(padded, (256, 256)),
    "product": Problem(product, (64, 64, 32), 2),
    "user-operator": Problem(own_operator, (256, 256), 2),
    "telescope": Problem(telescope, (192, 192)),
    "stations": Problem(stations, (192, 192), 2),
    "saturation": Problem(saturation, (192, 192), 6),
}


def solve(ift, problem, iterations, callback, pairs=PAIRS, **options):
    """Run `optimize_kl`. Return the mean likelihood energy, which shows that the work was done."""

    def limited(steps):
        return ift.GradientNormController(iteration_limit=steps)

    def newton(steps, inner):
        return ift.NewtonCG(limited(steps), max_cg_iterations=inner, energy_reduction_factor=0.0)

    likelihood = problem.likelihood(ift, problem.shape)
    options.update(
        kl_minimizer=newton(NEWTON, NEWTON_CG),
        sampling_iteration_controller=limited(SAMPLING_CG),
        nonlinear_sampling_minimizer=newton(3, 10) if problem.geovi else None,
    )
    samples = ift.optimize_kl(likelihood, iterations, pairs, inspect_callback=callback, **options)
    return float(samples.average(likelihood).asnumpy())
