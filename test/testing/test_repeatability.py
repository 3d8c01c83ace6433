"""The checkers tell a drift from the rounding of sums in a varying order."""

import itertools

import numpy as np
import pytest

import nifty_cl as ift
from nifty_cl.extra import check_linear_operator, check_operator

LINE = ift.RGSpace(8)
precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
# The error in rounding errors, by the number of the call.
STATES = {
    "drift": lambda n: 45 * n,
    "creep": lambda n: n,
    "late drift": lambda n: 45 * max(n - 1, 0),
    "first call": lambda n: 400 * (n == 0),
    "toggle": lambda n: 400 * (n % 2),
    "settling": lambda n: 400 / (n + 1),
    "jitter": lambda n: 1000 * np.random.default_rng(n).normal(size=8),
}


def factors(state, dtype):
    unit = np.finfo(dtype).eps.astype(float)
    for n in itertools.count():
        yield (1 + unit * np.full(8, STATES[state](n))).astype(dtype)


class Scaling(ift.EndomorphicOperator):
    def __init__(self, factors, modes):
        self._domain, self._capability = ift.makeDomain(LINE), 15
        self._factors, self._modes = factors, modes

    def apply(self, x, mode):
        return x * ift.makeField(LINE, next(self._factors)) if mode & self._modes else x


@precisions
@pytest.mark.parametrize("mode", [1, 2, 4, 8])
@pytest.mark.parametrize("state", STATES)
def test_a_state_is_noticed_below_the_tolerance(state, mode, dtype):
    op = Scaling(factors(state, dtype), mode)
    with pytest.raises(AssertionError, match=r"^repeatability"):
        check_linear_operator(op, dtype, dtype, _device_ids=[-1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("where", ["value", "Jacobian", "next Jacobian"])
def test_a_drift_of_a_nonlinear_operator_is_noticed(where, dtype):
    drift = factors("creep", dtype)

    class Sine(ift.Operator):
        _domain = _target = ift.makeDomain(LINE)

        def apply(self, x):
            lin = x.sin()
            if where == "value":
                return ift.makeOp(ift.makeField(LINE, next(drift)))(lin)
            if x.jac is None:
                return lin
            series = drift if where == "Jacobian" else itertools.repeat(next(drift))
            return lin.new(lin.val, Scaling(series, 3) @ lin.jac)

    with pytest.raises(AssertionError, match=r"^repeatability"):
        check_operator(Sine(), ift.from_random(LINE, dtype=dtype), ntries=2, _device_ids=[-1])


class Atomics(ift.LinearOperator):
    """Adds weighted pixels into bins one by one, in a new order each time."""

    def __init__(self, pixels, bins, weights, seed):
        self._domain, self._target = (
            ift.makeDomain(ift.RGSpace(i.max() + 1)) for i in (pixels, bins)
        )
        self._capability, self._rng = 3, np.random.default_rng(seed)
        self._ends, self._weights = (pixels, bins), weights

    def apply(self, x, mode):
        source, sink = self._ends[:: 1 if mode == 1 else -1]
        order, sums = self._rng.permutation(len(sink)), np.zeros(self._tgt(mode).size, x.dtype)
        np.add.at(sums, sink[order], (x.asnumpy()[source] * self._weights.astype(x.dtype))[order])
        return ift.makeField(self._tgt(mode), sums)


@precisions
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("size", "bins"), [(3, 1), (300, 7), (20000, 1)])
def test_sums_in_a_varying_order_pass(size, bins, seed, dtype):
    op = Atomics(np.arange(size), np.arange(size) % bins, np.ones(size), seed)
    check_linear_operator(op, dtype, dtype, _device_ids=[-1])


@pytest.mark.parametrize("seed", range(3))
def test_sums_whose_hidden_terms_cancel_pass(seed):
    index, weights = np.arange(40) // 5, np.tile([1e3, -1e3, 700, -700, 1], 8)
    check_linear_operator(Atomics(index, index, weights, seed), _device_ids=[-1])


@pytest.mark.parametrize("seed", range(3))
def test_a_value_that_cancels_to_nothing_passes(rng, seed):
    op = Atomics(np.arange(2000), np.zeros(2000, int), np.ones(2000), seed)
    half = rng.normal(size=1000)
    loc = ift.makeField(op.domain, np.r_[half, -half])
    check_operator(op @ ift.ScalingOperator(op.domain, 1.0).sin(), loc, ntries=2, _device_ids=[-1])


@precisions
@pytest.mark.parametrize("rtol", [1e-16, 0])
@pytest.mark.parametrize("shape", [7, (6, 5), (4, 3, 9), (200, 150)])
def test_a_permutation_passes_at_any_tolerance(shape, rtol, dtype):
    check_linear_operator(ift.FFTShiftOperator(ift.RGSpace(shape)), dtype, dtype, rtol=rtol)
