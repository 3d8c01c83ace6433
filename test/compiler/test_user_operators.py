"""Users' operators give the same results with the compiler as without it."""

import copy
import gc
import pickle
import threading
import time
import weakref

import numpy as np
import pytest

import nifty_cl as ift

GRID = ift.RGSpace(24)


@pytest.fixture(autouse=True)
def compiling_everything():
    with ift.config.override(compile_min_size=0):
        yield


class Shift(ift.EndomorphicOperator):
    def __init__(self, domain=GRID):
        self._domain, self._capability = ift.makeDomain(domain), self.TIMES | self.ADJOINT_TIMES
        self.inputs = []

    def apply(self, x, mode):
        self._check_input(x, mode)
        self.inputs.append(x)
        return ift.makeField(self._domain, np.roll(x.val, 1 if mode == self.TIMES else -1, 0))


class RecordedShift(Shift):
    recordable = True


class Pointwise(ift.Operator):
    def __init__(self):
        self._domain = self._target = ift.makeDomain(GRID)
        self.calls = 0

    def apply(self, x):
        self._check_input(x)
        self.calls += 1
        return self.function(x, x if x.jac is None else x.val)


class Stateful(Pointwise):
    def function(self, x, value):
        return x.sin() * self.calls


class Branching(Pointwise):
    def function(self, x, value):
        return x.sin() if value.s_sum() > 24 else x.cos()


class Downloading(Pointwise):
    def function(self, x, value):
        return x * ift.makeField(GRID, np.sign(value.asnumpy() - 1)).at(value.device_id)


class Writing(Pointwise):
    def function(self, x, value):
        weights = value.val_rw()
        weights[::2] = 0
        return x * ift.makeField(GRID, weights)


class Swallowing(Pointwise):
    def function(self, x, value):
        try:
            return x * float(value.s_mean())
        except Exception:
            return x


def energy_around(op):
    return ift.GaussianEnergy(ift.full(GRID, 0.3)) @ (op @ ift.Variable(GRID, "a").exp()).tanh()


def results(kind, recordable, compiled, device_id):
    op = type(kind.__name__, (kind,), {"recordable": recordable})()
    likelihood, found = energy_around(op), []
    with ift.config.override(compile=compiled), ift.random.Context(1):
        for shift in (-1.0, 1.0, -0.5):
            x = ift.from_random(likelihood.domain, mean=shift, std=0.1, device_id=device_id)
            energy = ift.EnergyAdapter(x, likelihood, want_metric=True)
            found += [
                [energy.value],
                energy.gradient["a"].asnumpy(),
                energy.metric(x)["a"].asnumpy(),
            ]
    return np.concatenate(found), op


@pytest.mark.parametrize("kind", [Stateful, Branching, Downloading, Writing, Swallowing])
def test_opaque_by_default(kind, device_id):
    (found, op), (wanted, plain) = (results(kind, False, c, device_id) for c in (True, False))
    np.testing.assert_allclose(found, wanted, 1e-12, 1e-14)
    assert op.calls == plain.calls


@pytest.mark.parametrize("kind", [Branching, Downloading, Writing, Swallowing])
def test_a_wrong_promise_to_be_recordable_is_noticed(kind, device_id):
    (found, op), (wanted, _) = (results(kind, True, c, device_id) for c in (True, False))
    np.testing.assert_allclose(found, wanted, 1e-12, 1e-14)
    report = ift.compile(energy_around(op)).report()
    assert f"{kind.__name__} is called as it is, because it " in report
    assert "fused kernel" in report


def test_a_linear_operator_sees_the_same_calls_and_may_keep_its_input(device_id):
    (found, op), (wanted, plain) = (results(Shift, False, c, device_id) for c in (True, False))
    np.testing.assert_allclose(found, wanted, 1e-12, 1e-14)
    for kept, expected in zip(op.inputs, plain.inputs, strict=True):
        np.testing.assert_allclose(kept.asnumpy(), expected.asnumpy(), 1e-12, 1e-14)


def test_a_recordable_operator_is_not_called_again():
    compiled = ift.compile(energy_around(op := RecordedShift()))
    x = ift.from_random(compiled.domain)
    compiled(2 * x)
    calls = len(op.inputs)
    found = compiled(x)
    assert len(op.inputs) == calls
    assert "as it is" not in compiled.report()
    np.testing.assert_allclose(found.asnumpy(), energy_around(Shift())(x).asnumpy(), 1e-13)


def test_a_result_whose_dtype_changes():
    class Root(Pointwise):
        def function(self, x, value):
            return ift.makeField(GRID, np.emath.sqrt(value.asnumpy()))

    compiled = ift.compile(2 * Root())
    np.testing.assert_array_equal(compiled(ift.full(GRID, 4.0)).asnumpy(), 4)
    np.testing.assert_array_equal(compiled(ift.full(GRID, -4.0)).asnumpy(), 4j)


@pytest.mark.parametrize("compiled", [True, False])
def test_one_thread_at_a_time(compiled):
    class Watchful(Shift):
        inside, overlaps = threading.Lock(), 0

        def apply(self, x, mode):
            if not self.inside.acquire(blocking=False):
                self.overlaps += 1
                return x
            time.sleep(0.001)
            self.inside.release()
            return x

    grid = ift.RGSpace(30_000)
    likelihood = ift.GaussianEnergy(ift.full(grid, 0.3)) @ (op := Watchful(grid)).tanh()
    hamiltonian = ift.StandardHamiltonian(likelihood, ift.GradientNormController(iteration_limit=3))
    ift.set_nthreads(4)
    try:
        with ift.config.override(compile=compiled):
            energy = ift.SampledKLEnergy(ift.full(grid, 0.1), hamiltonian, 2, None)
            energy.metric(energy.gradient)
    finally:
        ift.set_nthreads(0)
    assert op.overlaps == 0


def test_programs_die_with_their_operator_and_stay_out_of_copies():
    op = energy_around(Shift())
    x = ift.from_random(op.domain)
    value = ift.EnergyAdapter(x, op).value
    for other in (copy.copy(op), copy.deepcopy(op)):
        assert ift.EnergyAdapter(x, other).value == value
    plain = energy_around(ift.ScalingOperator(GRID, 2.0))
    size = len(pickle.dumps(plain))
    ift.EnergyAdapter(x, plain)
    assert len(pickle.dumps(plain)) < size + 200
    watched = weakref.ref(op)
    del op, other
    gc.collect()
    assert watched() is None
