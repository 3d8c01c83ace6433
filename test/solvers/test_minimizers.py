import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der
from solver_problems import array_energy, flat, rugged, vector

import nifty_cl as ift
from nifty_cl.solvers import outcomes

MINIMIZERS = {
    "steepest": lambda lib, c: lib.SteepestDescent(c),
    "relaxed": lambda lib, c: lib.RelaxedNewton(c),
    "newton": lambda lib, c: lib.NewtonCG(c),
    "newton_options": lambda lib, c: lib.NewtonCG(
        c, nreset=3, max_cg_iterations=7, energy_reduction_factor=1e-3
    ),
    "bfgs": lambda lib, c: lib.L_BFGS(c),
    "short_bfgs": lambda lib, c: lib.L_BFGS(c, max_history_length=2),
    "vl_bfgs": lambda lib, c: lib.VL_BFGS(c, max_history_length=3),
    **{
        name: lambda lib, c, name=name: lib.NonlinearCG(c, name)
        for name in ("Polak-Ribiere", "Fletcher-Reeves", "Hestenes-Stiefel", "5.49")
    },
    "scipy": lambda lib, c: lib.L_BFGS_B(1e-15, 1e-7, c._iteration_limit),
}


@pytest.mark.parametrize("name", MINIMIZERS)
def test_visits_the_incumbents_positions(incumbent, rng, name):
    for _ in range(4):
        functions, start, runs = rugged(rng, 12), rng.normal(size=12) / 4, []
        for lib in ift, incumbent:
            energy = array_energy(lib, start, *functions)
            minimizer = MINIMIZERS[name](lib, lib.GradientNormController(0.05, iteration_limit=8))
            with np.errstate(over="ignore"):
                end, status = minimizer(energy)
            runs.append((status, [*energy.log, end.x]))
        assert runs[0][0] == runs[1][0]
        np.testing.assert_allclose(runs[0][1], runs[1][1], rtol=1e-5, atol=1e-7)


def rosenbrock_metric(x):
    jacobian = np.array([[-20 * x[0], 10], [-1, 0]])
    return 2 * jacobian.T @ jacobian


@pytest.mark.parametrize("name", sorted(set(MINIMIZERS) - {"steepest"}))
def test_rosenbrock(name):
    energy = array_energy(ift, np.array([-1.2, 1.0]), rosen, rosen_der, rosenbrock_metric)
    controller = ift.GradientNormController(1e-6, iteration_limit=500)
    end, status = MINIMIZERS[name](ift, controller)(energy)
    assert status == controller.CONVERGED
    np.testing.assert_allclose(end.x, 1, atol=1e-4)


