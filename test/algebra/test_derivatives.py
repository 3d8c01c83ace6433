"""One expression, applied to fields, to Linearizations and to operators."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nifty_cl as ift

GRID = ift.makeDomain(ift.RGSpace(3))
A, B = ift.FieldAdapter(GRID, "a"), ift.FieldAdapter(GRID, "b")
BOTH = (A + B).domain
UNARY = [
    lambda x: x.sin(),
    lambda x: -x,
    lambda x: 2 - x,
    lambda x: x / 3,
    lambda x: x**2,
    lambda x: 1.5 ** x.sin(),
    lambda x: 1 / (3 + x.cos()),
    lambda x: x * ift.makeField(GRID, [1.0, -2.0, 0.5]),
    lambda x: ift.makeField(GRID, [1.0, -2.0, 0.5]) - x,
]
BINARY = [
    lambda x, y: x + y,
    lambda x, y: x - y,
    lambda x, y: x * y,
    lambda x, y: x / (3 + y.sin()),
    lambda x, y: (3 + x.sin()) ** y.cos(),
]


def grown(parts):
    one = st.tuples(st.sampled_from(UNARY), parts)
    two = st.tuples(st.sampled_from(BINARY), parts, parts)
    return (one | two).map(lambda t: lambda x: t[0](*(part(x) for part in t[1:])))


EXPRESSIONS = st.recursive(
    st.sampled_from([lambda x: x["a"], lambda x: x["b"]]), grown, max_leaves=6
)


@settings(max_examples=60)
@given(EXPRESSIONS)
def test_derivative_equals_the_complex_step(expression):
    x, direction = ift.from_random(BOTH), ift.from_random(BOTH)
    expected = expression(x + 1e-30j * direction).asnumpy()
    op = expression(ift.ScalingOperator(BOTH, 1.0))
    variable = ift.Linearization.make_var(x)
    assert_allclose(op(x).asnumpy(), expected.real, atol=1e-12)
    for lin in (expression(variable), op(variable)):
        assert_allclose(lin.val.asnumpy(), expected.real, atol=1e-12)
        assert_allclose(lin.jac(direction).asnumpy(), expected.imag * 1e30, atol=1e-11)
        assert_allclose(ift.to_dense(lin.jac.adjoint), ift.to_dense(lin.jac).T, atol=1e-11)


class Of(ift.Operator):
    def __init__(self, function, x):
        self._domain, self._target, self._function = x.domain, function(x).domain, function

    def apply(self, x):
        return self._function(x)


METHODS = {
    "vdot": lambda x: x["a"].vdot(x["b"].sin()),
    "vdot with a field": lambda x: x["a"].vdot(ift.full(GRID, 1j)),
    "vdot of a field": lambda x: ift.full(GRID, 1j).vdot(x["a"]),
    "vdot of all keys": lambda x: x.vdot(x.sin()),
    "outer": lambda x: x["a"].outer(x["b"].ducktape_left(ift.UnstructuredDomain((1, 3)))),
    "outer with a field": lambda x: x["a"].outer(ift.makeField(ift.RGSpace(2), [1j, 2])),
    "parts": lambda x: x["a"].real * x["b"].conjugate().imag,
    "sums": lambda x: x["a"].sum() * x["b"].integrate() + x.sum(),
    "shapes": lambda x: x["a"].broadcast(0, ift.RGSpace(1)).transpose((1, 0)).squeeze(),
}


@pytest.mark.parametrize("name", METHODS)
def test_methods_of_linearizations(name):
    x = ift.from_random(BOTH, dtype=complex)
    ift.check_operator(Of(METHODS[name], x), x, ntries=2)


def test_gradient_follows_device_and_precision(device_id):
    x = ift.from_random(GRID, dtype=np.float32, device_id=device_id)
    gradient = (ift.Linearization.make_var(x) ** 2).sum().gradient
    assert (gradient.dtype, gradient.device_id) == (np.float32, device_id)
    assert_allclose(gradient.asnumpy(), 2 * x.asnumpy())


def test_fixed_keys():
    x, op = ift.from_random(BOTH), A.exp() * B
    _, rest = op.simplify_for_constant_input(x.extract_by_keys("a"))
    lin = rest(ift.Linearization.make_var(x.extract_by_keys("b")))
    slope = np.diag(x["a"].exp().asnumpy())
    assert_allclose(ift.to_dense(lin.jac), slope)
    partial = op(ift.Linearization.make_partial_var(x, ["a"]))
    assert_allclose(ift.to_dense(partial.jac), np.hstack([0 * slope, slope]))


def test_metric_passes_through_chains_sums_and_factors():
    x = ift.from_random(GRID)
    energy = ift.GaussianEnergy(ift.full(GRID, 1.0))
    op = 3 * (energy @ ift.ScalingOperator(GRID, 1.0).exp()) + energy + 5.0
    metric = op(ift.Linearization.make_var(x, True)).metric
    assert_allclose(ift.to_dense(metric), np.diag(3 * np.exp(2 * x.asnumpy()) + 1))
