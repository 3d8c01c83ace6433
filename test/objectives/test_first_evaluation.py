"""The evaluation that compiles a model gives the same bits as every later one."""

import numpy as np
import pytest

import nifty_cl as ift

GRID = ift.makeDomain(ift.RGSpace(8))


class Own(ift.Operator):
    def __init__(self):
        self._domain = self._target = GRID

    def apply(self, x):
        return (x * 3.0).sin()


def fit(model):
    noise = ift.ScalingOperator(GRID, 2.0, float)
    return ift.GaussianEnergy(ift.from_random(GRID), noise) @ model


def problem(seed):
    a, b = (ift.FieldAdapter(GRID, key) for key in "ab")
    shared = (own := Own()) @ (a.exp() * b)
    with ift.random.Context(seed):
        likelihood = fit(shared) + fit(shared * shared) + fit(own @ a)
        return likelihood, 0.2 * ift.from_random(likelihood.domain)


@pytest.mark.parametrize("seed", range(3))
def test_geovi_with_an_opaque_call_repeats_its_first_result(seed):
    likelihood, position = problem(seed)
    steps = ift.GradientNormController(iteration_limit=3)
    hamiltonian = ift.StandardHamiltonian(likelihood, steps, prior_sampling_dtype=float)

    def gradient():
        newton = ift.NewtonCG(ift.GradientNormController(iteration_limit=1), max_cg_iterations=3)
        with ift.config.override(compile_min_size=0), ift.random.Context(3):
            found = ift.SampledKLEnergy(position, hamiltonian, 2, newton).gradient
        return [found[key].asnumpy() for key in "ab"]

    np.testing.assert_array_equal(gradient(), gradient())


@pytest.mark.parametrize("n_samples", [0, 2])
def test_a_second_run_repeats_the_first(n_samples):
    likelihood, position = problem(0)
    steps = ift.GradientNormController(iteration_limit=3)

    def mean():
        with ift.config.override(compile_min_size=0), ift.random.Context(3):
            samples = ift.optimize_kl(
                likelihood, 1, n_samples, ift.NewtonCG(steps), steps, initial_position=position
            )
        return [samples.average()[key].asnumpy() for key in "ab"]

    np.testing.assert_array_equal(mean(), mean())
