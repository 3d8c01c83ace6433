"""Expressions and error handling that scripts for nifty.cl rely on."""

import itertools
import operator
import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import nifty_cl as ift

SPACE = ift.RGSpace(4)
VALUES = np.array([0.5, 1.0, 1.5, 2.0])
FIELD = ift.makeField(SPACE, VALUES)
UNIT = ift.ScalingOperator(SPACE, 1.0, float)
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]


def on_every_operand(function, device_id):
    """The values of `function` through a Field, a MultiField, a Linearization and an operator."""
    field = FIELD.at(device_id)
    yield function(field).asnumpy()
    yield function(field.ducktape_left("a"))["a"].asnumpy()
    yield function(ift.Linearization.make_var(field)).val.asnumpy()
    yield function(UNIT)(field).asnumpy()


@pytest.mark.parametrize(
    "ufunc", [np.exp, np.log, np.sqrt, np.tanh, np.abs, np.conj, np.negative, np.square]
)
def test_numpy_functions_take_any_operand(ufunc, device_id):
    for found in on_every_operand(ufunc, device_id):
        np.testing.assert_allclose(found, ufunc(VALUES))


@pytest.mark.parametrize("combine", ARITHMETIC)
@pytest.mark.parametrize("number", [np.float64(3), np.array(3.0)])
def test_numpy_numbers_combine_from_either_side(combine, number, device_id):
    for found in on_every_operand(lambda x: combine(x, number), device_id):
        np.testing.assert_allclose(found, combine(VALUES, 3))
    for found in on_every_operand(lambda x: combine(number, x), device_id):
        np.testing.assert_allclose(found, combine(3, VALUES))


def test_a_numpy_number_on_the_left_compares_and_keeps_the_precision():
    np.testing.assert_array_equal((np.float64(1) < FIELD).asnumpy(), VALUES > 1)
    assert (np.float64(2) * FIELD.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize(
    "operand, array",
    [
        *itertools.product([FIELD, ift.Linearization.make_var(FIELD)], [VALUES, FIELD.val]),
        (UNIT, FIELD.val),
    ],
)
def test_arrays_are_refused_from_either_side(operand, array):
    for left, right in ((operand, array), (array, operand)):
        with pytest.raises(TypeError):
            left * right


@given(st.integers(0, 1000))
def test_squared_norms_of_complex_fields_are_real(seed):
    with ift.random.Context(seed):
        x, y = (ift.from_random(ift.RGSpace(37), dtype=complex) for _ in range(2))
    wanted = np.sum(np.abs(x.asnumpy()) ** 2)
    for field in (x, x.ducktape_left("a")):
        assert float(field.s_vdot(field * 1.0)) == pytest.approx(wanted)
        assert float(field.vdot(field).val) == pytest.approx(wanted)
    assert x.s_vdot(y) == pytest.approx(np.vdot(x.asnumpy(), y.asnumpy()))


def test_products_of_integer_fields_do_not_overflow():
    big = ift.full(SPACE, 2**40)
    assert float(big.vdot(big).val) == big.s_vdot(big) == 2.0**82


def test_a_position_is_true_but_a_comparison_is_not():
    position = FIELD.ducktape_left("a")
    assert position
    with pytest.raises(TypeError, match="no truth value"):
        bool(position == position)


def test_powers_take_masks_and_scalar_fields():
    variable, mask = ift.Linearization.make_var(FIELD), FIELD > 1
    np.testing.assert_array_equal((variable**mask).jac(FIELD).asnumpy(), [0, 0, 1.5, 2])
    np.testing.assert_array_equal(mask.power(1).asnumpy(), VALUES > 1)
    np.testing.assert_allclose((variable ** ift.Field.scalar(3.0)).val.asnumpy(), VALUES**3)


def test_arguments_that_may_be_left_out_or_be_of_another_kind():
    position = FIELD.ducktape_left("a")
    assert FIELD.norm(None) == position.norm(None) == pytest.approx(np.linalg.norm(VALUES))
    assert ift.MultiField.from_dict(position)["a"] is FIELD
    assert ift.Linearization.make_var(FIELD).outer(2.0).val.s_sum() == 10
    shifted = ift.Adder(1.0) @ ift.ducktape(None, None, "a")
    assert shifted(ift.full(shifted.domain, 2.0)).s_sum() == 3


def test_fields_carry_attributes_of_the_user():
    for field in (FIELD * 2, FIELD.ducktape_left("a")):
        field.unit = "Jy"
        assert pickle.loads(pickle.dumps(field)).unit == "Jy"


def test_a_sparse_matrix_is_shown_as_a_copy():
    op = ift.MatrixProductOperator(SPACE, scipy.sparse.coo_array(np.tri(4)))
    op._mat.data[:] = 0
    np.testing.assert_array_equal(op._mat.toarray(), np.tri(4))


def test_customary_private_names():
    likelihood = ift.GaussianEnergy(FIELD)
    hamiltonian = ift.StandardHamiltonian(likelihood)
    assert hamiltonian._lh is likelihood
    hamiltonian._lh = "the user's own"
    assert hamiltonian.likelihood_energy is likelihood
    samples = ift.ResidualSampleList(FIELD, [FIELD, FIELD], [False, True])
    assert (samples._m is FIELD, samples._n, samples.local_indices) == (
        True,
        (False, True),
        range(2),
    )
    np.testing.assert_array_equal(ift.makeOp(FIELD)._ldiag, VALUES)


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (TypeError, lambda: UNIT @ ift.ScalingOperator(ift.RGSpace(3), 2.0)),
        (TypeError, lambda: ift.PoissonianEnergy(FIELD)),
        (TypeError, lambda: ift.NormalTransform([1, 2], 1, "a", 3)),
        (TypeError, lambda: ift.ValueInserter(SPACE, [9])),
        (TypeError, lambda: ift.from_random(SPACE, "uniform", low=1j)),
        (ValueError, lambda: ift.PowerSpace(ift.UnstructuredDomain(3))),
        (AttributeError, lambda: SPACE.check_codomain(SPACE)),
        (AttributeError, lambda: ift.full(ift.UnstructuredDomain(3), 1.0).integrate()),
        (NotImplementedError, lambda: UNIT.apply(FIELD, 3)),
        (NotImplementedError, lambda: ift.CorrelatedFieldMaker("").azm),
        (RuntimeError, lambda: ift.GaussianEnergy(FIELD * 1j, UNIT)),
        (RuntimeError, lambda: ift.SampleList.load("absent")),
    ],
)
def test_errors_are_of_the_kinds_that_scripts_catch(kind, call):
    with pytest.raises(kind):
        call()
