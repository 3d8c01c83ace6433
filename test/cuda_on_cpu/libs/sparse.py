"""cuSPARSE: products, sums, sorting and format conversion, with zero-based indices."""

import numpy as np

from .. import counters, device
from . import (
    PRECISIONS,
    accumulate,
    apply_op,
    create,
    data_type,
    destroy,
    host_scalar,
    lookup,
    routine,
)

_INDEX_TYPES = {2: "i4", 3: "i8"}


def _ints(pointer, n):
    return device.view(pointer, "i4", n)


def _describe(
    layout, rows, columns, nnz, first, second, values, first_type, second_type, base, value_type
):
    if base:
        device.refusal("one-based sparse indices")()
    return create(
        layout=layout,
        shape=(rows, columns),
        nnz=nnz,
        pointers=(first, second, values),
        types=(_INDEX_TYPES[first_type], _INDEX_TYPES[second_type], data_type(value_type)),
    )


def _arrays(d):
    """Offsets (rows for COO), indices and values of a descriptor."""
    first = d.nnz if d.layout == "coo" else d.shape[d.layout == "csc"] + 1
    return [device.view(*array) for array in zip(d.pointers, d.types, (first, d.nnz, d.nnz))]


def _build(layout, shape, first, second, values):
    import scipy.sparse

    if layout == "coo":
        return scipy.sparse.coo_array((values, (first, second)), shape, copy=True)
    matrix = getattr(scipy.sparse, f"{layout}_array")((values, second, first), shape, copy=True)
    matrix.check_format()  # SciPy's loops trust the indices
    return matrix


def _sparse(handle):
    d = lookup(handle)
    return _build(d.layout, d.shape, *_arrays(d))


def _dense(handle):
    d = lookup(handle)
    return device.view(d.pointer, d.type, d.shape, d.strides)


def _write(targets, matrix):
    parts = matrix.coords if matrix.format == "coo" else (matrix.indptr, matrix.indices)
    for target, part in zip(targets, (*parts, matrix.data)):
        target[...] = part


def _size_to_host():
    """The library has to wait for the device to learn a count or a rank."""
    device.count_copy("d2h", 4)
    counters.syncs += 1


def _with_pattern(pattern, matrix):
    """`matrix` as CSR with all entries of `pattern`: cuSPARSE keeps zeros that SciPy drops."""
    result = pattern.tocsr().astype(matrix.dtype)
    result.sort_indices()
    if result.nnz:
        result.data[...] = matrix.tocsr()[result.tocoo().coords]
    return result


def _ones(matrix):
    matrix = matrix.copy()
    matrix.data = np.ones(matrix.nnz)
    return matrix


# ---- Generic interface ----


def spMM(h, opa, opb, alpha, a, b, beta, c, compute_type, *_):
    t = data_type(compute_type)
    product = apply_op(opa, _sparse(a)) @ apply_op(opb, _dense(b))
    accumulate(_dense(c), host_scalar(alpha, t) * product, host_scalar(beta, t))


def spMV(h, op, alpha, a, x, beta, y, compute_type, *_):
    spMM(h, op, 0, alpha, a, x, beta, y, compute_type)


def sparseToDense(h, a, b, *_):
    _dense(b)[...] = _sparse(a).toarray()


def gather(h, dense, sparse):
    d = lookup(sparse)
    device.view(d.values, d.value_type, d.nnz)[...] = _dense(dense)[
        device.view(d.indices, d.index_type, d.nnz)
    ]


def _sparsified(a, layout):
    import scipy.sparse

    return scipy.sparse.coo_array(_dense(a)).asformat(layout)


def denseToSparse_analysis(h, a, b, *_):
    lookup(b).nnz = _sparsified(a, "coo").nnz
    _size_to_host()


def denseToSparse_convert(h, a, b, *_):
    _write(_arrays(lookup(b)), _sparsified(a, lookup(b).layout))


