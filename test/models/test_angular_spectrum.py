"""How the spectra of a field on the sphere relate to C_l, as docs/models.rst states it."""

import ducc0
import numpy as np
import pytest
from numpy.testing import assert_allclose

import nifty_cl as ift

LMAX, DRAWS = 8, 400
MODES = 2 * np.arange(LMAX + 1) + 1
GAUSS_LEGENDRE, HEALPIX = ift.GLSpace(LMAX + 1), ift.HPSpace(LMAX // 2)


def measured_c_l(sky):
    """The mean of |a_lm|² over m, for orthonormal harmonics, from ducc0 alone."""
    values, options = sky.asnumpy()[None].copy(), {"lmax": LMAX, "spin": 0}
    if sky.domain[0] == HEALPIX:
        rings = ducc0.healpix.Healpix_Base(HEALPIX.nside, "RING").sht_info()
        a_lm = ducc0.sht.pseudo_analysis(map=values, maxiter=50, epsilon=1e-12, **rings, **options)
        a_lm = a_lm[0]
    else:
        a_lm = ducc0.sht.analysis_2d(map=values.reshape(1, LMAX + 1, -1), geometry="GL", **options)
    orders, degrees = np.triu_indices(LMAX + 1)
    return np.bincount(degrees, np.where(orders, 2, 1) * abs(a_lm[0]) ** 2) / MODES


def simple(sphere):
    field = ift.SimpleCorrelatedField(sphere, 0, (0.7, 0.2), (2, 1), (1, 0.5), (0.5, 0.2), (-3, 1))
    return field, field.power_spectrum


def matern(sphere):
    maker = ift.CorrelatedFieldMaker("")
    maker.add_fluctuations_matern(sphere, (2, 1), (3, 1), (-4, 1))
    maker.set_amplitude_total_offset(0, (0.7, 0.2))
    return maker.finalize(), maker.power_spectrum


@pytest.mark.parametrize("model", [simple, matern])
@pytest.mark.parametrize("sphere", [GAUSS_LEGENDRE, HEALPIX], ids=["GL", "HEALPix"])
def test_power_spectrum_is_four_pi_times_c_l(sphere, model):
    field, power_spectrum = model(sphere)
    with ift.random.Context(1):
        latent = ift.from_random(field.domain)
        draws = [ift.from_random({"xi": field.domain["xi"]}) for _ in range(DRAWS)]
    c_l = power_spectrum.force(latent).asnumpy() / (4 * np.pi)

    def measured(xi):
        return measured_c_l(field(ift.MultiField.union([latent, xi])))

    ratios = np.mean([measured(xi) for xi in draws], axis=0) / c_l
    assert np.all(abs(ratios - 1) < 4 * np.sqrt(2 / (MODES * DRAWS)))
    # Excitations of size one have no cosmic variance.
    assert_allclose(measured(ift.full(draws[0].domain, 1.0)), c_l, rtol=1e-8)


def test_power_analyze_follows_the_scale_of_its_coefficients():
    transform = ift.HarmonicTransformOperator(ift.LMSpace(LMAX), GAUSS_LEGENDRE)
    with ift.random.Context(2):
        coefficients = ift.from_random(transform.domain)
    sky = transform(coefficients)
    c_l = measured_c_l(sky)
    assert_allclose(ift.power_analyze(coefficients).asnumpy(), 4 * np.pi * c_l, rtol=1e-10)
    from_map = ift.power_analyze(transform.adjoint(sky.weight(1)))
    assert_allclose(from_map.asnumpy(), c_l / (4 * np.pi), rtol=1e-10)
