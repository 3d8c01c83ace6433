"""The simulated devices, held against the real CuPy. These tests need a GPU or an emulated one."""

import inspect
import sys

import numpy as np
import pytest
import scipy.special
from array_expressions import EXPRESSIONS, operands, run
from numpy.testing.overrides import get_overridable_numpy_array_functions

from nifty_cl.arrays import AnyArray, DeviceConstant, track_transfers
from nifty_cl.backends import cuda, cuda_calls, cupy_api
from nifty_cl.backends.naming import qualified_name
from nifty_cl.backends.simulated_rules import is_allowed
from nifty_cl.base import config

pytestmark = pytest.mark.skipif(not cuda.probe()[0], reason="needs CuPy with a device")

UFUNCS = {u for m in (np, scipy.special) for u in vars(m).values() if isinstance(u, np.ufunc)}


@pytest.fixture(autouse=True)
def cupy():
    with config.override(simulated_devices=0):
        yield sys.modules["cupy"]


@pytest.fixture
def rig():
    """An emulator of the CUDA driver, which counts copies by itself."""
    return sys.modules.get("cuda_on_cpu") or pytest.skip("needs the cuda_on_cpu emulator")


def numpy_functions():
    assert np.fft and np.linalg  # Loading them registers their functions.
    return {f for f in get_overridable_numpy_array_functions() if callable(f)}


def test_the_allowlist_is_what_cupy_has():
    wrong = {
        qualified_name(function)
        for function in numpy_functions() | UFUNCS
        if is_allowed(qualified_name(function)) != (cuda_calls.counterpart(function) is not None)
    }
    assert not wrong


def test_the_refused_parameters_are_those_that_cupy_lacks(cupy):
    compared = 0
    for function in numpy_functions():
        name = qualified_name(function)
        if not is_allowed(name):
            continue
        found = cupy
        for part in name.split("."):
            found = getattr(found, part)
        try:
            ours, theirs = (inspect.signature(f).parameters for f in (function, found))
        except ValueError:
            continue
        if any(p.kind is p.VAR_KEYWORD for p in theirs.values()) or name in ("clip", "reshape"):
            continue
        optional = {key for key, p in ours.items() if p.default is not p.empty}
        assert optional - set(theirs) == optional & cupy_api.missing_parameters(name), name
        compared += 1
    assert compared > 200


def test_the_real_only_functions_are_those_without_a_complex_loop():
    for ufunc in UFUNCS:
        name = qualified_name(ufunc)
        loops = getattr(cuda_calls.counterpart(ufunc), "types", None)
        if loops and any("D" in loop.split("-")[0] for loop in ufunc.types):
            has_loop = any("D" in loop.split("-")[0] for loop in loops)
            assert has_loop != (name in cupy_api.REAL_ONLY), name


def works(text, simulated, **extra):
    with config.override(simulated_devices=simulated):
        names = operands(0) | extra
    try:
        run(text, names)
    except (TypeError, NotImplementedError):
        return False
    return True


@pytest.mark.parametrize("name", [*cupy_api.AT_DTYPES, "multiply.at"])
def test_the_dtypes_of_ufunc_at(name):
    for code in "?bhilIL" + ("" if "bitwise" in name else "fdD"):
        text = f"np.{name}(i.astype({code!r}), i, k[0].astype({code!r}))"
        assert works(text, 1) == works(text, 0), text


@pytest.mark.parametrize("method", ["reduce(i)", "accumulate(i)", "outer(i, i)"])
def test_the_methods_of_ufuncs(method):
    for name in ("add", "multiply", "subtract", "maximum", "fmin", "logical_or", "bitwise_and"):
        assert works(f"np.{name}.{method}", 1) == works(f"np.{name}.{method}", 0), name


def transfers(text, simulated):
    with config.override(simulated_devices=simulated):
        names = operands(0)
        with track_transfers() as log:
            run(text, names)
    return [(record.direction, record.nbytes, record.scalar) for record in log]


