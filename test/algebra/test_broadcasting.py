"""Arithmetic and indexing of operators against NumPy's."""

import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift

GRID = ift.RGSpace((2, 3), 0.5)
VALUES = np.arange(1.0, 7).reshape(2, 3)
ARITHMETIC = operator.add, operator.sub, operator.mul, operator.truediv, operator.pow
NUMBER, IMAGE = ift.Variable((), "a"), ift.Variable(GRID, "b")
X = ift.MultiField.from_dict({"a": ift.Field.scalar(1.5), "b": ift.makeField(GRID, VALUES)})
PAIRS = {
    "two operators": ((NUMBER, 1.5), (IMAGE, VALUES)),
    "scalar operator, field": ((NUMBER, 1.5), (X["b"], VALUES)),
    "scalar operator, array": ((NUMBER, 1.5), (VALUES, VALUES)),
    "operator, scalar field": ((IMAGE, VALUES), (X["a"], 1.5)),
    "operator, array": ((IMAGE, VALUES), (VALUES[::-1], VALUES[::-1])),
    "operator, row": ((IMAGE, VALUES), (np.arange(1, 4), np.arange(1, 4))),
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize("combine", ARITHMETIC)
def test_arithmetic_broadcasts(combine, pair, order, device_id):
    operands, values = zip(*PAIRS[pair][::order])
    op = combine(*operands)
    space = ift.UnstructuredDomain((2, 3)) if pair == "scalar operator, array" else GRID
    assert op.target is ift.makeDomain(space)
    assert_allclose(op.force(X.at(device_id)).asnumpy(), combine(*values), 1e-13)


def test_a_scalar_reaches_each_key_and_linear_sums_stay_linear():
    both = IMAGE.ducktape_left("image") + NUMBER.ducktape_left("number")
    result = (NUMBER * both)(X)
    assert_allclose(result["image"].asnumpy(), 1.5 * VALUES)
    assert result["number"].asnumpy() == 2.25
    assert (NUMBER + IMAGE).adjoint(X["b"])["a"].asnumpy() == VALUES.sum()


def test_a_power_of_zero_has_a_derivative():
    radii = np.array([0.0, 2.0])
    found = (radii**NUMBER).sum()(ift.Linearization.make_var(X.extract(NUMBER.domain)))
    assert found.val.asnumpy() == pytest.approx(2**1.5)
    assert found.gradient["a"].asnumpy() == pytest.approx(2**1.5 * np.log(2))


@pytest.mark.parametrize("is_operator", [False, True])
def test_a_stretched_exponential_starts_at_zero(is_operator):
    times = ift.makeField(ift.UnstructuredDomain(2), np.array([0.0, 3.0]))
    x = ift.Linearization.make_var(X.extract(NUMBER.domain))
    number = NUMBER if is_operator else x["a"]
    number = number.broadcast(0, times.domain[0])
    total = ((times / number) ** number).sum()
    found = total(x) if is_operator else total
    assert found.val.asnumpy() == pytest.approx(2**1.5)
    assert found.gradient["a"].asnumpy() == pytest.approx(2**1.5 * (np.log(2) - 1))


@pytest.mark.parametrize("is_operator", [False, True])
def test_a_complex_base_has_a_derivative(is_operator, device_id):
    a, b = np.array([1j, 1 + 1j, 0]), np.array([1, 2 + 1j, 2])
    line = ift.RGSpace(3)
    x = ift.makeField({"a": line, "b": line}, {"a": a, "b": b}).at(device_id)
    x = ift.Linearization.make_var(x)
    power = ift.Variable(line, "a") ** ift.Variable(line, "b")
    found = power(x) if is_operator else x["a"] ** x["b"]
    assert_allclose(found.val.asnumpy(), a**b, atol=1e-15)
    step = 1e-6 * (x.val * 0 + 1)
    wanted = ((a + 1e-6) ** (b + 1e-6) - (a - 1e-6) ** (b - 1e-6))[:2] / 2
    assert_allclose(found.jac(step).asnumpy(), [*wanted, 0], rtol=1e-6)


@pytest.mark.parametrize("zero", [0, 0.0, np.float32(0)])
def test_a_power_of_the_number_zero_is_flat(zero):
    found = (zero**NUMBER)(ift.Linearization.make_var(X.extract(NUMBER.domain)))
    assert found.val.asnumpy() == 0 and found.gradient["a"].asnumpy() == 0


def test_a_masked_array_on_the_left_is_explained():
    array = np.ma.array(VALUES)
    assert_array_equal((IMAGE * array).force(X).asnumpy(), VALUES**2)
    with pytest.raises(TypeError, match="must stand to the right"):
        ift.gaussian_likelihood(VALUES, array * IMAGE, 1)


def test_a_series_of_pandas_is_an_array():
    array = pytest.importorskip("pandas").Series([1.0, 3.0])
    assert_allclose((array / NUMBER + NUMBER * array).force(X).asnumpy(), [13 / 6, 6.5])


def test_a_model_keeps_its_own_copy_of_an_array():
    op = IMAGE * (weights := np.ones((2, 3)))
    weights[:] = 0
    assert_array_equal(op.force(X).asnumpy(), VALUES)


@pytest.mark.parametrize("combine", [operator.add, operator.mul])
def test_a_likelihood_is_not_broadcast(combine):
    likelihood = ift.gaussian_likelihood(VALUES, IMAGE, 1)
    for operands in (likelihood, IMAGE), (IMAGE, likelihood):
        with pytest.raises((TypeError, ValueError), match="(?i)domain"):
            combine(*operands)


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: IMAGE * np.ones(2), r"shape \(2, 3\).*got shape \(2,\)"),
        (lambda: NUMBER * np.array([1, np.nan]), r"finite, got nan at index \(1,\)"),
        (lambda: NUMBER * np.ma.masked_equal([1.0, 2.0], 2), "mask"),
        (lambda: IMAGE + NUMBER * VALUES, r"makeField\(grid, array\)"),
    ],
)
def test_bad_arrays_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