def spGEMM_compute(h, opa, opb, alpha, a, b, beta, c, compute_type, algorithm, plan, size, buffer):
    @routine
    def spGEMM():
        left, right = apply_op(opa, _sparse(a)), apply_op(opb, _sparse(b))
        product = left @ right * host_scalar(alpha, data_type(compute_type))[()]
        lookup(plan).result = _with_pattern(_ones(left) @ _ones(right), product)
        lookup(c).nnz = lookup(plan).result.nnz
        _size_to_host()

    if buffer:  # the first call only asks for a buffer size
        spGEMM()
    return 1


def spGEMM_copy(h, opa, opb, alpha, a, b, beta, c, compute_type, algorithm, plan):
    _write(_arrays(lookup(c)), lookup(plan).result)


def spMatGetSize(handle, *pointers):
    for pointer, value in zip(pointers, (*lookup(handle).shape, lookup(handle).nnz)):
        host_scalar(pointer, "i8")[...] = value


# ---- Older interface, with 32-bit indices ----


def createIdentityPermutation(h, n, p):
    _ints(p, n)[...] = np.arange(n)


def xcoo2csr(h, rows, nnz, m, offsets, base):
    _ints(offsets, m + 1)[...] = np.searchsorted(_ints(rows, nnz), np.arange(m + 1))


def xcsr2coo(h, offsets, nnz, m, rows, base):
    _ints(rows, nnz)[...] = _expand(offsets, m)


def _expand(offsets, m):
    return np.repeat(np.arange(m), np.diff(_ints(offsets, m + 1)))


def _sort(major, minor, permutation):
    order = np.lexsort((minor, major))
    for array in major, minor, permutation:
        array[...] = array[order]


def xcsrsort(h, m, n, nnz, descr, offsets, indices, p, _):
    _sort(_expand(offsets, m), _ints(indices, nnz), _ints(p, nnz))


def xcscsort(h, m, n, *rest):
    xcsrsort(h, n, m, *rest)


def xcoosortByRow(h, m, n, nnz, rows, columns, p, _):
    _sort(_ints(rows, nnz), _ints(columns, nnz), _ints(p, nnz))


def xcoosortByColumn(h, m, n, nnz, rows, columns, *rest):
    xcoosortByRow(h, n, m, nnz, columns, rows, *rest)


def _csr_arrays(t, m, nnz, values, offsets, indices):
    return (
        _ints(offsets, m + 1),
        _ints(indices, nnz),
        device.view(values, t, nnz) if values else np.ones(nnz),
    )


def _csr(t, m, n, *arrays):
    return _build("csr", (m, n), *_csr_arrays(t, m, *arrays))


def csr2cscEx2(
    h, m, n, nnz, values, offsets, indices, out_values, out_offsets, out_indices, value_type, *_
):
    t = data_type(value_type)
    _write(
        _csr_arrays(t, n, nnz, out_values, out_offsets, out_indices),
        _csr(t, m, n, nnz, values, offsets, indices).tocsc(),
    )


def xcsrgeam2Nnz(h, m, n, da, nnza, pa, ia, db, nnzb, pb, ib, dc, pc, total, _):
    pattern = _csr(None, m, n, nnza, 0, pa, ia) + _csr(None, m, n, nnzb, 0, pb, ib)
    _ints(pc, m + 1)[...], host_scalar(total, "i4")[...] = pattern.indptr, pattern.nnz
    _size_to_host()


def csrgeam2(
    t, h, m, n, alpha, da, nnza, va, pa, ia, beta, db, nnzb, vb, pb, ib, dc, vc, pc, ic, _
):
    a, b = _csr(t, m, n, nnza, va, pa, ia), _csr(t, m, n, nnzb, vb, pb, ib)
    total = _with_pattern(
        _ones(a) + _ones(b), a * host_scalar(alpha, t)[()] + b * host_scalar(beta, t)[()]
    )
    _write(_csr_arrays(t, m, total.nnz, vc, pc, ic), total)


