"""Stand-ins for the functions of CuPy's modules `runtime` and `driver`, under their names."""

import sys
import time
import types

from . import capsules, counters, device, kernels
from .device import current, error

_ATTRIBUTES = {  # those of an sm_90 card; the rest are reported as unknown
    "WarpSize": 32,
    "MultiProcessorCount": 132,
    "MaxThreadsPerBlock": 1024,
    "MaxBlockDimX": 1024,
    "MaxBlockDimY": 1024,
    "MaxBlockDimZ": 64,
    "MaxGridDimX": 2**31 - 1,
    "MaxGridDimY": 65535,
    "MaxGridDimZ": 65535,
    "MaxThreadsPerMultiProcessor": 2048,
    "MaxBlocksPerMultiprocessor": 32,
    "MaxRegistersPerBlock": 65536,
    "MaxRegistersPerMultiprocessor": 65536,
    "MaxSharedMemoryPerBlock": kernels.SHARED_DEFAULT,
    "MaxSharedMemoryPerBlockOptin": kernels.SHARED_LIMIT,
    "MaxSharedMemoryPerMultiprocessor": 228 << 10,
    "TotalConstantMemory": 64 << 10,
    "L2CacheSize": 50 << 20,
    "ClockRate": 1980000,
    "MemoryClockRate": 2619000,
    "GlobalMemoryBusWidth": 5120,
    "Integrated": 0,
    "UnifiedAddressing": 1,
    "ManagedMemory": 1,
    "ConcurrentManagedAccess": 1,
    "PageableMemoryAccess": 0,
    "MemoryPoolsSupported": 0,
    "CooperativeLaunch": 0,
}
_VERSION = 13000
_events, _graphs = {}, {}
_runtime = None


def _nothing(*args):
    pass


def _check_device(index):
    if not 0 <= index < device.COUNT:
        raise error(device.INVALID_DEVICE, f"device {index}")


def _store(table, item):
    handle = device.new_handle()
    table[handle] = item
    return handle


def _synchronize(stream):
    device.refuse_during_capture("a synchronisation", stream)
    counters.syncs += 1


def _copy(dst, dst_pitch, src, src_pitch, width, height, kind, stream=None):
    if not width * height:
        return
    from_device, to_device = device.on_device(src), device.on_device(dst)
    # cudaMemcpyKind 0 to 3 say, in two bits, which ends are on the device.
    for pointer, claimed in [(src, kind & 2), (dst, kind & 1)] if kind < 4 else []:
        if claimed and device.find(pointer) is None:
            raise error(device.INVALID_VALUE, "host pointer given as the device end of a copy")
    if from_device and not to_device:
        device.refuse_during_capture("a copy to the host", stream or 0)
        counters.syncs += stream is None

    def copy():
        source = device.view(src, "u1", (height, width), (src_pitch, 1), anywhere=True)
        device.view(dst, "u1", (height, width), (dst_pitch, 1), anywhere=True)[...] = source
        if from_device or to_device:
            device.count_copy(f"{'hd'[from_device]}2{'hd'[to_device]}", width * height)

    device.submit(stream or 0, copy)


