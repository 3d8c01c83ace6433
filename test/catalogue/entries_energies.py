"""Likelihoods, other energies, and the priors of single pixels."""

import numpy as np
from catalogue.entries_operators import precise_jax
from catalogue.frame import entry, random_field
from scipy.special import expit


def grid(ift):
    return ift.DomainTuple.make((ift.RGSpace(3), ift.UnstructuredDomain(2)))


def positive(ift, rng, domain=None):
    return random_field(ift, domain or grid(ift), rng, float, np.exp)


def counts(ift, rng):
    return ift.makeField(grid(ift), rng.poisson(2, (3, 2)))


def gaussian_of(ift, rng, kind=float, weight="diagonal", domain=None):
    domain = domain or grid(ift)
    if weight == "diagonal":
        weight = ift.makeOp(positive(ift, rng, domain), sampling_dtype=kind)
    elif weight == "number":
        weight = ift.ScalingOperator(domain, 2.5, kind)
    elif weight == "inverse":
        weight = ift.makeOp(positive(ift, rng), sampling_dtype=kind).inverse
    elif weight == "sandwich":
        weight = ift.SandwichOperator.make(ift.ContractionOperator(domain, 0), sampling_dtype=kind)
    return ift.GaussianEnergy(random_field(ift, domain, rng, kind), weight)


def two_data_sets(ift, rng):
    a, b = (ift.Variable(grid(ift), key) for key in "ab")
    photons = ift.PoissonianEnergy(counts(ift, rng)) @ (0.5 * a + b).exp()
    photons.name = "photons"
    return photons + gaussian_of(ift, rng) @ (a * b)


WEIGHTS = [None, "number", "diagonal", "inverse", "sandwich"]


@entry("GaussianEnergy", options={"weight": WEIGHTS})
def gaussian(ift, rng, weight):
    return gaussian_of(ift, rng, float, weight)


@entry("GaussianEnergy", dtype=complex, options={"weight": WEIGHTS})
def complex_gaussian(ift, rng, weight):
    return gaussian_of(ift, rng, complex, weight)


@entry("GaussianEnergy", options={"weight": [None, "diagonal"]})
def gaussian_with_keys(ift, rng, weight):
    domain = ift.makeDomain({"a": grid(ift), "b": ift.RGSpace(2)})
    return gaussian_of(ift, rng, float, weight, domain)


@entry("GaussianEnergy", options={"weighted": [False, True]})
def gaussian_without_data(ift, rng, weighted):
    weight = ift.makeOp(positive(ift, rng), sampling_dtype=float) if weighted else None
    return ift.GaussianEnergy(None, weight, grid(ift), float)


@entry("PoissonianEnergy", position=np.exp)
def poissonian(ift, rng):
    return ift.PoissonianEnergy(counts(ift, rng))


@entry("BernoulliEnergy", position=expit)
def bernoulli(ift, rng):
    return ift.BernoulliEnergy(ift.makeField(grid(ift), rng.integers(0, 2, (3, 2))))


@entry("CategoricalEnergy", position=expit, options={"axis": [0, 1]})
def categorical(ift, rng, axis):
    scores = rng.random((3, 2))
    choices = (scores == scores.max(axis, keepdims=True)).astype(int)
    return ift.CategoricalEnergy(ift.makeField(grid(ift), choices), axis)


@entry("StudentTEnergy", options={"theta": [3.0, "field"]})
def student(ift, rng, theta):
    return ift.StudentTEnergy(grid(ift), positive(ift, rng) if theta == "field" else theta)


@entry("InverseGammaEnergy", position=np.exp, options={"alpha": [-0.5, 2.0, "field"]})
def inverse_gamma_energy(ift, rng, alpha):
    alpha = positive(ift, rng) if alpha == "field" else alpha
    return ift.InverseGammaEnergy(positive(ift, rng), alpha)


@entry(
    "VariableCovarianceGaussianEnergy", options={"kind": [float, complex], "full": [True, False]}
)
def variable_covariance(ift, rng, kind, full):
    x = {"r": random_field(ift, grid(ift), rng, kind), "icov": positive(ift, rng)}
    energy = ift.VariableCovarianceGaussianEnergy(grid(ift), "r", "icov", kind, full)
    return energy, ift.MultiField.from_dict(x)


@entry("LikelihoodEnergyOperator", "EnergyOperator", options={"factor": [1, 2.5]})
def scaled_sum(ift, rng, factor):
    return factor * two_data_sets(ift, rng) + gaussian_of(ift, rng).ducktape("c")


@entry("StandardHamiltonian", options={"steps": [None, 20]})
def hamiltonian(ift, rng, steps):
    controller = steps and ift.GradientNormController(iteration_limit=steps)
    return ift.StandardHamiltonian(two_data_sets(ift, rng), controller, float)


