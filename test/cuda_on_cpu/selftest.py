"""The emulator against NumPy and SciPy: make test-cuda ARGS=test/cuda_on_cpu/selftest.py"""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import cupy as cp
import cupyx.scipy.fft
import cupyx.scipy.sparse
import cupyx.scipy.sparse.linalg
import cupyx.scipy.special
import numpy as np
import pytest
import scipy.fft
import scipy.sparse
import scipy.special
from cupy.cuda.compiler import CompileException
from cupy.cuda.runtime import CUDARuntimeError
from cupy_backends.cuda.api.driver import CUDADriverError

import cuda_on_cpu

each = pytest.mark.parametrize
REAL, ALL = ["float32", "float64"], ["float32", "float64", "complex64", "complex128"]


def sample(shape, dtype="float64", seed=0):
    re, im = np.random.default_rng(seed).standard_normal((2, *np.atleast_1d(shape)))
    return (re + 1j * im if np.dtype(dtype).kind == "c" else re).astype(dtype)


def agree(got, wanted, same_dtype=True):
    assert isinstance(got, cp.ndarray)
    wanted = np.asarray(wanted)
    assert got.shape == wanted.shape and (got.dtype == wanted.dtype or not same_dtype)
    if got.dtype.kind in "biu":
        return np.testing.assert_array_equal(got.get(), wanted)
    tolerance = 200 * np.finfo(got.dtype).eps
    np.testing.assert_allclose(
        got.get(), wanted, tolerance, tolerance * abs(wanted).max(initial=0), equal_nan=False
    )


def compare(expression, dtype):
    """Evaluate with NumPy and CuPy. a, b: matrices; v: a long vector; i: indices of rows."""

    def add_at(xp, target, *args):
        xp.add.at(target, *args)
        return target

    def put(target, where, value):
        target[where] = value
        return target

    host = {
        "a": sample((6, 35), dtype),
        "b": sample((6, 35), dtype, 1),
        "v": sample(5000, dtype, 2),
        "i": np.array([3, 0, 3, 5, 1]),
    }
    got, wanted = (
        eval(
            expression,
            dict(xp=xp, add_at=add_at, put=put, **{k: xp.array(x) for k, x in host.items()}),
        )
        for xp in (cp, np)
    )
    agree(got, wanted)


# ---- Arrays ----


@each("dtype", ALL)
@each(
    "expression",
    [
        "a * b - a / b + 2",
        "xp.exp(a) + xp.sin(b) * xp.tanh(a)",
        "xp.sqrt(abs(a)) + xp.log(abs(b))",
        "a ** 2",
        "a.conj().real",
        "a[:, None, ::2] * b[None, :, ::-2]",
        "a.T.copy()",
        "a.astype('complex128')",
        "(v + 1).sum()",
        "a.sum(0)",
        "a.mean(1)",
        "a[:, :4].prod(1)",
        "v.var()",
        "xp.cumsum(v)",
        "xp.cumsum(a, 0)",
        "xp.cumsum(a, 1)",
        "a[i]",
        "a[i, i]",
        "v[v.real > 0]",
        "put(a, a.real > 0, 7)",
        "put(a, i[1:], b[:4])",
        "xp.take(a, i, 1)",
        "xp.einsum('ij,kj->ik', a, b)",
        "xp.einsum('ij,ij', a, b)",
        "a @ b.T",
        "a.T @ b[:, 0]",
        "xp.vdot(a, b)",
        "a.reshape(2, 3, 35) @ b.T.reshape(2, 35, 3)",
        "a.reshape(2, 1, 3, 35) @ b.T.reshape(3, 35, 2)",
        "xp.linalg.norm(v)",
        "xp.linalg.norm(a, axis=0)",
        "xp.concatenate([a, b, a], 1)",
        "xp.stack([a] * 12)",
        "xp.roll(a, (2, -3), (0, 1))",
        "xp.pad(a, 2)",
        "xp.where(a.real > 0, a, b)",
        "xp.sort(v)",
        "xp.sort(a, 0)",
        "xp.linalg.solve(a @ a.conj().T, b)",
        "xp.linalg.inv(a @ a.conj().T)",
        "xp.linalg.det(a @ a.conj().T)",
        "xp.linalg.cholesky(a @ a.conj().T)",
        "xp.linalg.eigvalsh(a @ a.conj().T)",
        "xp.matmul(*xp.linalg.qr(a.T))",
        "xp.linalg.pinv(a)",
        "xp.linalg.inv(a.reshape(2, 3, 35) @ a.conj().reshape(2, 3, 35).swapaxes(1, 2))",
    ],
)
def test_any_dtype(expression, dtype):
    compare(expression, dtype)


