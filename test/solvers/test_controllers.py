import logging
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from solver_problems import vector

import nifty_cl as ift
from nifty_cl.solvers import outcomes


def statuses(controller, values, lib=ift):
    energies = [
        SimpleNamespace(value=v, gradient_norm=g, gradient=vector(lib, [0.0, -g]))
        for v, g in values
    ]
    return [controller.start(energies[0]), *map(controller.check, energies[1:])]


@pytest.fixture
def messages(caplog):
    ift.logger.addHandler(caplog.handler)
    yield caplog
    ift.logger.removeHandler(caplog.handler)


CASES = [
    ("GradientNormController", {"tol_abs_gradnorm": 1.0}),
    ("GradientNormController", {"tol_abs_gradnorm": 0.5, "tol_rel_gradnorm": 0.5}),
    ("GradientNormController", {}),
    ("GradInfNormController", {"tol": 0.5}),
    ("DeltaEnergyController", {"tol_rel_deltaE": 0.5}),
    ("AbsDeltaEnergyController", {"deltaE": 1.0}),
    ("StochasticAbsDeltaEnergyController", {"deltaE": 0.5, "memory_length": 3}),
]
NUMBERS = st.sampled_from([0.5, 1.0, 1.5, 2.0, 4.0])


@pytest.mark.parametrize(("name", "options"), CASES)
@given(
    values=st.lists(st.tuples(NUMBERS | st.just(-1.0), NUMBERS), min_size=1, max_size=8),
    level=st.integers(1, 3),
    limit=st.none() | st.integers(0, 8),
)
def test_decisions_and_history_match_incumbent(incumbent, name, options, values, level, limit):
    seen = []
    for lib in ift, incumbent:
        controller = getattr(lib, name)(**options, convergence_level=level, iteration_limit=limit)
        controller.enable_logging()
        runs = [statuses(controller, values, lib) for _ in range(2)]
        seen.append((runs, controller.history.energy_values))
    assert seen[0] == seen[1]


def test_counter_goes_down_but_not_below_zero():
    norms = [2, 2, 0, 2, 0, 0]
    controller = ift.GradientNormController(1.0, convergence_level=2)
    assert statuses(controller, [(1, g) for g in norms]) == [1, 1, 1, 1, 1, 0]


def test_zero_energy_divides_nothing():
    assert statuses(ift.DeltaEnergyController(0.1), [(0.0, 1.0)] * 2) == [1, 0]
    assert statuses(ift.GradInfNormController(0.1), [(0.0, 1.0), (0.0, 0.0)]) == [1, 0]


def test_only_what_the_test_needs_is_read():
    assert ift.GradientNormController(iteration_limit=1).start(object()) == 1
    assert ift.GradientNormController(1.0).start(SimpleNamespace(gradient_norm=0.5)) == 0
    assert ift.AbsDeltaEnergyController(1.0).start(SimpleNamespace(value=0.5)) == 1


def test_forks_are_independent_and_only_made_where_unobserved():
    class Own(ift.GradientNormController):
        pass

    original = ift.StochasticAbsDeltaEnergyController(0.1, iteration_limit=2)
    statuses(original, [(1.0, 1.0)])
    assert statuses(original.fork(), [(5.0, 1.0), (9.0, 1.0), (2.0, 1.0)]) == [1, 1, 0]
    assert pickle.loads(pickle.dumps(original)).check(SimpleNamespace(value=1.0)) == 0
    assert Own().fork() is None
    assert ift.GradientNormController(name="cg").fork() is None
    assert ift.NewtonCG(original).fork().controller is not original
    assert ift.NewtonCG(original, enable_logging=True).fork() is None
    assert ift.L_BFGS(original, type("Search", (ift.LineSearch,), {})()).fork() is None
    assert type("Descent", (ift.SteepestDescent,), {})(original).fork() is None
    original.enable_logging()
    assert original.fork() is ift.NonlinearCG(original).fork() is None


def test_limits_are_logged_or_else_counted(messages):
    controller = ift.GradientNormController(iteration_limit=0)
    with outcomes.collect() as seen, outcomes.phase("sampling"):
        controller.start(None)
    assert seen.counts == {("sampling", "iteration_limit"): 1}
    assert (seen.count("iteration_limit"), seen.count(phase="other")) == (1, 0)
    assert not messages.records
    controller.start(None)
    assert [record.levelno for record in messages.records] == [logging.WARNING]


def test_named_controller_logs_each_step(messages):
    statuses(ift.AbsDeltaEnergyController(0.5, name="kl"), [(10.0, 1.0), (8.0, 1.0)])
    assert messages.messages[1].startswith("kl: Iteration #1 energy=8.000000E+00 diff=2.0")


def test_history():
    history = ift.EnergyHistory()
    history.append((1, 5))
    history += history + history
    assert (len(history), history[0], history.time_stamps) == (3, (1.0, 5.0), [1.0] * 3)
    history.reset()
    assert history.energy_values == []


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ift.GradientNormController(-1.0), "tol_abs_gradnorm must be non-negative"),
        (lambda: ift.AbsDeltaEnergyController(np.nan), "deltaE must be finite"),
        (lambda: ift.DeltaEnergyController(0.1, iteration_limit=2.5), "iteration_limit"),
        (lambda: ift.NewtonCG(10), "controller must be of type IterationController, got 10"),
        (lambda: ift.NonlinearCG(ift.GradientNormController(), "x"), "beta_heuristics"),
        (lambda: ift.ADVIOptimizer(ift.GradientNormController(), alpha=2), "alpha"),
        (lambda: ift.L_BFGS_B(0, 0, 5, bounds=(2, 1)), "ascending"),
        (lambda: ift.LineSearch(0.0), "preferred_initial_step_size must be positive"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
