"""Users' classes are recorded, or have their Jacobians fused, and changes are followed."""

import inspect
import logging
import time

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose
from run_problems import logged
from users_operators import (
    assert_plain_numbers,
    calls_per_step,
    fit,
    from_matrix,
    linear,
    numbers,
    report,
)

import nifty_cl as ift

GRID = ift.makeDomain(ift.RGSpace(24))
RAMP = np.linspace(0.5, 2, 24)


def nonlinear(function, **attributes):
    """An operator whose `apply` is ``function(self, x, the value of x)``."""

    class Own(ift.Operator):
        _domain = _target = GRID

        def apply(self, x):
            self._check_input(x)
            return function(self, x, x if x.jac is None else x.val)

    vars(op := Own()).update(attributes)
    return op


def field(values):
    return ift.makeField(GRID, values)


def at(level, device_id=-1):
    return field(level * RAMP).at(device_id)


def erf(jacobian=ift.makeOp):
    def apply(self, x, value):
        values = value.asnumpy()
        result = field(scipy.special.erf(values))
        slope = field(2 / np.sqrt(np.pi) * np.exp(-(values**2)))
        return result if x.jac is None else x.new(result, jacobian(slope))

    return nonlinear(apply)


def has_calls_in_metric(likelihood, x=None):
    (line,) = (own for own in report(likelihood, x).splitlines() if own.startswith("  metric"))
    return "Own" in line