@each("dtype", REAL)
@each(
    "expression",
    [
        "xp.arctan2(a, b) + xp.floor(a) + a % b",
        "xp.clip(a, -1, 1)",
        "v.max()",
        "a.argmin(1)",
        "(a > 0).any(0)",
        "add_at(xp, a, i, b[:5])",
        "xp.bincount(i)",
        "xp.bincount(i, v[:5]).astype(a.dtype)",
        "xp.nonzero(v > 0)[0]",
        "xp.interp(a.astype('d'), xp.linspace(-1, 1, 35), b[0].astype('d'))",
        "xp.searchsorted(xp.sort(v), a)",
        "xp.argsort(a, 1)",
        "xp.unique(i)",
        "xp.median(v)",
        "xp.histogram(v, xp.linspace(-3, 3, 9))[0]",
        "(10 * a).astype('int32') @ (10 * b).astype('int32').T // 3",
        "(a.astype('float16') + 1).view('uint16')",
    ],
)
def test_real_dtype(expression, dtype):
    compare(expression, dtype)


@each("dtype", REAL)
@each(
    "name",
    [
        "erf",
        "erfc",
        "erfcx",
        "erfinv",
        "erfcinv",
        "ndtr",
        "ndtri",
        "log_ndtr",
        "gammaln",
        "digamma",
        "expit",
        "i0",
        "j1",
    ],
)
def test_special(name, dtype):
    x = np.linspace(0.001, 0.999, 50, dtype=dtype) * (
        1 if name in ("erfinv", "erfcinv", "ndtri") else 8
    )
    agree(getattr(cupyx.scipy.special, name)(cp.array(x)), getattr(scipy.special, name)(x))


@each("dtype", REAL)
@each("norm", ["backward", "ortho"])
@each(
    "shape, axes, order",
    [
        ((9,), None, "C"),
        ((4, 7), None, "C"),
        ((4, 7), None, "F"),
        ((3, 4, 6), (1, 2), "C"),
        ((3, 4, 6), (0, 1), "C"),
        ((3, 4, 5), (2, 0), "C"),
        ((2, 3, 4, 5), None, "C"),
    ],
)
def test_fft(shape, axes, order, norm, dtype):
    real, full = (
        np.asarray(sample(shape, t), order=order) for t in (dtype, np.result_type(dtype, 1j))
    )
    size = [shape[axis] for axis in axes or range(len(shape))]
    for module in cp.fft, cupyx.scipy.fft:
        for name, x in {
            "fftn": full,
            "ifftn": full,
            "rfftn": real,
            "irfftn": scipy.fft.rfftn(real, axes=axes),
        }.items():
            on_device, options = (
                cp.array(x),
                {"s": size, "axes": axes or tuple(range(len(shape))), "norm": norm},
            )
            agree(
                getattr(module, name)(on_device, **options), getattr(scipy.fft, name)(x, **options)
            )
            agree(on_device, x)


@each("dtype", ALL)
@each("layout", ["csr", "csc", "coo"])
def test_sparse(layout, dtype):
    dense = sample((7, 9), dtype) * (sample((7, 9), seed=1) > 0.4)
    m = getattr(cupyx.scipy.sparse, f"{layout}_matrix")(scipy.sparse.coo_matrix(dense))
    x, y = sample((9, 3), dtype), sample(7, dtype)
    agree(m @ cp.array(x[:, 0]), dense @ x[:, 0])
    agree(m @ cp.array(x), dense @ x)
    agree(m.T @ cp.array(y), dense.T @ y)
    agree(cupyx.scipy.sparse.linalg.aslinearoperator(m).rmatvec(cp.array(y)), dense.conj().T @ y)
    agree((m @ m.T).toarray(), dense @ dense.T)
    agree((m + 2 * m).toarray(), 3 * dense)
    agree(type(m)(cp.array(dense)).toarray(), dense)
    for other in "csr", "csc", "coo":
        agree(m.asformat(other).toarray(), dense)
    rows, columns, values = np.array([2, 0, 2, 1]), np.array([1, 3, 1, 0]), sample(4, dtype)
    repeated = type(m)((cp.array(values), (cp.array(rows), cp.array(columns))), shape=(3, 4))
    agree(repeated.tocsr().toarray(), scipy.sparse.coo_matrix((values, (rows, columns))).toarray())


