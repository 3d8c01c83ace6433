"""Correlated fields do not depend on the units of lengths and values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nifty_cl as ift
from nifty_cl.utilities import lognormal_moments

GRID = ift.RGSpace(8)


def maker_of(kind, length, unit):
    maker = ift.CorrelatedFieldMaker("", 2 if kind == "copies" else 0)
    grid, size = ift.RGSpace((6, 4), length), (unit, 0.2 * unit)
    if kind == "matern":
        scale = (unit * length, 0.2 * unit * length)
        maker.add_fluctuations_matern(grid, scale, (0.3 / length, 0.1 / length), (-3, 0.3))
    else:
        maker.add_fluctuations(grid, size, (1, 0.2), (0.5, 0.1), (-3, 0.3), padding=0.3)
    if kind in ("product", "copies"):
        other = ift.RGSpace(5, length) if kind == "copies" else ift.GLSpace(3)
        maker.add_fluctuations(other, size, None, None, (-2, 0.3), prefix="other")
    maker.set_amplitude_total_offset(0.5 * unit, 0.3 * unit if kind == "fixed" else size)
    return maker


def results(kind, length, unit, dtype):
    maker = maker_of(kind, length, unit)
    model = maker.finalize()
    with ift.random.Context(1):
        x, y = (ift.from_random(model.domain, dtype=dtype, std=0.3) for _ in range(2))
    lin = model(ift.Linearization.make_var(x))
    assert lin.val.dtype == dtype
    samples = [lin.val, model(y)]
    found = [lin.val.asnumpy(), lin.jac(y / 10).asnumpy()]
    found += lin.jac.adjoint(lin.val / unit / 1000).asnumpy().values()
    found += [maker.total_fluctuation_realized(samples), maker.offset_amplitude_realized(samples)]
    found += [maker.slice_fluctuation_realized(samples, 0)]
    found += [maker.average_fluctuation_realized(samples, 0)]
    if kind != "matern":
        found += [maker.total_fluctuation.force(x).asnumpy()]
        found += [maker.slice_fluctuation(0).force(x).asnumpy()]
    return [np.asarray(values, float) / unit for values in found]


@pytest.mark.parametrize("kind", ["plain", "fixed", "matern", "product", "copies"])
@pytest.mark.parametrize(
    ("dtype", "length", "unit"),
    [
        (np.float32, 1e37, 1e-30),
        (np.float32, 1e-37, 1e30),
        (np.float32, 1e30, 1e30),
        (np.float64, 1e300, 1e-290),
        (np.float64, 1e-300, 1e290),
    ],
)
def test_fields_jacobians_and_realized_spreads(kind, dtype, length, unit):
    for found, wanted in zip(results(kind, length, unit, dtype), results(kind, 1, 1, np.float64)):
        tolerance = 1e-4 if dtype is np.float32 else 1e-10
        assert_allclose(found, wanted, atol=tolerance * max(abs(wanted).max(), 0.01))


def test_amplitudes_that_fit_though_their_volume_or_square_does_not():
    maker = maker_of("matern", 1e25, 1e-30)
    x = ift.from_random(maker.finalize().domain)
    for op in maker.amplitude, maker.total_fluctuation:
        assert_allclose(op.force(x.astype(np.float32)).asnumpy(), op.force(x).asnumpy(), 1e-4)


def test_lognormal_moments_of_extreme_ratios():
    assert_allclose(lognormal_moments(1e100, 1e-100), [np.log(1e100), 1e-200])
    variance = 2 * np.log(1e200)
    assert_allclose(lognormal_moments(1.0, 1e200), [-variance / 2, variance**0.5])


def field_with_gaps(library):
    maker = library.CorrelatedFieldMaker("", 3)
    priors = ([1, 2, 3, 4], [1, 1, 1, 1]), (1, 1), (1, 1), (-2, 0.1)
    maker.add_fluctuations(library.RGSpace(8), *priors, dofdex=[3, 1, 3])
    maker.set_amplitude_total_offset(0.0, (1, 1), dofdex=[4, 0, 2])
    field = maker.finalize(0)
    with library.random.Context(1):
        lin = field(library.Linearization.make_var(library.from_random(field.domain)))
    return {"value": lin.val.asnumpy(), **lin.jac.adjoint(lin.val).asnumpy()}


def test_dofdex_may_skip_numbers(incumbent):
    found, wanted = field_with_gaps(ift), field_with_gaps(incumbent)
    assert found.keys() == wanted.keys()
    for key, values in wanted.items():
        assert_allclose(found[key], values, rtol=1e-9, atol=1e-12)


def test_an_unused_matern_spectrum_has_no_gradient():
    maker = ift.CorrelatedFieldMaker("", 2)
    maker.add_fluctuations_matern(GRID, (1, 1), (1, 1), (-2, 0.1), dofdex=np.uint8([2, 0]))
    maker.set_amplitude_total_offset(0.0, (1, 1))
    energy = (maker.finalize() ** 2).sum()
    gradient = energy(ift.Linearization.make_var(ift.from_random(energy.domain))).gradient
    assert (gradient["scale"].asnumpy() != 0).tolist() == [True, False, True]
