"""From a user's `device_id` to the backend that serves it."""

import copyreg
import functools
import re
import sys
from numbers import Integral
from typing import Any

import numpy as np

from ..base import config
from ..base.checks import describe
from ..base.log import logger
from . import cuda
from .host import HOST
from .protocol import Backend
from .simulated import SimulatedArray, SimulatedBackend

DeviceId = int | str
_rank_on_node = 0


@functools.cache
def _simulated(index: int) -> Backend:
    logger.warning(f"Device {index} is simulated: it computes on the CPU, with NumPy.")
    return SimulatedBackend(index)


@functools.cache
def _cuda(index: int) -> Backend:
    return cuda.CudaBackend(index)


def device_count() -> int:
    """Return the number of GPUs. If devices are simulated, only those are counted."""
    return int(config.get("simulated_devices") or cuda.probe()[0])


def device_available() -> bool:
    """Whether ``device_id=0`` can be used, on a GPU or on a simulated device."""
    return device_count() > 0


def set_rank_on_node(rank: int) -> None:
    """Let "auto" pick a different GPU for each MPI rank of a node."""
    global _rank_on_node
    _rank_on_node = rank


@functools.cache
def _warn_of(fault: str) -> None:
    logger.warning(f'device_id="auto" passes over a GPU: {fault}')


def _usable() -> int:
    """This rank's GPU, or the next on which a kernel and an FFT run, or else the host."""
    count = device_count()
    for step in range(count):
        backend = backend_for((_rank_on_node + step) % count)
        if backend.fault is None:
            return backend.device_id
        _warn_of(backend.fault)
    return -1


def _index(device_id: Any) -> int:
    forms = '-1, a GPU index, "cpu", "cuda", "cuda:N" or "auto"'
    if isinstance(device_id, Integral) and not isinstance(device_id, bool):
        if int(device_id) < -1:
            raise ValueError(f"device_id must be {forms}, got {device_id}")
        return int(device_id)
    if not isinstance(device_id, str):
        raise TypeError(f"device_id must be {forms}, got {describe(device_id)}")
    text = device_id.strip().lower()
    if text == "auto":
        return _usable()
    if text == "cpu":
        return -1
    if match := re.fullmatch(r"cuda|(?:cuda:)?(\d+)|(-1)", text):
        return int(match[1] or match[2] or 0)
    raise ValueError(f"device_id must be {forms}, got {device_id!r}")


def backend_for(device_id: DeviceId | Backend) -> Backend:
    """Return the backend of a device, or say why there is none."""
    if isinstance(device_id, Backend):
        return device_id
    index = _index(device_id)
    if index == -1:
        return HOST
    if simulated := config.get("simulated_devices"):
        if index < simulated:
            return _simulated(index)
        reason = f"config 'simulated_devices' provides only {simulated}, numbered from 0"
    else:
        count, reason = cuda.probe()
        if index < count:
            return _cuda(index)
        if count:
            gpus = "is only 1 GPU" if count == 1 else f"are only {count} GPUs"
            reason = f"there {gpus}, numbered from 0"
        else:
            reason += ". To try device code without a GPU, set NIFTY_CL_SIMULATED_DEVICES=2"
    raise RuntimeError(f"device_id={device_id!r} is not available: {reason}")


def owner_of(raw: Any) -> Backend | None:
    """Return the backend that holds a raw array, or None for any other object."""
    if isinstance(raw, np.ndarray):
        return HOST
    if isinstance(raw, SimulatedArray):
        return raw.owner
    cupy = sys.modules.get("cupy")
    kind: Any = getattr(cupy, "ndarray", ())
    return _cuda(raw.device.id) if isinstance(raw, kind) else None


def as_raw(value: Any) -> tuple[Any, Backend]:
    """Return `value` with its device. A GPU array of another library becomes a CuPy array."""
    if (backend := owner_of(value)) is not None:
        return value, backend
    if hasattr(value, "__cuda_array_interface__"):
        return as_raw(cuda.adopt(value))
    return value, HOST


# Backends are compared by identity, so a copy must be the same object.
for _kind in (type(HOST), SimulatedBackend, cuda.CudaBackend):
    copyreg.pickle(_kind, lambda backend: (backend_for, (backend.device_id,)))