@entry("AveragedEnergy")
def averaged(ift, rng):
    energy = two_data_sets(ift, rng)
    return ift.AveragedEnergy(energy, [random_field(ift, energy.domain, rng) for _ in range(2)])


# For complex input the incumbent's Jacobians of these two real functions are complex.
@entry("Squared2NormOperator", dtype=complex, incumbent=False)
@entry("Squared2NormOperator")
def squared_norm(ift, rng):
    return ift.Squared2NormOperator(grid(ift))


@entry("QuadraticFormOperator", dtype=complex, incumbent=False)
@entry("QuadraticFormOperator")
def quadratic_form(ift, rng):
    return ift.QuadraticFormOperator(ift.makeOp(positive(ift, rng)))


@entry("JaxLikelihoodEnergyOperator", on_host=True)
def jax_likelihood(ift, rng):
    precise_jax(ift)
    return ift.JaxLikelihoodEnergyOperator(
        grid(ift), lambda x: 2 * ((x - 1) ** 2).sum(), ift.ScalingOperator(grid(ift), 2.0), float
    )


@entry("NormalTransform", "LognormalTransform", options={"copies": [0, 1, 3], "log": [False, True]})
def normal(ift, rng, copies, log):
    kind = ift.LognormalTransform if log else ift.NormalTransform
    return kind([1.0, 2.0, 3.0] if copies == 3 else 2.0, 0.5, "a", copies)


def parameters(ift, rng, named):
    return {
        name: positive(ift, rng) if value == "field" else value for name, value in named.items()
    }


# The incumbent interpolates its own tables.
TABULATED = 1e-8
INVERSE_GAMMAS = [
    {"alpha": 1.5, "q": 2.0},
    {"q": "field", "alpha": 3.0, "delta": 0.005},
    {"mode": 1.0, "mean": 2.5},
]
GAMMAS = [
    {"theta": 2.0, "alpha": 1.5},
    {"beta": 2.0, "alpha": 0.7, "delta": 0.005},
    {"theta": "field", "alpha": 3.0},
    {"beta": "field", "alpha": 3.0},
    {"mean": 2.0, "var": 0.5},
]


@entry("InverseGammaOperator", options={"named": INVERSE_GAMMAS}, tolerance=TABULATED)
def inverse_gamma(ift, rng, named):
    return ift.InverseGammaOperator(grid(ift), **parameters(ift, rng, named))


@entry("LogInverseGammaOperator", options={"named": INVERSE_GAMMAS[:2]}, tolerance=TABULATED)
def log_inverse_gamma(ift, rng, named):
    return ift.LogInverseGammaOperator(grid(ift), **parameters(ift, rng, named))


@entry("GammaOperator", options={"named": GAMMAS}, tolerance=TABULATED)
def gamma(ift, rng, named):
    return ift.GammaOperator(grid(ift), **parameters(ift, rng, named))


@entry("BetaOperator", options={"delta": [0.01, 0.005]}, tolerance=TABULATED)
def beta(ift, rng, delta):
    return ift.BetaOperator(grid(ift), 2.0, 0.8, delta)


@entry("UniformOperator", options={"support": [(), (-1.0, 3.0)]})
def uniform(ift, rng, support):
    return ift.UniformOperator(grid(ift), *support)


@entry("LaplaceOperator", options={"spread": [(), (-1.0, 3.0)]})
def laplace(ift, rng, spread):
    return ift.LaplaceOperator(grid(ift), *spread)


def with_gap(values, has_gap):
    return np.where((np.arange(6).reshape(3, 2) == 3) & has_gap, np.nan, values)


NOISES = {"noise": ["number", "array", "operator", "jitter"], "has_gap": [False, True]}


@entry("gaussian_likelihood", options={**NOISES, "kind": [float, complex]}, incumbent=False)
def gaussian_from_arrays(ift, rng, noise, has_gap, kind):
    data = with_gap(random_field(ift, grid(ift), rng, kind).asnumpy(), has_gap)
    level, bars = ift.LognormalTransform(1, 0.3, "noise"), rng.uniform(0.5, 2, (3, 2))
    sigma = {"number": 0.7, "operator": level}.get(noise, bars)
    jitter = level if noise == "jitter" else None
    energy = ift.gaussian_likelihood(data, ift.Variable(grid(ift), "x"), sigma, jitter=jitter)
    return energy, random_field(ift, energy.domain, rng, {"x": kind, "noise": float})


@entry("poisson_likelihood", options={"has_gap": [False, True]}, incumbent=False)
def poisson_from_arrays(ift, rng, has_gap):
    rate = ift.Variable(grid(ift), "x").exp()
    return ift.poisson_likelihood(with_gap(rng.poisson(2, (3, 2)), has_gap), rate)
