"""`ift.compile` must change nothing about an inference, nor hide a fault from its checks."""

import numpy as np
import pytest

import nifty_cl as ift

GRID = ift.RGSpace(8)
SKY = ift.Variable(GRID, "a").exp()
STEPS = ift.GradientNormController(iteration_limit=2)
NEWTON = ift.NewtonCG(STEPS)


@pytest.fixture(autouse=True)
def compile_small_models():
    with ift.config.override(compile_min_size=0):
        yield


def gaussian(model=SKY):
    return ift.GaussianEnergy(ift.makeField(GRID, np.linspace(1, 2, 8))) @ model


def counts():
    return ift.PoissonianEnergy(ift.makeField(GRID, np.arange(8))) @ SKY


@pytest.mark.parametrize(
    "build",
    [
        lambda wrap: wrap(gaussian()),
        lambda wrap: wrap(gaussian() + counts()) + gaussian(),
        lambda wrap: counts() + 2 * wrap(gaussian()),
        lambda wrap: wrap(gaussian(ift.ScalingOperator(GRID, 2.0))) @ SKY,
    ],
)
def test_geovi_and_its_checks_give_the_plain_results(build):
    def results(likelihood):
        with ift.config.override(compile=False), ift.random.Context(3):
            samples = ift.optimize_kl(likelihood, 1, 1, NEWTON, STEPS, NEWTON)
            mock = samples.posterior_predictive(likelihood).average()
            return samples, samples.verdict.fits, mock, ift.extra.minisanity(likelihood, samples)

    compiled = build(ift.compile)
    found, wanted = results(compiled), results(build(lambda op: op))
    assert found[0].deep_eq(wanted[0]) and found[1] == wanted[1] and found[3] == wanted[3]
    ift.extra.assert_equal(found[2], wanted[2])
    assert repr(compiled).startswith("compile(")


def test_the_kl_takes_a_compiled_hamiltonian():
    hamiltonian, position = ift.StandardHamiltonian(gaussian(), STEPS), ift.full(SKY.domain, 0.1)
    values = []
    for op in (hamiltonian, ift.compile(hamiltonian)):
        with ift.config.override(compile=False), ift.random.Context(3):
            values.append(ift.SampledKLEnergy(position, op, 1, NEWTON).value)
    assert values[0] == values[1]


@pytest.mark.parametrize("linear_only", [False, True])
def test_a_wrong_adjoint_is_found_inside_a_compiled_model(linear_only):
    wrong = ift.FunctionOperator(GRID, GRID, lambda x: 2 * x, lambda y: y, recordable=True)
    model = ift.compile(wrong) @ SKY if linear_only else ift.compile(wrong @ SKY)
    with pytest.raises(ValueError, match="the adjoint of FunctionOperator"):
        ift.optimize_kl(gaussian(model), 1, 1)


def test_a_nan_is_traced_into_a_compiled_model():
    with pytest.raises(RuntimeError, match=r"PointwiseOperator\('log'\) gave nan"):
        ift.optimize_kl(gaussian(ift.compile((-SKY).log().sin())), 1, 1)
