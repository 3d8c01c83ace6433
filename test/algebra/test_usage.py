"""Large models, users' subclasses, pickles and bad input."""

import copy
import functools
import operator
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nifty_cl as ift

GRID = ift.makeDomain(ift.RGSpace(3))
OTHER = ift.makeDomain(ift.RGSpace(3, 2.0))
UNIT = ift.ScalingOperator(GRID, 1.0)
A, B = ift.FieldAdapter(GRID, "a"), ift.FieldAdapter(GRID, "b")
X = ift.makeField(GRID, [0.1, 0.5, 1.0])
LONG = 2000


class Roll(ift.LinearOperator):
    """Written as users do: no call of the base class, and private names of its own."""

    def __init__(self):
        self._domain = self._target = GRID
        self._capability, self._op, self._dtype = self._all_ops, np.roll, float

    def _times(self, x):
        return self._op(x, 1)

    def _adjoint_times(self, x):
        return self._op(x, -1)

    def apply(self, x, mode):
        self._check_input(x, mode)
        forward = mode in (self.TIMES, self.ADJOINT_INVERSE_TIMES)
        return ift.makeField(
            self._tgt(mode), (self._times if forward else self._adjoint_times)(x.val)
        )


def test_a_chain_of_2000_functions():
    op, value, slope = UNIT, X.asnumpy(), 1.0
    for _ in range(LONG):
        op, value, slope = op.sin(), np.sin(value), slope * np.cos(value)
    lin = pickle.loads(pickle.dumps(op))(ift.Linearization.make_var(X))
    assert_allclose(lin.val.asnumpy(), value)
    assert_allclose(lin.jac.adjoint(X).asnumpy(), slope * X.asnumpy())


def test_a_chain_of_2000_linear_operators():
    op = functools.reduce(operator.matmul, [Roll()] * LONG)
    assert_allclose(op(X).asnumpy(), np.roll(X.asnumpy(), LONG))
    assert_allclose(op.inverse(X).asnumpy(), np.roll(X.asnumpy(), -LONG))


def test_sums_of_2000_terms():
    assert_allclose(sum([Roll()] * LONG).adjoint(X).asnumpy(), LONG * np.roll(X.asnumpy(), -1))
    lin = sum([UNIT.sin()] * LONG)(ift.Linearization.make_var(X))
    assert_allclose(lin.jac(X).asnumpy(), LONG * (X.cos() * X).asnumpy())


def test_a_product_of_2000_factors():
    op = functools.reduce(operator.mul, [(UNIT / LONG).exp()] * LONG)
    lin = op(ift.Linearization.make_var(X))
    assert_allclose(lin.val.asnumpy(), X.exp().asnumpy())
    assert_allclose(lin.jac(X).asnumpy(), (X.exp() * X).asnumpy())


def test_a_users_linear_operator():
    ift.check_linear_operator(Roll())
    ift.check_operator((Roll() @ UNIT.exp()).sum(), X, ntries=2)
    assert not Roll().recordable and UNIT.recordable


@pytest.mark.parametrize(
    ("base", "arguments"),
    [
        (ift.ScalingOperator, (GRID, 1.0)),
        (ift.DiagonalOperator, (ift.full(GRID, 1 + 0j),)),
        (ift.BlockDiagonalOperator, (A.domain, {})),
    ],
)
def test_a_subclass_of_a_built_in_operator_is_not_merged_away(base, arguments):
    class Tripled(base):
        def apply(self, x, mode):
            return 3 * super().apply(x, mode)

    own = Tripled(*arguments)
    x, diagonal = ift.from_random(own.domain), ift.makeOp(ift.full(own.domain, 2.0))
    for op, factor in [(own @ diagonal, 6), (own + diagonal, 5), (own.adjoint, 3), (2 * own, 6)]:
        ift.extra.assert_allclose(op(x), factor * x)
    ift.extra.assert_allclose(own.exp()(x), (3 * x).exp())


def test_draw_sample_without_device_id(device_id):
    class Old(ift.EndomorphicOperator):
        _domain, _capability = GRID, 3

        def draw_sample(self, from_inverse=False):
            return X

    assert Old().draw_sample(device_id=device_id).device_id == device_id


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda op: pickle.loads(pickle.dumps(op))])
def test_copies_work_and_leave_out_the_device_cache(duplicate, device_id):
    op = (X * A.exp() + X) * (Roll() @ B).clip(-X, X)
    x = ift.from_random(op.domain, dtype=np.float32, device_id=device_id)
    size = len(pickle.dumps(op))
    expected = op(x)
    assert len(pickle.dumps(op)) == size
    assert duplicate(op).domain is op.domain
    ift.extra.assert_equal(duplicate(op)(x), expected)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: UNIT(np.ones(3)), "use makeField"),
        (lambda: UNIT.exp()(ift.full(OTHER, 1.0)), "domain mismatch"),
        (lambda: UNIT @ ift.ScalingOperator(OTHER, 1.0), "the target of the right operator"),
        (lambda: UNIT + ift.ScalingOperator(OTHER, 1.0), "domain mismatch"),
        (lambda: UNIT * ift.full(OTHER, 1.0), "domain mismatch"),
        (lambda: (A * B)(X.ducktape_left("a")), r"missing: \['b'\]"),
        (lambda: UNIT.apply(X, 3), "mode must be one of"),
        (lambda: UNIT.ptw("sine"), "sine"),
        (lambda: UNIT["a"], "only an operator into a MultiDomain"),
        (lambda: ift.ScalingOperator(GRID, "2"), "factor must be a number"),
        (lambda: ift.ScalingOperator(GRID, 0.0).inverse, "no inverse"),
        (lambda: ift.ScalingOperator(GRID, 1.0, int), "sampling_dtype must be"),
        (lambda: UNIT.draw_sample(), "sampling_dtype"),
        (lambda: ift.makeOp(X - 0.3, sampling_dtype=float).draw_sample(), r"at index \(0,\)"),
        (lambda: ift.makeOp(2.0), "dom must be a domain"),
        (lambda: ift.TransposeOperator((*GRID, *OTHER), (0,)), "indices must name each"),
        (lambda: ift.Linearization.make_var(X).gradient, "a value that has a gradient"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises(Exception, match=message):
        action()
