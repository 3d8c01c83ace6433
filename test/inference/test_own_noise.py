"""Inverse covariances that users write: without a square root, or changing during a run."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nifty_cl as ift

LINE = ift.RGSpace(600)
DATA = ift.makeField(LINE, 2 + np.sin(np.arange(600.0)))
SKY = ift.Variable(LINE, "a")
STEPS = ift.GradientNormController(iteration_limit=3)
NEWTON = ift.NewtonCG(STEPS)


class Weight(ift.EndomorphicOperator):
    _domain, _capability = ift.makeDomain(LINE), 15

    def __init__(self, weight):
        self.weight = weight

    def apply(self, x, mode):
        return x * self.weight ** (1 if mode & 3 else -1)

    def draw_sample(self, from_inverse=False, device_id=-1):
        return ift.from_random(LINE) * self.weight ** (-0.5 if from_inverse else 0.5)


class RootedWeight(Weight):
    def get_sqrt(self):
        return ift.ScalingOperator(LINE, self.weight**0.5)


def number(weight):
    return ift.ScalingOperator(LINE, weight, float)


def infer(likelihood, *args, iterations=1, **options):
    with ift.random.Context(1):
        return ift.optimize_kl(likelihood, iterations, 1, NEWTON, STEPS, *args, **options)


@pytest.mark.parametrize(
    "build",
    [
        lambda make: ift.GaussianEnergy(DATA, make(4.0)) @ SKY,
        lambda make: ift.GaussianEnergy(DATA, make(0.25).inverse) @ SKY,
        lambda make: 3 * (ift.GaussianEnergy(DATA, make(4.0)) @ SKY),
        lambda make: (
            (3 * ift.GaussianEnergy(DATA, make(4.0))) @ SKY + ift.GaussianEnergy(DATA) @ SKY
        ),
        lambda make: (
            ift.GaussianEnergy(DATA, ift.SandwichOperator.make(number(2), make(4.0))) @ SKY
        ),
        lambda make: (
            ift.GaussianEnergy(
                DATA.ducktape_left("d"), ift.BlockDiagonalOperator({"d": LINE}, {"d": make(4.0)})
            )
            @ SKY.ducktape_left("d")
        ),
    ],
)
def test_mgvi_needs_no_root(build, tmp_path):
    plots = {"plot_energy_history": False, "plot_minisanity_history": False}
    found = infer(build(Weight), output_directory=tmp_path, **plots)
    wanted = infer(build(number))
    for ours, theirs in zip(found.iterator(), wanted.iterator()):
        assert_allclose(ours["a"].asnumpy(), theirs["a"].asnumpy(), atol=1e-9)
    for key, fit in wanted.verdict.fits.items():
        assert_allclose(found.verdict.fits[key].reduced_chi_square, fit.reduced_chi_square)
    table = ift.extra.minisanity(build(Weight), found, False)
    assert table == ift.extra.minisanity(build(number), wanted, False)
    assert table in (tmp_path / "minisanity.txt").read_text()


def test_residuals_of_correlated_noise_have_its_chi_square(rng):
    grid, root = ift.RGSpace(6), rng.normal(size=(6, 6))
    energy = ift.GaussianEnergy(None, ift.MatrixProductOperator(grid, root.T @ root))
    x = ift.from_random(grid)
    assert_allclose(energy.normalized_residual(x).norm(), np.linalg.norm(root @ x.asnumpy()))


def test_geovi_says_that_it_needs_a_root():
    with pytest.raises(ValueError, match=r"Weight does not define get_sqrt.*MGVI"):
        infer(ift.GaussianEnergy(DATA, Weight(4.0)) @ SKY, NEWTON)


@pytest.mark.parametrize(("kind", "bend"), [(Weight, None), (RootedWeight, NEWTON)])
def test_noise_may_change_between_iterations(kind, bend):
    weight = kind(4.0)

    def change(samples, index):
        weight.weight = 100.0

    changing = ift.GaussianEnergy(DATA, weight) @ SKY
    found = infer(changing, bend, iterations=2, inspect_callback=change)
    fixed = [ift.GaussianEnergy(DATA, number(w)) @ SKY for w in (4.0, 100.0)]
    wanted = infer(lambda index: fixed[index], bend, iterations=2)
    assert_allclose(
        found.local_item(0)["a"].asnumpy(), wanted.local_item(0)["a"].asnumpy(), atol=1e-7
    )
    fits = (samples.verdict.fits["data"].reduced_chi_square for samples in (found, wanted))
    assert_allclose(*fits, rtol=1e-6)
