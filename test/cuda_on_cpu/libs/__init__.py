"""NumPy and SciPy stand-ins for the modules through which CuPy calls NVIDIA's libraries."""

import functools
import sys
import types

import numpy as np

from .. import counters, device

PRECISIONS = {"s": "f4", "d": "f8", "c": "c8", "z": "c16"}  # BLAS prefixes
DATA_TYPES = {0: "f4", 1: "f8", 2: "f2", 4: "c8", 5: "c16"}  # cudaDataType
_objects = {}


def create(**fields):
    """Make an object behind an integer handle."""
    handle = device.new_handle()
    _objects[handle] = types.SimpleNamespace(**fields)
    return handle


lookup, destroy = _objects.__getitem__, _objects.pop  # bound methods still work during shutdown


def data_type(code):
    return DATA_TYPES.get(code) or device.refusal(f"cudaDataType {code} in library calls")()


def host_scalar(pointer, dtype):
    if device.on_device(pointer):
        raise device.error(device.INVALID_VALUE, "device pointer where a host pointer is expected")
    return device.view(pointer, dtype, anywhere=True)


def apply_op(code, matrix):
    """No transpose, transpose or adjoint, as cuBLAS and cuSPARSE number them."""
    return matrix if code == 0 else matrix.T if code == 1 else matrix.T.conj()


def accumulate(out, product, beta):
    """out = product + beta * out, where beta = 0 means that `out` is not read."""
    out[...] = product + beta * out if beta else product


def enqueue(stream, work):
    """Run or record one library call. As on a GPU, NaNs and overflows raise no warnings."""

    def run():
        counters.library_calls += 1
        with np.errstate(all="ignore"):
            work()

    device.submit(stream, run)


def routine(function, *leading):
    """A library call on the current stream. CuPy allows none of these during stream capture."""

    @functools.wraps(function)
    def call(*args):
        stream = device.current_stream()
        if device.capture_of(stream):
            raise NotImplementedError(f"CuPy cannot capture the library call {function.__name__}")
        enqueue(stream, lambda: function(*leading, *args))

    return call


def _install(name, members):
    """Register a module with `members`. Other constants are opaque, and other functions refuse."""

    def missing(attribute):
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        value = (
            device.new_handle() + 10**6
            if attribute.isupper()
            else device.refusal(f"{name}.{attribute}")
        )
        setattr(module, attribute, value)
        return value

    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members, __getattr__=missing)
    return module


def public(table):
    return {name: value for name, value in vars(table).items() if not name.startswith("_")}


def attach_vendor_modules(package):
    from . import dense, rand, sparse

    for name, members in {
        "cublas": dense.CUBLAS,
        "cusolver": dense.CUSOLVER,
        "cusparse": sparse.CUSPARSE,
        "curand": public(rand.Curand),
    }.items():
        setattr(package, name, _install(f"{package.__name__}.{name}", members))
    _install(
        "cupyx._cusolver", {"check_availability": lambda name: True, "csrlsvqr": sparse.csrlsvqr}
    )


def attach_cufft(package):
    from . import cufft

    package.cufft = _install(
        "cupy.cuda.cufft", {name: getattr(cufft, name) for name in cufft.__all__}
    )


def refuse_cub(module):
    """CUB's kernels are machine code inside the wheel; they would silently do nothing."""
    for name in list(vars(module)):
        if name.startswith(("cub_", "device_")):
            setattr(module, name, device.refusal(f"CUB ({name})"))
