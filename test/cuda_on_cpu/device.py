"""The emulated devices: memory, streams and stream capture."""

import ctypes
import itertools
import os
import sys
import threading
from ctypes import c_int, c_long, c_uint, c_ulong, c_void_p

import numpy as np

from . import build, counters

COUNT = int(os.environ.get("CUDA_ON_CPU_DEVICES", 2))
CAPACITY = int(float(os.environ.get("CUDA_ON_CPU_MEMORY_GIB", 8)) * 2**30)
FENCE = os.environ.get("CUDA_ON_CPU_FENCE", "0") == "1"
PAGEABLE, PINNED, DEVICE, MANAGED = range(4)  # values of cudaMemoryType
# Values of cudaError_t
INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, INVALID_DEVICE, NO_PEER_ACCESS = 1, 2, 3, 101, 217
INVALID_HANDLE, ILLEGAL_STATE, ILLEGAL_ADDRESS = 400, 401, 700
CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED, CAPTURE_UNMATCHED, CAPTURE_UNJOINED = 900, 901, 903, 904
CAPTURE_IMPLICIT, CAPTURED_EVENT = 906, 907


class Region(ctypes.Structure):
    _fields_ = [
        ("begin", c_ulong),
        ("size", c_ulong),
        ("kind", c_long),
        ("device", c_long),
        ("guarded", c_long),
    ]


EXECUTOR = build.library("executor", '#include "executor.cpp"')
native = ctypes.PyDLL(EXECUTOR)
for _name, _result, *_arguments in [
    ("find", ctypes.POINTER(Region), c_ulong),
    ("open", None, c_ulong, c_ulong),
    ("close", None),
    ("poison", None, c_ulong, c_ulong),
    ("adopt", None, c_ulong, c_ulong, c_long, c_long),
    ("allocate", c_ulong, c_ulong, c_long, c_long, c_long),
    ("release", None, c_ulong),
    ("describe", None, c_void_p, c_void_p),
    ("symbol_size", c_ulong, c_void_p),
    ("launch", ctypes.c_char_p, *[c_void_p] * 3, *[c_uint] * 7, c_int, c_int),
]:
    _function = getattr(native, f"coc_{_name}")
    _function.restype, _function.argtypes = _result, _arguments
_memory_at = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_long, c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


class _PerThread(threading.local):
    device = 0


current = _PerThread()
lock = threading.RLock()  # one operation at a time
new_handle = itertools.count(16).__next__
used = [0] * COUNT
_owner = None  # the process that first used a device


def error(status, detail):
    exception = sys.modules["cupy_backends.cuda.api.runtime"].CUDARuntimeError(status)
    exception.args = (f"{exception.args[0]} ({detail})",)
    return exception


def refusal(what):
    """A function that stands for something the emulator lacks."""

    def refuse(*args, **kwargs):
        raise NotImplementedError(f"cuda_on_cpu does not emulate {what}")

    return refuse


def check_process():
    global _owner
    _owner = _owner or os.getpid()
    if _owner != os.getpid():
        raise error(NOT_INITIALIZED, "the devices were in use before this process was forked")


# ---- Memory ----


def find(pointer):
    """The allocation that holds `pointer`, or None for ordinary host memory."""
    found = native.coc_find(pointer)
    return found[0] if found else None


def on_device(pointer):
    region = find(pointer)
    return region is not None and region.kind != PINNED


def allocate(size, kind):
    check_process()
    if not size:
        return 0
    refuse_during_capture("an allocation", strict_only=True)
    size += -size % (16 if FENCE else 512)
    with lock:
        fits = kind != DEVICE or used[current.device] + size <= CAPACITY
        pointer = fits and native.coc_allocate(size, kind, current.device, kind == DEVICE)
        if not pointer:
            raise error(OUT_OF_MEMORY, f"{size} bytes")
        if kind == DEVICE:
            used[current.device] += size
    return pointer


