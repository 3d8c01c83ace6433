import pickle

import numpy as np
import pytest
import scipy.sparse.linalg
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nifty_cl as ift

R, U = ift.RGSpace, ift.UnstructuredDomain
KEYED = ift.makeDomain({"a": R((2, 2)), "b": U(2)})
SPACES = {"i": R(2), "j": U(3), "k": R(4)}


def test_matrix_on_one_space_is_a_kronecker_product(rng):
    matrix = rng.normal(size=(2, 3, 2, 3)) + 1j
    op = ift.MatrixProductOperator((U(2), R((2, 3)), U(3)), matrix, 1)
    dense = np.kron(np.kron(np.eye(2), matrix.reshape(6, 6)), np.eye(3))
    matrix[...] = 0
    assert_allclose(ift.to_dense(op), dense)
    assert_allclose(ift.to_dense(op.adjoint), dense.conj().T)


@pytest.mark.parametrize("layout", ["csr", "coo", "dia"])
def test_sparse_matrix(layout, device_id):
    matrix = scipy.sparse.diags([[1, 2, 3], [4, 5]], [0, 1], format=layout, dtype=int)
    op = ift.MatrixProductOperator((U(3), U(2)), matrix, 0)
    assert_allclose(ift.to_dense(op, device_id=device_id), np.kron(matrix.toarray(), np.eye(2)))


TERMS = st.text("ijk", max_size=3)


@given(TERMS, TERMS, st.permutations("ijk"), st.integers(0, 3))
def test_einsum_for_any_subscripts(left, right, order, count):
    result = "".join(letter for letter in order[:count] if letter in left + right)
    formula = f"{left},{right}->{result}"
    domain = {"a": [SPACES[c] for c in left], "b": [SPACES[c] for c in right]}
    x = ift.from_random(domain, dtype=complex)
    expected = np.einsum(formula, x["a"].asnumpy(), x["b"].asnumpy())
    linear = ift.LinearEinsum(domain["b"], x.extract_by_keys("a"), formula)
    assert_allclose(linear(x["b"]).asnumpy(), expected)
    ift.check_linear_operator(linear, complex, complex)
    bilinear = ift.MultiLinearEinsum(domain, formula)
    assert_allclose(bilinear(x).asnumpy(), expected)
    ift.check_operator(bilinear, x, ntries=1, only_r_differentiable=False)


def test_einsum_with_an_explicit_path():
    x = ift.from_random({"a": (U(2), U(3)), "b": (U(3), U(4)), "c": U(4)})
    op = ift.MultiLinearEinsum(x.domain, "ij,jk,k->i", optimize=["einsum_path", (1, 2), (0, 1)])
    assert_allclose(op(x).asnumpy(), np.linalg.multi_dot(list(x.asnumpy().values())))
    ift.check_operator(op, x, ntries=1)


def test_function_operator_with_keys(device_id):
    op = ift.FunctionOperator(
        KEYED,
        U(2),
        lambda x: x["a"][0] + x["b"],
        lambda y: {"a": np.stack([y, 0 * y]), "b": y.asnumpy().astype(float)},
    )
    assert_allclose(ift.to_dense(op), [[1, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, 1]])
    back = op.adjoint(ift.full(U(2), np.float32(1), device_id))["b"]
    assert (back.dtype, back.device_id) == (np.float32, device_id)
    assert not op.recordable


def test_function_operator_does_not_share_a_users_buffer():
    buffer = np.zeros(3)
    op = ift.FunctionOperator(U(3), U(3), lambda x: np.multiply(x.asnumpy(), 2, out=buffer), None)
    first = op(ift.full(U(3), 1.0))
    op(ift.full(U(3), 5.0))
    assert_allclose(first.asnumpy(), 2)
    with pytest.raises(NotImplementedError, match="not adjoint_times"):
        op.adjoint_times(first)