class Runtime:
    check_status = None  # CuPy's own stays
    _ensure_context = profilerStart = profilerStop = memAdvise = memPrefetchAsync = graphUpload = (
        _nothing
    )

    def driverGetVersion():
        return _VERSION

    def runtimeGetVersion():
        return _VERSION

    def _getLocalRuntimeVersion():
        return _VERSION

    def _getCUDAMajorVersion():
        return _VERSION // 1000

    # Devices

    def getDeviceCount():
        return device.COUNT

    def getDevice():
        return current.device

    def deviceGetPCIBusId(index):
        return f"0000:{index + 1:02x}:00.0"

    def deviceCanAccessPeer(index, peer):
        return 0

    def deviceSynchronize():
        _synchronize(None)

    def setDevice(index):
        _check_device(index)
        current.device = index

    def deviceEnablePeerAccess(peer):
        raise error(device.NO_PEER_ACCESS, "the emulated devices are not peers")

    _deviceEnsurePeerAccess = deviceEnablePeerAccess

    def deviceGetAttribute(attribute, index):
        _check_device(index)
        known = {
            getattr(_runtime, f"cudaDevAttr{name}"): value for name, value in _ATTRIBUTES.items()
        }
        known |= {75: 9, 76: 0}  # compute capability
        if attribute not in known:  # the one error that Device.attributes tolerates
            raise error(
                device.INVALID_VALUE, f"cuda_on_cpu does not emulate device attribute {attribute}"
            )
        return known[attribute]

    def getDeviceProperties(index):
        _check_device(index)
        a = _ATTRIBUTES
        return {name[0].lower() + name[1:]: value for name, value in a.items()} | {
            "name": b"cuda_on_cpu",
            "major": 9,
            "minor": 0,
            "totalGlobalMem": device.CAPACITY,
            "sharedMemPerBlock": a["MaxSharedMemoryPerBlock"],
            "sharedMemPerBlockOptin": a["MaxSharedMemoryPerBlockOptin"],
            "sharedMemPerMultiprocessor": a["MaxSharedMemoryPerMultiprocessor"],
            "regsPerBlock": a["MaxRegistersPerBlock"],
            "maxThreadsDim": tuple(a[f"MaxBlockDim{x}"] for x in "XYZ"),
            "maxGridSize": tuple(a[f"MaxGridDim{x}"] for x in "XYZ"),
        }

    # Memory

    def malloc(size):
        return device.allocate(size, device.DEVICE)

    def mallocManaged(size, flags=1):
        return device.allocate(size, device.MANAGED)

    def hostAlloc(size, flags):
        return device.allocate(size, device.PINNED)

    def hostRegister(pointer, size, flags):
        device.native.coc_adopt(pointer, size, device.PINNED, current.device)

    free = freeHost = hostUnregister = device.release

    def memGetInfo():
        return device.CAPACITY - device.used[current.device], device.CAPACITY

    def pointerGetMemoryType(pointer):
        return Runtime.pointerGetAttributes(pointer).type

    def pointerGetAttributes(pointer):
        region = device.find(pointer)
        if region is None:
            return _runtime.PointerAttributes(-2, 0, pointer, device.PAGEABLE)
        host = 0 if region.kind == device.DEVICE else pointer
        return _runtime.PointerAttributes(region.device, pointer, host, region.kind)

    def memcpy(dst, src, size, kind):
        _copy(dst, size, src, size, size, 1, kind)

    def memcpyAsync(dst, src, size, kind, stream):
        _copy(dst, size, src, size, size, 1, kind, stream)

    def memcpyPeer(dst, _, src, __, size):
        _copy(dst, size, src, size, size, 1, 3)

    def memcpyPeerAsync(dst, _, src, __, size, stream):
        _copy(dst, size, src, size, size, 1, 3, stream)

    memcpy2D = memcpy2DAsync = _copy

    def memset(pointer, value, size):
        Runtime.memsetAsync(pointer, value, size, 0)

    def memsetAsync(pointer, value, size, stream):
        anywhere = device.find(pointer) is not None
        device.submit(
            stream, lambda: device.view(pointer, "u1", size, anywhere=anywhere).fill(value & 255)
        )

    # Streams and events

    def streamCreateWithPriority(flags=0, priority=0):
        return _store(device.streams, device.Stream(flags, priority))

    streamCreate = streamCreateWithFlags = streamCreateWithPriority

    def streamGetFlags(stream):
        return device.streams.get(stream, device.Stream()).flags

    def streamGetPriority(stream):
        return device.streams.get(stream, device.Stream()).priority

    streamSynchronize = _synchronize

    def streamDestroy(stream):
        device.captures.pop(stream, None)
        del device.streams[stream]

    def streamQuery(stream):
        device.refuse_during_capture("a query", stream)
        return 0

    def streamAddCallback(stream, callback, argument, flags=0):
        device.refuse_during_capture("a callback", stream)
        callback(stream, 0, argument)

    def launchHostFunc(stream, callback, argument):
        device.submit(stream, lambda: callback(argument))

    def _launchHostFuncUnmanaged(stream, call):
        Runtime.launchHostFunc(stream, *call)

    def eventCreateWithFlags(flags=0):
        return _store(
            _events,
            types.SimpleNamespace(timed=not flags & 2, time=None, capture=None, pending=None),
        )

    eventCreate = eventCreateWithFlags

    def eventDestroy(event):
        del _events[event]

    def eventRecord(handle, stream):
        event = _events[handle]
        event.time, event.capture = time.perf_counter(), device.capture_of(stream)
        event.pending = event.capture and set(event.capture.pending[stream])

    def eventQuery(handle):
        capture = _events[handle].capture
        if capture in device.captures.values():
            capture.valid = False
            raise error(device.CAPTURED_EVENT, "the event belongs to a capture")
        return 0

    def eventSynchronize(handle):
        Runtime.eventQuery(handle)
        counters.syncs += 1

    def eventElapsedTime(start, end):
        if not all(_events[e].timed and _events[e].time for e in (start, end)):
            raise error(device.INVALID_HANDLE, "event not recorded, or created without timing")
        return 1e3 * (_events[end].time - _events[start].time)

    def streamWaitEvent(stream, handle, flags=0):
        event = _events[handle]
        if event.capture in device.captures.values():  # the waiting stream joins the capture
            device.capture_of(stream)
            device.captures[stream] = event.capture
            event.capture.pending.setdefault(stream, set()).update(event.pending)

    # Graphs: a list of operations

    def streamBeginCapture(stream, mode=2):
        if stream < 2 or stream in device.captures:
            raise error(device.ILLEGAL_STATE, "this stream cannot begin a capture")
        device.captures[stream] = device.Capture(stream, strict=mode != 2)

    def streamIsCapturing(stream):
        capture = device.capture_of(stream)
        if capture and not capture.valid:
            raise RuntimeError("an earlier error invalidated the capture of this stream")
        return capture is not None

    def streamEndCapture(stream):
        capture = device.captures.get(stream)
        if capture is None or capture.origin != stream:
            raise error(
                device.CAPTURE_UNMATCHED if capture else device.ILLEGAL_STATE,
                "no capture began here",
            )
        for member in capture.pending:
            device.captures.pop(member, None)
        if not capture.valid:
            raise error(device.CAPTURE_INVALIDATED, "an earlier error spoiled the capture")
        if len(capture.pending[stream]) < len(capture.operations):
            raise error(device.CAPTURE_UNJOINED, "work on another stream was never waited for")
        return _store(_graphs, capture.operations)

    def graphInstantiate(graph):
        return _store(_graphs, _graphs[graph])

    def graphDestroy(graph):
        del _graphs[graph]

    graphExecDestroy = graphDestroy

    def graphLaunch(graph, stream):
        device.refuse_during_capture("a graph launch", stream)
        counters.graph_launches += 1
        counters.host_calls += 1 - len(_graphs[graph])  # One call, whatever the graph holds.
        for operation in _graphs[graph]:
            device.submit(stream, operation)


