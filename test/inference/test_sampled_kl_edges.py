"""Unusual positions and keys in the sampled KL energy, against the incumbent's numbers."""

import numpy as np
import pytest

import nifty_cl


def numbers(ift, fourier, method, **options):
    grid = ift.RGSpace(16)
    op = ift.Variable(grid, "a") * ift.Variable(grid, "b")
    op = ift.FFTOperator(grid) @ op if fourier else op
    steps = ift.GradientNormController(iteration_limit=3)
    with ift.random.Context(1):
        data = ift.from_random(op.target, dtype=complex if fourier else float)
        hamiltonian = ift.StandardHamiltonian(
            ift.GaussianEnergy(data) @ op, steps, prior_sampling_dtype=float
        )
        x = ift.from_random(op.domain)
        if method == "MAP":
            energy = ift.EnergyAdapter(x, hamiltonian, want_metric=True, **options)
        else:
            bender = ift.NewtonCG(steps, max_cg_iterations=4) if method == "geoVI" else None
            energy = ift.SampledKLEnergy(x, hamiltonian, 1, bender, **options)
    values = [[energy.value], *(part.asnumpy() for part in energy.gradient.values())]
    if fourier:
        values.append([ift.NewtonCG(steps)(energy)[0].value])
    return np.concatenate(values)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("method", ["MAP", "MGVI", "geoVI"])
@pytest.mark.parametrize(
    ("fourier", "options"),
    [(True, {}), (False, {"constants": ["a", "b"]})],
    ids=["a complex response at a real position", "all keys constant"],
)
def test_same_numbers(fourier, options, method, compiled, incumbent):
    with nifty_cl.config.override(compile=compiled, compile_min_size=0):
        found = numbers(nifty_cl, fourier, method, **options)
    np.testing.assert_allclose(found, numbers(incumbent, fourier, method, **options), 1e-7, 1e-9)