@each("dtype", ALL)
def test_cublas_vectors(dtype):

    x, y = sample(20, dtype), sample(20, dtype, 1)
    dx, dy = cp.array(x), cp.array(y)
    agree(cp.cublas.dotc(dx, dy), np.vdot(x, y))
    agree(cp.cublas.nrm2(dx), np.linalg.norm(x))
    cp.cublas.axpy(2, dx, dy)
    agree(dy, 2 * x + y)


def test_random():
    for make in cp.random.RandomState, cp.random.default_rng:
        x = make(1).standard_normal(20001)
        assert (
            abs(x.mean()) < 0.05
            and abs(x.std() - 1) < 0.05
            and (x == make(1).standard_normal(20001)).all()
        )
        assert abs(make(1).uniform(2, 4, 20000).mean() - 3) < 0.05
    agree(cp.unique(cp.random.randint(2, 5, 1000)), [2, 3, 4])
    agree(cp.sort(cp.random.permutation(50)), np.arange(50), same_dtype=False)


@each("dtype", REAL)
@each("norm", [0, 1, "ortho"])
@each("shape", [(8,), (6, 7), (3, 4, 6)])
def test_vkfft(shape, norm, dtype):
    vk = pytest.importorskip("pyvkfft.fft")
    options = {"norm": {0: "backward", 1: "backward", "ortho": "ortho"}[norm]}
    x, z, odd = sample(shape, dtype), sample(shape, np.result_type(dtype, 1j)), shape[-1] % 2
    back = x.size if norm == 0 else 1
    agree(vk.fftn(cp.array(z), norm=norm), scipy.fft.fftn(z, **options))
    agree(vk.ifftn(cp.array(z), norm=norm), scipy.fft.ifftn(z, **options) * back)
    agree(vk.fftn(cp.array(z), axes=(0,), norm=norm), scipy.fft.fftn(z, axes=[0], **options))
    spectrum = vk.rfftn(cp.array(x), norm=norm)
    agree(spectrum, scipy.fft.rfftn(x, **options))
    agree(vk.irfftn(spectrum, cp.empty(shape, dtype), norm=norm), x * back)
    assert cp.isnan(spectrum).all()
    padded = cp.empty((*shape[:-1], shape[-1] + 2 - odd), dtype)
    padded[..., : shape[-1]] = cp.array(x)
    app = vk.VkFFTApp_cuda(padded.shape, padded.dtype, r2c=True, r2c_odd=bool(odd), norm=norm)
    spectrum = app.fft(padded)
    agree(spectrum, scipy.fft.rfftn(x, **options))
    agree(app.ifft(spectrum)[..., : shape[-1]], x * back)


def test_vkfft_misuse():
    vk = pytest.importorskip("pyvkfft.fft")
    z = sample((4, 6, 8), "complex128")
    agree(vk.fftn(cp.array(z).T), np.fft.fftn(z.T))
    for bad in cp.array(z)[:, :, ::2], cp.array(z).transpose(1, 0, 2), cp.array(z.real):
        pytest.raises(ValueError, vk.fftn, bad)


# ---- User kernels ----


def kernel(parameters, body):
    return cp.RawKernel(f'extern "C" __global__ void k({parameters}) {{ {body} }}', "k")


@each("dtype, ctype", [("float32", "float"), ("float64", "double")])
def test_shared_memory_shuffles_atomics(dtype, ctype):
    name = f"total<{ctype}>"
    total = cp.RawModule(
        name_expressions=[name],
        code="""
        template <class T> __global__ void total(const T* x, int n, T* sum, unsigned* positive) {
            extern __shared__ __align__(sizeof(T)) unsigned char bytes[];
            __shared__ T partial[32];
            T* staged = (T*)bytes;
            int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
            staged[t] = i < n ? x[i] : 0;
            __syncthreads();
            T v = staged[blockDim.x - 1 - t];
            unsigned votes = __ballot_sync(~0u, v > 0);
            for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d);
            if (t % 32 == 0) partial[t / 32] = v, atomicAdd(positive, __popc(votes));
            __syncthreads();
            if (t < blockDim.x / 32) atomicAdd(sum, partial[t]);
        }""",
    ).get_function(name)
    x, result, positive = (
        abs(sample(1000, dtype)) - 0.1,
        cp.zeros((), dtype),
        cp.zeros((), "uint32"),
    )
    total(
        (8,), (128,), (cp.array(x), np.int32(1000), result, positive), shared_mem=128 * x.itemsize
    )
    agree(result, x.sum())
    assert positive == (x > 0).sum()


