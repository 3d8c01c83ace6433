"""optimize_kl compiles small models where its arguments show that it pays."""

import numpy as np
import pytest
from run_problems import compilations, infer, likelihood, newton, same_bits

import nifty_cl as ift


def is_compiled(energy):
    return any(own.compiled for own in compilations(energy))


@pytest.mark.parametrize("pairs", [0, 2])
def test_the_default_solvers_repay_it(pairs):
    ift.optimize_kl(energy := likelihood(), 1, pairs)
    assert all(own.compiled for own in compilations(energy)) and is_compiled(energy)
    assert ift.config.get("compile_min_size") == 512


def test_a_few_steps_do_not():
    infer(energy := likelihood())
    assert compilations(energy) and not is_compiled(energy)


def test_large_data_do():
    rate = ift.Variable(ift.RGSpace(2), "a").broadcast(1, ift.RGSpace(300)).exp()
    infer(energy := ift.PoissonianEnergy(ift.full(rate.target, 1)) @ rate, 1)
    assert is_compiled(energy)


@pytest.mark.parametrize("settings", [{"compile_min_size": 512}, {"compile": False}])
def test_the_users_settings_hold(settings):
    with ift.config.override(settings):
        ift.optimize_kl(energy := likelihood(), 1, 1)
    assert not is_compiled(energy)


@pytest.mark.parametrize("first_total", [1, 3])
def test_a_resume_with_a_larger_total_has_the_same_bits(first_total, tmp_path):
    def run(energy, total, **options):
        return infer(energy, total, pairs=2, kl_minimizer=newton(), **options)

    whole = run(energy := likelihood(data=np.linspace(-1, 2, 6)), 4)
    assert [bool(own.compiled) for own in compilations(energy)] == [False, True]
    for total in (first_total, 4):
        fresh = likelihood(data=np.linspace(-1, 2, 6))
        resumed = run(fresh, total, output_directory=tmp_path, resume=True)
    assert same_bits(whole, resumed)
