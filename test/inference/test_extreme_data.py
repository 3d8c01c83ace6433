"""Data far from the prior, and data of very different weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from solver_problems import array_energy

import nifty_cl as ift
from nifty_cl.inference.driver.history import Record
from nifty_cl.inference.driver.verdict import judge
from nifty_cl.solvers import outcomes
from nifty_cl.solvers.linear.iteration import Iteration


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("level", "dtype", "pairs", "geometric"),
    [
        (1e-4, np.float64, 2, False),
        (100, np.float64, 2, False),
        (100, np.float32, 2, True),
        (1e4, np.float32, 0, False),
        (1e17, np.float64, 0, False),
    ],
)
def test_a_noise_level_is_found_from_far_away(level, dtype, pairs, geometric, rng):
    points, data = ift.UnstructuredDomain(500), rng.normal(0, level, 500)
    spread = ift.ContractionOperator(points, None).adjoint
    sigma = ift.LognormalTransform(3, 3, "sigma", 0)
    residual = spread @ ift.NormalTransform(0, level, "mu") - ift.makeField(points, data)
    inputs = residual.ducktape_left("r") + (spread @ sigma**-2).ducktape_left("w")
    energy = ift.VariableCovarianceGaussianEnergy(points, "r", "w", float) @ inputs
    newton = ift.NewtonCG(ift.AbsDeltaEnergyController(0.01, 2, 6))
    samples = ift.optimize_kl(
        energy, 3, pairs, newton, None, newton if geometric else None, dtype=dtype
    )
    # The lognormal prior pulls ln(sigma) by its distance, over 2 n times its variance ln 2.
    pull = np.log(data.std() / (3 / 2**0.5)) / (1000 * np.log(2))
    assert_allclose(samples.average(sigma.force).asnumpy(), data.std() * np.exp(-pull), rtol=0.02)


@pytest.mark.parametrize(("level", "geometric"), [(1e9, False), (1e6, True)])
def test_a_gradient_may_be_too_large_to_multiply_by_the_metric(level, geometric, rng):
    points, data = ift.UnstructuredDomain(200), rng.normal(0, level, 200)
    spread = ift.ContractionOperator(points, None).adjoint
    sigma = ift.NormalTransform(0, 10, "sigma").exp()
    residual = spread @ ift.NormalTransform(0, 0.01 * level, "mu") - ift.makeField(points, data)
    inputs = residual.ducktape_left("r") + (spread @ sigma**-2).ducktape_left("w")
    energy = ift.VariableCovarianceGaussianEnergy(points, "r", "w", float) @ inputs
    bend = ift.NewtonCG(ift.AbsDeltaEnergyController(0.01, 1, 10)) if geometric else None
    samples = ift.optimize_kl(energy, 5, 1, None, None, bend, dtype=np.float32)
    assert_allclose(samples.average(sigma.force).asnumpy(), data.std(), rtol=0.05)


def test_a_line_search_backs_off_from_a_gradient_that_is_not_finite():
    start = array_energy(
        ift,
        np.zeros(1),
        lambda x: (x[0] - 9) ** 2,
        lambda x: np.where(x < 1.5, 2 * (x - 9), np.nan),
    )
    end, success = ift.LineSearch(0.25).perform_line_search(start, -start.gradient)
    assert success and 0 < end.x[0] < 1.5


def bright_and_faint(ratio, bright):
    """The likelihood, and the exact mean and variance of its 60 faint pixels."""
    grid, rng = ift.RGSpace(600), np.random.default_rng(0)
    gain = np.zeros(600)
    gain[:60], gain[60 : 60 + bright] = (
        np.geomspace(1.5, 3, 60),
        np.geomspace(1 / 3, 1, bright) * ratio,
    )
    data, variance = gain * rng.normal(size=600) + rng.normal(size=600), 1 / (1 + gain**2)
    model = ift.makeOp(ift.makeField(grid, gain)) @ ift.Variable(grid, "a")
    energy = ift.GaussianEnergy(ift.makeField(grid, data)) @ model
    return energy, (gain * data * variance)[:60], variance[:60]


@pytest.mark.parametrize(
    ("ratio", "bright", "dtype"),
    [(1e9, 4, np.float64), (1e6, 20, np.float64), (1e4, 20, np.float32)],
)
def test_the_default_solvers_get_past_bright_sources(ratio, bright, dtype):
    energy, mean, variance = bright_and_faint(ratio, bright)
    samples = ift.optimize_kl(energy, 4, 8, dtype=dtype)
    found_mean, found_variance = (field["a"].asnumpy()[:60] for field in samples.sample_stat())
    assert np.sqrt(np.mean(found_variance / variance)) == pytest.approx(1, abs=0.15)
    assert np.sqrt(np.mean((found_mean - mean) ** 2 / variance)) < 0.4
    assert ("sampling", "unfinished") not in samples.verdict.solver_stops


@pytest.mark.parametrize(
    "controller",
    [
        ift.AbsDeltaEnergyController(0.01, 3, 500),
        ift.DeltaEnergyController(1e-12, 2, 500),
        ift.GradientNormController(tol_rel_gradnorm=1e-9, iteration_limit=500),
    ],
)
def test_the_verdict_notices_a_controller_that_stops_on_a_plateau(controller):
    verdict = ift.optimize_kl(bright_and_faint(1e9, 4)[0], 3, 2, None, controller).verdict
    assert verdict.solver_stops["sampling", "unfinished"] == 2
    assert any("samples are unfinished" in sentence for sentence in verdict.advice)
    assert ift.optimize_kl(bright_and_faint(3, 4)[0], 3, 2, None, controller).verdict.ok


@pytest.mark.parametrize(
    "controller",
    [
        ift.AbsDeltaEnergyController(0.01, iteration_limit=200),
        ift.DeltaEnergyController(1e-26, iteration_limit=200),
        ift.StochasticAbsDeltaEnergyController(0.01, iteration_limit=200, memory_length=2),
    ],
)
def test_a_gain_counts_although_the_energy_is_too_large_to_show_it(controller):
    grid, weights = ift.RGSpace(20), np.geomspace(1, 30, 20)
    wanted, start = np.r_[1e12, np.full(19, 5.0)], np.r_[1e12, np.zeros(19)]
    op, b = ift.makeOp(ift.makeField(grid, weights)), ift.makeField(grid, weights * wanted)
    energy = ift.QuadraticEnergy(ift.makeField(grid, start), op, b)
    end, _ = ift.ConjugateGradient(controller)(energy)
    assert end.value == pytest.approx(energy.value, rel=1e-15)
    assert_allclose(end.position.asnumpy(), wanted, atol=0.2, rtol=0)


@pytest.mark.parametrize("pairs", [0, 4])
def test_the_verdict_notices_a_minimiser_that_stops_on_a_plateau(pairs):
    newton = ift.NewtonCG(ift.AbsDeltaEnergyController(0.5, 2, 35))
    for ratio, is_wrong in ((1e4, True), (3, False)):
        energy, mean, variance = bright_and_faint(ratio, 12)
        samples = ift.optimize_kl(energy, 4, pairs, newton)
        misfit = np.mean((samples.average()["a"].asnumpy()[:60] - mean) ** 2 / variance)
        assert (misfit > 1) == is_wrong
        assert (("minimisation", "missed_gain") in samples.verdict.solver_stops) == is_wrong


def test_a_tolerance_below_rounding_still_ends_a_solve():
    grid = ift.RGSpace(50)
    op = ift.SandwichOperator.make(
        ift.HartleyOperator(grid), ift.makeOp(ift.from_random(grid.get_default_codomain()).exp())
    )
    b = ift.from_random(grid, dtype=np.float32)
    with outcomes.collect() as seen:
        controller = ift.AbsDeltaEnergyController(1e-60, iteration_limit=500)
        ift.ConjugateGradient(controller)(ift.QuadraticEnergy(0 * b, op, b))
    assert seen.count("converged") == 1


@pytest.mark.parametrize("seed", range(3))
def test_the_bound_on_the_remaining_gain_holds_and_is_useful(seed):
    rng, grid = np.random.default_rng(seed), ift.RGSpace(40)
    root = rng.normal(size=(40, 25)) * np.geomspace(0.1, 10, 25)
    matrix, b = np.eye(40) + root @ root.T, ift.makeField(grid, rng.normal(size=40))
    packing = ift.fields.packing.Packing.of(b)
    iteration = Iteration(packing, ift.MatrixProductOperator(grid, matrix), None, 0 * b, b)
    for _ in range(25):
        iteration.step(False)
        residual = iteration.r.asnumpy()
        left = 0.5 * residual @ np.linalg.solve(matrix, residual)
        assert left * (1 - 1e-6) <= iteration.gain_bound <= 100 * left


def test_the_verdict_notices_an_energy_that_is_too_coarse(rng):
    grid = ift.RGSpace(100)
    energy = ift.PoissonianEnergy(ift.makeField(grid, rng.poisson(1e9, 100)))
    energy = energy @ (1e9 * (1e-4 * ift.Variable(grid, "a")).exp())
    assert ift.optimize_kl(energy, 3, 2).verdict.ok
    verdict = ift.optimize_kl(energy, 3, 2, dtype=np.float32).verdict
    assert ("minimisation", "coarse_energy") in verdict.solver_stops and not verdict.ok


def test_a_data_set_without_any_weight_is_no_good_fit():
    grid = ift.RGSpace(30)
    energy = ift.GaussianEnergy(ift.full(grid, 1.0), ift.makeOp(ift.full(grid, 0.0)))
    verdict = ift.optimize_kl(energy @ ift.Variable(grid, "a"), 2, 2).verdict
    assert verdict.fits["data"].rating == "no data" and not verdict.ok
    assert judge([Record(0, "MAP", 0, 0, 1.0, 1.0, [1])], None).ok
