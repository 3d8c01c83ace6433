"""The constants of likelihoods, against SciPy's distributions and dense matrices."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, stats

import nifty_cl as ift
from nifty_cl.energies import determinant
from nifty_cl.energies.densities import densities_of, log_normalization, terms_of
from nifty_cl.energies.probes import flat

N = 6
GRID = ift.RGSpace(N)
RNG = np.random.default_rng(3)
X, Y, D, E = RNG.normal(size=(4, N))
SIGMA = RNG.uniform(0.2, 3, N)
GAPS = np.array([1, 0, 1, 1, 0, 1.0])
SEEN = GAPS > 0
COUNTS = np.array([0, 3, 1, 7, 2, 40])
ROOT = RNG.normal(size=(N, N)) + 3 * np.eye(N)
WEIGHT = ROOT.T @ ROOT
POWER = np.array([1, 2, 5, 9, 5, 2.0])
CIRCULANT = linalg.circulant(np.fft.ifft(POWER).real)
x, y = ift.Variable(GRID, "x"), ift.Variable(GRID, "y")


def field(values):
    return ift.makeField(GRID, values)


def diagonal(values):
    return ift.makeOp(field(values))


def dense(matrix=WEIGHT):
    return ift.MatrixProductOperator(GRID, matrix)


def stationary():
    fft = ift.FFTOperator(GRID)
    return fft.inverse @ ift.makeOp(ift.makeField(fft.target, POWER)) @ fft


def normal(residual, weight):
    return stats.multivariate_normal.logpdf(residual, cov=np.linalg.inv(weight))


def complex_normal(residual, sigma):
    return stats.norm.logpdf([residual.real, residual.imag], scale=sigma).sum(0)


def keyed(**parts):
    return sum(op.ducktape_left(key) for key, op in parts.items())


def variable(residual, dtype=float):
    return ift.VariableCovarianceGaussianEnergy(GRID, "r", "w", dtype) @ keyed(
        r=residual, w=y.exp()
    )


def student(residual):
    return ift.StudentTEnergy(residual.target, 3.0) @ residual


def categorical():
    table = ift.DomainTuple.make([ift.UnstructuredDomain(2), GRID])
    chosen = ift.CategoricalEnergy(ift.makeField(table, np.array([GAPS, 1 - GAPS])))
    signs = ift.makeField(table, np.array([[1.0], [-1.0]]) * np.ones(N))
    return chosen @ (x.broadcast(0, table[0]) * signs).sigmoid()


class Waiting(ift.LikelihoodEnergyOperator):
    def __init__(self):
        self._domain = ift.makeDomain(GRID)

    def apply(self, x):
        return (x.log() + diagonal(SIGMA)(x.reciprocal())).sum() + 5.0


class KnownWaiting(Waiting):
    def log_density(self, x):
        return -x.log() - diagonal(SIGMA)(x.reciprocal())


class Doubled(ift.PoissonianEnergy):
    def apply(self, x):
        return 2 * super().apply(x)


class Renamed(ift.PoissonianEnergy):
    pass


class Laplace(ift.StudentTEnergy):
    def apply(self, x):
        return x.abs().sum()

    def log_density(self, x):
        return -x.abs() - np.log(2)


POSITION = ift.MultiField.from_dict({"x": field(X), "y": field(Y)})
MASK = ift.MaskOperator(field(~SEEN))
BOTH = ift.MultiField.from_dict({"a": field(D), "b": field(E)})
P = (1 + np.tanh(X)) / 2
gauss, poisson = ift.GaussianEnergy, ift.PoissonianEnergy(field(COUNTS))
misfit = x - field(D)

# Each likelihood with ln p of its data: an array where they are independent.
CASES = {
    "unit": (lambda: gauss(field(D)) @ x, stats.norm.logpdf(D, X)),
    "no data": (lambda: gauss(domain=GRID) @ (2 * x.exp()), stats.norm.logpdf(0, 2 * np.exp(X))),
    "scaled": (lambda: 4 * gauss(field(D)) @ x, stats.norm.logpdf(D, X, 0.5)),
    "gaps": (
        lambda: gauss(field(D), diagonal(GAPS / SIGMA**2)) @ x,
        GAPS * stats.norm.logpdf(D, X, SIGMA),
    ),
    "sandwich": (
        lambda: gauss(field(D), ift.SandwichOperator.make(MASK @ diagonal(1 / SIGMA))) @ x,
        GAPS * stats.norm.logpdf(D, X, SIGMA),
    ),
    "huge units": (
        lambda: (
            gauss(field(1e200 * D), ift.SandwichOperator.make(diagonal(1e-200 / SIGMA)))
            @ (1e200 * x)
        ),
        stats.norm.logpdf(D, X, SIGMA) - np.log(1e200),
    ),
    "complex": (
        lambda: gauss(field(D + 1j * E), diagonal(SIGMA**-2)) @ (x + 1j * y),
        complex_normal(D - X + 1j * (E - Y), SIGMA),
    ),
    "stationary": (lambda: gauss(field(D), stationary()) @ x, normal(D - X, CIRCULANT)),
    "complex stationary": (
        lambda: gauss(field(D + 1j * E), stationary()) @ x,
        normal(D - X, CIRCULANT) + normal(E, CIRCULANT),
    ),
    "dense": (lambda: 3 * gauss(field(D), dense()) @ x, normal(D - X, 3 * WEIGHT)),
    "dense with gaps": (
        lambda: gauss(field(D), dense(WEIGHT * np.outer(GAPS, GAPS))) @ x,
        normal((D - X)[SEEN], WEIGHT[np.ix_(SEEN, SEEN)]),
    ),
    "keys": (
        lambda: (
            gauss(BOTH, ift.BlockDiagonalOperator(BOTH.domain, {"a": dense(), "b": stationary()}))
            @ keyed(a=x, b=y)
        ),
        normal(D - X, WEIGHT) + normal(E - Y, CIRCULANT),
    ),
    "poisson": (lambda: poisson @ x.exp(), stats.poisson.logpmf(COUNTS, np.exp(X))),
    "subclass": (lambda: Renamed(field(COUNTS)) @ x.exp(), stats.poisson.logpmf(COUNTS, np.exp(X))),
    "bernoulli": (
        lambda: ift.BernoulliEnergy(field(GAPS)) @ x.sigmoid(),
        stats.bernoulli.logpmf(GAPS, P),
    ),
    "categorical": (categorical, stats.bernoulli.logpmf(GAPS, P)),
    "gamma": (
        lambda: ift.InverseGammaEnergy(field(SIGMA), field(COUNTS + 0.5)) @ x.exp(),
        stats.gamma.logpdf(SIGMA, COUNTS + 1.5, scale=np.exp(X)),
    ),
    "student": (
        lambda: ift.StudentTEnergy(GRID, field(SIGMA)) @ misfit,
        stats.t.logpdf(D, SIGMA, X),
    ),
    "whitened": (lambda: student(misfit / field(SIGMA)), stats.t.logpdf(D, 3, X, SIGMA)),
    "masked": (
        lambda: student(MASK @ (misfit / field(SIGMA))),
        stats.t.logpdf(D, 3, X, SIGMA)[SEEN],
    ),
    "zero whitening": (
        lambda: student(misfit * field(GAPS / SIGMA)),
        GAPS * stats.t.logpdf(D, 3, X, SIGMA),
    ),
    "data in a summand": (
        lambda: student((misfit + 3 * (y + 1.0) + y.exp()) / 2),
        stats.t.logpdf(D, 3, X + 3 * (Y + 1) + np.exp(Y), 2),
    ),
    "complex residual": (
        lambda: gauss(domain=GRID) @ ((x - field(D + 1j * E)) / field(SIGMA)),
        complex_normal(D - X + 1j * E, SIGMA),
    ),
    "variable": (lambda: variable(misfit / 2), stats.norm.logpdf(D, X, 2 * np.exp(-Y / 2))),
    "complex variable": (
        lambda: variable((x - field(D + 1j * E)) / 2, complex),
        complex_normal(D - X + 1j * E, 2 * np.exp(-Y / 2)),
    ),
    "own": (lambda: KnownWaiting() @ x.exp(), stats.expon.logpdf(SIGMA, scale=np.exp(X))),
    "own residual": (
        lambda: Laplace(GRID, 1.0) @ (misfit * field(GAPS / SIGMA)),
        GAPS * stats.laplace.logpdf(D, X, SIGMA),
    ),
    "sum after a model": (
        lambda: (
            (student(x / 2) + poisson.ducktape("y")) @ keyed(x=misfit / 3, y=(y - field(E)).exp())
        ),
        np.append(stats.t.logpdf(D, 3, X, 6), stats.poisson.logpmf(COUNTS, np.exp(Y - E))),
    ),
}


def log_probability(likelihood, position=POSITION):
    return log_normalization(likelihood, position) - flat(likelihood.force(position))[0]


@pytest.mark.parametrize("name", CASES)
def test_densities_are_scipys(name):
    build, truth = CASES[name]
    likelihood, state = build(), ift.random.getState()
    assert log_probability(likelihood) == pytest.approx(np.sum(truth), rel=1e-11)
    if np.ndim(truth):
        found = [flat(d.pointwise(POSITION)) for d in densities_of(likelihood, POSITION)]
        np.testing.assert_allclose(np.concatenate(found), truth, rtol=1e-10)
    assert ift.random.getState() == state


@pytest.mark.parametrize("name", CASES)
def test_single_precision_under_the_copy_guard(name, device_id):
    build, truth = CASES[name]
    likelihood = build()
    position = POSITION.astype(float if name == "huge units" else np.float32).at(device_id)
    with ift.config.override(fail_on_device_copy=True):
        constant = log_normalization(likelihood, position)
        for density in densities_of(likelihood, position):
            assert np.isfinite(flat(density.pointwise(position))).all()
    energy = flat(likelihood.force(position))[0]
    assert constant - energy == pytest.approx(np.sum(truth), rel=1e-5)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(1e-3, 1e3))
def test_correlated_data_are_left_out_one_by_one(seed, factor):
    root = np.random.default_rng(seed).normal(size=(2 * N, N))
    likelihood = factor * gauss(field(D), dense(root.T @ root)) @ x
    covariance = np.linalg.inv(factor * root.T @ root)
    joint = stats.multivariate_normal.logpdf(D, X, covariance)
    others = [np.delete(np.arange(N), i) for i in range(N)]
    rest = [stats.multivariate_normal.logpdf(D[o], X[o], covariance[np.ix_(o, o)]) for o in others]
    (density,) = densities_of(likelihood, POSITION)
    np.testing.assert_allclose(flat(density.pointwise(POSITION)), joint - np.array(rest), 1e-6)
    assert log_probability(likelihood) == pytest.approx(joint)


def test_only_unstructured_noise_needs_a_matrix(monkeypatch):
    monkeypatch.setattr(determinant, "LARGEST_DENSE", N - 1)
    for name in ("sandwich", "stationary", "complex stationary"):
        assert log_probability(CASES[name][0]()) == pytest.approx(np.sum(CASES[name][1]))
    with pytest.raises(ValueError, match="at most 5 real numbers, got 6"):
        log_probability(CASES["dense"][0]())


UNKNOWN = {
    "scaled by 2": lambda: 2 * poisson @ x.exp(),
    "none of the built-in": lambda: Waiting() @ x.exp(),
    "overrides apply": lambda: Doubled(field(COUNTS)) @ x.exp(),
    "is a residual": lambda: student(misfit * y.exp()),
    "input is a residual": lambda: student(dense() @ misfit),
    "its input is a residual": lambda: variable(misfit / y.exp()),
    "multiplied by zero": lambda: variable(misfit * field(GAPS)),
    "positive definite": lambda: gauss(field(D), dense(np.eye(N) - 1 / N)) @ x,
    "not symmetric": lambda: gauss(field(D), dense(ROOT)) @ x,
    "beta must be positive": lambda: ift.InverseGammaEnergy(field(GAPS)) @ x.exp(),
}


@pytest.mark.parametrize("reason", UNKNOWN)
def test_unknown_constants_name_the_term(reason):
    with pytest.raises(ValueError, match=rf"term 1 \(\w+\) are unknown.*{reason}.*log_density"):
        log_normalization(gauss(field(D)) @ x + UNKNOWN[reason](), POSITION)


@pytest.mark.parametrize(
    ("method", "error", "text"),
    [(lambda x: -x.log(), ValueError, "two positions"), (lambda x: 1.0, TypeError, "real field")],
)
def test_a_wrong_log_density_is_refused(method, error, text):
    (own := Waiting()).log_density = method
    with pytest.raises(error, match=rf"term 0 \(Waiting\).*{text}"):
        log_normalization(own @ x.exp(), POSITION)


def test_terms_add_up():
    counts = poisson @ y.exp()
    counts.name = "counts"
    inner = 2 * (gauss(field(D)) @ x + counts) @ keyed(x=x * y, y=y)
    energy = ift.compile(inner + student(misfit)) + 3 * ift.Squared2NormOperator(GRID) @ y
    for whole, position in ((energy, POSITION), (energy @ keyed(x=y, y=y), POSITION)):
        labels, terms = zip(*terms_of(whole))
        assert labels == (
            "term 0 (GaussianEnergy)",
            "'counts' (PoissonianEnergy)",
            "term 2 (StudentTEnergy)",
            "term 3 (Squared2NormOperator)",
        )
        total = sum(flat(term.force(position)) for term in terms)
        np.testing.assert_allclose(total, flat(whole.force(position)))
    assert terms_of(energy)[1][1].domain.keys() == ("y",)
