import io
import logging
import re
import sys

import numpy as np
import pytest
from run_problems import infer, logged

import nifty_cl as ift
from nifty_cl.inference.diagnostics import fit_statistics
from nifty_cl.inference.driver.history import Record
from nifty_cl.inference.driver.verdict import judge

LINE = ift.RGSpace(200)


def data_set(name, true_noise, stated_noise, rng):
    """Data of a weak signal, so that their scatter decides the fit."""
    data = ift.makeField(LINE, true_noise * rng.normal(size=LINE.shape))
    energy = ift.GaussianEnergy(data, ift.ScalingOperator(LINE, stated_noise**-2, float))
    energy = energy @ (0.01 * ift.Variable(LINE, name))
    energy.name = name
    return energy


def test_each_data_set_is_rated(rng):
    energy = data_set("right", 1, 1, rng) + data_set("bold", 2, 1, rng) + data_set("shy", 1, 2, rng)
    samples = ift.optimize_kl(energy, 2, 1)
    verdict = samples.verdict
    ratings = {name: fit.rating for name, fit in verdict.fits.items()}
    assert ratings == {"right": "good", "bold": "too high", "shy": "too low"}
    assert verdict.fits["bold"].reduced_chi_square == pytest.approx(4, rel=0.3)
    assert verdict.settled and not verdict.ok and len(verdict.advice) == 2
    assert "Fit of bold: too high" in str(verdict)
    assert ift.optimize_kl(data_set("right", 1, 1, rng), 2, 1).verdict.ok


def test_a_maximum_that_fits_the_noise_is_no_good_fit(rng):
    data = ift.makeField(LINE, rng.normal(size=LINE.shape))
    verdict = ift.optimize_kl(
        ift.GaussianEnergy(data) @ (9 * ift.Variable(LINE, "a")), 2, 0
    ).verdict
    assert verdict.fits["data"].rating == "too low" and "n_samples > 0" in verdict.advice[0]


def test_a_complex_datum_counts_as_two():
    data = ift.from_random(LINE, dtype=complex)
    model = (0.01 + 0.01j) * ift.Variable(LINE, "a").real
    energy = ift.GaussianEnergy(data, ift.ScalingOperator(LINE, 1.0, complex)) @ model
    fit = ift.optimize_kl(energy, 1, 1).verdict.fits["data"]
    assert (fit.n_data, fit.rating) == (400, "good")
    assert fit.reduced_chi_square == pytest.approx(data.norm() ** 2 / 400, rel=0.01)


def test_the_tolerance_is_three_times_the_scatter_of_a_settled_energy(rng):
    verdict = ift.optimize_kl(data_set("a", 1, 1, rng), 40, 1).verdict
    scatter = np.diff([record.energy for record in verdict.history[1:]]).std()
    assert verdict.energy_tolerance == pytest.approx(3 * scatter, rel=0.35)


@pytest.mark.parametrize(
    "energies, terms, settled",
    [
        ([(900, 100)], [1], None),
        ([(900, 300), (310, 200), (210, 195)], [1, 1, 1], False),
        ([(900, 200), (210, 190), (215, 205)], [1, 1, 1], True),
        ([(900, 200), (210, 200), (500, 200)], [1, 1, 1], False),
        ([(900, 200), (910, 900), (915, 905)], [1, 2, 2], True),
    ],
)
def test_settling_compares_like_with_like(energies, terms, settled):
    rows = enumerate(zip(energies, terms))
    verdict = judge([Record(i, "MGVI", 1, 100, *pair, [term]) for i, (pair, term) in rows], None)
    assert verdict.settled is settled and verdict.ok is bool(settled)


@pytest.mark.parametrize(
    "energies, has_diverged", [([200, 190, 1e14, 1e14, 1e14], True), ([200, 1e14, 190, 195], False)]
)
def test_an_energy_that_is_stuck_at_a_huge_value_has_not_settled(energies, has_diverged, rng):
    history = [Record(i, "MGVI", 1, 100, energy, energy, [1]) for i, energy in enumerate(energies)]
    misfit = data_set("bold", 3, 1, rng)
    verdict = judge(history, fit_statistics(misfit, ift.SampleList([ift.full(misfit.domain, 0.0)])))
    assert ("iteration 2 diverged" in verdict.advice[0]) is has_diverged
    assert verdict.settled is False


def test_a_key_far_from_its_prior_is_named():
    level = ift.NormalTransform(0, 1, "level")
    for datum, is_named in (2.0, False), (-6.0, True):
        verdict = ift.optimize_kl(ift.gaussian_likelihood([datum], level, 0.01), 3, 2).verdict
        assert ("'level' lies -6.0 standard deviations" in str(verdict)) is is_named


def test_limits_are_summed_up_at_the_end_and_a_log_gets_plain_lines():
    with logged() as lines:
        samples, _ = infer(iterations=2, pairs=3)
    assert samples.verdict.solver_stops == {
        ("minimisation", "iteration_limit"): 1,
        ("sampling", "iteration_limit"): 3,
    }
    assert len(lines) == 3 and lines[2] == str(samples.verdict)
    assert "sampling_iteration_controller" in lines[2]
    pattern = r"Iteration 1 \(2/2, MGVI\): energy (\S+), reduced chi2 \S+, \S+ s, 0:00:00 left"
    energy = float(re.fullmatch(pattern, lines[1])[1])
    assert energy == pytest.approx(samples.verdict.history[1].energy, rel=1e-6)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("level", [logging.DEBUG, logging.WARNING])
def test_a_terminal_gets_a_bar_unless_the_logger_is_quiet(monkeypatch, level):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(ift.logger, "handlers", [handler := logging.StreamHandler(terminal)])
    handler.setLevel(logging.INFO)
    ift.logger.setLevel(level)
    try:
        infer(iterations=2, inspect_callback=lambda samples: ift.logger.info("a remark"))
    finally:
        ift.logger.setLevel(logging.DEBUG)
    shown = terminal.getvalue()
    assert handler.stream is terminal
    if level == logging.WARNING:
        assert not shown
    else:
        assert re.search(r"\r1/2 \|.*\| sampling, energy \S+, reduced chi2 \S+, \S+ left", shown)
        assert shown.count("\ra remark\n") == 2 and "\nVerdict" in shown


@pytest.mark.parametrize(
    "energies, remedy", [((599, 623, 624), "more samples"), ((800, 700, 624), "more iterations")]
)
def test_the_advice_tells_sampling_noise_from_a_falling_energy(energies, remedy):
    history = [Record(i, "MGVI", 8, 803, e + 33, e, [803] * 3) for i, e in enumerate(energies)]
    verdict = judge(history, None)
    assert verdict.settled is False and verdict.advice[0].startswith(remedy)
