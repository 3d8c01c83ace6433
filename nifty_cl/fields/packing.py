"""Fields as flat real vectors, on which solvers and compiled programs work."""

import functools
from typing import Any

import numpy as np

from ..arrays.any_array import AnyArray, wrap
from ..backends.devices import backend_for
from ..backends.host import HOST
from ..backends.protocol import Backend
from ..base.dtypes import FLOAT64, inexact, to_complex, to_real
from ..domains.multi_domain import MultiDomain
from .multi_field import arrays_of, from_arrays


class ComplexResult(TypeError):
    """A field has complex values where its vector holds real ones."""


class Packing:
    """How the fields of one domain, with given dtypes and devices, lie in a vector.

    The vector has the highest precision among the keys. A complex number takes two entries.
    """

    def __init__(self, domain: Any, dtypes: tuple[np.dtype, ...], backends: tuple[Backend, ...]):
        self.domain, self.dtypes, self.backends = domain, dtypes, backends
        self.dtype: np.dtype = np.result_type(*map(to_real, dtypes)) if dtypes else FLOAT64
        self.backend = max(backends, key=lambda backend: backend.device_id, default=HOST)
        parts = domain.values() if isinstance(domain, MultiDomain) else [domain]
        self._shapes = [part.shape for part in parts]
        self._stored = [to_complex(self.dtype) if d.kind == "c" else self.dtype for d in dtypes]
        # Complex keys come first, because GPUs need them aligned to their whole size.
        self._order = sorted(range(len(dtypes)), key=lambda k: dtypes[k].kind != "c")
        self._ranges, self.size = [slice(0)] * len(dtypes), 0
        for k in self._order:
            length = parts[k].size * (2 if dtypes[k].kind == "c" else 1)
            self._ranges[k], self.size = slice(self.size, self.size + length), self.size + length
        #: Whether all keys are on one device.
        self.is_local = len(set(backends)) <= 1
        self._is_plain = set(backends) == {HOST} and list(dtypes) == self._stored

    @staticmethod
    def of(field: Any, *others: Any) -> "Packing":
        """The packing of a field, widened to hold `others` too. Equal ones are one object."""
        columns = zip(*map(arrays_of, (field, *others)))
        dtypes, backends = [], []
        for arrays in columns:
            dtypes.append(inexact(np.result_type(*(array.dtype for array in arrays))))
            backends.append(max((a.backend for a in arrays), key=lambda b: b.device_id))
        return _packing(field.domain, tuple(dtypes), tuple(backends))

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_devices, (self.domain, self.dtypes, [b.device_id for b in self.backends])

    @property
    def key(self) -> tuple[Any, ...]:
        """What tells packings apart."""
        return self.domain, self.dtypes, self.backends

    def complexified(self) -> "Packing":
        """The packing in which every key is complex."""
        return _packing(self.domain, tuple(map(to_complex, self.dtypes)), self.backends)

    def holds(self, field: Any) -> bool:
        """Whether `field` is real wherever the packing is."""
        pairs = zip(arrays_of(field), self.dtypes)
        return all(array.dtype.kind != "c" or dtype.kind == "c" for array, dtype in pairs)

    def empty(self) -> AnyArray:
        """A vector that is not filled yet."""
        return wrap(self.backend.empty((self.size,), self.dtype), self.backend)

    def pack(self, field: Any) -> AnyArray:
        """A new vector with the values of `field`."""
        if not self.holds(field):
            raise ComplexResult(
                f"the values on {self.domain} must be real, got {field.dtype};"
                " end the model's real input with a Realizer, or start from a complex field"
            )
        arrays = arrays_of(field)
        if self._is_plain and all(type(a) is AnyArray and a.backend is HOST for a in arrays):
            vector = np.empty(self.size, self.dtype)
            for array, entries, dtype in zip(arrays, self._ranges, self._stored):
                vector[entries].view(dtype).reshape(array.shape)[...] = array.val
            return wrap(vector, HOST)
        parts = []
        for k in self._order:
            part = arrays[k].at(self.backend).astype(self._stored[k], copy=False).reshape(-1)
            parts.append(part.copy().view(self.dtype) if part.dtype.kind == "c" else part)
        return np.concatenate(parts) if parts else self.empty()

    def unpack(self, vector: AnyArray) -> Any:
        """The field that shares the memory of `vector`, which nobody may write to any more."""
        layout = zip(self._ranges, self._stored, self._shapes)
        if self._is_plain and type(vector) is AnyArray:
            raw = vector.val
            arrays = [wrap(raw[at].view(dtype).reshape(shape), HOST) for at, dtype, shape in layout]
            return from_arrays(self.domain, arrays)
        arrays = [
            (vector[at].view(dtype) if dtype.kind == "c" else vector[at]).reshape(shape)
            for at, dtype, shape in layout
        ]
        own = zip(arrays, self.dtypes, self.backends)
        return from_arrays(self.domain, [a.astype(d, copy=False).at(b) for a, d, b in own])


_packing = functools.lru_cache(maxsize=128)(Packing)


def _on_devices(domain: Any, dtypes: tuple[np.dtype, ...], device_ids: list[int]) -> Packing:
    return _packing(domain, dtypes, tuple(map(backend_for, device_ids)))
