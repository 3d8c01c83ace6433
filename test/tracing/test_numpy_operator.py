"""What `NumpyOperator` promises apart from its functions: edges, state, copies and fusion."""

import contextlib
import functools
import importlib
import math
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.fft
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal
from numpy_functions import domain_of, field
from scipy import special

import nifty_cl as ift

X = np.array([-1.0, 0.0, 4.0])
LINE = domain_of(X)


def linearized(func, x, compiled=False):
    with np.errstate(all="ignore"):
        target = domain_of(func(np.array(x.asnumpy())))
    op = ift.NumpyOperator(x.domain, target, func)
    with ift.config.override(compile_min_size=0):
        return (ift.compile(op) if compiled else op)(ift.Linearization.make_var(x))


def written_where_positive(x):
    out = np.log(x)
    out[x <= 0] = 0
    return out


SLOPES = [
    (lambda x: np.where(x > 0, np.sqrt(x), 0), [0, 0, 0.25]),
    (lambda x: np.where(x > 0, x * np.log(x), x), [1, 1, math.log(4) + 1]),
    (lambda x: np.where(x != 0, 1 / x, 0), [-1, 0, -1 / 16]),
    (lambda x: np.sqrt(np.clip(x - 3, 0, None)), [0, 0, 0.5]),
    (lambda x: np.clip(x, 0, 4), [0, 0.5, 0.5]),
    (lambda x: np.log(x)[[2, 2, 2]] * [0, 0, 1], [0, 0, 0.25]),
    (lambda x: np.where([1, 0, 1], x * [2, np.nan, 3], 0), [2, 0, 3]),
    (lambda x: abs(x * (3 + 4j)) + np.hypot(x, 0) + np.sqrt(x * x), [-7, 0, 7]),
    (lambda x: 1 / np.expm1(1000 * (x + 2)) + np.sinc(x), [1, 0, 0.25]),
    (written_where_positive, [0, 0, 0.25]),
    (np.sqrt, [np.nan, np.inf, 0.25]),
]