def test_shuffle_widths():
    out, lane = cp.empty((4, 32), "int32"), np.arange(32)
    kernel(
        "int* o",
        """int t = threadIdx.x; o[t] = __shfl_sync(~0u, t, 3, 8);
        o[32 + t] = __shfl_up_sync(~0u, t, 2, 8);
        o[64 + t] = __shfl_down_sync(~0u, t, 2, 8);
        o[96 + t] = t < 16 ? __shfl_xor_sync(0xffff, t, 5) : -1;""",
    )((1,), (32,), (out,))
    agree(
        out,
        [
            lane // 8 * 8 + 3,
            lane - 2 * (lane % 8 >= 2),
            lane + 2 * (lane % 8 < 6),
            np.where(lane < 16, lane ^ 5, -1),
        ],
        False,
    )


def test_grid_of_three_dimensions():
    out = cp.empty((4, 3, 2, 2, 3, 5), "int32")
    kernel(
        "int* o",
        """int b = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        int row = (b * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y;
        int i = row * blockDim.x + threadIdx.x;
        o[i] = i;""",
    )((2, 3, 4), (5, 3, 2), (out,))
    agree(out.ravel(), np.arange(out.size, dtype="int32"))


def test_constant_memory_macros_and_complex():
    module = cp.RawModule(
        options=("-DSHIFT=2",),
        code="""#include <cupy/complex.cuh>
        typedef long long int64_t;
        __constant__ double weights[4];
        #define MAKE(name) extern "C" __global__ void name##_kernel( \\
                complex<double>* z, complex<double> c) { \\
            int64_t t = threadIdx.x; z[t] = exp(z[t]) * weights[t] * c + double(SHIFT); }
        MAKE(scale)""",
    )
    cp.ndarray(4, "float64", module.get_global("weights"))[...] = cp.arange(4)
    z = cp.array(sample(4, "complex128"))
    module.get_function("scale_kernel")((1,), (4,), (z, 1j))
    agree(z, np.exp(sample(4, "complex128")) * np.arange(4) * 1j + 2)


def test_generated_kernels():
    x = sample(100)
    agree(
        cp.ElementwiseKernel("raw T x, T s", "T y", "y = s * x[99 - i]")(
            cp.array(x), 2.0, size=100
        ),
        2 * x[::-1],
    )
    agree(
        cp.ReductionKernel("T x", "T y", "x * x", "a + b", "y = sqrt(a)", "0", "length")(
            cp.array(x)
        ),
        np.linalg.norm(x),
    )
    agree(cp.fuse(kernel_name="fused")(lambda x: cp.sum(x * x + 1))(cp.array(x)), np.sum(x * x + 1))


def test_threads():
    with ThreadPoolExecutor(4) as pool:
        sums = list(
            pool.map(lambda n: float(cp.sort(cp.arange(n, dtype="float64")).sum()), range(1, 300))
        )
    assert sums == [n * (n - 1) / 2 for n in range(1, 300)]


# ---- Strictness ----


def test_cupy_refuses():
    x = cp.ones(3)
    pytest.raises(TypeError, np.asarray, x)
    pytest.raises(TypeError, lambda: x + np.ones(3))
    pytest.raises(TypeError, kernel("double* x", ""), (1,), (1,), (np.ones(3),))
    with cp.cuda.Device(1):
        with pytest.raises(ValueError, match="current device"):
            x + x
        moved = cp.asarray(x)
        assert moved.device.id == 1 and (moved + moved).sum() == 6


def test_poison():
    cp.ones(100)  # returns a used block to the pool
    assert all(cp.isnan(cp.empty(100, dtype)).all() for dtype in ALL)
    out = cp.zeros(64)
    kernel(
        "double* o",
        "__shared__ double s[64]; s[threadIdx.x] = 1; o[threadIdx.x] = s[63 - threadIdx.x];",
    )((1,), (64,), (out,))
    assert cp.isnan(out).any()  # the barrier is missing


