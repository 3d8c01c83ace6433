import numpy as np
import pytest
from scipy.stats import multivariate_normal
from solver_problems import flat, matrix_operator, vector

import nifty_cl as ift
from nifty_cl.inference.variational import eigensystem


def exact_samples(lib, matrix, data):
    """A Hamiltonian with unit noise, and samples with exactly the posterior's two moments."""
    size = matrix.shape[1]
    likelihood = lib.GaussianEnergy(vector(lib, data)) @ matrix_operator(lib, matrix)
    covariance = np.linalg.inv((matrix.conj().T @ matrix).real + np.eye(size))
    columns = np.sqrt(size) * np.linalg.cholesky(covariance).T
    residuals = [vector(lib, column) for column in columns for _ in "+-"]
    mean = vector(lib, covariance @ (matrix.conj().T @ data).real)
    samples = lib.ResidualSampleList(mean, residuals, [False, True] * size)
    return lib.StandardHamiltonian(likelihood), samples


def log_evidence(matrix, data):
    """Without the noise's normalisation."""
    density = multivariate_normal(cov=matrix @ matrix.T + np.eye(len(data)))
    return density.logpdf(data) + len(data) * np.log(2 * np.pi) / 2


def estimate(problem, count, lib=ift, **options):
    stats = lib.estimate_evidence_lower_bound(*problem, count, verbose=False, **options)[1]
    return {key: float(value.asnumpy()) for key, value in stats.items()}


@pytest.fixture
def model(rng):
    return rng.normal(size=(10, 24)) * 0.4 ** np.arange(10)[:, None], rng.normal(size=10)


@pytest.fixture(params=["dense", "arpack"])
def method(request, monkeypatch):
    monkeypatch.setattr(eigensystem, "_DENSE_SIZE", 256 if request.param == "dense" else 0)


def test_bound_is_the_exact_evidence(model, method):
    problem, exact = exact_samples(ift, *model), log_evidence(*model)
    stats = estimate(problem, 1, compute_all=True)
    np.testing.assert_allclose([stats["elbo_mean"], stats["lower_error"]], [exact, 0], atol=1e-9)
    rough = estimate(problem, 2)
    assert rough["elbo_mean"] - rough["lower_error"] < exact < rough["elbo_mean"]


def test_repeated_eigenvalues_are_all_found(rng, method):
    matrix, data = np.eye(30)[:12] * np.repeat([3.0, 1.0, 0.0], 4)[:, None], rng.normal(size=12)
    stats = estimate(exact_samples(ift, matrix, data), 8, n_batches=1)
    np.testing.assert_allclose(stats["elbo_mean"], log_evidence(matrix, data))


def test_complex_data_count_twice(rng):
    matrix, data = rng.normal(size=(4, 6)), rng.normal(size=4)
    samples = exact_samples(ift, matrix, data)[1]
    R = matrix_operator(ift, matrix[:2] + 1j * matrix[2:])
    likelihood = ift.GaussianEnergy(vector(ift, data[:2] + 1j * data[2:])) @ R
    hamiltonian = ift.StandardHamiltonian(likelihood @ ift.Realizer(R.domain))
    stats = estimate((hamiltonian, samples), 1, compute_all=True)
    np.testing.assert_allclose(stats["elbo_mean"], log_evidence(matrix, data))


@pytest.mark.parametrize(
    ("count", "options"),
    [(3, {}), (10, {}), (9, {"min_lh_eval": 0.1, "n_batches": 4}), (9, {"n_batches": 1})],
)
def test_matches_incumbent(incumbent, model, count, options):
    ours, theirs = (
        estimate(exact_samples(lib, *model), count, lib, **options) for lib in (ift, incumbent)
    )
    assert ours == pytest.approx(theirs, abs=1e-8)


@pytest.mark.parametrize("with_values", [False, True])
def test_resume_from_saved_eigensystem(model, method, tmp_path, with_values):
    problem = exact_samples(ift, *model)
    estimate(problem, 3, output_directory=tmp_path / "new", save_eigensystem_prefix="m")
    values, vectors = (np.load(tmp_path / "new" / f"m_eigen{x}.npy") for x in ("values", "vectors"))
    np.testing.assert_allclose(values, 1 + np.linalg.svd(model[0])[1][:3] ** 2)
    resume = {"resume_eigenvectors": vectors, "resume_eigenvalues": values if with_values else None}
    for count in 2, 10:
        options = {"orthonormalize_eigenvectors": with_values, "orthonormalize_every_n_batches": 2}
        assert estimate(problem, count, **resume, **options) == pytest.approx(
            estimate(problem, count)
        )


def test_single_precision_on_a_device(model, method, device_id, tmp_path):
    hamiltonian, samples = exact_samples(ift, *model)
    mean, *residuals = (
        x.astype(np.float32).at(device_id) for x in (samples.mean, *samples.residuals)
    )
    problem = hamiltonian, ift.ResidualSampleList(mean, residuals, samples.neg)
    stats = estimate(problem, 10, dtype=np.float32, output_directory=tmp_path)
    np.testing.assert_allclose(stats["elbo_mean"], log_evidence(*model), atol=1e-3)
    assert np.load(tmp_path / "metric_eigenvectors.npy").dtype == np.float32


def test_bad_arguments(model):
    problem = exact_samples(ift, *model)
    with pytest.raises(ValueError, match="n_eigenvalues must be at most 10"):
        estimate(problem, 11)
    with pytest.raises(ValueError, match=r"resume_eigenvectors must have shape \(24, n\)"):
        estimate(problem, 3, resume_eigenvectors=np.ones((2, 24)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_wiener_filter_mean(rng, device_id, dtype):
    matrix, noise = rng.normal(size=(4, 6)), rng.uniform(1, 2, 4)
    R = matrix_operator(ift, matrix)
    data = ift.from_random(R.target, dtype=dtype, device_id=device_id)
    mean, samples = ift.wiener_filter(R, vector(ift, noise), 3.0, data, 1)
    expected = 3 * matrix.T @ np.linalg.solve(3 * matrix @ matrix.T + np.diag(noise), flat(data))
    assert samples.n_samples == 2
    for field in mean, samples.average():
        assert (field.dtype, field.device_id) == (dtype, device_id)
        np.testing.assert_allclose(
            flat(field), expected, atol=1e-3 if dtype is np.float32 else 1e-8
        )


def test_wiener_filter_covariance(rng):
    matrix, power = rng.normal(size=(2, 3)), np.array([0.1, 1.0, 30.0])
    R, S = matrix_operator(ift, matrix), ift.makeOp(vector(ift, power), sampling_dtype=float)
    mean, samples = ift.wiener_filter(R, 0.5, S, vector(ift, [1, 2]), 300, mirror_samples=False)
    root = np.linalg.cholesky(matrix.T @ matrix / 0.5 + np.diag(1 / power))
    white = np.array([flat(sample - mean) for sample in samples.iterator()]) @ root
    np.testing.assert_allclose(white.T @ white / 300, np.eye(3), atol=0.25)


def test_wiener_filter_input():
    R, data = matrix_operator(ift, np.eye(2)), vector(ift, [1.0, 2.0])
    assert ift.wiener_filter(R, 1, 1, data)[1].n_samples == 0
    with pytest.raises(ValueError, match=r"data must be finite, got nan at index \(1,\)"):
        ift.wiener_filter(R, 1, 1, vector(ift, [1, np.nan]))
    with pytest.raises(ValueError, match="N must be finite and positive, got 0"):
        ift.wiener_filter(R, data - 1, 1, data)
