"""Runs beside each other, users' own threads, Ctrl-C, and runs after the script's end."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from run_problems import assert_compiled

import nifty_cl as ift
from nifty_cl.base import threads

LINE, LARGE = ift.RGSpace(600), ift.RGSpace(20_000)


def steps(limit, **options):
    return ift.GradientNormController(iteration_limit=limit, **options)


def likelihood(response=None, grid=LINE):
    weights = ift.makeOp(ift.makeField(grid, np.geomspace(1, 30, grid.size)))
    model = weights @ ift.Variable(grid, "a").exp()
    return ift.GaussianEnergy(ift.full(grid, 2.0)) @ (
        model if response is None else response @ model
    )


def values(samples):
    return np.array([sample["a"].asnumpy() for sample in samples.iterator()])


def in_threads(*tasks):
    """The results of `tasks`. A deadlock fails the test, and does not stop the suite."""
    results = {}
    workers = [
        threading.Thread(target=lambda k=k, task=task: results.update({k: task()}), daemon=True)
        for k, task in enumerate(tasks)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(60)
    assert len(results) == len(tasks), "a thread hangs or has failed"
    return [results[k] for k in range(len(tasks))]


@pytest.fixture(autouse=True)
def restless_threads(monkeypatch):
    monkeypatch.setattr(threads, "_chosen", 2)
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


class Custom(ift.EndomorphicOperator):
    def __init__(self, function, grid=LINE, capability=3):
        self._domain, self._capability, self._function = ift.makeDomain(grid), capability, function

    def apply(self, x, mode):
        return self._function(x, mode)


class Countdown(ift.IterationController):
    """Its state is in a list, which a shallow copy would share."""

    def __init__(self):
        super().__init__()
        self.left = []

    def start(self, energy):
        self.left[:] = range(3)
        return self.CONTINUE

    def check(self, energy):
        self.left.pop()
        return self.CONTINUE if self.left else self.CONVERGED


@pytest.mark.parametrize(
    "make",
    [
        lambda: ift.NewtonCG(steps(3)),
        lambda: ift.NewtonCG(steps(3, name="named"), enable_logging=True),
        lambda: ift.L_BFGS(ift.AbsDeltaEnergyController(1e-3, 2, 6)),
        lambda: ift.NonlinearCG(steps(4)),
        lambda: ift.NewtonCG(Countdown()),
    ],
)
def test_runs_may_share_their_solvers(make):
    energy, minimizer, sampling = likelihood(), make(), steps(4, name="sampling")

    def run():
        with ift.random.Context(1):
            return values(ift.optimize_kl(energy, 2, 1, minimizer, sampling))

    for found in in_threads(run, run, run):
        assert_array_equal(found, run())
    assert_compiled(energy)


@pytest.mark.parametrize("kind", [ift.NewtonCG, ift.L_BFGS, ift.NonlinearCG])
def test_direct_calls_may_share_a_minimiser(kind):
    minimizer, energy = kind(steps(6)), ift.StandardHamiltonian(likelihood())

    def run(start):
        end = minimizer(ift.EnergyAdapter(ift.full(energy.domain, start), energy, want_metric=True))
        return end[0].value

    starts = [0.1, -0.3, 0.7]
    assert in_threads(*(lambda s=s: run(s) for s in starts)) == [*map(run, starts)]
    assert_compiled(energy.likelihood_energy)


def test_a_controller_may_serve_a_solve_inside_its_own():
    def run(outer, inner):
        solve = ift.InversionEnabler(Custom(lambda x, _: 2 * x), inner).inverse
        energy = likelihood(solve)
        start = ift.EnergyAdapter(ift.full(energy.domain, 0.0), energy, want_metric=True)
        return in_threads(lambda: ift.NewtonCG(outer)(start)[0].value)

    shared = steps(3, name="both")
    assert run(shared, shared) == run(steps(3), steps(3))


def test_unseeded_runs_get_seeds_of_their_own():
    energy, barrier = likelihood(), threading.Barrier(2, timeout=30)

    def pairs(index):
        barrier.wait()
        return 1

    def run(n_samples=pairs):
        return values(ift.optimize_kl(energy, 1, n_samples, ift.NewtonCG(steps(1)), steps(2)))

    with ift.random.Context(3):
        together = in_threads(run, run)
    with ift.random.Context(3):
        in_turn = [run(1), run(1)]
    assert_array_equal(*(sorted(both, key=np.sum) for both in (together, in_turn)))
    assert not np.allclose(*together)


def test_another_thread_draws_nothing_from_a_run_in_the_main_thread():
    def run(disturb):
        def pairs(index):
            if disturb:
                in_threads(lambda: (ift.from_random(LINE), ift.random.getState()))
            return 1

        with ift.random.Context(3):
            return values(ift.optimize_kl(likelihood(), 2, pairs, ift.NewtonCG(steps(1)), steps(2)))

    assert_array_equal(run(True), run(False))


def test_a_run_in_a_thread_stores_the_seed_that_it_used(tmp_path):
    def run(total, callback=lambda index: 1, **options):
        solvers = ift.NewtonCG(steps(1)), steps(2)
        options |= {"plot_energy_history": False, "plot_minisanity_history": False}
        return values(ift.optimize_kl(likelihood(), total, callback, *solvers, **options))

    taken = []

    def overtaken(index):
        taken or taken.extend(in_threads(lambda: ift.random.spawn_sseq(5)))
        return 1

    with ift.random.Context(3):
        run(1, overtaken, output_directory=tmp_path)
    with ift.random.Context(3):
        ift.random.spawn_sseq(5)
        wanted = run(2)
    assert_array_equal(run(2, output_directory=tmp_path, resume=True), wanted)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("grid", [LINE, LARGE])
def test_an_operator_may_solve_in_threads_of_its_own(grid, compiled):
    solve = ift.InversionEnabler(Custom(lambda x, _: 2 * x, grid), steps(2))
    fused = ift.compile(Custom(lambda x, _: 0.5 * x, grid))

    def bands(x, mode):
        with ThreadPoolExecutor(2) as pool:
            return pool.submit(solve.inverse_times, x).result() + pool.submit(fused, x).result()

    def run(response):
        with ift.random.Context(1), ift.config.override(compile=compiled):
            energy = likelihood(response, grid)
            return values(ift.optimize_kl(energy, 1, 2, ift.NewtonCG(steps(1)), steps(2)))

    assert_allclose(*in_threads(lambda: run(Custom(bands, grid))), run(None), 1e-8, 1e-10)


def test_an_inverse_may_solve_with_its_own_operator_in_threads():
    def apply(x, mode):
        if mode <= ift.LinearOperator.ADJOINT_TIMES:
            return 2 * x
        problem = ift.QuadraticEnergy(0 * x, op, x)
        return in_threads(lambda: ift.ConjugateGradient(steps(2))(problem)[0].position)[0]

    op = Custom(apply, capability=15)
    energy = likelihood(op.inverse)
    x = ift.full(energy.domain, 0.1)
    found = in_threads(lambda: ift.EnergyAdapter(x, energy).value)
    assert_allclose(found, likelihood(ift.ScalingOperator(LINE, 0.5))(x).asnumpy())


def watchful():
    inside, overlaps = threading.Lock(), []

    def apply(x, mode):
        if not inside.acquire(blocking=False):
            overlaps.append(mode)
            return x
        threading.Event().wait(0.001)
        inside.release()
        return x

    return apply, overlaps


def test_runs_take_turns_in_an_operator_that_they_share():
    apply, overlaps = watchful()
    op = Custom(apply)

    def run(response):
        energy = likelihood(response)
        solvers = ift.NewtonCG(steps(2)), steps(5)
        hamiltonian = ift.StandardHamiltonian(energy, solvers[1], float)
        return solvers[0](ift.SampledKLEnergy(ift.full(energy.domain, 0.1), hamiltonian, 1, None))

    nested = ift.InversionEnabler(op, steps(1)).inverse
    in_threads(lambda: run(op), lambda: run(op), lambda: run(nested))
    assert not overlaps


def test_an_operator_and_its_inverse_take_turns_also_in_the_checks_of_a_run():
    inside, overlaps = [], []

    def apply(x, mode):
        overlaps.extend(inside)
        inside.append(mode)
        time.sleep(0.001)
        inside.pop()
        return x

    def run(response):
        return ift.optimize_kl(likelihood(response), 2, 1, ift.NewtonCG(steps(1)), steps(3))

    op = Custom(apply, capability=15)
    in_threads(lambda: run(op), lambda: run(op.inverse), lambda: run(op))
    assert not overlaps


def test_direct_calls_may_share_a_controller_that_wraps_another():
    class Wrapper(ift.IterationController):
        def __init__(self):
            self.inner = steps(6)

        start = property(lambda self: self.inner.start)
        check = property(lambda self: self.inner.check)

    minimizer, energy = ift.NewtonCG(Wrapper()), ift.StandardHamiltonian(likelihood())

    def run(start):
        position = ift.full(energy.domain, start)
        return minimizer(ift.EnergyAdapter(position, energy, want_metric=True))[0].value

    starts = [0.1, -0.3, 0.7]
    assert in_threads(*(lambda s=s: run(s) for s in starts)) == [*map(run, starts)]


def test_the_samples_of_a_run_take_turns_in_all_operators():
    apply, overlaps = watchful()
    energy = likelihood(Custom(apply, LARGE) @ Custom(apply, LARGE), LARGE)
    ift.optimize_kl(energy, 1, 2, ift.NewtonCG(steps(1)), steps(3))
    assert not overlaps


@pytest.mark.parametrize("geometric", [False, True])
@pytest.mark.parametrize("event", [KeyboardInterrupt, KeyError])
def test_ctrl_c_or_an_error_stops_the_solves_of_all_threads(event, geometric):
    main, calls, armed = threading.main_thread(), [], True

    def apply(x, mode):
        if armed and (calls or threading.current_thread() is not main):
            calls.append(mode)
            if len(calls) == 30 and event is KeyError:
                raise KeyError
            if len(calls) == 30:
                signal.pthread_kill(main.ident, signal.SIGINT)
        return x

    def run(limit, response):
        bend = ift.NewtonCG(steps(limit), max_cg_iterations=5) if geometric else None
        with ift.random.Context(1):
            solvers = ift.NewtonCG(steps(1)), steps(1 if geometric else limit), bend
            return values(ift.optimize_kl(response, 1, 2, *solvers))

    def opaque():
        op = Custom(apply, LARGE)
        op.recordable = False
        return likelihood(op, LARGE)

    energy = opaque()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(event):
            run(400, energy)
    finally:
        signal.signal(signal.SIGINT, before)
    assert 30 <= len(calls) < 90
    assert_compiled(energy)
    armed = False
    assert_array_equal(run(2, energy), run(2, opaque()))


LATE_RUNS = """
import atexit, threading

def run():
    import nifty_cl as ift
    ift.config.update("compile", "strict")
    ift.set_nthreads(2)
    grid = ift.RGSpace(20000)
    sky = ift.SimpleCorrelatedField(grid, 0, (1, 0.1), (1, 0.1), (1, 0.1), None, (-3, 0.1))
    steps = ift.GradientNormController(iteration_limit=1)
    energy = ift.GaussianEnergy(ift.full(grid, 1.0)) @ sky
    samples = ift.optimize_kl(
        energy, 1, 2, ift.NewtonCG(steps), steps,
        output_directory="out", export_operator_outputs={"sky": sky},
    )
    assert all(own.compiled for own in energy._compiled_models.values())
    print(samples.n_samples)

atexit.register(run)
if IN_A_THREAD_TOO:
    threading.Thread(target=lambda: threading.main_thread().join() or run()).start()
"""


@pytest.mark.parametrize("in_a_thread", [False, True])
def test_runs_go_on_after_the_script_has_ended(in_a_thread, tmp_path):
    command = [sys.executable, "-c", f"IN_A_THREAD_TOO = {in_a_thread}" + LATE_RUNS]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert (done.returncode, done.stdout.split()) == (0, ["4"] * (1 + in_a_thread)), done.stderr
