import numpy as np
import pytest

import nifty_cl as ift
from nifty_cl.testing import nonlinear

GRID = ift.makeDomain(ift.RGSpace(8))
UNIT = ift.ScalingOperator(GRID, 1.0)
A, B = ift.FieldAdapter(GRID, "a"), ift.FieldAdapter(GRID, "b")


@pytest.fixture(autouse=True)
def two_simulated_devices():
    with ift.config.override(simulated_devices=2):
        yield


class Planted(ift.Operator):
    """The sine, but for the parts that are given."""

    def __init__(self, value=ift.sin, jac=lambda x: ift.makeOp(x.cos()), lin_value=None):
        self._domain = self._target = GRID
        self._value, self._jac, self._lin_value = value, jac, lin_value or value

    def apply(self, x):
        self._check_input(x)
        return self._value(x) if x.jac is None else x.new(self._lin_value(x.val), self._jac(x.val))


class WithMetric(ift.Operator):
    def __init__(self, metric):
        self._domain, self._target, self._metric = GRID, UNIT.sum().target, metric

    def apply(self, x):
        result = (x * x).sum()
        return result.add_metric(self._metric) if x.want_metric else result


class WideSamples(ift.ScalingOperator):
    def draw_sample(self, from_inverse=False, device_id=-1):
        return 2 * super().draw_sample(from_inverse, device_id)


class HostSamples(ift.ScalingOperator):
    def draw_sample(self, from_inverse=False, device_id=-1):
        return super().draw_sample(from_inverse)


def wrong_adjoint(x):
    slope = x.cos().val
    return ift.FunctionOperator(GRID, GRID, lambda v: slope * v, lambda v: v)


def one_wrong_pixel(x):
    return ift.makeOp(x.cos()) @ ift.makeOp(ift.makeField(GRID, 1.0 + (np.arange(8) == 3)))


SHIFT = ift.FunctionOperator(GRID, GRID, lambda x: np.roll(x, 1), lambda x: np.roll(x, -1))
ONE_NEGATIVE = ift.makeOp(ift.makeField(GRID, [1.0, 1, 1, -30, 1, 1, 1, 1]))
BUGS = {
    "sign": (Planted(jac=lambda x: ift.makeOp(-x.cos())), "Jacobian"),
    "zero": (Planted(jac=lambda x: ift.NullOperator(GRID, GRID)), "Jacobian"),
    "five percent": (Planted(jac=lambda x: ift.makeOp(1.05 * x.cos())), "Jacobian"),
    "of a constant": (Planted(value=lambda x: 0 * x + 1), "Jacobian"),
    "under an offset": (Planted(lambda x: 2 * x.sin() + 1e3), "Jacobian"),
    "in one weak key": (A + 1e-4 * Planted(jac=ift.makeOp) @ B, "Jacobian"),
    "adjoint": (Planted(jac=wrong_adjoint), "adjointness"),
    "other value": (Planted(lin_value=ift.cos), "value of the Linearization"),
    "nan value": (Planted(lambda x: x * np.nan), "finiteness"),
    "nan slope": (Planted(jac=lambda x: ift.makeOp(x * np.nan)), "finiteness"),
    "value on the host": (Planted(lambda x: x.sin().at(-1)), "output device"),
    "copies": (Planted(jac=lambda x: ift.makeOp(x.at(-1).cos())), "device copies"),
    "branch": (Planted(lambda x: x.sin() + x.device_id), "agreement of devices"),
    "asymmetric": (WithMetric(SHIFT), "symmetry of the metric"),
    "negative": (WithMetric(-UNIT), "positivity of the metric"),
    "indefinite": (WithMetric(ONE_NEGATIVE), "positivity of the metric"),
    "metric's domain": (WithMetric(ift.ScalingOperator(ift.RGSpace(3), 1.0)), "metric"),
    "no samples": (WithMetric(UNIT), "sampling from the metric"),
    "wide samples": (WithMetric(WideSamples(GRID, 2.0, float)), "sampling from the metric"),
    "host samples": (WithMetric(HostSamples(GRID, 2.0, float)), "output device"),
}


