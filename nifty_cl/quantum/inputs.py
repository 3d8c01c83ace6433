"""From a user's matrices and times to checked arrays on one device, in one dtype."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..algebra import Operator
from ..arrays import AnyArray
from ..base.checks import check_entries, describe
from ..base.dtypes import COMPLEX64, COMPLEX128, issingleprec, to_real
from .matrices import Array, working
from .options import Options


def is_qobj(value: Any) -> bool:
    """Whether `value` is a Qobj, without importing QuTiP."""
    return isinstance(value, getattr(sys.modules.get("qutip"), "Qobj", ()))


def is_function(value: Any) -> bool:
    """Whether `value` is a function of time. Qobjs and operators are callable too."""
    return callable(value) and not is_qobj(value) and not isinstance(value, Operator)


def as_array(name: str, value: Any, remedy: str = "") -> AnyArray:
    """An array or a Qobj as an AnyArray, on the device where it is."""
    if is_qobj(value):
        held = getattr(value.data, "array", None)
        return held if isinstance(held, AnyArray) else AnyArray(value.full())
    if isinstance(value, Operator):
        raise TypeError(
            f"{name} must be an array or a Qobj, got {describe(value)}. Fields and operators work"
            " in sesolve alone, with a Field as psi0 and LinearOperators as H and exp_ops"
        )
    try:
        return AnyArray(value)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be a dense array of numbers or a Qobj, got {describe(value)}"
            + (f". {remedy}" if remedy else "")
        ) from error


def named_items(name: str, values: Any) -> dict[str, Any]:
    """The entries of a list of operators, under the names that errors give them."""
    if values is None:
        return {}
    single = is_qobj(values) or getattr(values, "ndim", 3) != 3
    if single or isinstance(values, Mapping | str) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list of operators, got {describe(values)}")
    return {f"{name}[{index}]": value for index, value in enumerate(values)}


def constant_arrays(operators: Mapping[str, Any]) -> dict[str, AnyArray]:
    """The values of matrices that have no time-dependent form."""
    remedy = "Only H may depend on time"
    return {name: as_array(name, value, remedy) for name, value in operators.items()}


def check_subsystems(inputs: Mapping[str, Any]) -> None:
    """Refuse Qobjs whose shapes may fit although they belong to different spaces."""
    qobjs = [(name, value) for name, value in inputs.items() if is_qobj(value)]
    for name, qobj in qobjs:
        if qobj.issuper or qobj.isoperket or qobj.isoperbra:
            raise TypeError(f"{name} must be a ket or an operator, got a Qobj of type {qobj.type}")
        first_name, first = qobjs[0]
        if qobj.dims[0] != first.dims[0]:
            raise ValueError(
                f"{name} must have the subsystems of {first_name}, {first.dims[0]},"
                f" got {qobj.dims[0]}"
            )


def host_vector(name: str, values: Any) -> np.ndarray:
    """Real numbers that steer a solve, which the host needs wherever they were given."""
    array = as_array(name, values).at(-1, check_fail=False).asnumpy()
    if array.ndim != 1 or array.dtype.kind == "c":
        raise ValueError(f"{name} must be a sequence of real numbers, got {describe(array)}")
    return array.astype(np.float64)


def check_times(tsave: Any) -> np.ndarray:
    """Return the times at which to save, of which the first is the start."""
    times = host_vector("tsave", tsave)
    if times.size == 0:
        raise ValueError("tsave must hold at least the initial time, got no times")
    check_entries("tsave", times, np.isfinite(times), "finite")
    rising = np.concatenate([[True], times[1:] > times[:-1]])
    check_entries("tsave", times, rising, "strictly increasing")
    return times


def check_square(name: str, matrix: AnyArray, size: int) -> None:
    """Refuse a matrix that does not act on states of length `size`."""
    if matrix.shape != (size, size):
        raise ValueError(
            f"{name} must have shape {(size, size)} to match the state, got {matrix.shape}"
        )


class Placement:
    """The device and the dtype of a solve: those of the options, or else of the inputs."""

    def __init__(self, options: Options, arrays: Mapping[str, AnyArray]) -> None:
        floating = [array.dtype for array in arrays.values() if array.dtype.kind in "fc"]
        single = bool(floating) and all(map(issingleprec, floating))
        followed = COMPLEX64 if single else COMPLEX128
        self.dtype: np.dtype = followed if options.dtype is None else options.dtype
        self._returnable = [self.dtype] + [to_real(self.dtype)] * (options.dtype is None)
        device = options.device
        if device is None:
            away = {a.backend: name for name, a in arrays.items() if a.device_id != -1}
            if len(away) > 1:
                found = " and ".join(f"{name} on {backend}" for backend, name in away.items())
                raise ValueError(
                    f"inputs must share a device unless options['device'] names one, got {found}"
                )
            device = next(iter(away), -1)
        self.backend = AnyArray.full((), 0, device).backend

    def put(self, name: str, array: AnyArray) -> Array:
        """Move and convert an input. The result may share its memory, so never write to it."""
        placed = working(array.astype(self.dtype, copy=False).at(self.backend))
        if not np.isfinite(placed).all():
            raise ValueError(f"{name} must be finite in {self.dtype}, got NaN or infinite entries")
        return placed if placed.flags.c_contiguous else placed.copy()

    def matrices(self, arrays: Mapping[str, AnyArray], size: int) -> list[Array]:
        """Move and convert operators on a space of `size` dimensions."""
        for name, array in arrays.items():
            check_square(name, array, size)
        return [self.put(name, array) for name, array in arrays.items()]

    def returned(self, name: str, array: AnyArray) -> Array:
        """Accept what a user's code gave during the solve, if it needs no copy."""
        if array.backend is not self.backend or array.dtype not in self._returnable:
            raise ValueError(
                f"{name} must be {self.dtype} on {self.backend} like the solve, got {array.dtype}"
                f" on {array.backend}. Build it from arrays that are there already, and scale"
                " them by Python numbers, since NumPy's scalars raise the precision"
            )
        return working(array)
