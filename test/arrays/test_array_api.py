import inspect

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nifty_cl.arrays import AnyArray, track_transfers

strict = pytest.importorskip("array_api_strict")

_rng = np.random.default_rng(0)
_square = _rng.normal(size=(3, 3))
OPERANDS = {
    "a": _rng.uniform(0.1, 0.9, (3, 4)),
    "b": _rng.normal(size=(3, 4)),
    "f": _rng.normal(size=(3, 4)).astype(np.float32),
    "z": _rng.normal(size=(3, 4)) + 1j * _rng.normal(size=(3, 4)),
    "i": np.array([[2, 0, 2, 1], [1, 1, 0, 2], [0, 2, 0, 0]]),
    "v": _rng.normal(size=3),
    "j": np.array([2, 0, 2]),
    "p": _square @ _square.T + np.eye(3),
    "m": _rng.random((3, 4)) < 0.5,
}


def each(names, *arguments):
    return [f"xp.{name}({text})" for name in names.split() for text in arguments]


CALLS = {
    "elementwise": [
        *each("abs acos asin asinh atan atanh ceil cos cosh exp expm1 floor isfinite isinf", "a"),
        *each("isnan log log10 log1p log2 negative positive reciprocal round sign signbit", "a"),
        *each("sin sinh sqrt square tan tanh trunc", "a"),
        *each("add atan2 copysign divide equal floor_divide greater greater_equal hypot", "a, b"),
        *each("less less_equal logaddexp maximum minimum multiply nextafter not_equal", "a, b"),
        *each("pow remainder subtract", "a, b", "a, 2"),
        *each("bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift", "i, i"),
        *each("logical_and logical_or logical_xor", "m, a > 0.5"),
        *each("conj real imag", "z"),
        *each("clip", "f", "f, 0.0", "f, max=0.5", "b, -a, a"),
        *("xp.acosh(1 + a)", "xp.bitwise_invert(i)", "xp.logical_not(m)", "xp.where(m, f, 0.0)"),
    ],
    "creation": [
        *each("zeros ones", "(2, 3)", "2, dtype=xp.bool", "(), dtype=xp.complex64"),
        *each("zeros_like ones_like", "f", "i, dtype=xp.float32"),
        *each("full", "(2,), 3", "2, True", "2, 1j", "2, 3, dtype=xp.float32"),
        *each("arange", "4", "1, 2, 0.25", "5, 0, -2", "3, dtype=xp.float32", "0"),
        *each("linspace", "0, 1, 4", "1, 2, 3, endpoint=False", "0, 1j, 1", "0, 1, 0"),
        *each("eye", "2", "2, 3, k=1, dtype=xp.int32"),
        *each("asarray", "1.5", "f", "f, dtype=xp.float64", "a, copy=True", "a, copy=False"),
        *each("fft.fftfreq fft.rfftfreq", "4", "5, d=0.5, dtype=xp.float32"),
        *each("tril triu", "a, k=1"),
        *("xp.empty((2, 0))", "xp.empty_like(f[:0, :])", "xp.full_like(f, 2)", "xp.from_dlpack(a)"),
        *("xp.astype(a, xp.float32)", "xp.meshgrid(v, a[0, :], indexing='ij')"),
    ],
    "shapes": [
        *each("concat stack", "[a, b]", "(a, f), axis=1"),
        *each("expand_dims flip unstack", "a, axis=0", "a, axis=-1"),
        *each("reshape", "a, (-1,)", "a.T, (12,), copy=True", "a, (2, 6), copy=False"),
        *each("repeat", "a, 2", "a, j, axis=0"),
        *each("roll", "a, 1", "a, (1, 2), axis=(0, 1)"),
        *("xp.broadcast_arrays(a, v[:, None])", "xp.broadcast_to(v, (2, 3))", "xp.tile(v, (2, 2))"),
        *("xp.moveaxis(a, 0, 1)", "xp.permute_dims(a, (1, 0))", "xp.squeeze(a[:1, :], axis=0)"),
        *("xp.take(a, j, axis=1)", "xp.take_along_axis(a, i)", "xp.matrix_transpose(a)", "a[m]"),
    ],
    "reductions": [
        *each("max min mean prod sum std var argmax argmin", "f", "a, axis=1, keepdims=True"),
        *each("all any count_nonzero", "m", "i, axis=0, keepdims=True"),
        *each("std var", "a, axis=0, correction=1", "a, correction=0.5"),
        *each("cumulative_sum cumulative_prod", "v", "a, axis=-1, include_initial=True"),
        *each("sort argsort", "i", "i, axis=0, descending=True", "i, descending=True"),
        *each("unique_all unique_counts unique_inverse nonzero", "i"),
        *("xp.sort(xp.unique_values(i))", "xp.searchsorted(xp.sort(v), b, side='right')"),
        "xp.diff(a, axis=0, n=2, prepend=b)",
    ],
    "fft": [
        *each("fft.fft fft.ifft fft.irfft fft.hfft", "z", "z, n=5, axis=0, norm='ortho'"),
        *each("fft.fftn fft.ifftn fft.irfftn", "z", "z, s=(2, 6), axes=(0, 1), norm='forward'"),
        *each("fft.rfft fft.ihfft fft.rfftn fft.fftshift fft.ifftshift", "a", "f"),
    ],
    "linalg": [
        *each("matmul linalg.matmul", "p, a"),
        *each("tensordot linalg.tensordot", "a, b", "p, a, axes=1"),
        *each("vecdot linalg.vecdot", "z, z[0, :]", "a, b, axis=-2"),
        *each("linalg.det linalg.inv linalg.eigvalsh linalg.slogdet linalg.cholesky", "p"),
        *each("linalg.svdvals linalg.pinv linalg.matrix_rank linalg.matrix_transpose", "z"),
        *each("linalg.pinv linalg.matrix_rank", "a, rtol=0.3", "xp.linalg.outer(v, v), rtol=1e-9"),
        *each("linalg.diagonal linalg.trace", "xp.stack([a, b]), offset=1"),
        *each("linalg.matrix_norm linalg.vector_norm", "z", "a, ord=1, keepdims=True"),
        *each("linalg.vector_norm", "xp.stack([a, b]), axis=(0, -1), ord=xp.inf, keepdims=True"),
        *each("linalg.cross linalg.outer", "v, p[0, :]"),
        *("xp.linalg.solve(p, a)", "xp.linalg.matrix_power(p, 3)", "xp.linalg.svd(a).S"),
        *("abs(xp.linalg.qr(p).R)", "abs(xp.linalg.eigh(p).eigenvectors)"),
        "xp.linalg.cholesky(p, upper=True)",
    ],
    "types": [
        *("xp.can_cast(f, xp.float64)", "xp.result_type(f, xp.complex128) == xp.complex128"),
        *(
            "float(xp.finfo(f).eps)",
            "int(xp.iinfo(xp.int8).max)",
            "xp.isdtype(i.dtype, 'integral')",
        ),
        "sorted(xp.__array_namespace_info__().dtypes(kind=('bool', 'real floating')))",
    ],
}