@pytest.mark.parametrize("bug", BUGS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_planted_bug_is_named(bug, dtype):
    op, prop = BUGS[bug]
    with pytest.raises(AssertionError, match=f"^{prop}: "):
        ift.check_operator(op, ift.from_random(op.domain, dtype=dtype), ntries=60)


def test_small_errors_are_found_for_many_seeds():
    slightly_off = Planted(jac=lambda x: ift.makeOp(1.0001 * x.cos()))
    for seed in range(20):
        for op in (slightly_off, Planted(jac=one_wrong_pixel)):
            with ift.random.Context(seed), pytest.raises(AssertionError, match="^Jacobian"):
                ift.check_operator(op, ift.from_random(GRID), ntries=2, _device_ids=[-1])


CORRECT = {
    "smooth": (A.exp() * B.tanh(), 1),
    "kinks": (UNIT.abs() + UNIT.clip(-0.5, 0.5), 1),
    "fast": ((1e3 * UNIT).sin(), 1),
    "large offset": (UNIT.sin() + 1e6, 1),
    "flat by cancellation": (A + (B.sin() ** 2 + B.cos() ** 2 - 1) * 1e3, 1),
    "close to zero": (UNIT.exp(), 1e-12),
    "small units": ((UNIT * UNIT).log(), 1e-12),
    "large units": ((UNIT * UNIT).sqrt(), 1e12),
    "saturated": (UNIT.tanh(), 100),
    "scalar": ((A * B.sin()).sum(), 1),
    "metric": (WithMetric(ift.ScalingOperator(GRID, 2.0, float)), 1),
}


@pytest.mark.parametrize("name", CORRECT)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_correct_operators_pass_for_many_seeds(name, dtype):
    op, scale = CORRECT[name]
    for seed in range(12):
        with ift.random.Context(seed):
            loc = ift.from_random(op.domain, dtype=dtype, std=scale)
            ift.check_operator(op, loc, ntries=2, perf_check=False, _device_ids=[-1])


def test_complex_differentiability():
    loc = ift.from_random(GRID, dtype=complex)
    ift.check_operator(UNIT.exp(), loc, ntries=2, only_r_differentiable=False)
    ift.check_operator(UNIT.exp().conjugate(), loc, ntries=2)
    with pytest.raises(AssertionError, match="^linearity"):
        ift.check_operator(UNIT.exp().conjugate(), loc, ntries=2, only_r_differentiable=False)


def test_switches():
    loc = ift.from_random(GRID, device_id=1)
    ift.check_operator(BUGS["no samples"][0], loc, ntries=2, metric_sampling=False)
    ift.check_operator(BUGS["five percent"][0], loc, tol=1e-2, ntries=2)


def test_repeated_work_is_reported(monkeypatch):
    warnings = []
    monkeypatch.setattr(nonlinear.logger, "warning", warnings.append)
    part = A.exp()
    ift.check_operator(part * B, ift.from_random((A + B).domain), ntries=1)
    assert not warnings
    ift.check_operator(part * part, ift.from_random(A.domain), ntries=1)
    assert "2 times" in warnings[0]


def test_bad_arguments():
    with pytest.raises(ValueError, match="loc must be on the domain"):
        ift.check_operator(UNIT, ift.full(ift.RGSpace(3), 1.0))
    with pytest.raises(TypeError, match="op must be an operator"):
        ift.check_operator(np.sin, ift.full(GRID, 1.0))
    with pytest.raises(ValueError, match="ntries must be positive"):
        ift.check_operator(UNIT, ift.full(GRID, 1.0), ntries=0)


def test_assertions_on_fields():
    x = ift.from_random((A + B).domain)
    with ift.config.override(fail_on_device_copy=False):
        moved = x.at(0)
    with ift.config.override(fail_on_device_copy=True):
        ift.extra.assert_equal(x, moved)
    ift.extra.assert_allclose(x, x * (1 + 1e-9))
    ift.extra.assert_allclose(x["a"], x["a"] + 1e-3, atol=2e-3)
    with pytest.raises(AssertionError, match="in key 'a'"):
        ift.extra.assert_equal(x, x * (1 + 1e-9))
    with pytest.raises(AssertionError, match="domains must be equal"):
        ift.extra.assert_allclose(x["a"], x["a"].cast_domain(ift.UnstructuredDomain(8)))
    with pytest.raises(TypeError, match="f2 must be"):
        ift.extra.assert_allclose(x, 1.0)