def test_round_trip_through_scipy(rng, device_id):
    matrix = rng.normal(size=(8, 6)) + 1j * rng.normal(size=(8, 6))
    op = ift.SciPyOperator(scipy.sparse.linalg.aslinearoperator(matrix), KEYED, R((2, 4)))
    back = ift.to_scipy_operator(op, device_id=device_id)
    assert (back.shape, back.dtype) == ((8, 6), complex)
    assert_allclose(back @ np.eye(6), matrix)
    assert_allclose(back.H @ np.eye(8), matrix.conj().T)
    data = rng.normal(size=8) + 0j
    solution = scipy.sparse.linalg.lsqr(back, data, atol=1e-14, btol=1e-14, iter_lim=50)[0]
    assert_allclose(solution, np.linalg.lstsq(matrix, data)[0], 1e-8)


def test_conversions_keep_single_precision():
    op = ift.ScalingOperator(KEYED, 2.0)
    assert ift.to_dense(op, np.float32).dtype == np.float32
    assert ift.to_scipy_operator(op, np.float32).matvec(np.ones(6)).dtype == np.float32


def third(x):
    return x / 3


def test_jax_keeps_double_precision_and_its_own_setting():
    jax = pytest.importorskip("jax")
    before = jax.config.jax_enable_x64
    op = ift.JaxOperator(U(2), U(2), third)
    x = ift.full(U(2), 1.0)
    assert op(x).asnumpy()[0] == pickle.loads(pickle.dumps(op))(x).asnumpy()[0] == 1 / 3
    assert jax.config.jax_enable_x64 == before


def test_jax_from_real_to_complex_and_back():
    jnp = pytest.importorskip("jax.numpy")
    phase = ift.JaxOperator(U(3), U(3), lambda x: jnp.exp(1j * x))
    ift.check_operator(phase, ift.from_random(U(3)), ntries=1)
    power = ift.JaxOperator(U(3), U(3), lambda z: (z * z).real)
    ift.check_operator(power, ift.from_random(U(3), dtype=complex), ntries=1)
    ift.check_linear_operator(
        ift.JaxLinearOperator(U(3), U(3), jnp.cumsum, float), complex, complex
    )


FIXED = ift.full({"m": (U(2), U(3))}, 1.0)
ONES = ift.full(U(3), 1.0)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: ift.MatrixProductOperator(R((2, 2)), np.eye(4)), "pass flatten=True"),
        (lambda: ift.MatrixProductOperator(R(2), np.eye(2), 0, True), "spaces must be None"),
        (lambda: ift.LinearEinsum(U(3), FIXED, "ij,j"), "must have the form"),
        (lambda: ift.LinearEinsum(U(3), FIXED, "ij,i->j"), "must have one shape"),
        (lambda: ift.LinearEinsum(U(3), FIXED, "i,j->i"), "each of the 2 spaces of key 'm'"),
        (lambda: ift.LinearEinsum(U(3), FIXED, "ij,j->k"), "distinct letters"),
        (lambda: ift.LinearEinsum(U(3), FIXED, "ij,j->i", ["x"]), "key_order must"),
        (lambda: ift.MultiLinearEinsum(KEYED, "i->i"), "a term for each"),
        (lambda: ift.MultiLinearEinsum(KEYED, "i,j->i", None, FIXED), "key_order must be given"),
        (lambda: ift.FunctionOperator(U(3), U(2), None, abs), "times must be a function"),
        (lambda: ift.FunctionOperator(U(3), U(2), abs, abs)(ONES), r"times must have the shape"),
        (lambda: ift.FunctionOperator(U(3), U(3), np.sum, abs)(ONES), r"\(3,\), got \(\)"),
        (lambda: ift.FunctionOperator(U(3), KEYED, abs, abs)(ONES), "must be a dict"),
        (lambda: ift.to_dense(ift.ScalingOperator(U(10**5), 1.0)), "max_entries"),
        (lambda: ift.SciPyOperator(np.eye(3), U(2)), "domain must have 3 pixels"),
        (lambda: ift.SciPyOperator(abs), "matrix must be"),
        (lambda: ift.JaxLinearOperator(U(3), U(3), abs), "domain_dtype or func_T"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises((TypeError, ValueError), match=message):
        action()