@pytest.fixture(autouse=True)
def standard():
    with strict.ArrayAPIStrictFlags(api_version="2024.12"):
        yield


def namespace(device_id):
    return AnyArray.full((), 0.0, device_id).__array_namespace__()


def assert_same(found, wanted, device_id, text):
    if hasattr(wanted, "__array_namespace__"):
        wanted = np.from_dlpack(wanted)
        assert type(found) is AnyArray, text
        assert (found.device_id, found.shape, found.dtype) == (
            (device_id, wanted.shape, wanted.dtype)
        ), text
        tolerance = 1e-5 if wanted.dtype.char in "fF" else 1e-11
        np.testing.assert_allclose(found.asnumpy(), wanted, tolerance, tolerance, err_msg=text)
    elif isinstance(wanted, list | tuple):
        assert getattr(found, "_fields", None) == getattr(wanted, "_fields", None), text
        for pair in zip(found, wanted, strict=True):
            assert_same(*pair, device_id, text)
    else:
        assert found == wanted, text


@pytest.mark.parametrize("group", CALLS)
def test_results_are_those_of_the_reference_without_copies(group, device_id):
    ours = {name: AnyArray(values).at(device_id) for name, values in OPERANDS.items()}
    theirs = {name: strict.asarray(values) for name, values in OPERANDS.items()}
    for text in CALLS[group]:
        with track_transfers() as log:
            found = eval(text, {"xp": namespace(device_id)}, ours)
        assert not log.copies, text
        assert_same(found, eval(text, {"xp": strict}, theirs), device_id, text)


def test_each_function_of_the_standard_is_there_and_is_tried():
    xp, tried = namespace(-1), " ".join(sum(CALLS.values(), []))
    newer = {"isin", "broadcast_shapes", "eig", "eigvals"}
    for prefix, ours, theirs in [
        ("", xp, strict),
        ("fft.", xp.fft, strict.fft),
        ("linalg.", xp.linalg, strict.linalg),
    ]:
        for name in set(theirs.__all__) - newer - {"Device", "ArrayAPIStrictFlags", "__version__"}:
            if "array_api_strict" not in name:
                assert hasattr(ours, name)
                assert (
                    not inspect.isfunction(getattr(theirs, name)) or f"xp.{prefix}{name}(" in tried
                )


@given(st.lists(st.integers(0, 3), min_size=1, max_size=12), st.booleans())
def test_sorting_is_stable(values, descending):
    order = namespace(-1).argsort(AnyArray(values), descending=descending)
    assert order.tolist() == sorted(range(len(values)), key=values.__getitem__, reverse=descending)


def test_devices_and_copies(two_devices):
    xp, x = namespace(1), AnyArray(np.ones((2, 3))).at(0)
    assert xp is namespace(1) is not namespace(0)
    assert xp.__array_namespace_info__().default_device() == "cuda:1"
    assert xp.asarray([1, 2]).device == xp.zeros_like(x, device="cuda:1").device == "cuda:1"
    assert xp.asarray(x) is x and xp.ones_like(x).device == xp.eye(2, device=x.device).device
    assert xp.arange(3, device="cpu").device_id == xp.from_dlpack(np.ones(2)).device_id == -1
    assert xp.asarray([x[0, 0], x[1, 1]]).tolist() == [1, 1]
    xp.asarray(x, copy=True)[...] = xp.astype(x, x.dtype)[...] = 0
    assert x.asnumpy().all()
    for refused in (
        lambda: xp.asarray(x, device="cpu", copy=False),
        lambda: xp.asarray(x, dtype=xp.float32, copy=False),
        lambda: xp.asarray([1.0], copy=False),
        lambda: xp.reshape(x.T, (6,), copy=False),
    ):
        with pytest.raises(ValueError, match="copy=False"):
            refused()
    with pytest.raises(ValueError, match="api_version must be one of .* got '1999'"):
        x.__array_namespace__(api_version="1999")
