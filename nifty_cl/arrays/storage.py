"""The state of an AnyArray: its raw array, its device and its lock."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..backends.host import HOST
from ..backends.protocol import Backend, Raw
from ..base import config
from ..base.checks import check_entries, describe
from ..base.units import warn_of_unit

_HOST_GUARD = "fail_on_nontrivial_anyarray_creation_on_host"


def check_host_creation(raw: np.ndarray) -> None:
    if raw.size > 1 and config.get(_HOST_GUARD):
        raise RuntimeError(f"config {_HOST_GUARD!r} forbids this host array of shape {raw.shape}")


def numeric_ndarray(value: Any, name: str = "the array") -> np.ndarray:
    """Return `value` as a plain ndarray of numbers in native byte order; a view if possible."""
    if type(value) is not np.ndarray:
        warn_of_unit(value, name)
    mask = getattr(value, "mask", None)
    if isinstance(mask, np.ndarray | np.bool_) and mask.dtype == bool:
        remedy = "Fill them with .filled(0), and drop them from the data with a MaskOperator"
        check_entries(
            name, value, ~np.broadcast_to(mask, np.shape(value)), "free of masked values", remedy
        )
    array = np.asarray(value)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must have a numeric dtype, got {describe(value)} ({array.dtype})")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


class DeviceFlags(NamedTuple):
    """The part of `numpy.ndarray.flags` that has a meaning on a device."""

    c_contiguous: bool
    f_contiguous: bool
    owndata: bool
    writeable: bool

    def __getitem__(self, key: Any) -> Any:
        return getattr(self, key.lower()) if isinstance(key, str) else tuple.__getitem__(self, key)


class Storage:
    """A raw array and the backend that owns it.

    `_aliased` tells that another wrapper may write to the same memory.
    """

    __slots__ = ("__weakref__", "_aliased", "_backend", "_locked", "_raw")
    _raw: Raw
    _backend: Backend
    _locked: bool
    _aliased: bool

    @property
    def device_id(self) -> int:
        """-1 on the host, else the index of the GPU."""
        return self._backend.device_id

    @property
    def backend(self) -> Backend:
        """The array's device, as an object that can be passed as any `device_id`."""
        return self._backend

    @property
    def val(self) -> Raw:
        """The NumPy or CuPy array inside."""
        return self._raw

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._raw.shape

    @property
    def dtype(self) -> np.dtype:
        """The type of the entries."""
        return self._raw.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._raw.ndim

    @property
    def size(self) -> int:
        """The number of entries."""
        return self._raw.size

    @property
    def itemsize(self) -> int:
        """The size of one entry in bytes."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The size of all entries in bytes."""
        return self.size * self.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """The distance in bytes from one entry to the next, along each axis."""
        return self._raw.strides

    @property
    def flags(self) -> Any:
        """The memory layout, and whether the array can be written."""
        flags = self._raw.flags
        if self._backend is HOST:
            return flags
        return DeviceFlags(flags.c_contiguous, flags.f_contiguous, flags.owndata, not self._locked)

    @property
    def readonly(self) -> bool:
        """Whether the array is read-only."""
        return self._locked or (self._backend is HOST and not self._raw.flags.writeable)

    def lock(self) -> Self:
        """Make the array read-only, and also all views that are taken from now on. Return it."""
        if not self._locked:
            self._locked = True
            if self._backend is HOST:
                self._raw.setflags(False)
        return self


def leaves(value: Any, found: list[Any]) -> list[Any]:
    """Append the wrapped arrays inside nested lists and tuples to `found`."""
    if isinstance(value, Storage):
        found.append(value)
    elif type(value) in (list, tuple):
        for item in value:
            if isinstance(item, Storage):
                found.append(item)
            elif type(item) in (list, tuple):
                leaves(item, found)
    return found