CHANGES = {
    "number": (lambda self, x, _: x.sin() * self.state, 2.0, 3.0),
    "unseen limit": (lambda self, x, _: x.clip(None, self.state), 50.0, 5.0),
    "array": (lambda self, x, _: x.tanh() * field(self.state), RAMP, RAMP[::-1]),
    "branch": (lambda self, x, _: x.sin() if self.state else x.cos(), True, False),
    "operator": (
        lambda self, x, _: self.state(x.sin()),
        ift.HarmonicSmoothingOperator(GRID, 0.1),
        ift.makeOp(field(RAMP)).exp(),
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_recorded_class_follows_its_state(name, device_id):
    function, first, second = CHANGES[name]
    likelihood = fit(op := nonlinear(function, state=first))
    assert_plain_numbers(likelihood, at(0.1, device_id))
    op.state = second
    assert_plain_numbers(likelihood, at(2.0, device_id))
    if device_id == -1:
        assert "Own was recorded and fused." in report(likelihood)


def test_an_array_that_changes_in_place():
    weights = RAMP.copy()
    likelihood = fit(nonlinear(lambda self, x, _: x.sin() * field(weights)))
    assert_plain_numbers(likelihood, at(0.1))
    weights[7] = 5
    assert_plain_numbers(likelihood, at(0.1))


def test_a_wrapper_around_a_measured_and_an_opaque_operator(device_id):
    matrix = np.eye(24)[::-1].copy()
    (inner, calls), step = from_matrix(matrix, (24,)), erf()
    likelihood = fit(nonlinear(lambda self, x, _: inner(step(x)) * x))
    for _ in range(2):
        assert_plain_numbers(likelihood, at(0.3, device_id))
        assert calls_per_step(likelihood, at(0.3, device_id), calls) == 0
        matrix[0, -1] += 1


def test_a_late_branch_on_values_in_a_non_linear_class():
    likelihood = fit(nonlinear(lambda self, x, v: x.sin() if v.s_sum() < 100 else 2 * x + 1))
    for level in (0.1, 0.2, 3.0, 0.1, 3.0, 0.3):
        assert_plain_numbers(likelihood, at(level))


def test_an_opaque_call_that_changes_another_operator(device_id):
    shared = {"gain": 1.0}

    def calibrate(self, x, value):
        shared["gain"] = float(value.s_mean())
        return x

    recorded = nonlinear(lambda self, x, _: x * shared["gain"])
    scaled, _ = linear(GRID, GRID, *[lambda x: shared["gain"] * x] * 2)
    for second in (recorded, scaled):
        likelihood = fit(second @ nonlinear(calibrate))
        for level in (0.1, 0.2, 0.3, 0.4):
            assert_plain_numbers(likelihood, at(level, device_id))


class Slope(ift.EndomorphicOperator):
    def __init__(self, slope):
        self._domain, self._capability, self._slope = GRID, 3, slope.asnumpy()

    def apply(self, x, mode):
        return field(x.val * self._slope)


class HostSlope(Slope):
    def apply(self, x, mode):
        return field(x.asnumpy() * self._slope)


JACOBIANS = {
    "diagonal": ift.makeOp,
    "numbers": lambda s: ift.makeOp(s / s.s_sum()).scale(s.s_sum()),
    "low rank": lambda s: ift.makeOp(s) - ift.VdotOperator(s).adjoint @ ift.VdotOperator(s * s),
    "own class": Slope,
    "host class": HostSlope,
}


@pytest.mark.parametrize("name", JACOBIANS)
def test_the_jacobian_of_an_opaque_call_is_fused(name, device_id):
    likelihood = fit(erf(JACOBIANS[name]))
    for level in (0.1, 0.4, -0.7):
        assert_plain_numbers(likelihood, at(level, device_id))
    (compilation,) = (c for c in likelihood._compiled_models.values() if c.compiled)
    assert compilation.revision == 0
    assert compilation.compiled.program.has_later_effects == (name == "host class")


def test_a_jacobian_whose_tables_depend_on_the_position():
    def top(self, x, value):
        mask = ift.MaskOperator(field(value.asnumpy() < 0.5))
        return (mask.adjoint @ mask)(x)

    likelihood = fit(nonlinear(top))
    for level in (0.3, 0.4, 0.5, 0.6):
        assert_plain_numbers(likelihood, at(level))


def test_a_recordable_value_with_a_jacobian_that_is_not():
    def square(self, x, value):
        if x.jac is None:
            return value * value

        class Twice(Slope):
            def __init__(self):
                self._domain, self._capability = GRID, 3

            def apply(self, y, mode):
                return field(2 * value.asnumpy() * y.asnumpy())

        return x.new(value * value, Twice())

    likelihood = fit(nonlinear(square))
    for level in (0.3, 0.4):
        assert_plain_numbers(likelihood, at(level))
    assert has_calls_in_metric(likelihood)


def test_an_energy_of_ones_own():
    class Own(ift.EnergyOperator):
        _domain = GRID

        def apply(self, x):
            energy = (x.cosh() - 1).sum()
            return energy.add_metric(ift.makeOp(x.val.cosh())) if x.want_metric else energy

    energy = Own() @ ift.ScalingOperator(GRID, 2.0)
    for level in (0.3, 0.4):
        assert_plain_numbers(energy, at(level))
    assert not has_calls_in_metric(energy)


def test_side_effects_see_the_calls_of_the_plain_path():
    def count(self, x, _):
        self.calls += 1
        return x.sin() * self.calls

    def log(self, x, value):
        self.seen.append(value)
        return x.sin()

    def result(compiled):
        counting, logging = nonlinear(count, calls=0), nonlinear(log, seen=[])
        likelihood = fit(counting @ nonlinear(lambda self, x, _: logging(x)))
        found = [np.hstack(numbers(likelihood, at(level), compiled)) for level in (0.1, 0.2)]
        return np.hstack([*found, *(own.asnumpy() for own in logging.seen)])

    assert_allclose(result(True), result(False), 1e-12)
    assert "it changes Own.calls in a call" in report(fit(nonlinear(count, calls=0)))


def test_a_monitor_never_holds_a_probe():
    seen = {}
    likelihood = fit(linear(GRID, GRID, lambda x: seen.update(sky=x) or x, lambda y: y)[0])
    with ift.config.override(compile_min_size=0):
        for level in (0.1, 0.2):
            ift.EnergyAdapter(at(level), likelihood, want_metric=True)
            assert_allclose(seen["sky"], np.sinh(level * RAMP))


def test_a_cache_is_no_side_effect():
    def cached(self, x, _):
        if self.blur is None:
            self.blur = ift.HarmonicSmoothingOperator(GRID, 0.1)
        return self.blur(x)

    assert "recorded and fused" in report(fit(nonlinear(cached, blur=None)))


def test_fields_that_are_stored_outside_stay_readable_and_current():
    seen = []
    likelihood = fit(nonlinear(lambda self, x, value: seen.append(value) or x))
    for level in (0.1, 0.2):
        numbers(likelihood, at(level))
        assert_allclose(seen[-1].asnumpy(), np.sinh(level * RAMP))
    assert_allclose([own.asnumpy() for own in seen[:-1]], [np.sinh(0.1 * RAMP)] * (len(seen) - 1))


def test_the_report_names_the_line_and_a_remedy():
    op = erf()
    (line,) = (own for own in report(fit(op)).splitlines() if own.startswith("Own"))
    assert "because it reads the values" in line and "Its Jacobian is fused" in line
    assert "NumpyOperator" in line
    assert f"{__file__}:{inspect.getsourcelines(op.apply)[1]}" in line


@pytest.mark.parametrize("is_dense", [True, False])
def test_a_run_ends_with_a_hint_if_opaque_calls_took_its_time(is_dense, monkeypatch):
    clock, matrix = [0.0], np.eye(24) + is_dense * np.outer(RAMP, RAMP) / 24

    def slow(x):
        clock[0] += 1000
        return matrix @ x

    monkeypatch.setattr(time, "perf_counter", lambda: time.monotonic() + clock[0])
    steps = ift.GradientNormController(iteration_limit=3)
    likelihood = fit(linear(GRID, GRID, slow, slow)[0]).ducktape("a")
    with logged(logging.INFO) as messages, ift.config.override(compile_min_size=0):
        ift.optimize_kl(likelihood, 1, 1, ift.NewtonCG(steps), steps)
    assert messages[-1].startswith("Hint") == is_dense
    assert ("Own (" in messages[-1] and "users_operators.py:" in messages[-1]) == is_dense


@pytest.mark.parametrize("first", [1, 2])
@pytest.mark.parametrize("inner", ["opaque", "recorded", "measured"])
@pytest.mark.parametrize("inside", [True, False])
def test_a_wrapper_that_sets_up_another_operator(first, inner, inside):
    setting = [0]
    op = {
        "opaque": nonlinear(lambda self, x, v: x.sin() * setting[0] * float(v.s_sum() > 0)),
        "recorded": nonlinear(lambda self, x, _: x.sin() * setting[0]),
        "measured": linear(GRID, GRID, *[lambda x: x * setting[0]] * 2)[0],
    }[inner]

    def use(self, x, _):
        setting[0] = self.gain
        return op(x) if inside else x

    a, b = nonlinear(use, gain=1), nonlinear(use, gain=first)
    likelihood = fit(a + b.cos() if inside else op @ a + (op @ b).cos())
    for b.gain in (first, 2):
        for level in (0.1, 0.2):
            assert_allclose(*(numbers(likelihood, at(level), c)[0] for c in (True, False)), 1e-12)


def test_counting_calls_outside_the_object_is_no_obstacle():
    counts, log = {"outer": 0}, []
    inner, _ = from_matrix(np.eye(24), (24,))

    def counted(self, x, _):
        counts["outer"] += 1
        log.append("call")
        return inner(x.sin())

    assert not has_calls_in_metric(likelihood := fit(nonlinear(counted)))
    assert "recorded and fused" in report(likelihood)
