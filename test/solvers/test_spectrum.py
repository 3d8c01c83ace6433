"""Zero, tiny and repeated eigenvalues, from the matrix and from ARPACK."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import linalg

import nifty_cl as ift
from nifty_cl.inference.variational.eigensystem import Eigensystem
from nifty_cl.solvers import spectrum
from nifty_cl.solvers.arpack_search import ArpackSearch

SIZE = 120
KEYS = {"LM": lambda w: -abs(w), "SM": abs, "LR": lambda w: -w, "SR": lambda w: w}
SPECTRA = {
    "zero": np.zeros(SIZE),
    "identity": np.ones(SIZE),
    "projector": np.arange(SIZE) % 2.0,
    "rank two": np.r_[3, -2, np.zeros(SIZE - 2)],
    "one zero": np.arange(SIZE) * 1.0,
    "zero on top": -np.arange(SIZE) * 1.0,
    "pairs": np.fft.fftfreq(SIZE, 1 / SIZE) ** 2,
    "quadruples": np.arange(SIZE) // 4 * 1.0,
    "indefinite": np.r_[0, np.arange(1, 60) + 0.3, -np.arange(1, 61)],
}


class Matrix(ift.EndomorphicOperator):
    """Computes in the precision of its matrix, whatever it is given."""

    def __init__(self, matrix):
        self._domain, self._capability = ift.makeDomain(ift.RGSpace(len(matrix))), 1
        self.matrix, self.calls = matrix, 0

    def apply(self, x, mode):
        self.calls += 1
        return ift.makeField(self._domain, self.matrix @ x.asnumpy().astype(self.matrix.dtype))


@pytest.fixture(params=["matrix", "arpack"], scope="module")
def method(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "arpack":
            patch.delattr(spectrum, "_dense")
            for name in ("_DENSE_SIZE", "_DENSE_INSIDE", "_DENSE_AS_LAST_RESORT"):
                patch.setattr(spectrum, name, 0)
        else:
            patch.delattr(spectrum, "ArpackSearch")
        yield


def with_eigenvalues(values, kind, hermitian):
    if kind == "diagonal":
        return np.diag(values)
    draws = np.random.default_rng(0).normal(size=(2, SIZE, SIZE))
    basis = draws[0] + 1j * draws[1] if kind == "complex" else draws[0]
    basis = np.linalg.qr(basis)[0] + (0 if hermitian else 0.02 * basis)
    return basis * values @ np.linalg.inv(basis)


@pytest.mark.parametrize("name", SPECTRA)
@given(
    st.sampled_from(list(KEYS)),
    st.sampled_from(["diagonal", "real", "complex"]),
    st.booleans(),
    st.sampled_from([1, 3, 6]),
    st.sampled_from([1e-30, 1.0, 1e30]),
)
def test_any_end_in_any_unit(method, name, which, kind, hermitian, k, unit):
    values = SPECTRA[name]
    matrix, error = with_eigenvalues(values, kind, hermitian), 1e-12 * abs(values).max()
    found, vectors = ift.operator_spectrum(Matrix(unit * matrix), k, hermitian, which, 0, True)
    wanted = sorted(sorted(values, key=KEYS[which])[:k], reverse=True)
    np.testing.assert_allclose(found / unit, wanted, rtol=0, atol=error)
    np.testing.assert_allclose(matrix @ vectors, vectors * found / unit, rtol=0, atol=error)
    if hermitian:
        np.testing.assert_allclose(vectors.conj().T @ vectors, np.eye(k), atol=1e-10)


def assert_search_is_exact(matrix, hermitian, wanted):
    dtype = complex if np.iscomplexobj(matrix) else float
    search = ArpackSearch(matrix.__matmul__, SIZE, dtype, hermitian, 2.3e-16, 2.3e-16)
    search.find("LM", len(wanted), None)
    values, vectors = search.pairs()
    np.testing.assert_allclose(np.sort(values.real)[-len(wanted) :], wanted, atol=1e-13)
    np.testing.assert_allclose(matrix @ vectors, vectors * values, rtol=0, atol=1e-13)


@pytest.mark.parametrize("kind", ["real", "complex"])
@pytest.mark.parametrize("fault", ["unconverged", "parallel"])
def test_poor_copies_of_an_eigenvector_are_mended(monkeypatch, rng, kind, fault):
    exact = linalg.eigs

    def poor(matrix, count, **options):
        values, vectors = exact(matrix, count, **options)
        if count > 1 and fault == "unconverged":
            vectors += 1e-9 * rng.normal(size=vectors.shape)
        elif count > 1:
            top, second = np.argsort(-values.real)[:2]
            vectors[:, second] = vectors[:, top] + 1e-7 * vectors[:, second]
        return values, vectors

    monkeypatch.setattr(linalg, "eigs", poor)
    matrix = with_eigenvalues(SPECTRA["quadruples"] / 29, kind, kind == "complex")
    assert_search_is_exact(matrix, kind == "complex", [28 / 29] * 2 + [1] * 4)


@pytest.mark.parametrize("kind", ["real", "complex"])
@pytest.mark.parametrize("k", [3, 6])
def test_null_vectors_of_a_skew_matrix_are_exact(kind, k):
    matrix = with_eigenvalues(abs(SPECTRA["rank two"]), kind, False)
    assert_search_is_exact(matrix, False, [0] * (k - 2) + [2, 3])


@pytest.mark.parametrize("kind", ["real", "complex"])
@pytest.mark.parametrize("name", ["identity", "quadruples"])
def test_both_ends(method, name, kind):
    found = ift.operator_spectrum(
        Matrix(with_eigenvalues(SPECTRA[name], kind, True)), 5, True, "BE"
    )
    np.testing.assert_allclose(found, SPECTRA[name][[-1, -2, -3, 1, 0]], atol=1e-11)


@pytest.mark.parametrize(("which", "wanted"), [("LI", [29, 29, 29]), ("SI", [0, 0, 0])])
def test_imaginary_parts(method, which, wanted):
    matrix = with_eigenvalues(1e-30j * SPECTRA["quadruples"], "complex", False)
    found = ift.operator_spectrum(Matrix(matrix), 3, False, which)
    np.testing.assert_allclose(found * 1e30, 1j * np.array(wanted), atol=1e-9)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
@pytest.mark.parametrize(("which", "wanted"), [("LM", [29] * 4 + [28]), ("SA", [1] + [0] * 4)])
def test_single_precision(method, which, wanted, unit):
    matrix = (unit * with_eigenvalues(SPECTRA["quadruples"], "real", True)).astype(np.float32)
    found = ift.operator_spectrum(Matrix(matrix), 5, True, which)
    np.testing.assert_allclose(found / unit, wanted, atol=1e-4)


def test_values_that_are_not_finite_are_refused():
    with pytest.raises(ValueError, match="A must give finite values"):
        ift.operator_spectrum(Matrix(np.diag([1, np.nan, 2])), 1, True)


@pytest.mark.parametrize("size", [40, 300])
@pytest.mark.parametrize("weights", [[1e20, 1e20, 3e9, 2, 2, 0.5, 0, 0], [0] * 8])
def test_a_sharp_datum_hides_no_small_eigenvalue_of_a_metric(rng, size, weights):
    response = np.linalg.qr(rng.normal(size=(size, 8)))[0]
    system = Eigensystem(lambda x: x + response @ (weights * (x @ response)), size, 8, 2e-16)
    system.extend(5)
    system.extend(3)
    system.fill_gaps()
    np.testing.assert_allclose(system.values, np.add(1, weights), rtol=1e-8)
