"""What `method` and `accelerate` choose, from each place where they can be set."""

import configparser
import os

import pytest
from processes import python
from run_problems import likelihood, logged, newton, same_bits

import nifty_cl as ift
from nifty_cl.inference.driver import run

KL, CG = "kl_minimizer", "sampling_iteration_controller"
GEO = "nonlinear_sampling_minimizer"
SOLVERS = {KL: newton(), CG: ift.GradientNormController(iteration_limit=2), GEO: newton()}
NO_PLOTS = {"plot_energy_history": False, "plot_minisanity_history": False}


class Reached(Exception):
    pass


@pytest.fixture
def settings_of(monkeypatch):
    def stop(index, settings, *rest):
        raise Reached(settings)

    def first_settings(given=(), pairs=1, **options):
        with pytest.raises(Reached) as caught:
            ift.optimize_kl(likelihood(), 1, pairs, **{k: SOLVERS[k] for k in given}, **options)
        return caught.value.args[0]

    monkeypatch.setattr(run, "iterate", stop)
    return first_settings


@pytest.mark.parametrize(
    ("given", "options", "accelerated", "bending"),
    [
        ([], {}, True, "auto"),
        ([], {"method": lambda index: "geoVI"}, True, "geovi"),
        ([], {"accelerate": False}, False, "mgvi"),
        ([], {"pairs": 0, "accelerate": True, "method": "auto"}, False, "mgvi"),
        ([KL], {}, False, "mgvi"),
        ([CG], {"accelerate": True}, True, "mgvi"),
        ([GEO], {}, False, "geovi"),
        ([KL, GEO], {"accelerate": True}, True, "geovi"),
        ([KL, CG], {"accelerate": True, "method": "auto"}, True, "auto"),
    ],
)
def test_what_the_arguments_choose(settings_of, given, options, accelerated, bending):
    settings = settings_of(given, **options)
    assert (settings.accelerated, settings.bending) == (accelerated, bending)
    assert settings.given == frozenset(given)


def test_the_argument_wins_over_the_config_key(settings_of):
    for value in (True, False):
        with ift.config.override(accelerate=value):
            assert settings_of().accelerated is settings_of([KL]).accelerated is value
            assert settings_of(accelerate=not value).accelerated is not value
    with pytest.raises(TypeError, match="'accelerate' must be None, True or False, got 'yes'"):
        ift.config.update("accelerate", "yes")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "vi"}, ValueError, "method must be .*got 'vi'"),
        ({"method": lambda index: 3 if index else None}, TypeError, r"method\(1\) must be"),
        ({"accelerate": "no"}, TypeError, "accelerate must be True or False"),
        ({"method": "auto", "accelerate": False}, ValueError, "because accelerate is False"),
        ({"method": "auto", KL: newton()}, ValueError, "it has .'kl_minimizer'.; pass accel"),
        ({"method": "mgvi", GEO: newton()}, ValueError, "MGVI does not bend"),
    ],
)
def test_contradictions_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        ift.optimize_kl(likelihood(), 2, 1, dry_run=True, **options)


def short(iterations=1, energy=None, **options):
    with ift.random.Context(1):
        return ift.optimize_kl(
            energy or likelihood(), iterations, 1, return_final_position=True, **NO_PLOTS | options
        )


def test_geovi_by_name_is_geovi_with_the_stated_minimiser():
    stated = ift.NewtonCG(ift.AbsDeltaEnergyController(0.1, 2, 10))
    named = short(method="geovi", accelerate=False)
    assert same_bits(named, short(**{GEO: stated}))
    assert named[0].verdict.history[0].method == "geoVI"


def test_an_iteration_learns_which_keys_are_new(monkeypatch):
    seen, iterate = [], run.iterate
    monkeypatch.setattr(run, "iterate", lambda *a: seen.append(a[-1]) or iterate(*a))
    start = ift.full(likelihood().domain, 0.0)
    short(3, lambda i: likelihood(keys="abc" if i else "ab"), initial_position=start, **SOLVERS)
    assert seen == [{"a", "b"}, {"c"}, set()]


@pytest.mark.parametrize("first", [True, False])
def test_a_run_resumes_across_a_change_of_accelerate(tmp_path, first):
    options = {"output_directory": tmp_path, "resume": True}
    short(1, accelerate=first, **options)
    done = short(2, accelerate=not first, **options)
    assert [record.index for record in done[0].verdict.history] == [0, 1]
    with logged(30) as warnings:
        assert same_bits(done, short(2, **options))
    assert not warnings


def config_of(text):
    parser = configparser.ConfigParser()
    parser.read_string(text)
    return ift.OptimizeKLConfig(parser, {"model": likelihood})


STAGE = (
    "[model]\n[optimization.0]\ntotal iterations = 3\nn samples = 1\nlikelihood energy = *model\n"
)


def test_config_files_have_both_arguments():
    config = config_of(f"[optimization]\naccelerate = yes\n{STAGE}method = None, MGVI, auto")
    arguments = dict(config)
    assert arguments["accelerate"] is True
    assert [*map(arguments["method"], range(3))] == [None, "mgvi", "auto"]
    assert config_of(str(config)) == config
    with pytest.raises(ValueError, match=r"key 'method'.*got 'vi'"):
        config_of(f"{STAGE}method = vi")


def test_a_variable_named_method_stays_a_variable():
    with logged(30) as warnings:
        assert "method" not in dict(config_of(f"[DEFAULT]\nmethod = cubic\n{STAGE}"))
    assert "Rename the variable" in warnings[0]


def test_the_command_line_flag_reaches_child_processes(tmp_path):
    show = "import nifty.cl as ift; print(ift.config.get('accelerate'), flush=True)"
    script = f"{show}\nimport subprocess, sys\nsubprocess.run([sys.executable, '-c', {show!r}])"
    (tmp_path / "script.py").write_text(script)
    assert "NIFTY_CL_ACCELERATE" not in os.environ
    done = python("-m", "nifty_cl", "run", "--accelerate", "script.py", cwd=tmp_path)
    assert done.stdout.split() == ["True", "True"]