PRODUCT = ift.makeDomain((ift.RGSpace((5, 4), (0.5, 2.0)), ift.UnstructuredDomain(3)))
WHOLE = ift.Variable(PRODUCT, "x")


@given(
    arrays.basic_indices(PRODUCT.shape, allow_newaxis=True)
    | arrays.integer_array_indices(PRODUCT.shape)
)
def test_indexing_is_numpys(index):
    values = np.arange(60.0).reshape(PRODUCT.shape)
    if np.size(values[index]) == 0:
        with pytest.raises(IndexError, match="must select a pixel"):
            WHOLE[index]
        return
    op = WHOLE[index]
    result = op(ift.MultiField.from_dict({"x": ift.makeField(PRODUCT, values)}))
    assert_array_equal(result.asnumpy(), values[index], strict=True)
    np.add.at(sums := np.zeros(60), values[index].astype(int), values[index])
    assert_array_equal(op.adjoint(result)["x"].asnumpy().ravel(), sums)


@given(st.slices(5).filter(lambda s: range(5)[s]))
def test_a_slice_of_a_grid_is_a_grid(index):
    run = range(5)[index]
    grid = WHOLE[index, 1].target[0]
    assert grid == ift.RGSpace(len(run), 0.5 * abs(run.step))


def test_what_is_left_of_other_spaces():
    assert WHOLE[..., 0].target is ift.makeDomain(PRODUCT[0])
    assert WHOLE[0, 0, 0].target is ift.makeDomain(())
    assert WHOLE[:].target is PRODUCT
    for space in ift.HPSpace(1), ift.RGSpace(12, harmonic=True):
        assert ift.Variable(space, "x")[:5].target is ift.makeDomain(ift.UnstructuredDomain(5))
    assert_array_equal(IMAGE[X["b"] > 4].force(X).asnumpy(), [5, 6])


def test_bad_indices_are_refused():
    with pytest.raises(IndexError, match="index 5 is out of bounds for axis 0 with size 5"):
        WHOLE[5]
    with pytest.raises(IndexError, match="too many indices"):
        NUMBER[0]
    with pytest.raises(TypeError, match=r"keys \('b',\), got 0"):
        IMAGE.ducktape_left("b")[0]
    with pytest.raises(TypeError, match="not iterable"):
        list(IMAGE)
