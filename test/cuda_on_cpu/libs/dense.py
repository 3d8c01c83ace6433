"""cuBLAS and cuSOLVER. Matrices are column-major; `t` is the dtype of a routine's prefix."""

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

LOWER, LEFT, DEVICE_POINTERS = 0, 0, 1


def _real(t):
    return np.finfo(t).dtype


def _vector(pointer, t, n, step=1):
    if step < 1:
        device.refusal("vector increments below 1")()
    return device.view(pointer, t, n, (step,))


def _matrix(pointer, t, rows, columns, ld, op=0):
    """The rows x columns matrix op(A)."""
    shape = (columns, rows) if op else (rows, columns)
    if ld < shape[0]:
        raise device.error(device.INVALID_VALUE, "leading dimension smaller than the matrix")
    return apply_op(op, device.view(pointer, t, shape, (1, ld)))


def _scalar(handle, pointer, t):
    return (device.view if lookup(handle).mode == DEVICE_POINTERS else host_scalar)(pointer, t)


def _deliver(handle, pointer, t, value):
    _scalar(handle, pointer, t)[...] = value
    if lookup(handle).mode != DEVICE_POINTERS:
        device.count_copy("d2h", np.dtype(t).itemsize)
        counters.syncs += 1


def _pointers(table, count):
    return device.view(table, "u8", count).tolist()


def _lapack(name, t):
    import scipy.linalg

    return scipy.linalg.get_lapack_funcs(name, dtype=np.dtype(t))


# ---- cuBLAS ----


def dotu(t, h, n, x, incx, y, incy, out):
    _deliver(h, out, t, _vector(x, t, n, incx) @ _vector(y, t, n, incy))


def dotc(t, h, n, x, incx, y, incy, out):
    _deliver(h, out, t, np.vdot(_vector(x, t, n, incx), _vector(y, t, n, incy)))


def nrm2(t, h, n, x, incx, out):
    _deliver(h, out, _real(t), np.hypot.reduce(abs(_vector(x, t, n, incx)), initial=0, dtype="f8"))


def asum(t, h, n, x, incx, out):
    _deliver(h, out, _real(t), _taxicab(_vector(x, t, n, incx)).sum())


def amax(t, h, n, x, incx, out):
    _deliver(h, out, "i4", n and _taxicab(_vector(x, t, n, incx)).argmax() + 1)


def amin(t, h, n, x, incx, out):
    _deliver(h, out, "i4", n and _taxicab(_vector(x, t, n, incx)).argmin() + 1)


def axpy(t, h, n, alpha, x, incx, y, incy):
    _vector(y, t, n, incy)[...] += _scalar(h, alpha, t) * _vector(x, t, n, incx)


def scal(t, h, n, alpha, x, incx):
    _vector(x, t, n, incx)[...] *= _scalar(h, alpha, t)


def real_scal(t, h, n, alpha, x, incx):
    _vector(x, t, n, incx)[...] *= _scalar(h, alpha, _real(t))


def _taxicab(x):
    return abs(x.real) + abs(x.imag)


def gemv(t, h, op, m, n, alpha, a, lda, x, incx, beta, y, incy):
    a = apply_op(op, _matrix(a, t, m, n, lda))
    product = _scalar(h, alpha, t) * (a @ _vector(x, t, a.shape[1], incx))
    accumulate(_vector(y, t, len(a), incy), product, _scalar(h, beta, t))


def geam(t, h, opa, opb, m, n, alpha, a, lda, beta, b, ldb, c, ldc):
    terms = [(_scalar(h, alpha, t), a, lda, opa), (_scalar(h, beta, t), b, ldb, opb)]
    _matrix(c, t, m, n, ldc)[...] = sum(
        scale * _matrix(p, t, m, n, ld, op) for scale, p, ld, op in terms if scale
    )