def test_simulated_devices_report_the_same_transfers():
    assert [text for text in EXPRESSIONS if transfers(text, 1) != transfers(text, 0)] == []


def differences(log, counted):
    ours = {way: (log.count(way), log.nbytes(way)) for way in ("h2d", "d2h")}
    theirs = {w: (getattr(counted, f"{w}_copies"), getattr(counted, f"{w}_bytes")) for w in ours}
    return None if ours == theirs else (ours, theirs)


def test_the_tracker_counts_what_the_driver_sees(rig):
    wrong = {}
    for text in (text for text in EXPRESSIONS if "argpartition" not in text):
        names = operands(0)
        with rig.count() as counted, track_transfers() as log:
            run(text, names)
        if found := differences(log, counted):
            wrong[text] = found
    assert not wrong


def test_the_tracker_counts_moves_as_the_driver_does(rig):
    constant = DeviceConstant(np.arange(12.0))
    with rig.count() as counted, track_transfers() as log:
        x = AnyArray(np.ones(12, np.float32)).at(0)
        y = x.at(1)
        totals = [float((z * constant.like(z)).sum()) for z in (x, y, x, y)]
        y[::2].asnumpy()
    assert totals == [66] * 4 and differences(log, counted) is None
    assert (log.count("h2d"), log.count("d2h")) == (3, 5)
    assert (log.count("d2d"), log.nbytes("d2d")) == (counted.d2d_copies, counted.d2d_bytes)


@pytest.mark.parametrize("text", ["f @ f.T", "np.dot(f, f.T)", "np.tensordot(f, f, (0, 0))"])
def test_matmul_precision_reaches_cublas(text, cupy, rig, monkeypatch):
    from cupy_backends.cuda.libs import cublas

    seen, gemm = [], cublas.gemmEx
    monkeypatch.setattr(cublas, "gemmEx", lambda *args: (seen.append(args[-2]), gemm(*args))[1])
    for precision in ("highest", "high", "highest"):
        with config.override(matmul_precision=precision):
            run(text, operands(0))
    full, tf32 = cublas.CUBLAS_COMPUTE_32F, cublas.CUBLAS_COMPUTE_32F_FAST_TF32
    with config.override(matmul_precision="high"):
        x = run(text, operands(0)).val
        x @ x  # CuPy's own setting is back as it was.
    assert seen == [full, tf32, full, tf32, full]


def test_other_libraries_share_the_memory(cupy):
    x = AnyArray(np.arange(4.0)).at(0)
    for view in (cupy.from_dlpack(x), cupy.asarray(x), AnyArray(x.val).val):
        assert view.data.ptr == x.val.data.ptr

    class Foreign:
        __cuda_array_interface__ = x.val.__cuda_array_interface__

    adopted = AnyArray(Foreign())
    assert adopted.device_id == 0 and adopted.tolist() == [0, 1, 2, 3]


def test_the_cuda_array_interface_is_never_read_only(cupy):
    x = AnyArray(np.arange(4.0)).at(0).lock()
    assert x.__cuda_array_interface__["data"] == (x.val.data.ptr, False)
    with pytest.raises(ValueError, match="read-only"):
        x[0] = 1


def test_the_cuda_array_interface_names_the_stream_of_the_arrays_own_device(cupy):
    last = cupy.cuda.runtime.getDeviceCount() - 1
    x = AnyArray(np.arange(4.0)).at(last)
    assert x.__cuda_array_interface__["stream"] == 1  # The legacy stream; 0 is not allowed.
    with cupy.cuda.Device(last), cupy.cuda.Stream(non_blocking=True) as stream:
        doubled = 2 * x
        with cupy.cuda.Device(0):
            interface = doubled.__cuda_array_interface__
        stream.synchronize()
    assert (interface["version"], interface["stream"]) == (3, stream.ptr)
