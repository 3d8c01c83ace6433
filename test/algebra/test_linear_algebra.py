"""Random expressions of linear operators against the same expressions of dense matrices."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nifty_cl as ift

GRID = ift.makeDomain(ift.RGSpace(3))
KEYED = ift.makeDomain({"a": GRID, "b": ift.UnstructuredDomain(2)})


def leaves(domain):
    rng = np.random.default_rng(1)
    n = domain.size
    values = rng.normal(size=(2, n)) + 1j * rng.normal(size=(2, n))
    matrix = rng.normal(size=(n, n)) + 1j * rng.normal(size=(n, n))
    unflatten = ift.SciPyOperator(np.eye(n), target=domain)
    fields = [unflatten(ift.makeField(unflatten.domain, v)) for v in (values[0], values[1].real)]
    return [
        (ift.ScalingOperator(domain, 1.0), np.eye(n)),
        (ift.ScalingOperator(domain, 2 - 1j), (2 - 1j) * np.eye(n)),
        (ift.makeOp(fields[0]), np.diag(values[0])),
        (ift.makeOp(fields[1]), np.diag(values[1].real)),
        (ift.SciPyOperator(matrix, domain, domain), matrix),
        (ift.NullOperator(domain, domain), np.zeros((n, n))),
    ]


def inverted(pair):
    op, matrix = pair
    usable = op.capability & op.INVERSE_TIMES and np.linalg.svd(matrix)[1].min() > 1e-3
    return (op.inverse, np.linalg.inv(matrix)) if usable else pair


def grown(pairs):
    two = st.tuples(pairs, pairs)
    return st.one_of(
        two.map(lambda p: (p[0][0] @ p[1][0], p[0][1] @ p[1][1])),
        two.map(lambda p: (p[0][0] + p[1][0], p[0][1] + p[1][1])),
        two.map(lambda p: (p[0][0] - p[1][0], p[0][1] - p[1][1])),
        two.map(
            lambda p: (
                ift.SandwichOperator.make(p[0][0], p[1][0]),
                p[0][1].conj().T @ p[1][1] @ p[0][1],
            )
        ),
        st.tuples(pairs, st.sampled_from([0.5, -2, 1j, 0])).map(
            lambda p: (p[1] * p[0][0], p[1] * p[0][1])
        ),
        pairs.map(lambda p: (p[0].adjoint, p[1].conj().T)),
        pairs.map(inverted),
    )


def expressions(domain):
    return st.recursive(st.sampled_from(leaves(domain)), grown, max_leaves=8)


@settings(max_examples=120)
@given(expressions(GRID) | expressions(KEYED))
def test_any_expression_equals_its_matrix(pair):
    op, matrix = pair
    slack = 1e-11 * (1 + np.abs(matrix).max())
    assert_allclose(ift.to_dense(op), matrix, atol=slack)
    assert_allclose(ift.to_dense(op.adjoint), matrix.conj().T, atol=slack)
    assert_allclose(ift.to_dense(pickle.loads(pickle.dumps(op))), matrix, atol=slack)


def test_sum_over_different_keys():
    a, b = ift.FieldAdapter(GRID, "a"), ift.FieldAdapter(GRID, "b")
    op = (a - 2 * b).ducktape_left("u") + b.ducktape_left("v")
    expected = np.kron([[1, -2], [0, 1]], np.eye(3))
    assert_allclose(ift.to_dense(op), expected)
    assert_allclose(ift.to_dense(op.adjoint), expected.T)


def test_a_complex_factor_stays_on_its_side_of_a_real_part():
    x = ift.from_random(GRID, dtype=complex)
    rotation, real = ift.ScalingOperator(GRID, 1j), ift.Realizer(GRID)
    assert_allclose((rotation @ real @ rotation)(x).asnumpy(), -1j * x.imag.asnumpy())


def test_diagonal_on_spaces_in_any_order():
    domain = ift.makeDomain([ift.UnstructuredDomain(n) for n in (2, 3, 4)])
    x, weights = ift.from_random(domain), ift.from_random((domain[2], domain[0]))
    op = ift.DiagonalOperator(weights, domain, (2, 0))
    assert_allclose(op(x).asnumpy(), np.einsum("ijk,ki->ijk", x.asnumpy(), weights.asnumpy()))


def test_capabilities():
    diagonal, matrix = ift.makeOp(ift.full(GRID, 2.0)), ift.MatrixProductOperator(GRID, np.eye(3))
    assert [op.capability for op in (diagonal + diagonal, matrix @ diagonal)] == [15, 3]
    assert matrix.inverse.capability == 12
    with pytest.raises(NotImplementedError, match="InversionEnabler"):
        (matrix + diagonal).inverse_times(ift.full(GRID, 1.0))


def covariances():
    diagonal = ift.makeOp(ift.makeField(GRID, [0.5, 1.0, 3.0]), sampling_dtype=float)
    bun = ift.MatrixProductOperator(GRID, np.triu(np.ones((3, 3))))
    sandwich = ift.SandwichOperator.make(bun, diagonal)
    scaling = ift.ScalingOperator(GRID, 2.0, float)
    return [scaling.inverse, diagonal.inverse, sandwich, 2 * (sandwich + scaling)]


@pytest.mark.parametrize("op", covariances(), ids=lambda op: type(op).__name__)
def test_samples_have_the_operator_as_covariance(op):
    samples = np.array([op.draw_sample().asnumpy() for _ in range(1000)])
    dense = ift.to_dense(op)
    spread = np.sqrt(np.outer(dense.diagonal(), dense.diagonal()))
    assert_allclose(samples.T @ samples / 1000 / spread, dense / spread, atol=0.15)


@pytest.mark.parametrize("op", covariances()[:3], ids=lambda op: type(op).__name__)
def test_square_roots(op):
    root = ift.to_dense(op.get_sqrt())
    assert_allclose(root.T @ root, ift.to_dense(op))


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("from_inverse", [False, True])
def test_a_seed_gives_the_incumbents_samples(incumbent, dtype, from_inverse):
    def samples(lib):
        domain = lib.makeDomain({"a": lib.RGSpace(3), "b": lib.RGSpace(2)})
        with lib.random.Context(5):
            blocks = lib.makeOp(lib.from_random(domain).exp(), sampling_dtype=dtype)
            ops = blocks, lib.ScalingOperator(domain, 3.0, dtype)
            return [op.draw_sample(from_inverse)[key].asnumpy() for op in ops for key in "ab"]

    assert_allclose(np.concatenate(samples(ift)), np.concatenate(samples(incumbent)), 1e-14)
