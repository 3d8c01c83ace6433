"""Operators that work only on the host run for input on a device, and say so."""

import inspect
import logging

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from numpy.testing import assert_allclose
from run_problems import logged
from users_operators import fit, linear

import nifty_cl as ift
from nifty_cl.algebra.host_calls import warn_again

LINE = ift.makeDomain(ift.RGSpace(24))
MATRIX = np.eye(24) + 0.3 ** abs(np.subtract.outer(*[range(24)] * 2))


@pytest.fixture(autouse=True)
def with_a_device():
    warn_again()
    with ift.config.override(simulated_devices=0 if ift.device_available() else 1):
        yield


class Whiten(ift.EndomorphicOperator):
    _domain, _capability = LINE, 3

    def apply(self, x, mode):
        self._check_input(x, mode)
        return ift.makeField(LINE, scipy.linalg.solve(MATRIX, np.array(x.val)))


class Erf(ift.Operator):
    _domain = _target = LINE

    def apply(self, x):
        values = np.array((x if x.jac is None else x.val).val)
        result = ift.makeField(LINE, scipy.special.erf(values))
        slope = ift.makeField(LINE, 2 / np.sqrt(np.pi) * np.exp(-(values**2)))
        return result if x.jac is None else x.new(result, ift.makeOp(slope))


def infer(op, device_id):
    steps = ift.GradientNormController(iteration_limit=2)
    with ift.random.Context(1):
        likelihood = fit(op).ducktape("a")
        return ift.optimize_kl(likelihood, 2, 1, ift.NewtonCG(steps), steps, device_id=device_id)


OPERATORS = {
    "Whiten": Whiten,
    "Erf": Erf,
    "Own": lambda: linear(LINE, LINE, *[lambda x: np.linalg.solve(MATRIX, x)] * 2)[0],
    "FunctionOperator": lambda: ift.FunctionOperator(
        LINE, LINE, *[lambda x: scipy.linalg.solve(MATRIX, x)] * 2
    ),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_a_run_has_the_hosts_numbers_and_one_warning(name):
    with logged(logging.WARNING) as warnings:
        mean = infer(OPERATORS[name](), 0).mean["a"]
    assert mean.device_id == 0
    assert_allclose(mean.asnumpy(), infer(OPERATORS[name](), -1).mean["a"].asnumpy(), 1e-8)
    (warning,) = warnings
    assert warning.startswith(f"{name} (") and ".py:" in warning and "384 bytes" in warning
    with ift.config.override(fail_on_device_copy=True), pytest.raises(RuntimeError, match=name):
        infer(OPERATORS[name](), 0)


def test_an_operator_that_is_replaced_needs_no_warning_and_passes_the_guard():
    class Flip(Whiten):
        def apply(self, x, mode):
            return ift.makeField(LINE, np.array(x.val)[::-1])

    with logged(logging.WARNING) as warnings, ift.config.override(fail_on_device_copy=True):
        infer(Flip(), 0)
    assert not warnings


def test_a_direct_call_passes_the_gate():
    op, x = Whiten(), ift.from_random(LINE, device_id=0)
    with ift.track_transfers() as log, logged(logging.WARNING) as warnings:
        results = [op(x), op(x)]
    assert [result.device_id for result in results] == [0, 0]
    assert [copy.direction for copy in log.copies] == ["d2h", "h2d"] * 2
    (warning,), line = warnings, inspect.getsourcelines(Whiten.apply)[1]
    assert f"{__file__}:{line})" in warning and f"{__file__}:{line + 2} raises TypeError" in warning


def test_an_error_of_its_own_is_not_hidden():
    with (
        logged(logging.WARNING) as warnings,
        pytest.raises(ValueError, match="the input of Whiten"),
    ):
        Whiten()(ift.full(ift.RGSpace(3), 1.0, 0))
    assert not warnings


def test_the_checkers_still_refuse_it():
    (op := Whiten())(ift.full(LINE, 1.0, 0))
    with pytest.raises(TypeError, match="not copied to the host"):
        ift.check_linear_operator(op)
    with pytest.raises(TypeError, match="not copied to the host"):
        ift.check_operator(Erf(), ift.full(LINE, 0.1), ntries=1)