@pytest.mark.parametrize(("func", "slopes"), SLOPES)
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_a_nan_that_is_not_chosen_stays_out_of_the_derivatives(func, slopes, precision):
    jac = linearized(func, field(X, -1, precision)).jac
    for linear in (jac, jac.adjoint):
        assert_allclose(linear(field(np.ones(3), -1, precision)).asnumpy(), slopes, atol=1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_nor_does_it_in_a_kernel(device_id):
    jac = linearized(SLOPES[1][0], field(X, device_id), compiled=True).jac
    for linear in (jac, jac.adjoint):
        assert_allclose(linear(field(np.ones(3), device_id)).asnumpy(), SLOPES[1][1])


def test_complex_jacobians_are_linear_over_the_real_numbers():
    z, v = X + 1j, np.array([1j, 2, 1 - 1j])
    jac = linearized(lambda z: abs(z) ** 2, field(z)).jac
    assert_allclose(jac(field(v)).asnumpy(), 2 * (z.conj() * v).real)
    assert_allclose(jac.adjoint(field(X)).asnumpy(), 2 * z * X)
    jac, slope = linearized(lambda x: np.exp(1j * x), field(X)).jac, 1j * np.exp(1j * X)
    assert_allclose(jac.adjoint(field(v)).asnumpy(), (slope.conj() * v).real)
    assert_allclose(jac(field(v)).asnumpy(), slope * v)


def test_an_index_from_outside_the_array_gives_nan():
    op = ift.NumpyOperator(LINE, LINE, lambda x: x[x.astype(int)])
    assert_array_equal(op(field(X)).asnumpy(), [4, -1, np.nan])


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_keys_may_be_unused_and_results_constant(device_id, precision):
    def func(x):
        return {"sum": x["a"].sum() * x["s"], "fixed": np.arange(3), "same": x["a"], "two": 2}

    x = field({"a": X, "s": 2.0, "unused": X}, device_id, precision)
    op = ift.NumpyOperator(x.domain, {"sum": (), "fixed": LINE, "same": LINE, "two": ()}, func)
    result = op(ift.Linearization.make_var(x))
    wanted = {"sum": 6, "fixed": [0, 1, 2], "same": X, "two": 2}
    ift.extra.assert_equal(result.val, field(wanted, device_id, precision))
    gradient = result.jac.adjoint(result.val)
    assert {(own.dtype.type, own.device_id) for own in gradient.values()} == {
        (precision, device_id)
    }
    ift.extra.assert_equal(gradient, field({"a": X + 12, "s": 18, "unused": 0 * X}, device_id))


def test_single_precision_is_left_only_for_constants_beyond_its_range(monkeypatch):
    seen, real = [], importlib.import_module("nifty_cl.operators.numpy_operator").derivatives_of
    monkeypatch.setattr(
        "nifty_cl.operators.numpy_operator.derivatives_of",
        lambda tape, dtype: seen.append(dtype) or real(tape, dtype),
    )
    for size in (10**10, 1e50):
        op = ift.NumpyOperator(LINE, LINE, lambda x, size=size: x * (X * size) / size)
        result = op(field(X, -1, np.float32))
        assert result.dtype == np.float32
        assert_allclose(result.asnumpy(), X * X, rtol=1e-6)
    assert seen == [np.float32, np.float64]


def weighted(weights, x):
    return np.interp(x.real, [-2, 0, 5], weights) + (np.outer(weights, X) @ x**2)[[2, 0, 0]]


def test_constants_reach_a_device_once(device_id):
    op, x = ift.NumpyOperator(LINE, LINE, functools.partial(weighted, X)), field(X, device_id)
    for is_later in (False, True):
        with ift.config.override(fail_on_device_copy=is_later):
            jac = op(ift.Linearization.make_var(x)).jac
            assert jac.adjoint(jac(op(x))).device_id == device_id


def test_the_function_counts_as_it_was_when_the_operator_was_built():
    weights = X.copy()
    op, wanted = ift.NumpyOperator(LINE, LINE, functools.partial(weighted, weights)), weighted(X, X)
    assert_allclose(pickle.loads(pickle.dumps(op))(field(X + 1j)).asnumpy(), weighted(X, X + 1j))
    weights[1] = 7
    for own in (op, pickle.loads(pickle.dumps(op))):
        for precision in (np.float32, np.float64):
            assert_allclose(own(field(X, -1, precision)).asnumpy(), wanted, rtol=1e-6)
        with pytest.raises(RuntimeError, match="has changed since it first ran"):
            own(field(X + 1j))


def test_threads_share_one_run_of_the_function():
    runs = []
    op = ift.NumpyOperator(LINE, LINE, lambda x: runs.append(x.dtype) or np.exp(x))
    inputs = [X * k + 1j for k in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(lambda z: op(field(z)).asnumpy(), inputs)]
    assert_allclose(results, np.exp(inputs))
    assert runs == [float, float, complex]


def test_a_function_may_need_complex_input():
    def func(x):
        x *= 1j
        return x

    op = ift.NumpyOperator(LINE, LINE, func)
    assert_allclose(op(field(X + 1j)).asnumpy(), 1j * X - 1)
    with pytest.raises(TypeError, match="multiply of complex128 into an array of float64"):
        op(field(X))


def row_of_zeros(x):
    np.zeros((2, 3))[0] = x


def entry_of_zeros(x):
    np.zeros(3)[0] = x[0]


def branch(x):
    if x.sum() > 0:
        return x


def swallowed(x):
    with contextlib.suppress(TypeError):
        float(x[0])
    return x


def in_doubt(x):
    (square := np.outer(x, x).T).reshape(-1)[0] = 0
    return square[0]


@pytest.mark.parametrize(
    ("func", "words"),
    [
        (row_of_zeros, "a write of traced values into an ndarray.*np.zeros_like"),
        (entry_of_zeros, "a write of traced values into an ndarray.*np.zeros_like"),
        (branch, "a branch on the values.*np.where"),
        (swallowed, "float, which turns"),
        (in_doubt, r"may or may not share its memory.*\.copy\(\)"),
        (lambda x: np.zeros(3).__iadd__(x), "numpy.add into an ndarray.*np.zeros_like"),
        (lambda x: np.add.at(np.zeros(3), [0], x[0]), "numpy.add.at into an ndarray"),
        (lambda x: np.asarray(x), "np.asarray, which.*Leave out"),
        (lambda x: np.array([x[0], 1, 2]), "np.array, which.*np.stack"),
        (lambda x: math.exp(x[0]), "math.exp, which.*NumPy's function"),
        (lambda x: max(x), "max, which takes a branch"),
        (lambda x: np.eye(3).dot(x), "dot of an ndarray.*A @ x"),
        (lambda x: X[x.argmax()], "a traced index into an ndarray.*like=x"),
        (lambda x: x[x > 0], "a mask that depends on the input.*np.where"),
        (lambda x: np.r_[x[1:], 0], "numpy.r_.*np.concatenate"),
        (lambda x: np.where(X > 0, x, None), "the operand None"),
        (lambda x: np.sort(x), "numpy.sort"),
        (lambda x: x.argsort(), "ndarray.argsort"),
        (lambda x: np.linalg.inv(x), "numpy.linalg.inv"),
        (lambda x: np.pad(x, 1, "median"), "numpy.pad with mode='median'"),
        (lambda x: np.searchsorted(X, x, sorter=[0, 1, 2]), "numpy.searchsorted.*'sorter'"),
        (lambda x: special.airy(x), "scipy.special.airy"),
        (lambda x: special.gamma(1j * x), "scipy.special.gamma of complex values"),
        (lambda x: special.jv(0.5, x), "scipy.special.jv of an order"),
        (lambda x: special.gammainc(x, 1), "scipy.special.gammainc with a parameter"),
        (lambda x: special.logsumexp(x), "scipy.special.logsumexp.*np.logaddexp.reduce"),
        (lambda x: scipy.fft.fft(x), "scipy.fft.*fft, which.*np.fft"),
        (lambda x: scipy.ndimage.gaussian_filter(x, 1), "scipy.ndimage.gaussian_filter.*np.fft"),
    ],
)
def test_anything_else_is_an_error_that_names_the_function_and_the_line(func, words):
    with pytest.raises(TypeError, match=words) as caught:
        ift.NumpyOperator(LINE, LINE, func)
    line = (
        func.__code__.co_firstlineno
        + (func.__name__ != "<lambda>")
        + (func in (swallowed, in_doubt))
    )
    assert f'File "{__file__}", line {line}, in {func.__name__}' in str(caught.value)


@pytest.mark.parametrize(
    ("target", "func", "words"),
    [
        (LINE, lambda x: x[1:], r"must have the shape \(3,\), got \(2,\)"),
        (LINE, lambda x: None, "the result of func must be an array, got None"),
        ({"a": LINE}, lambda x: {"b": x}, r"with the keys \['a'\], got the keys \['b'\]"),
        (LINE, lambda x: np.diagonal(np.diag(x)).fill(0), "read-only"),
        (LINE, X, "func must be a function"),
    ],
)
def test_bad_results_are_refused(target, func, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ift.NumpyOperator(LINE, target, func)


def test_an_array_of_an_earlier_run_is_refused():
    kept = []
    ift.NumpyOperator(LINE, LINE, lambda x: kept.append(x) or x)
    with pytest.raises(TypeError, match="kept from an earlier run"):
        ift.NumpyOperator(LINE, LINE, lambda x: x + kept[0])


def counted(op, x):
    """For the value and each linear map: its kernels, and its transforms."""
    lines = ift.compile(op).report(x).splitlines()[1:]
    patterns = r"(\d+) fused", r"(\d+) × Fourier"
    return np.array([[sum(map(int, re.findall(p, line))) for p in patterns] for line in lines])


@pytest.mark.parametrize(("shape", "is_linear"), [((6, 8), False), ((6, 8), True), ((4, 5), True)])
def test_a_blur_takes_the_work_of_the_library_operators(shape, is_linear, monkeypatch):
    """After a Hartley transform, which a linear sky ends with, one transform cancels."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    blur, grid = importlib.import_module("blur"), ift.RGSpace(shape)
    sky = ift.HartleyOperator(grid).inverse.ducktape("modes")
    inputs = (sky if is_linear else sky.exp()).ducktape_left("sky")
    inputs += 0.1 * ift.Variable((), "w").ducktape_left("width")
    library, *others = (build(grid) @ inputs for build in blur.BLURS.values())
    x, y = ift.from_random(inputs.domain), ift.from_random(grid)
    with ift.config.override(compile_min_size=0):
        wanted, work = library(ift.Linearization.make_var(x)), counted(library, x)
        for op in others:
            own, found = counted(op, x), ift.compile(op)(ift.Linearization.make_var(x))
            assert own[:, 1].tolist() == work[:, 1].tolist() == [1 if is_linear else 3] * 3
            assert (own[:, 0] <= work[:, 0] + (3 if is_linear else 1)).all()
            ift.extra.assert_allclose(found.jac(x), wanted.jac(x), 1e-10, 1e-10)
            ift.extra.assert_allclose(found.jac.adjoint(y), wanted.jac.adjoint(y), 1e-10, 1e-10)