def release(pointer):
    if not pointer:
        return
    with lock:
        region = find(pointer)
        if region is None or region.begin != pointer:
            raise error(INVALID_VALUE, "not the start of an allocation")
        if region.guarded:
            used[region.device] -= region.size
        native.coc_release(pointer)


def poison(pointer, size):
    with lock:
        native.coc_poison(pointer, size)


def view(pointer, dtype, shape=(), strides=None, anywhere=False):
    """A NumPy array on device memory, valid until the running operation ends. Strides count items.

    Unless `anywhere` is set, the memory must be within reach of the current device.
    """
    dtype, shape = np.dtype(dtype), (int(shape),) if np.isscalar(shape) else tuple(map(int, shape))
    if 0 in shape:
        return np.empty(shape, dtype)
    if strides is None:
        strides = [*itertools.accumulate(shape[:0:-1], int.__mul__, initial=1)][::-1][: len(shape)]
    size = (1 + sum((n - 1) * int(step) for n, step in zip(shape, strides))) * dtype.itemsize
    region = find(pointer)
    if region is None:
        if not (anywhere and pointer):
            raise error(ILLEGAL_ADDRESS, "not a device pointer")
    elif pointer + size > region.begin + region.size:
        raise error(INVALID_VALUE, "access beyond the end of an allocation")
    elif region.kind == DEVICE and region.device != current.device and not anywhere:
        raise error(
            ILLEGAL_ADDRESS, f"memory of device {region.device} used on device {current.device}"
        )
    elif region.guarded:
        native.coc_open(pointer, size)
    return np.ndarray(
        shape,
        dtype,
        _memory_at(pointer, size, 0x200),
        0,
        [step * dtype.itemsize for step in strides],
    )


def execute(operation):
    """Run `operation` now; device memory that it opened is closed afterwards."""
    with lock:
        try:
            return operation()
        finally:
            native.coc_close()


def count_copy(direction, size):
    vars(counters)[f"{direction}_copies"] += 1
    vars(counters)[f"{direction}_bytes"] += size


# ---- Streams: work runs at once, unless the stream is being captured ----


class Stream:
    def __init__(self, flags=0, priority=0):
        self.device, self.flags, self.priority = current.device, flags, priority


class Capture:
    def __init__(self, origin, strict):
        self.origin, self.strict, self.valid = origin, strict, True
        self.operations = []
        self.pending = {origin: set()}  # stream -> the operations that precede its next one


streams = {}  # handles 0, 1 (legacy) and 2 (per thread) are implicit
captures = {}  # stream handle -> Capture


def _invalidate(capture, status, detail):
    capture.valid = False
    return error(status, detail)


def capture_of(stream):
    """The capture that `stream` is part of, if any; rejects streams that cannot be used now."""
    if stream > 2 and stream not in streams:
        raise error(INVALID_HANDLE, "unknown stream")
    if stream < 2:
        for handle, capture in captures.items():
            if handle == 2 or (
                not streams[handle].flags and streams[handle].device == current.device
            ):
                raise _invalidate(
                    capture,
                    CAPTURE_IMPLICIT,
                    "default stream used while a blocking stream is captured",
                )
    return captures.get(stream)


def refuse_during_capture(what, stream=None, strict_only=False):
    """Fail, and spoil the capture, if `stream` (by default: any stream) is being captured."""
    for capture in (
        list(captures.values()) if stream is None else filter(None, [capture_of(stream)])
    ):
        if capture.strict or not strict_only:
            raise _invalidate(capture, CAPTURE_UNSUPPORTED, f"{what} during stream capture")


def submit(stream, operation):
    check_process()
    counters.host_calls += 1
    capture = capture_of(stream)
    if capture is None:
        return execute(operation)
    if not capture.valid:
        raise error(CAPTURE_INVALIDATED, "an earlier error spoiled the capture")
    capture.pending[stream].add(len(capture.operations))
    capture.operations.append(operation)


def current_stream():
    return sys.modules["cupy.cuda"].get_current_stream().ptr