def two_key_problem(device_id, dtype):
    """Its minimum is at a = ln(data), b = 2."""
    data = vector(ift, [1.0, 2.0, 1.5])
    a, b = (ift.Variable(data.domain, key) for key in "ab")
    op = ift.GaussianEnergy(data) @ a.exp() + ift.GaussianEnergy(2 * data) @ (b * data)
    start = ift.full(op.domain, 0.0).astype(dtype).at(device_id)
    return ift.EnergyAdapter(start, op, want_metric=True), [0, np.log(2), np.log(1.5), 2, 2, 2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", sorted(set(MINIMIZERS) - {"relaxed"}))
def test_keeps_device_and_precision(name, device_id, dtype):
    energy, expected = two_key_problem(device_id, dtype)
    controller = ift.GradientNormController(1e-3, iteration_limit=100)
    end = MINIMIZERS[name](ift, controller)(energy)[0].position
    assert set(end.dtype.values()) == {np.dtype(dtype)}
    assert set(end.device_id.values()) == {device_id}
    np.testing.assert_allclose(flat(end), expected, atol=2e-3)


@pytest.mark.parametrize("name", ["newton", "bfgs", "Polak-Ribiere", "scipy"])
def test_complex_position(name):
    data = vector(ift, [1 + 2j, -1j, 3])
    op = ift.GaussianEnergy(data) @ ift.makeOp(vector(ift, [1.0, 2.0, 1j]))
    energy = ift.EnergyAdapter(0 * data, op, want_metric=True)
    end, _ = MINIMIZERS[name](ift, ift.GradientNormController(1e-7, iteration_limit=50))(energy)
    np.testing.assert_allclose(flat(end.position), [1 + 2j, -0.5j, -3j], atol=1e-6)


def test_newton_histories_and_preconditioner_match_incumbent(incumbent):
    histories = []
    for lib in ift, incumbent:
        data = vector(lib, np.linspace(0.2, 9, 20))
        op = lib.StandardHamiltonian(
            lib.GaussianEnergy(data) @ (data * lib.Variable(data.domain, "x").exp()),
            prior_sampling_dtype=float,
        )
        newton = lib.NewtonCG(lib.GradientNormController(iteration_limit=3), 4, enable_logging=True)
        with lib.random.Context(3):
            newton(lib.EnergyAdapter(lib.full(op.domain, 1.0), op, want_metric=True))
        histories.append(newton.inversion_history.energy_values)
    np.testing.assert_allclose(*histories, rtol=1e-7)


def test_newton_counts_only_real_limits(rng):
    newton = ift.NewtonCG(ift.GradientNormController(iteration_limit=3), max_cg_iterations=1)
    with outcomes.collect() as seen:
        newton(array_energy(ift, np.zeros(12), *rugged(rng, 12)))
    assert seen.count("iteration_limit") == 1
    assert 1 <= seen.count("cg_limit") <= 2


def test_failures_say_why():
    newton = ift.NewtonCG(ift.GradientNormController(iteration_limit=3))
    square = lambda x: x @ x, lambda x: 2 * x
    with pytest.raises(ValueError, match="positive definite"):
        newton(array_energy(ift, np.ones(2), *square, lambda x: -np.eye(2)))
    with outcomes.collect() as seen:
        assert newton(array_energy(ift, np.full(2, np.nan), *square))[1] == 2
    assert seen.count("not_finite") == 1
    data = vector(ift, [1.0, 2.0])
    with pytest.raises((ValueError, TypeError, RuntimeError), match="want_metric"):
        newton(ift.EnergyAdapter(0 * data, ift.GaussianEnergy(data)))


def test_bounds():
    energy, _ = two_key_problem(-1, float)
    end, status = ift.L_BFGS_B(1e-14, 1e-9, 100, bounds=(None, 0.5))(energy)
    assert status == 0
    np.testing.assert_allclose(flat(end.position), [0, 0.5, np.log(1.5), 0.5, 0.5, 0.5], atol=1e-6)


def test_advi_matches_incumbent_across_calls(incumbent, rng):
    functions, logs = rugged(rng, 4), []
    for lib in ift, incumbent:
        controller = lib.GradientNormController(iteration_limit=4)
        advi = lib.ADVIOptimizer(controller, 0.3, 0.2, 2, 0.01, resample=False)
        energy = advi(advi(array_energy(lib, np.zeros(4), *functions))[0])[0]
        advi.reset()
        logs.append(advi(energy)[0].log)
    np.testing.assert_allclose(*logs, rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_advi_converges(device_id, dtype):
    energy, expected = two_key_problem(device_id, dtype)
    controller = ift.GradientNormController(1e-2, iteration_limit=200)
    end = ift.ADVIOptimizer(controller, resample=False)(energy)[0].position
    assert end.dtype["a"] == dtype
    np.testing.assert_allclose(flat(end), expected, atol=2e-2)
    with pytest.raises(TypeError, match="resample=False"):
        ift.ADVIOptimizer(controller)(energy)


@pytest.mark.parametrize("name", ["newton", "bfgs", "5.49"])
def test_only_scalars_leave_the_device(name, device_id):
    energy, _ = two_key_problem(device_id, float)
    minimizer = MINIMIZERS[name](ift, ift.GradInfNormController(1e-9, iteration_limit=3))
    first = minimizer(energy)[0]
    with ift.config.override(fail_on_device_copy=True):
        assert minimizer(energy)[0].value == first.value < energy.value
