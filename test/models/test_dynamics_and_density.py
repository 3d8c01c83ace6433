import numpy as np
import pytest
from numpy.testing import assert_allclose

import nifty_cl as ift

GRID = ift.RGSpace((15, 4), (0.5, 0.3))
SETTINGS = {
    "target": GRID.get_default_codomain(),
    "harmonic_padding": None,
    "sm_s0": 2.0,
    "sm_x0": [1.5, 0.8],
    "key": "k",
}
CONE = {"lightcone_key": "c", "sigc": 0.3, "quant": 0.1}
TIME, PLACE = np.meshgrid(*(np.fft.fftfreq(n, 1 / n) for n in GRID.shape), indexing="ij")


def response(latent, **flags):
    op, _ = ift.dynamic_operator(**SETTINGS, **flags)
    return op(ift.makeField(op.domain, {"k": latent})).asnumpy()


def test_the_free_response_inverts_the_smoothed_dynamics(rng):
    latent = rng.normal(size=GRID.shape)
    envelope = 2 / (1 + (TIME / 1.5) ** 2 + (PLACE / 0.8) ** 2)
    assert_allclose(response(latent, causal=False), 1 / (0.15 * np.fft.fftn(envelope * latent)))


def test_a_causal_response_has_no_past(rng):
    latent = rng.normal(size=GRID.shape)
    free, causal = response(latent, causal=False), response(latent)
    assert_allclose(np.fft.ifftn(causal)[TIME < 0], 0, atol=1e-12)
    assert_allclose(causal.real, free.real, atol=1e-12)


def test_minimum_phase_keeps_the_modulus(rng):
    latent = rng.normal(size=GRID.shape)
    free, minimal = response(latent, causal=False), response(latent, minimum_phase=True)
    assert_allclose(abs(minimal), abs(free))


def test_no_response_outruns_the_speed_of_light():
    op, parts = ift.dynamic_lightcone_operator(**SETTINGS, **CONE)
    latent = {"k": ift.from_random(op.domain["k"]), "c": ift.full(op.domain["c"], 5.0)}
    latent = ift.MultiField.from_dict(latent)
    speed = parts["lightspeed"].force(latent).asnumpy()
    assert_allclose(speed, 0.6 * np.exp(-0.75))
    reached = abs(np.fft.ifftn(op(latent).asnumpy())) > 1e-6
    assert np.array_equal(reached, abs(0.3 * PLACE) <= speed * 0.5 * TIME)


def test_the_light_cone_follows_its_formula():
    cone = ift.LightConeOperator(ift.UnstructuredDomain(1), GRID, 1.5)
    wanted = np.exp(-np.maximum(2.5 * PLACE**2 - TIME**2, 0) / 4.5)
    assert_allclose(cone(ift.full(cone.domain, 2.5)).asnumpy(), wanted)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"target": GRID}, "target must be a harmonic RGSpace"),
        ({"target": ift.RGSpace(4, harmonic=True)}, "target must have axes for time and space"),
        ({"sm_x0": [1.0]}, "sm_x0 must be one number or 2"),
        ({"harmonic_padding": -1}, "harmonic_padding must be non-negative"),
        ({"sigc": [1, 1]}, "sigc must be one number or 1"),
        ({"quant": 0}, "quant must be positive"),
    ],
)
def test_bad_dynamics_are_named(change, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ift.dynamic_lightcone_operator(**SETTINGS | CONE | change)


def test_the_density_is_a_corner_of_a_clipped_lognormal_field():
    density, parts = ift.density_estimator(ift.RGSpace((4, 6)), pad=0.5)
    latent = ift.from_random(density.domain).to_dict()
    latent = ift.MultiField.from_dict(latent | {"xi": 10 * latent["xi"]})
    logs = parts["correlated_field"](latent).asnumpy()
    assert logs.shape == (6, 9) and abs(logs).max() == 10
    assert_allclose(density(latent).asnumpy(), np.exp(logs[:4, :6]))


@pytest.mark.parametrize(
    "change",
    [{"domain": ift.HPSpace(1)}, {"pad": -1}, {"cf_fluctuations": []}, {"cf_azm_uniform": 1.0}],
)
def test_bad_densities_are_named(change):
    with pytest.raises((TypeError, ValueError), match=f"{next(iter(change))} must"):
        ift.density_estimator(**{"domain": GRID} | change)
