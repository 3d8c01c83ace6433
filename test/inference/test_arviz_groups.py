"""The data groups and the chains of to_arviz."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import nifty_cl as ift

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
GRID = ift.RGSpace(5)
DATA = np.array([0.3, -1.0, 0.8, 0.1, -0.4])
DRAWS = np.random.default_rng(1).normal(size=(400, 5))
x = ift.Variable(GRID, "x")


@pytest.fixture
def arviz():
    return pytest.importorskip("arviz")


def field(values):
    return ift.makeField(GRID, values)


class Chains(ift.SampleList):
    n_chains = 2

    def __init__(self, values):
        super().__init__([field(v).ducktape_left("x") for v in values])

    def _sample_stats(self):
        return {"diverging": np.arange(self.n_samples).reshape(2, -1) == 4}


@pytest.mark.parametrize("kind", ["correlated", "gaps"])
def test_loo_is_the_closed_form(arviz, kind):
    seen = np.array([1, 1, kind != "gaps", 1, 1], bool)
    noise = np.eye(5) + (0.5 * 0.6 ** abs(np.subtract.outer(*[range(5)] * 2))) * seen.all()
    weight, prior = np.linalg.inv(noise) * seen, 0.05 * (np.eye(5) + 1)
    posterior = np.linalg.inv(np.linalg.inv(prior) + weight)
    samples = Chains(posterior @ weight @ DATA + DRAWS @ np.linalg.cholesky(posterior).T)
    likelihood = ift.GaussianEnergy(field(DATA), ift.MatrixProductOperator(GRID, weight)) @ x
    exported = samples.to_arviz(likelihood=likelihood)
    inverse = np.linalg.inv((prior + noise)[np.ix_(seen, seen)])
    variances = 1 / inverse.diagonal()
    truth = stats.norm.logpdf(inverse @ DATA[seen] * variances, scale=np.sqrt(variances))
    loo = arviz.loo(exported, pointwise=True)
    assert_allclose(loo.loo_i if hasattr(loo, "loo_i") else loo.elpd_i, truth, atol=0.04)
    assert not loo.warning
    assert_array_equal(exported.observed_data["data"], np.where(seen, DATA, np.nan))


@pytest.mark.parametrize("version", ["0.23", "1.0"])
def test_all_groups_have_the_same_chains_and_names(arviz, monkeypatch, version):
    if not arviz.__version__.startswith("0.") and version < "1":
        pytest.skip("needs ArviZ 0")
    monkeypatch.setattr(arviz, "__version__", version)
    counts, exposure = np.array([2, 0, 1, 5, 0]), np.array([1, 0, 1, 2, 1.0])
    photons = ift.PoissonianEnergy(field(counts)) @ (x.exp() * field(exposure))
    photons.name = "photons"
    outliers = ift.StudentTEnergy(GRID, 4.0) @ ((x - field(DATA)) / 2)
    exported = Chains(DRAWS[:6]).to_arviz(likelihood=photons + 1 * (outliers + outliers))
    values, logs = DRAWS[:6].reshape(2, 3, 5), exported.log_likelihood
    assert_array_equal(exported.posterior["x"], values)
    assert_array_equal(exported.sample_stats["diverging"], [[0, 0, 0], [0, 1, 0]])
    assert list(logs.data_vars) == list(exported.posterior_predictive.data_vars)
    assert list(logs.data_vars) == list(exported.observed_data.data_vars)
    assert exported.posterior_predictive["photons"].shape == (2, 3, 5)
    assert_array_equal(logs["photons_datum"], kept := [0, 2, 3, 4])
    truth = stats.poisson.logpmf(counts, np.exp(values) * exposure)
    assert_allclose(logs["photons"], truth[..., kept])
    assert_allclose(logs["Likelihood 1"], stats.t.logpdf(DATA, 4, values, 2))
    assert_array_equal(exported.observed_data["photons"], counts)
    assert_array_equal(exported.observed_data["Likelihood 1"], np.zeros(5))


def test_unknown_densities_leave_the_other_groups(arviz, caplog, monkeypatch):
    monkeypatch.setattr(ift.logger, "propagate", True)
    likelihood = ift.StudentTEnergy(GRID, 4.0) @ ((x - field(DATA)) * x.exp())
    likelihood.name = "scaled"
    with caplog.at_level(logging.WARNING):
        exported = Chains(DRAWS[:4]).to_arviz(likelihood=likelihood)
    assert "'scaled' (StudentTEnergy)" in caplog.text
    assert hasattr(exported, "posterior_predictive")
    assert not hasattr(exported, "log_likelihood")
    with pytest.raises(ValueError, match="n_chains must divide the 3 samples, got 2"):
        Chains(DRAWS[:3]).to_arviz()
