"""Memory is freed without a garbage collection, and neither threads nor forks get stuck."""

import gc
import multiprocessing
import threading
import weakref

import numpy as np
import pytest

import nifty_cl as ift
from nifty_cl.backends import host_kernels
from nifty_cl.compiler.graph import Graph
from nifty_cl.compiler.program import Program

GRID = ift.RGSpace(24)


@pytest.fixture(autouse=True)
def compiling_everything():
    with ift.config.override(compile_min_size=0):
        yield


class Through(ift.EndomorphicOperator):
    def __init__(self, function=lambda x: x):
        self._domain, self._capability = ift.makeDomain(GRID), self.TIMES | self.ADJOINT_TIMES
        self._function = function

    def apply(self, x, mode):
        return self._function(x)


def likelihood():
    mask = ift.MaskOperator(ift.makeField(GRID, np.arange(24) % 3 == 0))
    response = mask @ Through() @ ift.makeOp(ift.from_random(GRID))
    return (
        ift.GaussianEnergy(ift.from_random(mask.target)) @ response @ ift.Variable(GRID, "a").exp()
    )


def geovi():
    steps = ift.GradientNormController(iteration_limit=2)
    hamiltonian = ift.StandardHamiltonian(likelihood(), steps, prior_sampling_dtype=float)
    energy = ift.SampledKLEnergy(
        ift.full(hamiltonian.domain, 0.1), hamiltonian, 1, ift.NewtonCG(steps)
    )
    ift.NewtonCG(steps)(energy)


def shared_model():
    sky = Through() @ ift.Variable(GRID, "a").exp()
    first, second = (ift.GaussianEnergy(ift.from_random(GRID)) @ sky for _ in range(2))
    ift.EnergyAdapter(ift.from_random(sky.domain), 2 * (first + second), want_metric=True)


def long_solve():
    op = ift.makeOp(ift.makeField(GRID, np.geomspace(1, 1e6, 24))) @ Through()
    energy = ift.QuadraticEnergy(ift.full(GRID, 0.0), op, ift.from_random(GRID))
    ift.ConjugateGradient(ift.GradientNormController(iteration_limit=25))(energy)


def compiled_operator():
    op = ift.compile(likelihood())
    op(ift.Linearization.make_var(x := ift.from_random(op.domain), True)).metric(x)


@pytest.mark.parametrize("work", [geovi, shared_model, long_solve, compiled_operator])
def test_no_cycle_holds_a_program(work, monkeypatch):
    work()  # The solver's own kernels are kept for good.
    made = []
    for kind in (Program, Graph):

        def watched(self, *args, original=kind.__init__):
            made.append(weakref.ref(self))
            original(self, *args)

        monkeypatch.setattr(kind, "__init__", watched)
    gc.disable()
    try:
        work()
        alive = [ref() for ref in made if ref() is not None]
    finally:
        gc.enable()
    assert made
    assert not alive


def test_users_code_does_not_wait_for_a_thread_that_waits_for_it():
    recording, entered = threading.Event(), threading.Event()

    class Announcing(Through):
        recordable = True

    inner = ift.compile(Through() @ Announcing(lambda x: recording.set() or 2 * x))

    def nested(x):
        entered.set()
        recording.wait(10)
        return inner(x)

    results, x = [], ift.full(GRID, 1.0)

    def run(op):
        with ift.config.override(compile_min_size=0):
            results.append(op(x).asnumpy())

    threads = [
        threading.Thread(target=run, args=[op], daemon=True)
        for op in (ift.compile(Through(nested)), inner)
    ]
    threads[0].start()
    entered.wait(10)
    threads[1].start()
    for thread in threads:
        thread.join(20)
    np.testing.assert_array_equal(results, np.full((2, 24), 2.0))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_while_another_thread_links_a_kernel():
    linking = threading.Event()

    def link():
        with host_kernels._linking:
            linking.set()
            threading.Event().wait(0.2)

    threading.Thread(target=link).start()
    linking.wait()
    op = ift.compile(ift.ScalingOperator(ift.RGSpace(7919), 3.0).sqrt())
    child = multiprocessing.get_context("fork").Process(
        target=op, args=[ift.from_random(op.domain).exp()]
    )
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("start", [0.0, 0.5])
@pytest.mark.parametrize("opaque", [False, True])
def test_a_perfect_fit_is_no_alarm(dtype, start, opaque, device_id):
    hartley = ift.HartleyOperator(GRID)
    op = ift.Adder(ift.from_random(GRID, dtype=dtype)).exp()
    op = Through() @ op if opaque else op
    op = hartley.inverse @ (2.0 * hartley) @ op
    x = ift.full(GRID, dtype(start)).at(device_id)
    assert "Not compiled" not in ift.compile(ift.GaussianEnergy(op(x)) @ op).report(x)


def test_an_array_that_was_written_to_goes_without_a_collection():
    gc.disable()
    try:
        target = ift.AnyArray(np.zeros(5))
        np.add(ift.AnyArray(np.ones(5)), 1, out=target)
        target[1:] = target[:-1]
        memory = weakref.ref(target.val if target.val.base is None else target.val.base)
        del target
        assert memory() is None
    finally:
        gc.enable()