def csrlsvqr(a, b, tol=0, reorder=1):
    """cuSOLVER's sparse solve, as cupyx.cusolver offers it to spsolve and to the splines."""
    import scipy.sparse.linalg

    n = b.size
    if a.format != "csr" or a.shape != (n, n) or b.ndim != 1 or a.indices.dtype != "i4":
        raise ValueError(
            "expected a square CSR matrix with 32-bit indices and a vector of its size"
        )
    if a.dtype != b.dtype:
        raise TypeError("the matrix and the vector differ in dtype")
    x = b.copy()

    @routine
    def solve():
        matrix = _csr(a.dtype, n, n, a.nnz, a.data.data.ptr, a.indptr.data.ptr, a.indices.data.ptr)
        vector = device.view(x.data.ptr, a.dtype, n)
        vector[...] = scipy.sparse.linalg.spsolve(matrix, vector)
        _size_to_host()

    solve()
    return x


def _host_pointers_only(h, mode):
    if mode:
        device.refusal("cuSPARSE's device pointer mode")()


CUSPARSE = dict(
    CuSparseError=type("CuSparseError", (RuntimeError,), {}),
    CUSPARSE_OPERATION_NON_TRANSPOSE=0,
    CUSPARSE_OPERATION_TRANSPOSE=1,
    CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE=2,
    CUSPARSE_INDEX_BASE_ZERO=0,
    CUSPARSE_INDEX_32I=2,
    CUSPARSE_INDEX_64I=3,
    CUSPARSE_POINTER_MODE_HOST=0,
    CUSPARSE_ORDER_COL=1,
    CUSPARSE_ORDER_ROW=2,
    get_build_version=lambda: 12603,
    getVersion=lambda h: 12603,
    is_cuda_python_build=lambda: False,
    setPointerMode=_host_pointers_only,
    spGEMM_compute=spGEMM_compute,
    spMatGetSize=spMatGetSize,
    createCsr=lambda *args: _describe("csr", *args),
    createCsc=lambda *args: _describe("csc", *args),
    createCoo=lambda *args: _describe("coo", *args[:7], *args[6:]),
    createDnVec=lambda n, pointer, t: create(
        pointer=pointer, type=data_type(t), shape=n, strides=None
    ),
    createDnMat=lambda rows, columns, ld, pointer, t, order: create(
        pointer=pointer,
        type=data_type(t),
        shape=(rows, columns),
        strides=(1, ld) if order == 1 else (ld, 1),
    ),
    createSpVec=lambda n, nnz, indices, values, index_type, base, t: create(
        nnz=nnz,
        indices=indices,
        values=values,
        index_type=_INDEX_TYPES[index_type],
        value_type=data_type(t),
    ),
    csrSetPointers=lambda handle, *pointers: setattr(lookup(handle), "pointers", pointers),
    **dict.fromkeys(["create", "createMatDescr", "spGEMM_createDescr"], create),
    **dict.fromkeys(
        [
            "destroy",
            "destroyMatDescr",
            "destroySpMat",
            "destroySpVec",
            "destroyDnMat",
            "destroyDnVec",
            "spGEMM_destroyDescr",
        ],
        destroy,
    ),
    **dict.fromkeys(
        ["setStream", "setMatType", "setMatIndexBase", "setMatFillMode", "setMatDiagType"],
        lambda *args: None,
    ),
    **dict.fromkeys(
        [  # sizes of work buffers
            "spGEMM_workEstimation",
            *(
                f"{name}_bufferSize"
                for name in ["spMV", "spMM", "sparseToDense", "denseToSparse", "csr2cscEx2"]
            ),
            *(
                f"{name}_bufferSizeExt"
                for name in [
                    "xcsrsort",
                    "xcscsort",
                    "xcoosort",
                    "scsrgeam2",
                    "dcsrgeam2",
                    "ccsrgeam2",
                    "zcsrgeam2",
                ]
            ),
        ],
        lambda *args: 1,
    ),
    **{f"{prefix}csrgeam2": routine(csrgeam2, t) for prefix, t in PRECISIONS.items()},
    **{
        function.__name__: routine(function)
        for function in [
            spMV,
            spMM,
            sparseToDense,
            gather,
            denseToSparse_analysis,
            denseToSparse_convert,
            spGEMM_copy,
            xcsrgeam2Nnz,
            createIdentityPermutation,
            xcoo2csr,
            xcsr2coo,
            xcsrsort,
            xcscsort,
            xcoosortByRow,
            xcoosortByColumn,
            csr2cscEx2,
        ]
    },
)
