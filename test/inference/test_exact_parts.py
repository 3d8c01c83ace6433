"""The mass matrix, the dynamics, the diagnostics and Bennett's ratio, each against a reference."""

import numpy as np
import pytest
from exact_problems import series
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, signal

import nifty_cl as ift
from nifty_cl.arrays.indexing import IndexMap
from nifty_cl.inference.exact import annealing, mixing, start, trajectories
from nifty_cl.inference.exact.mass import Block

seeds = st.integers(0, 2**32)


def geometry_of(likelihood):
    position = ift.from_random(likelihood.domain)
    with ift.config.override(compile=False):
        return start._geometry(likelihood, position, True)


def test_a_refined_mass_keeps_its_inverse_transpose_and_determinant(rng):
    field = ift.SimpleCorrelatedField(ift.RGSpace(32), 0, (1, 1), (1, 1), (5, 1), (1, 1), (-2, 1))
    mask = ift.MaskOperator(ift.makeField(field.target, np.arange(32) > 21))
    _, mass, *_ = geometry_of(1e4 * ift.GaussianEnergy(ift.from_random(mask.target)) @ mask @ field)
    size, head = mass.arrays.centre.size, mass.block.head
    assert mass.block.spanned.size and len(mass.values["dense"]) > head
    mass.refine(
        rng.normal(size=size), rng.uniform(0.5, 2, size), np.cov(rng.normal(size=(head, 99)))
    )
    units = [*map(ift.AnyArray, np.eye(size))]
    columns = np.array([(mass.position(z) - mass.arrays.centre).val for z in units])
    assert mass.log_determinant == pytest.approx(np.linalg.slogdet(columns)[1])
    assert_allclose(
        [mass.arrays.pulled_back(mass.block, g).val for g in units], columns.T, atol=1e-12
    )
    assert_allclose([mass.whitened(mass.position(z)).val for z in units], np.eye(size), atol=1e-9)


def test_the_frame_follows_the_noise_level():
    slope = geometry_of(series()).target.frame["slope noise"].asnumpy()
    assert slope == pytest.approx(-2 * np.sqrt(np.log1p(1 / 9)))


@settings(max_examples=15, derandomize=True, deadline=None)
@given(seeds, st.floats(0.01, 2))
def test_a_kick_solves_the_equations_of_motion(seed, step):
    force, u = np.random.default_rng(seed).normal(size=(2, 20))
    u /= np.linalg.norm(u)

    def rates(_, state):
        return np.append(-(force - force @ state[:-1] * state[:-1]) / 19, -force @ state[:-1])

    wanted = integrate.solve_ivp(rates, [0, step * 20**0.5], [*u, 0], rtol=1e-10, atol=1e-12).y[
        :, -1
    ]
    formulas = trajectories.Formulas(
        Block(20, np.arange(1), np.arange(0), 1), IndexMap([0], 20), 20
    )
    arrays = map(ift.AnyArray, (np.zeros(20), u, force, np.array([step, 1.0]), np.array(1.0)))
    assert_allclose(np.hstack([own.val for own in formulas._kick(*arrays)]), wanted, atol=1e-7)


@pytest.mark.parametrize(("memory", "offset"), [(0, 0), (0.8, 0), (-0.3, 0), (0.5, 0.4)])
def test_diagnostics_are_those_of_arviz(memory, offset, rng):
    arviz = pytest.importorskip("arviz")
    draws = signal.lfilter([1], [1, -memory], rng.standard_t(3, (4, 601))) + offset * rng.random(
        (4, 1)
    )
    assert mixing.r_hat(draws) == pytest.approx(float(arviz.rhat(draws)), rel=1e-4)
    assert mixing.bulk_size(draws) == pytest.approx(float(arviz.ess(draws)), rel=0.05)
    assert mixing.tail_size(draws) == pytest.approx(
        float(arviz.ess(draws, method="tail")), rel=0.05
    )


@pytest.mark.parametrize("spread", [0.3, 2.0])
def test_bennetts_error_is_the_scatter_of_its_value(spread, rng):
    works = 7 + spread * rng.normal(size=(200, 2, 32)) + np.array([[1], [-1]]) * spread**2 / 2
    values, errors, _ = np.array([annealing.bennett(*pair) for pair in works]).T
    assert abs(values.mean() - 7) < 0.25 * values.std()
    assert 0.85 < errors.mean() / values.std() < 1.25


def test_runs_that_do_not_meet_have_no_overlap(rng):
    found = annealing.bennett(rng.normal(20, 1, 32), rng.normal(-20, 1, 32))
    assert found.overlap < 1e-3 and found.error > 20


def with_trend_and_noise_level(ramp):
    """A field, and the target for it with those two parameters."""
    grid = ift.RGSpace(8)
    field = ift.SimpleCorrelatedField(grid, 0, (1, 1), (1, 1), None, None, (-2, 1))
    spread = ift.ContractionOperator(grid, None).adjoint
    residual = field + ift.makeOp(ift.makeField(grid, ramp)) @ spread.ducktape("trend")
    weight = (spread.ducktape("noise").exp() * 100).ducktape_left("w")
    energy = ift.VariableCovarianceGaussianEnergy(grid, "r", "w", float)
    return field, geometry_of(energy @ (residual.ducktape_left("r") + weight)).target


def test_the_slope_holds_where_the_anchors_move():
    target = with_trend_and_noise_level(np.arange(8.0))[1]
    offset, step = (ift.from_random(target.anchor.domain, std=0.3) for _ in range(2))
    y = target.anchor + offset
    ends = [target.energy.at(y + h * step, target.frame).results["value"][0] for h in (1e-5, -1e-5)]
    slope = target.packing.unpack(target.slope.at(y, target.frame).results["gradient"][0])
    assert slope.s_vdot(step) == pytest.approx((ends[0] - ends[1]).item() / 2e-5, 1e-6)


def test_the_frame_follows_a_parameter_that_the_field_could_mimic():
    field, target = with_trend_and_noise_level(ramp := np.arange(8.0))
    at, modes = target.anchor.extract(field.domain).to_dict(), field.domain["xi"]
    units = (ift.MultiField.from_dict(at | {"xi": ift.makeField(modes, row)}) for row in np.eye(8))
    rows, w = (
        np.array([field(x).asnumpy() for x in units]),
        100 * np.exp(target.anchor["noise"].asnumpy()),
    )
    wanted = np.linalg.solve(np.eye(8) + w * rows @ rows.T, -w * rows @ ramp)
    assert_allclose(target.frame["response 0 xi"].asnumpy(), wanted, atol=0.02 * abs(wanted).max())
