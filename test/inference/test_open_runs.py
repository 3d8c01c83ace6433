"""Runs that choose their own length and their own number of samples."""

import re

import pytest
from numpy.testing import assert_allclose
from run_problems import DATA, likelihood, logged, newton, same_bits, stop_after

import nifty_cl as ift
from nifty_cl.inference.driver import run
from nifty_cl.inference.driver.history import Record
from nifty_cl.inference.driver.step import State

LINEAR = ift.GaussianEnergy(ift.makeField(ift.RGSpace(len(DATA)), DATA)).ducktape("a")
NO_PLOTS = {"plot_energy_history": False, "plot_minisanity_history": False}


def open_run(energy=LINEAR, **options):
    """The result, and the next random number after it."""
    with ift.random.Context(2):
        result = ift.optimize_kl(energy, return_final_position=True, **NO_PLOTS | options)
        return result, ift.random.spawn_sseq(1)[0].generate_state(1)[0]


def pairs_of(samples):
    return [record.pairs for record in samples.verdict.history]


def test_a_linear_problem_ends_at_once_with_enough_samples():
    with logged() as lines:
        (samples, _), _ = open_run()
    assert pairs_of(samples) == [3, 3, 3, 8, 8] and samples.verdict.ok
    assert_allclose(samples.average()["a"].asnumpy(), DATA / 2, atol=1e-6)
    assert re.fullmatch(r"Iteration 3 \(4 of at most 30, MGVI\): .* s, n_samples=8", lines[3])


def test_resumes_change_no_bit_and_a_finished_run_stays_finished(tmp_path):
    energy, options = likelihood(), {"output_directory": tmp_path, "resume": True}
    whole, next_number = open_run(energy)
    last = whole[0].verdict.history[-1].index
    for index in (1, last - 1):
        open_run(energy, terminate_callback=stop_after(index), **options)
    for expected in ([last], []):
        seen = []
        with logged(30) as warnings:
            resumed, number = open_run(energy, terminate_callback=seen.append, **options)
        assert same_bits(resumed, whole) and number == next_number
        assert seen == expected and not warnings
        assert str(resumed[0].verdict) == str(whole[0].verdict)
    with pytest.raises(ValueError, match="no iteration is left"):
        open_run(likelihood(data=2 * DATA), **options)


@pytest.fixture
def scripted(monkeypatch):
    """Runs whose one unknown has a spread of 0.1, and in iteration i the mean ``path(i)``."""

    def pairs_for(path, **options):
        def iterate(index, settings, position, *rest):
            mean, pairs = ift.full(position.domain, float(path(index))), settings.n_samples
            residuals = [ift.full(position.domain, 0.1)] * (2 * pairs)
            samples = ift.ResidualSampleList(mean, residuals, [False, True] * pairs)
            return State(mean, samples), Record(index, "MGVI", pairs, 6, 1.0, 1.0, [6] * 3)

        monkeypatch.setattr(run, "iterate", iterate)
        samples = ift.optimize_kl(LINEAR, **NO_PLOTS | options)
        return pairs_of(samples), samples.verdict

    return pairs_for


def test_few_pairs_serve_while_a_parameter_travels(scripted):
    pairs, verdict = scripted(lambda index: min(index, 3))
    assert pairs == [3] * 6 + [8] * 2 and not verdict.travelling


def test_a_run_that_never_settles_ends_at_the_limit_and_says_so(scripted, tmp_path):
    options = {"initial_index": 5, "output_directory": tmp_path, "resume": True}
    for _ in range(2):
        pairs, verdict = scripted(lambda index: index, **options)
        assert pairs == [3] * 28 + [8] * 2 and [*verdict.travelling] == ["a"]


@pytest.mark.parametrize(
    "options, expected",
    [
        ({"total_iterations": 1}, [8]),
        ({"total_iterations": 4}, [3, 3, 8, 8]),
        ({"total_iterations": 12}, [3] * 9 + [8] * 3),
        ({"n_samples": 2}, [2] * 4),
        ({"n_samples": lambda index: 1 if index < 6 else 2}, [1] * 6 + [2] * 4),
        ({"method": lambda index: "mgvi" if index < 4 else "geovi"}, [3] * 7 + [8] * 2),
    ],
)
def test_what_is_given_holds_and_a_later_stage_is_waited_for(scripted, options, expected):
    assert scripted(lambda index: 0, **options)[0] == expected


@pytest.mark.parametrize("name", ["likelihood_energy", "transitions"])
def test_a_changing_model_needs_a_total(name):
    with pytest.raises(ValueError, match=f"total_iterations must be given if {name} is a function"):
        ift.optimize_kl(**{"likelihood_energy": LINEAR, name: lambda index: None})


def test_a_dry_run_checks_up_to_the_limit():
    assert ift.optimize_kl(LINEAR, dry_run=True).n_samples == 1
    with pytest.raises(TypeError, match=r"kl_minimizer\(29\)"):
        ift.optimize_kl(LINEAR, kl_minimizer=lambda i: newton() if i < 29 else 1, dry_run=True)
