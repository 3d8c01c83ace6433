"""Awkward data work, and bad data are refused by name."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nifty_cl as ift

GRID = ift.RGSpace((2, 3))
ONES = np.ones((2, 3))


def field(values):
    return ift.makeField(GRID, values)


def spoilt(value):
    values = ONES.copy()
    values[1, 2] = value
    return field(values)


def with_variance(variance):
    return ift.GaussianEnergy(field(ONES), ift.makeOp(variance).inverse)


@pytest.mark.parametrize("dtype", [">i2", ">f4", ">f8", "u1", "f2", bool])
@pytest.mark.parametrize(
    "kind", [ift.GaussianEnergy, ift.PoissonianEnergy, ift.BernoulliEnergy, ift.InverseGammaEnergy]
)
def test_any_storage_of_the_data_gives_the_same_energy(kind, dtype):
    data, x = np.array([[0, 1], [1, 1], [0, 0]]), field(ONES / 3)
    awkward, clean = kind(field(data.astype(dtype).T)), kind(field(data.T * 1.0))
    assert_allclose(awkward(x).asnumpy(), clean(x).asnumpy(), rtol=1e-14)
    assert np.dtype(awkward.get_transformation()[0]).char in "fd"


def test_the_sampling_dtype_follows_the_data_key_by_key():
    data = ift.MultiField.from_dict({"a": field(ONES), "b": field(ONES * 1j)})
    energy = ift.GaussianEnergy(data, ift.makeOp(abs(data)))
    assert energy.get_transformation()[0] == data.dtype
    assert energy(ift.Linearization.make_var(data, True)).metric.draw_sample().dtype == data.dtype


def test_the_noise_of_a_sandwich_has_the_dtype_of_its_inside():
    weight = ift.SandwichOperator.make(ift.FFTOperator(GRID).ducktape("a"))
    for energy in (
        ift.GaussianEnergy(field(ONES).ducktape_left("a"), weight),
        ift.GaussianEnergy(None, weight, sampling_dtype=float),
    ):
        assert energy.get_transformation()[0] == np.complex128


AT = r" at index \(1, 2\)"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ift.GaussianEnergy(spoilt(np.nan)), f"data must be finite.*nan{AT}.*MaskOperator"),
        (lambda: ift.GaussianEnergy(spoilt(np.inf).ducktape_left("a")), f"'a' of data.*inf{AT}"),
        (lambda: ift.GaussianEnergy(field(np.ma.masked_equal(ONES, 1))), "mask"),
        (lambda: ift.GaussianEnergy(ONES), "data must be a field.*makeField"),
        (lambda: ift.GaussianEnergy(), "one of data, inverse_covariance and domain"),
        (lambda: ift.GaussianEnergy(field(ONES), field(ONES)), "LinearOperator.*makeOp"),
        (lambda: ift.GaussianEnergy(field(ONES), domain=ift.RGSpace(6)), "domain mismatch: data"),
        (lambda: ift.GaussianEnergy(domain=GRID, sampling_dtype=int), "sampling_dtype must be"),
        (lambda: with_variance(spoilt(-1)), f"variance.*non-negative, got -1.0{AT}.*MaskOperator"),
        (lambda: with_variance(spoilt(0)), f"variance.*finite.*got inf{AT}"),
        (lambda: with_variance(spoilt(np.nan)), f"variance.*finite.*got nan{AT}"),
        (lambda: ift.GaussianEnergy(None, ift.makeOp(spoilt(-1).ducktape_left("a"))), f"'a'.*{AT}"),
        (lambda: ift.GaussianEnergy(None, ift.ScalingOperator(GRID, -2.0)), "negative, got -2"),
        (
            lambda: ift.GaussianEnergy(field(ONES * 1j), ift.ScalingOperator(GRID, 1.0, float)),
            "must be complex for complex data",
        ),
        (lambda: ift.PoissonianEnergy(spoilt(-1)), f"non-negative, got -1.0{AT}"),
        (lambda: ift.PoissonianEnergy(spoilt(0.5)), f"integers, got 0.5{AT}.*raw counts"),
        (lambda: ift.PoissonianEnergy(spoilt(np.nan)), f"finite.*{AT}"),
        (lambda: ift.PoissonianEnergy(field(ONES * 1j)), "d must be real"),
        (lambda: ift.PoissonianEnergy(field(ONES))(field(ONES * 1j)), "input .* must be real"),
        (lambda: ift.BernoulliEnergy(spoilt(2)), f"0 or 1, got 2.0{AT}"),
        (lambda: ift.CategoricalEnergy(field(ONES), 1), "along axis 1 must be 1, got 3"),
        (lambda: ift.CategoricalEnergy(field(ONES), 2), "one of the 2 axes"),
        (lambda: ift.StudentTEnergy(GRID, 0), "theta must be positive"),
        (lambda: ift.StudentTEnergy(GRID, spoilt(-3)), f"theta must be positive.*{AT}"),
        (lambda: ift.InverseGammaEnergy(spoilt(-1)), f"beta must be non-negative.*{AT}"),
        (lambda: ift.InverseGammaEnergy(field(ONES), -1), "alpha must be greater than -1"),
        (lambda: ift.VariableCovarianceGaussianEnergy(GRID, "a", "a", float), "must differ"),
        (lambda: ift.StandardHamiltonian(ift.makeOp(field(ONES))), "the output of lh"),
        (lambda: ift.StandardHamiltonian(ift.GaussianEnergy(field(ONES)), 10), "ic_samp must be"),
        (lambda: ift.AveragedEnergy(ift.GaussianEnergy(field(ONES)), []), "at least one"),
        (lambda: np.inf * ift.GaussianEnergy(field(ONES)), "factor of a likelihood"),
        (lambda: np.nan * ift.GaussianEnergy(field(ONES)), "factor of a likelihood"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_bad_data_on_a_device_are_found_too(device_id):
    with pytest.raises(ValueError, match=AT):
        ift.PoissonianEnergy(spoilt(-1).at(device_id))