class Driver:
    check_status = get_build_version = _is_cuda_python = None  # CuPy's own stay
    moduleUnload = _nothing

    def ctxGetCurrent():
        return current.device + 1

    def ctxGetDevice():
        return current.device

    def moduleLoadData(image):
        return _store(kernels.modules, kernels.Module(image))

    def moduleGetFunction(module, name):
        return _store(kernels.functions, kernels.modules[module].function(name))

    def moduleGetGlobal(module, name):
        return kernels.modules[module].variable(name)

    def funcGetAttribute(attribute, function):
        return kernels.functions[function].get_attribute(attribute)

    def funcSetAttribute(function, attribute, value):
        kernels.functions[function].set_attribute(attribute, value)

    def occupancyMaxActiveBlocksPerMultiprocessor(function, threads, shared):
        return min(32, 2048 // threads)

    def occupancyMaxPotentialBlockSize(function, shared, limit):
        return 2 * 132, min(limit or 1024, 1024)

    def launchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra):
        kernels.functions[function].launch((gx, gy, gz), (bx, by, bz), shared, stream, arguments)


def _patch(module, table):
    """Every function of `module` is replaced from `table`, kept (None there), or made to refuse."""
    names = {
        name
        for name, value in vars(module).items()
        if callable(value)
        and not isinstance(value, type)
        and not name.startswith(("__", "_export"))
    }
    names |= {name for name in vars(table) if not name.startswith("__")}
    chosen = {
        name: getattr(table, name, device.refusal(f"{module.__name__}.{name}")) for name in names
    }
    capsules.redirect(module, {name: function for name, function in chosen.items() if function})


def patch_runtime(module):
    global _runtime
    _runtime = module
    _patch(module, Runtime)


def patch_driver(module):
    _patch(module, Driver)


def set_allocator(cupy):
    """Poison what CuPy's pool hands out, or bypass the pool if arrays are to be fenced."""
    if cupy.__version__ != "14.2.0":
        print(f"cuda_on_cpu was written for CuPy 14.2.0, not {cupy.__version__}", file=sys.stderr)
    pool = cupy.get_default_memory_pool()

    def allocate(size):
        if (
            device.captures
        ):  # recorded work may still need a recycled block, and needs freed ones at replay
            return pool.malloc(size)
        if device.FENCE:
            return cupy.cuda.MemoryPointer(cupy.cuda.Memory(size), 0)
        block = pool.malloc(size)
        if size:
            device.poison(block.ptr, block.mem.size)
        return block

    cupy.cuda.set_allocator(allocate)
