"""An account of the devices, FFT engines, threads and versions in use."""

import platform
from importlib import metadata

from ..base import config, threads
from . import cuda, cuda_fft
from .devices import backend_for, device_count

_REQUIRED = ("nifty_cl", "numpy", "scipy", "ducc0", "llvmlite", "h5py", "matplotlib")
_OPTIONAL = ("pyvkfft", "mpi4py", "jax", "qutip")
_CUPY = ("cupy", "cupy-cuda12x", "cupy-cuda13x")


def _version(*distributions: str) -> str:
    for name in distributions:
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return "not installed"


def _devices() -> dict[str, str]:
    rows = {}
    for device_id in range(-1, device_count()):
        backend = backend_for(device_id)
        rows[str(device_id)] = (
            f"not usable: {backend.fault}"
            if backend.fault
            else f"{backend.describe()}, {backend.free_memory() / 2**30:.1f} GiB free"
        )
    count, reason = cuda.probe()
    if not count:
        rows["no GPU"] = reason
    elif config.get("simulated_devices"):
        rows["hidden"] = f"{count} GPUs, because config 'simulated_devices' is set"
    return rows


def _fft_engines() -> dict[str, str]:
    if not cuda.probe()[0]:
        return {"host": "ducc0"}
    try:
        return {"host": "ducc0", "GPU": cuda_fft.engine()}
    except (RuntimeError, ValueError) as error:
        return {"host": "ducc0", "GPU": f"none: {error}"}


def report() -> str:
    """Return the text that ``python -m nifty_cl info`` prints."""
    sections = {
        "Devices": _devices(),
        "FFT engines": _fft_engines(),
        "Threads": {"in use": str(threads.nthreads()), "cores": str(threads.available_cores())},
        "Versions": {
            "python": platform.python_version(),
            **{name: _version(name) for name in _REQUIRED},
            "cupy": _version(*_CUPY),
            **{name: _version(name) for name in _OPTIONAL},
        },
    }
    return "\n".join(
        "\n".join([title, *(f"  {key:<12}{value}" for key, value in rows.items())])
        for title, rows in sections.items()
    )