def gemm(t, h, opa, opb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    wide = np.promote_types(t, "f4")
    product = np.matmul(_matrix(a, t, m, k, lda, opa), _matrix(b, t, k, n, ldb, opb), dtype=wide)
    accumulate(_matrix(c, t, m, n, ldc), _scalar(h, alpha, wide) * product, _scalar(h, beta, wide))


def gemmBatched(t, h, opa, opb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, count):
    for ai, bi, ci in zip(*(_pointers(table, count) for table in (a, b, c))):
        gemm(t, h, opa, opb, m, n, k, alpha, ai, lda, bi, ldb, beta, ci, ldc)


def gemmStridedBatchedEx(
    h, opa, opb, m, n, k, alpha, a, ta, lda, sa, b, tb, ldb, sb, beta, c, tc, ldc, sc, count, *_
):
    if not ta == tb == tc:
        device.refusal("matrix products of mixed types")()
    t = np.dtype(data_type(tc))
    for i in range(0, count * t.itemsize, t.itemsize):
        gemm(
            t, h, opa, opb, m, n, k, alpha, a + i * sa, lda, b + i * sb, ldb, beta, c + i * sc, ldc
        )


def gemmEx(h, opa, opb, m, n, k, alpha, a, ta, lda, b, tb, ldb, beta, c, tc, ldc, *_):
    gemmStridedBatchedEx(
        h, opa, opb, m, n, k, alpha, a, ta, lda, 0, b, tb, ldb, 0, beta, c, tc, ldc, 0, 1
    )


def trsm(t, h, side, uplo, op, diagonal, m, n, alpha, a, lda, b, ldb):
    import scipy.linalg

    size, b = m if side == LEFT else n, _matrix(b, t, m, n, ldb)
    b[...] = scipy.linalg.get_blas_funcs("trsm", dtype=b.dtype)(
        _scalar(h, alpha, t),
        _matrix(a, t, size, size, lda),
        b,
        side=side,
        lower=uplo == LOWER,
        trans_a=op,
        diag=diagonal,
    )


def getrfBatched(t, h, n, a, lda, pivots, info, count):
    for i, ai in enumerate(_pointers(a, count)):
        getrf(t, h, n, n, ai, lda, 0, pivots and pivots + 4 * n * i, info + 4 * i)


def getrsBatched(t, h, op, n, nrhs, a, lda, pivots, b, ldb, info, count):
    for i, (ai, bi) in enumerate(zip(_pointers(a, count), _pointers(b, count))):
        host_scalar(info, "i4")[...] = _lu_solve(
            t, op, n, ai, lda, pivots + 4 * n * i, _matrix(bi, t, n, nrhs, ldb)
        )


def getriBatched(t, h, n, a, lda, pivots, c, ldc, info, count):
    for i, (ai, ci) in enumerate(zip(_pointers(a, count), _pointers(c, count))):
        inverse = _matrix(ci, t, n, n, ldc)
        inverse[...] = np.eye(n)
        _lu_solve(t, 0, n, ai, lda, pivots + 4 * n * i, inverse)
        zeros = np.flatnonzero(_matrix(ai, t, n, n, lda).diagonal() == 0)
        device.view(info + 4 * i, "i4")[...] = zeros[0] + 1 if len(zeros) else 0


# ---- cuSOLVER ----


def getrf(t, h, m, n, a, lda, work, pivots, info):
    if not pivots:
        device.refusal("LU factorisation without pivoting")()
    a = _matrix(a, t, m, n, lda)
    a[...], swaps, device.view(info, "i4")[...] = _lapack("getrf", t)(a)
    _vector(pivots, "i4", min(m, n))[...] = swaps + 1


def _lu_solve(t, op, n, a, lda, pivots, b):
    b[...], status = _lapack("getrs", t)(
        _matrix(a, t, n, n, lda), _vector(pivots, "i4", n) - 1, b, trans=op
    )
    return status


def getrs(t, h, op, n, nrhs, a, lda, pivots, b, ldb, info):
    device.view(info, "i4")[...] = _lu_solve(t, op, n, a, lda, pivots, _matrix(b, t, n, nrhs, ldb))


def potrf(t, h, uplo, n, a, lda, work, lwork, info):
    a = _matrix(a, t, n, n, lda)
    a[...], status = _lapack("potrf", t)(a, lower=uplo == LOWER, clean=False)
    device.view(info, "i4")[...] = status
    if status:  # CuPy does not look at the status by default; do not leave plausible numbers
        a[status - 1 :, status - 1 :] = np.nan


def potrfBatched(t, h, uplo, n, a, lda, info, count):
    for i, ai in enumerate(_pointers(a, count)):
        potrf(t, h, uplo, n, ai, lda, 0, 0, info + 4 * i)


def potrs(t, h, uplo, n, nrhs, a, lda, b, ldb, info):
    b = _matrix(b, t, n, nrhs, ldb)
    b[...], device.view(info, "i4")[...] = _lapack("potrs", t)(
        _matrix(a, t, n, n, lda), b, lower=uplo == LOWER
    )


def geqrf(t, h, m, n, a, lda, tau, work, lwork, info):
    a = _matrix(a, t, m, n, lda)
    a[...], _vector(tau, t, min(m, n))[...], _, device.view(info, "i4")[...] = _lapack("geqrf", t)(
        a
    )


def orgqr(t, h, m, n, k, a, lda, tau, work, lwork, info):
    a = _matrix(a, t, m, n, lda)
    a[...], _, device.view(info, "i4")[...] = _lapack("orgqr", t)(a, _vector(tau, t, k))


def gesvd(t, h, jobu, jobvt, m, n, a, lda, s, u, ldu, vt, ldvt, work, lwork, rwork, info):
    a = _matrix(a, t, m, n, lda)
    left, _vector(s, _real(t), min(m, n))[...], right = np.linalg.svd(
        a, full_matrices=ord("A") in (jobu, jobvt)
    )
    a[...], device.view(info, "i4")[...] = np.nan, 0
    for job, full, thin, pointer, ld in (
        (jobu, left, left[:, :n], u, ldu),
        (jobvt, right, right[:m], vt, ldvt),
    ):
        factor = full if chr(job) == "A" else thin
        if chr(job) == "O":  # overwrite the input
            a[: len(factor), : factor.shape[1]] = factor
        elif chr(job) != "N":
            _matrix(pointer, t, *factor.shape, ld)[...] = factor


def xsyevd(h, params, vectors, uplo, n, ta, a, lda, tw, w, *rest):
    a = _matrix(a, data_type(ta), n, n, lda)
    _vector(w, data_type(tw), n)[...], basis = np.linalg.eigh(a, "L" if uplo == LOWER else "U")
    a[...], device.view(rest[-1], "i4")[...] = basis if vectors else np.nan, 0


def _typed(function, names=None):
    """The four precisions of a routine; `names` lists them where they are not prefix + name."""
    names = names.split() if names else [prefix + function.__name__ for prefix in PRECISIONS]
    return {
        name: routine(function, t) for name, t in zip(names, PRECISIONS.values()) if name != "-"
    }


def _family(*functions):
    return {name: call for function in functions for name, call in _typed(function).items()}


_HANDLES = {
    "create": lambda: create(mode=0),
    "destroy": destroy,
    "setStream": lambda h, stream: None,
}

CUBLAS = dict(
    _HANDLES,
    CUBLASError=type("CUBLASError", (RuntimeError,), {}),
    getVersion=lambda h: 130000,
    CUBLAS_OP_N=0,
    CUBLAS_OP_T=1,
    CUBLAS_OP_C=2,
    CUBLAS_POINTER_MODE_HOST=0,
    CUBLAS_POINTER_MODE_DEVICE=1,
    CUBLAS_SIDE_LEFT=0,
    CUBLAS_SIDE_RIGHT=1,
    CUBLAS_FILL_MODE_LOWER=0,
    CUBLAS_FILL_MODE_UPPER=1,
    CUBLAS_DIAG_NON_UNIT=0,
    CUBLAS_DIAG_UNIT=1,
    getPointerMode=lambda h: lookup(h).mode,
    setPointerMode=lambda h, mode: setattr(lookup(h), "mode", mode),
    gemmEx=routine(gemmEx),
    gemmStridedBatchedEx=routine(gemmStridedBatchedEx),
    **_family(
        axpy, scal, gemv, geam, gemm, gemmBatched, trsm, getrfBatched, getrsBatched, getriBatched
    ),
    **_typed(dotu, "sdot ddot cdotu zdotu"),
    **_typed(dotc, "- - cdotc zdotc"),
    **_typed(real_scal, "- - csscal zdscal"),
    **_typed(nrm2, "snrm2 dnrm2 scnrm2 dznrm2"),
    **_typed(asum, "sasum dasum scasum dzasum"),
    **_typed(amax, "isamax idamax icamax izamax"),
    **_typed(amin, "isamin idamin icamin izamin"),
)

_SOLVERS = _family(getrf, getrs, potrf, potrfBatched, potrs, geqrf, gesvd) | _typed(
    orgqr, "sorgqr dorgqr cungqr zungqr"
)
CUSOLVER = dict(
    _HANDLES,
    CUSOLVERError=type("CUSOLVERError", (RuntimeError,), {}),
    CUSOLVER_EIG_MODE_NOVECTOR=0,
    CUSOLVER_EIG_MODE_VECTOR=1,
    createParams=create,
    destroyParams=destroy,
    xsyevd=routine(xsyevd),
    xsyevd_bufferSize=lambda *args: (1, 1),
    **_SOLVERS,
    **{f"{name}_bufferSize": lambda *args: 1 for name in _SOLVERS},
)