def test_bad_launches():
    x, host, write = cp.zeros(4), np.zeros(4), kernel("double* x", "x[0] = 1;")
    for launch, text in [
        (lambda: write((1,), (1025,), (x,)), "INVALID_VALUE"),
        (lambda: write((1,), (1,), (x,), shared_mem=50000), "INVALID_VALUE"),
        (lambda: write((1,), (1,), (np.uint64(host.ctypes.data),)), "host pointer"),
        (lambda: write((1,), (1,), (None,)), "illegal"),
        (lambda: kernel("", "assert(threadIdx.x < 3);")((1,), (4,), ()), "assertion"),
        (
            lambda: kernel("", "extern __shared__ int s[]; s[threadIdx.x] = 0;")(
                (1,), (8,), (), shared_mem=8
            ),
            "beyond",
        ),
        (
            lambda: kernel("", "if (threadIdx.x) __syncthreads(); else __syncwarp();")(
                (1,), (32,), ()
            ),
            "deadlock",
        ),
        (lambda: cp.RawKernel("__global__ void k() {}", "k").compile(), "NOT_FOUND"),
    ]:
        with pytest.raises(CUDADriverError, match=text):
            launch()
    with cp.cuda.Device(1), pytest.raises(CUDADriverError, match="another device"):
        write((1,), (1,), (x,))
    pytest.raises(CompileException, kernel("", "nonsense;").compile)


def test_nvrtc_has_a_say():
    if not cuda_on_cpu.kernels._nvrtc_version():
        pytest.skip("NVRTC is not installed")
    pytest.raises(
        CompileException, kernel("int n, int* o", "int a[n]; a[0] = 1; *o = a[0];").compile
    )
    pytest.raises(
        CompileException, cp.ElementwiseKernel("T x", "T y", "y = x * HUGE_VAL", "mine"), cp.ones(2)
    )
    pytest.raises(
        NotImplementedError, kernel("int* o", 'asm("mov.u32 %0, %%laneid;" : "=r"(*o));').compile
    )


def python(code, **settings):
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        capture_output=True,
        text=True,
        env=os.environ | settings,
    )


def test_fence():
    child = python(
        """
        import cupy
        shift = cupy.ElementwiseKernel("raw T x", "T y", "y = x[i + 1]")
        print(shift(cupy.ones(6), size=5).sum())
        shift(cupy.ones(6), size=6)""",
        CUDA_ON_CPU_FENCE="1",
    )
    assert child.stdout == "5.0\n" and "illegal" in child.stderr


def test_host_cannot_read_device_memory():
    child = python("""
        import ctypes, resource, cupy
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        x = cupy.ones(3)
        print(x.sum(), flush=True)
        print(ctypes.c_double.from_address(x.data.ptr).value)""")
    assert child.stdout == "3.0\n" and "Segmentation fault" in child.stderr


def test_gaps_are_named():
    for call, name in [
        (lambda: cp.linalg.eig(cp.eye(2)), "geev"),
        (cp.random.XORWOW, "XORWOW"),
        (lambda: cp.cuda.runtime.ipcGetMemHandle(0), "ipcGetMemHandle"),
        (lambda: kernel("", "").num_regs, "attribute"),
        (lambda: cp.cuda.runtime.mallocAsync(8, 0), "mallocAsync"),
    ]:
        with pytest.raises(NotImplementedError, match=name):
            call()


def test_counters():
    with cuda_on_cpu.count() as upload:
        x = cp.asarray(np.ones(10))
    with cuda_on_cpu.count() as work:
        total = (x * x).sum()
    with cuda_on_cpu.count() as download:
        bool(total)
    changed = [{name: n for name, n in vars(c).items() if n} for c in (upload, work, download)]
    assert [counts.pop("host_calls") for counts in changed] == [1, 2, 1]
    assert changed == [
        {"h2d_copies": 1, "h2d_bytes": 80},
        {"launches": 2},
        {"d2h_copies": 1, "d2h_bytes": 8, "syncs": 1},
    ]


def test_graph_replay():
    x, stream, side = (
        cp.ones(8, "complex128"),
        cp.cuda.Stream(non_blocking=True),
        cp.cuda.Stream(non_blocking=True),
    )
    with stream:
        stream.begin_capture()
        x *= 2
        side.wait_event(stream.record())
        with side:
            y = cp.fft.fft(x)
        stream.wait_event(side.record())
        graph = stream.end_capture()
    assert x[0] == 1
    for factor in 2, 4:
        graph.launch()
        agree(y, np.fft.fft(np.full(8, factor + 0j)))


@each("action", ["x.get()", "stream.synchronize()", "cp.cuda.Device().synchronize()", "x @ x"])
def test_capture_refuses(action):
    x, stream = cp.ones((2, 2)), cp.cuda.Stream()
    with stream:
        stream.begin_capture()
        with pytest.raises(RuntimeError, match="captur"):
            eval(action, {"cp": cp, "x": x, "stream": stream})
        try:
            stream.end_capture()
        except CUDARuntimeError as failure:
            assert "Invalidated" in str(failure)
