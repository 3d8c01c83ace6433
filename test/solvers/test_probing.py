import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from solver_problems import flat, matrix_operator, vector

import nifty_cl as ift


@given(st.lists(st.complex_numbers(max_magnitude=100) | st.integers(-9, 9), min_size=2, max_size=9))
def test_statistics_are_numpys(values):
    numbers, fields = ift.StatCalculator(), ift.StatCalculator()
    for value in values:
        numbers.add(value)
        fields.add(vector(ift, [value]))
    expected = np.mean(values), np.var(values, ddof=1)
    np.testing.assert_allclose([numbers.mean, numbers.var], expected, atol=1e-9)
    np.testing.assert_allclose([*flat(fields.mean), *flat(fields.var)], expected, atol=1e-9)


def test_too_few_values():
    with pytest.raises(RuntimeError, match="at least two values, got 0"):
        _ = ift.StatCalculator().var


def test_probes_match_incumbent(incumbent, rng):
    matrix, results = rng.normal(size=(4, 4)), []
    for lib in ift, incumbent:
        op = matrix_operator(lib, matrix)
        covariance = lib.makeOp(vector(lib, [1.0, 2, 3, 4]), sampling_dtype=float)
        singular = lib.makeOp(vector(lib, [0.0, 2, 3, 4]), sampling_dtype=float)
        with lib.random.Context(1):
            fields = [
                lib.probe_diagonal(op, 5),
                lib.probe_diagonal(op, 2, "normal"),
                *lib.probe_with_posterior_samples(covariance, op.exp(), 3, float),
                lib.approximation2endo(
                    lib.BlockDiagonalOperator(lib.makeDomain({"a": op.domain}), {"a": singular}), 3
                ),
            ]
        results.append([flat(field) for field in fields])
    np.testing.assert_allclose(*results, rtol=1e-12)


def test_one_probe_finds_a_complex_diagonal(device_id):
    diagonal = vector(ift, [1j, 2 - 1j])
    found = ift.probe_diagonal(ift.makeOp(diagonal), 1, device_id=device_id)
    assert found.device_id == device_id
    np.testing.assert_array_equal(flat(found), flat(diagonal))


@pytest.mark.parametrize("k", [3, 7, 8])
@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("hermitian", [False, True])
@pytest.mark.parametrize(
    ("which", "rank"),
    [("LM", lambda w: -abs(w)), ("SM", abs), ("LR", lambda w: -w), ("SR", lambda w: w)],
)
def test_spectrum(rng, k, kind, hermitian, which, rank):
    values = [-9, -4, -1.5, 0.5, 1, 3, 5, 8]
    basis = rng.normal(size=(8, 8)) + (1j * rng.normal(size=(8, 8)) if kind is complex else 0)
    basis = np.linalg.qr(basis)[0] if hermitian else basis
    matrix = basis * values @ np.linalg.inv(basis)
    found, vectors = ift.operator_spectrum(
        matrix_operator(ift, matrix), k, hermitian, which, 0, True
    )
    np.testing.assert_allclose(found, sorted(sorted(values, key=rank)[:k], reverse=True))
    np.testing.assert_allclose(matrix @ vectors, vectors * found, atol=1e-9)


def test_spectrum_over_keys(device_id):
    diagonal = ift.MultiField.from_dict({"a": vector(ift, [1.0, 7]), "b": vector(ift, [3.0, 9, 2])})
    found = ift.operator_spectrum(ift.makeOp(diagonal), 2, True, device_id=device_id)
    np.testing.assert_allclose(found, [9, 7])
    with pytest.raises(ValueError, match="k must be at most the 5 pixels"):
        ift.operator_spectrum(ift.makeOp(diagonal), 6, True)
