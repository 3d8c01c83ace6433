import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from nifty_cl.arrays import AnyArray, track_transfers
from nifty_cl.arrays.indexing import IndexMap, SparseMatrix, gather, scatter_add, sparse_product


def check_against(dense, function, table, axis, code, device_id):
    shape = [2, 3]
    shape.insert(axis or 0, dense.shape[1])
    rng, shape = np.random.default_rng(3), shape[:1] if axis is None else shape
    values = 9 * rng.normal(size=shape) + (1j * rng.normal(size=shape) if code in "FD" else 0)
    x = AnyArray(values.astype(code)).at(device_id).copy("F")
    result = function(x, table, axis := axis or 0)
    expected = np.moveaxis(np.tensordot(dense, x.asnumpy(), (1, axis)), 0, axis)
    assert result.device_id == device_id and result.shape == expected.shape
    assert result.dtype == (np.result_type(code, 1j) if dense.dtype.kind == "c" else code)
    assert_allclose(result.asnumpy(), expected, atol=1e-4 if code in "fF" else 1e-11)


@pytest.mark.parametrize("code", "fdFDl")
def test_gather_and_scatter_equal_their_matrices(code, device_id):
    @given(st.lists(st.integers(0, 5), max_size=9), st.sampled_from([None, 0, 1, 2]))
    def check(index, axis):
        table, dense = IndexMap(index, 6), np.eye(6)[index]
        check_against(dense, gather, table, axis, code, device_id)
        check_against(dense.T, scatter_add, table, axis, code, device_id)

    check()


@pytest.mark.parametrize("terms", [5, 100, 5000])
def test_small_bins_survive_beside_large_ones(terms, device_id):
    index = np.tile([0, 2], terms)
    x = AnyArray(np.tile(np.array([1e30, 1e-30], np.float32), terms)).at(device_id)
    sums = scatter_add(x, IndexMap(index, 3), 0).asnumpy()
    assert_allclose(sums, [1e30 * terms, 0, 1e-30 * terms], rtol=2e-7)


def test_large_integers_are_summed_exactly(device_id):
    x = AnyArray(np.array([2**60, 1])).at(device_id)
    assert scatter_add(x, IndexMap([0, 0], 1), 0).tolist() == [2**60 + 1]


@pytest.mark.parametrize("code", "fdFD")
@pytest.mark.parametrize("factor", [1, 1 + 2j])
def test_sparse_products_equal_dense_ones(code, factor, device_id, rng):
    dense = factor * rng.normal(size=(5, 7)) * (rng.random((5, 7)) < 0.4)
    dense[2] = 0
    matrix = SparseMatrix.from_scipy(scipy.sparse.coo_array(dense))
    for axis in (None, 0, 1, 2):
        check_against(dense, sparse_product, matrix, axis, code, device_id)
        check_against(dense.conj().T, sparse_product, matrix.adjoint, axis, code, device_id)


def test_tables_are_uploaded_once_and_never_pickled(device):
    table, x = IndexMap([0, 1, 1, 2], 3), AnyArray(np.arange(3.0)).at(device)
    before = len(pickle.dumps(table))
    scatter_add(gather(x, table, 0), table, 0)
    with track_transfers() as log:
        result = scatter_add(gather(x, table, 0), table, 0)
    assert (len(log), result.tolist(), len(pickle.dumps(table))) == (0, [0, 2, 2], before)


def test_bad_tables_are_refused():
    for index in ([0, 3], [-1]):
        with pytest.raises(ValueError, match="from 0 to 2"):
            IndexMap(index, 3)
    with pytest.raises(TypeError, match="integers"):
        IndexMap([0.5], 3)
    with pytest.raises(ValueError, match="length 3"):
        gather(AnyArray(np.ones(4)), IndexMap([0], 3), 0)
