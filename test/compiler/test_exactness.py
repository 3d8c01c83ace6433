"""A second call with other values: sizes 0 and 1, signed zeros, extreme magnitudes, odd shapes."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift
from nifty_cl.arrays import indexing
from nifty_cl.compiler import program
from nifty_cl.compiler.passes.validation import CompilerError
from nifty_cl.compiler.primitives import arithmetic


@pytest.fixture(autouse=True)
def compiling_everything():
    with ift.config.override(compile_min_size=0), np.errstate(all="ignore"):
        yield


class Formula(ift.Operator):
    recordable = True

    def __init__(self, function, example):
        self._domain = ift.makeDomain(ift.UnstructuredDomain(example.shape))
        self._target = ift.makeDomain(ift.UnstructuredDomain(function(example).shape))
        self._function = function

    def apply(self, x):
        return ift.makeField(self._target, self._function(x.val))


def second_call(function, first, second, device_id=-1):
    """The compiled and the plain result for `second`, and the report."""
    first, second = (ift.AnyArray(np.asarray(x)).at(device_id) for x in (first, second))
    op = Formula(function, first)
    fast, first, second = ift.compile(op), *(ift.Field(op.domain, x) for x in (first, second))
    fast(first)
    return fast(second).asnumpy(), op(second).asnumpy(), fast


def parts(x):
    return np.stack([x.real, x.imag]).reshape(-1)[: max(1, 2 * x.size // 3)]


# These round alike with and without the compiler, and so must agree in every bit.
EXACT_STEPS = [
    lambda x, y: x + 0,
    lambda x, y: x - 0,
    lambda x, y: 0 - x,
    lambda x, y: x + -0.0,
    lambda x, y: x * 0,
    lambda x, y: -x,
    lambda x, y: x * np.zeros_like(x) + y[:1],
    lambda x, y: x * y[:1],
    lambda x, y: 1 / x,
    lambda x, y: np.sign(x),
    lambda x, y: abs(x) * -1,
    lambda x, y: np.sqrt(x),
    lambda x, y: np.where(x > 0, x, -0.0),
    lambda x, y: np.cumsum(x[:2]),
    lambda x, y: np.sum(x[:1], keepdims=True),
    lambda x, y: np.concatenate([x[:0], -np.zeros_like(x[:1]), x]),
    lambda x, y: x[:1] + np.sum(x[:0]),
    lambda x, y: parts(np.conj(x + 0j)),
    lambda x, y: parts(-x.astype(ift.to_complex(x.dtype))),
    lambda x, y: indexing.gather(x, indexing.IndexMap([0], x.size), 0),
    lambda x, y: indexing.scatter_add(x[:1], indexing.IndexMap([0], x.size + 1), 0),
    lambda x, y: indexing.scatter_add(x[:0], indexing.IndexMap([], 2), 0) * x[:1],
]


def test_exact_work_keeps_every_bit(device_id):
    @settings(max_examples=40 if device_id == -1 else 8)
    @given(
        st.lists(st.sampled_from(EXACT_STEPS), min_size=1, max_size=5),
        st.sampled_from([np.float32, np.float64]),
        st.sampled_from([1, 2, 10]),
        st.integers(0, 2**32 - 1),
    )
    def check(steps, dtype, size, seed):
        def function(x):
            result = x
            for step in steps:
                result = step(result, x)
            return result

        info, rng = np.finfo(dtype), np.random.default_rng(seed)
        pool = [0.0, -0.0, 0.0, -0.0, 1.5, -2.0, np.inf, np.nan, info.max, -info.tiny]
        first, second = (rng.permutation(np.array(pool, dtype))[:size] for _ in range(2))
        found, wanted, _ = second_call(function, first, second, device_id)
        assert_array_equal(found, wanted)
        assert_array_equal(*(np.signbit(x[~np.isnan(x)]) for x in (found, wanted)))

    check()


def test_the_branch_of_a_root_survives_in_values_and_in_jacobians():
    grid = ift.RGSpace(4)
    op = (ift.ScalingOperator(grid, 1.0) + 0j).conjugate().sqrt()
    fast, x = ift.compile(op), ift.makeField(grid, [-4.0, -1.0, 1.0, 9.0])
    fast(ift.Linearization.make_var(abs(x)))
    found, wanted = (own(ift.Linearization.make_var(x)) for own in (fast, op))
    assert_array_equal(found.val.asnumpy(), [-2j, -1j, 1, 3])
    assert_allclose(found.jac(x).asnumpy(), wanted.jac(x).asnumpy())


def test_a_complex_number_over_a_real_one_has_numpys_zeros():
    def function(x):
        return np.stack(
            [part for z in ((x + 0j) / x[::-1], -(x + 0j) / -2) for part in (z.real, z.imag)]
        )

    found, wanted, _ = second_call(function, np.ones(4), [0.5, -2.0, -4.0, np.inf])
    finite = np.isfinite(wanted)
    assert_array_equal(found[finite], wanted[finite])
    assert_array_equal(np.signbit(found[finite]), np.signbit(wanted[finite]))


@pytest.mark.parametrize(("size", "other"), [(6, 10), (10, 6), (1, 3), (3, 1)])
def test_tables_of_one_entry_know_their_own_axis(size, other, device_id, rng):
    def function(x):
        picked = indexing.gather(x, indexing.IndexMap([0], size), 0)
        return np.exp(indexing.scatter_add(2 * picked, indexing.IndexMap([0], other), 0))

    values = rng.normal(size=size)
    found, _, _ = second_call(function, -values, values, device_id)
    assert_allclose(found, np.r_[np.exp(2 * values[0]), np.ones(other - 1)])


SHAPED_BY_VALUES = {
    "extract": lambda x: x - np.extract(x > 0, x).sum(),
    "trim_zeros": lambda x: x + np.trim_zeros(np.maximum(x, 0)).sum(),
    "only the size": lambda x: x * np.trim_zeros(np.maximum(x, 0)).size,
    "repeat": lambda x: x + np.repeat(x, (x > 0).astype(int)).sum(),
    "unique_values": lambda x: x * len(np.unique_values(np.maximum(x, 0))),
    "setdiff1d": lambda x: x + np.setdiff1d(abs(x), -x).sum(),
}


@pytest.mark.parametrize("name", SHAPED_BY_VALUES)
def test_a_shape_that_depends_on_values_is_not_frozen(name):
    found, wanted, _ = second_call(SHAPED_BY_VALUES[name], [-1.0, -2.0, -3.0], [2.0, -1.0, 5.0])
    assert_array_equal(found, wanted)


def in_threads(x):
    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(np.sin, [x, 2 * x]))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x.reshape(2, 3).T.ravel("K"), "order of an array in memory"),
        (lambda x: x.reshape(2, 3).T.flatten("a"), "order of an array in memory"),
        (lambda x: np.reshape(x.reshape(2, 3).T, 6, order="A"), "order of an array in memory"),
        (in_threads, "threads of its own"),
    ],
)
def test_what_a_graph_cannot_hold_stays_a_call(function, reason):
    found, wanted, fast = second_call(function, np.zeros(6), np.arange(6.0))
    assert_array_equal(found, wanted)
    (outcome,) = fast.plain._compiled_models.values()
    assert reason in outcome.compiled.fates.lines()[0]


@pytest.mark.parametrize(("dtype", "level"), [(np.float32, 43.0), (np.float64, 353.0)])
def test_a_metric_overflows_no_sooner_than_the_plain_one(dtype, level):
    grid = ift.RGSpace(5)
    flux = (ift.Variable(grid, "a") + level).exp()
    weight = ift.ScalingOperator(grid, np.exp(-2 * level + 3), float)
    energy = ift.GaussianEnergy(ift.full(grid, np.exp(level)), weight) @ flux
    start, later = (ift.full(energy.domain, value).astype(dtype) for value in (0.1, 2.5))
    metric = ift.EnergyAdapter(start, energy, want_metric=True).at(later).metric
    assert_allclose(metric(start)["a"].asnumpy(), 0.1 * np.exp(8), 1e-4)


def broken_model():
    op = ift.Variable(grid := ift.RGSpace(24), "a").sin() + ift.Variable(grid, "b")
    return op, ift.from_random(op.domain)


def test_a_wrong_program_is_an_error_if_strict_and_otherwise_a_warning(monkeypatch, caplog):
    monkeypatch.setattr(arithmetic.ADD, "name", "subtract")
    monkeypatch.setattr(ift.logger, "propagate", True)
    op, x = broken_model()
    for _ in range(2):
        with pytest.raises(CompilerError, match="differs from the plain one"):
            ift.compile(op)(x)
    with ift.config.override(compile=True), caplog.at_level(logging.WARNING):
        assert_array_equal(ift.compile(op)(x).asnumpy(), op(x).asnumpy())
    assert "differs from the plain one" in caplog.text


@pytest.mark.parametrize("garbage", [1e300, np.inf, np.nan, 3.0])
def test_garbage_that_changes_with_each_run_widens_no_margin(garbage, monkeypatch, rng):
    start = program.Program.start

    def spoilt(self, arrays, *others):
        state = start(self, arrays, *others)
        arrays[-1][0] = garbage * rng.normal()
        return state

    monkeypatch.setattr(program.Program, "start", spoilt)
    op, x = broken_model()
    with pytest.raises(CompilerError):
        ift.compile(op)(x)


def test_mixed_precision_is_no_alarm(device_id):
    grid = ift.RGSpace(600)
    hartley, (a, b) = ift.HartleyOperator(grid), (ift.Variable(grid, key) for key in "ab")
    energy = ift.GaussianEnergy(ift.full(grid, 2.0)) @ (hartley.inverse @ hartley @ a + b)
    fields = {"a": ift.from_random(grid, dtype=np.float32), "b": ift.from_random(grid)}
    x = ift.MultiField.from_dict(fields).at(device_id)
    assert ift.compile(energy).report(x).startswith("Compiled")


def test_a_gradient_that_cancels_at_the_minimum_passes_the_check(rng):
    space = ift.RGSpace(4000)
    data = ift.makeField(space, 1 + rng.normal(0, 1e-5, 4000))
    level = 1e-4 * ift.Variable((), "x").broadcast(0, space) + 1
    energy = ift.GaussianEnergy(data, ift.ScalingOperator(space, 1e10)) @ level
    best = ift.full(energy.domain, (data.s_mean() - 1) * 1e4)
    with ift.config.override(compile="strict", compile_min_size=0):
        assert abs(ift.EnergyAdapter(best, energy).gradient["x"].asnumpy()) < 1e-5
