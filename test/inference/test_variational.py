import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from solver_problems import flat, matrix_operator, vector

import nifty_cl as ift

FAMILIES = ["MeanFieldVI", "FullCovarianceVI"]


def product_model(lib):
    data = vector(lib, [1.0, 3.0])
    a, b = (lib.Variable(data.domain, key) for key in "ab")
    start = lib.MultiField.from_dict({"a": data, "b": -0.2 * data})
    return lib.StandardHamiltonian(lib.GaussianEnergy(data) @ (a * b.exp())), start


@pytest.mark.parametrize("mirror", [False, True])
def test_stochastic_energy_matches_incumbent(incumbent, mirror):
    results = []
    for lib in ift, incumbent:
        hamiltonian, start = product_model(lib)
        x = start.extract_by_keys(["a"])
        with lib.random.Context(1):
            first = lib.StochasticEnergyAdapter.make(x, hamiltonian, ["b"], 3, mirror)
            energies = first, first.at(2 * x), first.at(x).resample_at(-x)
        fields = [f for e in energies for f in (e.gradient, e.metric(x), *e.samples())]
        results.append(np.concatenate([[e.value for e in energies], *map(flat, fields)]))
    np.testing.assert_allclose(*results, rtol=1e-11)


@pytest.mark.parametrize("family", FAMILIES)
def test_fit_matches_incumbent(incumbent, family):
    results = []
    for lib in ift, incumbent:
        hamiltonian, start = product_model(lib)
        sigma = start.abs() / 4 if family == "MeanFieldVI" else 0.3
        with lib.random.Context(1):
            fit = getattr(lib, family)(start, hamiltonian, 2, True, sigma)
            fit.minimize(lib.NewtonCG(lib.GradientNormController(iteration_limit=2)))
            fit.minimize(lib.ADVIOptimizer(lib.GradientNormController(iteration_limit=3), 0.1))
            fields = fit.mean, fit.KL.position, fit.draw_sample()
        results.append(np.hstack([fit.KL.value, flat(fit.entropy), *map(flat, fields)]))
    np.testing.assert_allclose(*results, rtol=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
def test_fit_to_a_gaussian(family):
    matrix, data = np.array([[2.0, 1.5], [0.0, 1.0]]), np.array([1.0, -2.0])
    R = matrix_operator(ift, matrix)
    hamiltonian = ift.StandardHamiltonian(ift.GaussianEnergy(vector(ift, data)) @ R)
    fit = getattr(ift, family)(ift.full(R.domain, 0.0), hamiltonian, 8, True, 0.5)
    fit.minimize(ift.L_BFGS(ift.GradientNormController(1e-5, iteration_limit=50)))
    precision = matrix.T @ matrix + np.eye(2)
    np.testing.assert_allclose(flat(fit.mean), np.linalg.solve(precision, matrix.T @ data), 1e-4)
    # With fixed draws of second moment C, the optimum has tril(P L C) = diag(1/L).
    draws = np.array([flat(draw) for draw in fit.KL.samples()])
    if family == "MeanFieldVI":
        factor, free = np.diag(flat(fit.std)), np.eye(2)
    else:
        factor, free = np.zeros((2, 2)), np.tri(2)
        factor[np.tril_indices(2)] = flat(fit.KL.position["cov"])
    found = free * (precision @ factor @ draws.T @ draws / len(draws))
    np.testing.assert_allclose(found, np.diag(1 / np.diag(factor)), atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_fit_keeps_device_and_precision(family, device_id):
    hamiltonian, start = product_model(ift)
    means = []
    for position in start, start.astype(np.float32).at(device_id):
        with ift.random.Context(1):
            fit = getattr(ift, family)(position, hamiltonian, 1, True, 0.3)
            fit.minimize(ift.NewtonCG(ift.GradientNormController(iteration_limit=1)))
        means.append(flat(fit.mean))
    for field in fit.mean["a"], fit.draw_sample(device_id)["b"]:
        assert (field.dtype, field.device_id) == (np.float32, device_id)
    np.testing.assert_allclose(*means, atol=1e-3)


def test_bad_fit_arguments():
    hamiltonian, start = product_model(ift)
    with pytest.raises(ValueError, match="initial_sig must be positive, got 2 entries"):
        ift.MeanFieldVI(start, hamiltonian, 1, True, start)
    with pytest.raises(TypeError, match="position must be real"):
        ift.FullCovarianceVI(1j * start, hamiltonian, 1, True)
    with pytest.raises(ValueError, match="sampling_keys"):
        ift.StochasticEnergyAdapter.make(start, hamiltonian, ["b"], 1, True)


def amplitude_model(rng, kind=float):
    space = ift.UnstructuredDomain(50)
    amplitude = ift.Variable(ift.DomainTuple.scalar_domain(), "level").exp().broadcast(0, space)
    xi = rng.normal(size=50) + (1j * rng.normal(size=50) if kind is complex else 0)
    position = ift.MultiField.from_dict({"level": ift.Field.scalar(0.2), "xi": vector(ift, 5 * xi)})
    return amplitude, position


@pytest.mark.parametrize("kind", [float, complex])
def test_adjusted_variances_keep_the_field_and_whiten_xi(rng, device_id, kind):
    amplitude, position = amplitude_model(rng, kind)
    newton = ift.NewtonCG(ift.GradientNormController(1e-6, iteration_limit=30))
    new = ift.do_adjust_variances(position.at(device_id), amplitude, newton)
    assert new["xi"].device_id == device_id
    np.testing.assert_allclose(*(flat(amplitude.force(x) * x["xi"]) for x in (position, new)))
    # At the minimum, Σ|xi|² is the number of real excitations plus the prior's pull.
    expected = 50 * (2 if kind is complex else 1) + flat(new["level"])
    np.testing.assert_allclose(np.sum(abs(flat(new["xi"])) ** 2), expected, rtol=1e-6)


def test_adjusting_hamiltonian_averages_over_samples(rng):
    amplitude, position = amplitude_model(rng)
    residuals = [0.1 * ift.from_random(position.domain) for _ in range(2)]
    xi = ift.Variable(amplitude.target, "xi")
    hamiltonian = ift.make_adjust_variances_hamiltonian(amplitude, xi, position, residuals, 3.0)
    expected = 0.7**2 / 2
    for residual in residuals:
        point, level = (position + residual).asnumpy(), 0.7 + flat(residual["level"])
        field = np.exp(point["level"]) * point["xi"]
        expected += 3.0 / 2 * np.sum(field**2 / 2 / np.exp(2 * level) + level)
    np.testing.assert_allclose(flat(hamiltonian(ift.full(amplitude.domain, 0.7))), expected)


def test_calculate_position_matches_incumbent(incumbent):
    results = []
    for lib in ift, incumbent:
        target = vector(lib, [1.0, -3.0, 2.0])
        with lib.random.Context(1):
            results.append(flat(lib.calculate_position(lib.makeOp(target).sinh(), target)))
    np.testing.assert_allclose(*results, atol=1e-5)


def test_calculate_position_finds_a_preimage(device_id):
    target = vector(ift, np.float32([1, 3, 2])).at(device_id)
    op = ift.Variable(target.domain, "x").exp()
    found = op(ift.calculate_position(op, target))
    assert (found.dtype, found.device_id) == (np.float32, device_id)
    np.testing.assert_allclose(flat(found), flat(target), atol=0.3)


def test_ranks_agree_with_a_serial_run(tmp_path, mpiexec):
    script = Path(__file__).parents[1] / "mpi_variational_checks.py"
    # Three ranks for two draws leave one rank without any.
    command = [mpiexec, "-n", "3", sys.executable, "-m", "mpi4py", script, tmp_path]
    run = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert run.returncode == 0, run.stderr
