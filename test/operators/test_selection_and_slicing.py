import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift

R, U = ift.RGSpace, ift.UnstructuredDomain


def ramp(domain):
    domain = ift.makeDomain(domain)
    return ift.makeField(domain, np.arange(1.0, domain.size + 1).reshape(domain.shape))


def assert_adjoint_is_transpose(op):
    assert_allclose(ift.to_dense(op.adjoint), ift.to_dense(op).T)


@given(st.lists(st.booleans(), min_size=6, max_size=6))
def test_mask_is_boolean_indexing(flags):
    flags = np.reshape(flags, (2, 3))
    op = ift.MaskOperator(ift.makeField(R((2, 3)), flags))
    x = ramp(op.domain)
    assert_array_equal(op(x).asnumpy(), x.asnumpy()[~flags])
    assert_array_equal(op.adjoint(op(x)).asnumpy(), x.asnumpy() * ~flags)


@pytest.mark.parametrize("flag", [0.0, 2.0, np.nan])
def test_mask_of_all_or_nothing(flag, device_id):
    op = ift.MaskOperator(ift.full(R(4), flag, device_id))
    restored = op.adjoint(op(ift.full(R(4), 1.0, device_id)))
    assert restored.device_id == device_id
    assert_array_equal(restored.asnumpy(), flag == 0)


def test_masked_nans_do_not_leak():
    op = ift.MaskOperator(ift.makeField(R(3), [False, True, False]))
    assert_array_equal(op.adjoint(op(ift.makeField(R(3), [1, np.nan, 2]))).asnumpy(), [1, 0, 2])


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 3)), min_size=1, max_size=2))
def test_padding(axes):
    shape, extra = zip(*axes)
    x = ramp(R(shape, 0.5))
    op = ift.FieldZeroPadder(x.domain, np.add(shape, extra))
    assert op.target[0].distances == x.domain[0].distances
    assert_array_equal(op(x).asnumpy(), np.pad(x.asnumpy(), [(0, n) for n in extra]))
    assert_adjoint_is_transpose(op)
    assert_adjoint_is_transpose(ift.FieldZeroPadder(x.domain, op.target.shape, central=True))


@pytest.mark.parametrize(
    ("length", "expected"),
    [(1, [1, 0, 0]), (3, [1, 2, 0, 0, 3]), (4, [1, 2, 3, 3, 4]), (4, [1, 2, 3, 0, 0, 3, 4])],
)
def test_central_padding(length, expected):
    op = ift.FieldZeroPadder(R(length), len(expected), central=True)
    assert_array_equal(op(ramp(R(length))).asnumpy(), expected)


def test_box_of_a_product_domain():
    x = ramp((R((6, 4)), U(2), R(5)))
    op = ift.SliceOperator(x.domain, ((3, 2), None, 4), center=True)
    assert_array_equal(op(x).asnumpy(), x.asnumpy()[1:4, 1:3, :, :4])
    assert op.target[0].distances == x.domain[0].distances
    assert_adjoint_is_transpose(op)


INDICES = st.one_of(
    st.none(),
    st.slices(4),
    st.integers(-4, 3),
    st.lists(st.integers(-4, 3), max_size=5),
    st.lists(st.booleans(), min_size=4, max_size=4),
)


@given(INDICES, INDICES, st.booleans())
def test_split_indexes_each_space_as_numpy_does(first, second, intersecting):
    x = ramp((R(4), R((1, 2)), U(4)))
    op = ift.SplitOperator(x.domain, {"a": (first, None, second), "b": (1,)}, intersecting)
    first, second = (slice(None) if index is None else index for index in (first, second))
    assert_array_equal(op(x)["a"].asnumpy(), x.asnumpy()[..., second][first])
    assert_adjoint_is_transpose(op)


def test_extraction_and_insertion():
    x = ramp((U(2), R((3, 4))))
    rows, columns = (0, 2, 2, -1), (1, 3, 3, 0)
    op = ift.ExtractAtIndices(x.domain, (rows, columns), 1)
    assert_array_equal(op(x).asnumpy(), x.asnumpy()[:, rows, columns])
    assert_adjoint_is_transpose(op)
    assert ift.ValueInserter(x.domain, (1, 2, 3)).adjoint(x).asnumpy() == 24
    inserter = ift.DomainTupleFieldInserter(x.domain, 1, (2, 1))
    assert_array_equal(inserter.adjoint(x).asnumpy(), x.asnumpy()[:, 2, 1])


def test_counting():
    counter = ift.CountingOperator(R(3))
    op, x = counter.exp(), ramp(R(3))
    op(x)
    lin = op(ift.Linearization.make_var(x))
    lin.jac(lin.jac(lin.jac.adjoint(x)))
    counts = counter.count_apply, counter.count_apply_lin, counter.count_jac, counter.count_jac_adj
    assert counts == (1, 1, 2, 1)
    assert [line.split()[-1] for line in counter.report().splitlines()] == ["1", "1", "2", "1"]
    assert not counter.recordable


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ift.MaskOperator(np.ones(3)), "flags must be of type Field"),
        (lambda: ift.FieldZeroPadder(R(4), (3,)), r"new_shape must be at least \(4,\)"),
        (lambda: ift.FieldZeroPadder(U(4), (5,)), "must be of type RGSpace"),
        (lambda: ift.GeometryRemover(R(4), 1), "indices from 0 to 0"),
        (lambda: ift.SliceOperator(R(4), (5,)), r"new_shape\[0\] must be at most"),
        (lambda: ift.SliceOperator(R((4, 4)), (2, 2)), "an entry for each of the 1 spaces"),
        (lambda: ift.SliceOperator(ift.HPSpace(1), (2,)), "cannot be cut"),
        (lambda: ift.SplitOperator(R(4), {"a": (4,)}), "from -4 to 3, got 4"),
        (lambda: ift.SplitOperator(R(4), {"a": ([0.5],)}), "must hold integers"),
        (lambda: ift.SplitOperator(R(4), {"a": ([True],)}), "4 bools"),
        (lambda: ift.SplitOperator(R((4, 2)), {"a": (1,)}), "must be None"),
        (lambda: ift.SplitOperator(R(4), {"a": slice(2)}), "must be a tuple"),
        (lambda: ift.ExtractAtIndices(R((2, 2)), ((0, 1), (0,))), "of the same length"),
        (lambda: ift.ExtractAtIndices(R((2, 2)), ((0, 2), (0, 0))), r"indices\[0\] must be from"),
        (lambda: ift.ValueInserter(R((2, 2)), (0,)), "an entry for each axis"),
        (lambda: ift.Multifield2Vector(R(2)), "needs a dict of domains"),
        (lambda: ift.PrependKey({"a": R(2)}, 1), "pre must be of type str"),
        (lambda: ift.PartialConjugate({"a": R(2)}, ["b"]), "conjugation_keys must be from"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
