"""Fields as flat real vectors, on which solvers and compiled programs work, and SciPy's."""

import functools
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np

from ..arrays.any_array import AnyArray, wrap
from ..backends.devices import backend_for
from ..backends.host import HOST
from ..backends.protocol import Backend
from ..base.dtypes import FLOAT64, inexact, to_complex, to_real, with_precision
from ..domains.domain_tuple import DomainTuple
from ..domains.multi_domain import AnyDomain, MultiDomain
from .arithmetic import floating
from .multi_field import AnyField, MultiField, Whole, arrays_of, from_arrays


class ComplexResult(TypeError):
    """A field has complex values where its vector holds real ones."""


def _parts(domain: AnyDomain) -> Sequence[DomainTuple]:
    return domain.values() if isinstance(domain, MultiDomain) else [domain]


def _key_of(field: AnyField) -> tuple[Any, ...]:
    arrays = arrays_of(field)
    return field.domain, tuple(a.dtype for a in arrays), tuple(a.backend for a in arrays)


class Packing:
    """How the fields of one domain, with given dtypes and devices, lie in a vector.

    The vector has the highest precision among the keys. A complex number takes two entries.
    """

    def __init__(
        self,
        domain: AnyDomain,
        dtypes: tuple[np.dtype, ...],
        backends: tuple[Backend, ...],
        in_key_order: bool = False,
    ) -> None:
        self.domain, self.dtypes, self.backends = domain, dtypes, backends
        self.dtype: np.dtype = np.result_type(*map(to_real, dtypes)) if dtypes else FLOAT64
        self.backend = max(backends, key=lambda backend: backend.device_id, default=HOST)
        parts = _parts(domain)
        self._shapes = [part.shape for part in parts]
        self._stored = [to_complex(self.dtype) if d.kind == "c" else self.dtype for d in dtypes]
        # Complex keys come first, because GPUs need them aligned to their whole size.
        self._order = sorted(
            range(len(dtypes)), key=lambda k: in_key_order or dtypes[k].kind != "c"
        )
        self._ranges, self.size = [slice(0)] * len(dtypes), 0
        for k in self._order:
            length = parts[k].size * (2 if dtypes[k].kind == "c" else 1)
            self._ranges[k], self.size = slice(self.size, self.size + length), self.size + length
        #: Whether all keys are on one device.
        self.is_local = len(set(backends)) <= 1
        self._is_plain = set(backends) == {HOST} and list(dtypes) == self._stored
        is_real = self.is_local and set(dtypes) == {self.dtype}
        # On a device, such fields remember their vector, and compute on it with one launch.
        self._is_whole = is_real and self.backend is not HOST and isinstance(domain, MultiDomain)

    @staticmethod
    def of(field: AnyField, *others: AnyField) -> "Packing":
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

    def spans_of(self, keys: Collection[str]) -> tuple[tuple[int, int], ...]:
        """The first and the last entry plus one, for each of some keys of a MultiDomain."""
        pairs = zip(self.domain, self._ranges)
        return tuple((span.start, span.stop) for key, span in pairs if key in keys)

    def complexified(self) -> "Packing":
        """The packing in which every key is complex."""
        return _packing(self.domain, tuple(map(to_complex, self.dtypes)), self.backends)

    def holds(self, field: AnyField) -> bool:
        """Whether `field` is real wherever the packing is."""
        pairs = zip(arrays_of(field), self.dtypes)
        return all(array.dtype.kind != "c" or dtype.kind == "c" for array, dtype in pairs)

    def empty(self, role: Hashable = None) -> AnyArray:
        """A vector that is not filled yet. For `role`, see `Backend.reusable`."""
        backend, shape = self.backend, (self.size,)
        if role is None:
            return wrap(backend.empty(shape, self.dtype), backend)
        return wrap(backend.reusable(role, shape, self.dtype), backend)

    def vector_of(self, field: MultiField) -> AnyArray | None:
        """The values of a field of just this packing, not to be written to. None for others."""
        if field._whole is not None:
            return field._whole.vector if field._whole.packing is self else None
        is_plain = all(type(array) is AnyArray for array in arrays_of(field))
        return self.pack(field) if is_plain and self.key == _key_of(field) else None

    def pack(self, field: AnyField, role: Hashable = None) -> AnyArray:
        """A new vector with the values of `field`."""
        if isinstance(field, MultiField) and field._whole and field._whole.packing is self:
            (packed := self.empty(role))[...] = field._whole.vector
            return packed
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
        if role is None or not all(type(part) is AnyArray for part in parts):
            return np.concatenate(parts) if parts else self.empty()
        packed = self.empty(role)
        for k, part in zip(self._order, parts):
            packed[self._ranges[k]] = part
        return packed

    def unpack(self, vector: AnyArray) -> Any:
        """The field that shares the memory of `vector`, which nobody may write to any more."""
        layout = zip(self._ranges, self._stored, self._shapes)
        if self._is_plain and type(vector) is AnyArray:
            raw = vector.val
            arrays = [wrap(raw[at].view(dtype).reshape(shape), HOST) for at, dtype, shape in layout]
            return from_arrays(self.domain, arrays)
        if self._is_whole and type(vector) is AnyArray and vector.backend is self.backend:
            return self._whole_field(vector)
        arrays = [
            (vector[at].view(dtype) if dtype.kind == "c" else vector[at]).reshape(shape)
            for at, dtype, shape in layout
        ]
        own = zip(arrays, self.dtypes, self.backends)
        return from_arrays(self.domain, [a.astype(d, copy=False).at(b) for a, d, b in own])

    def _whole_field(self, vector: AnyArray) -> MultiField:
        backend, dtype = self.backend, self.dtype
        vector = vector.astype(dtype, copy=False)
        raw = (vector if vector.flags.c_contiguous else vector.copy()).val
        views = (
            wrap(backend.alias(raw, at.start * dtype.itemsize, shape, dtype), backend)
            for at, shape in zip(self._ranges, self._shapes)
        )
        field: MultiField = from_arrays(self.domain, views)
        field._whole = Whole(self, wrap(raw, backend).lock())
        return field


_packing = functools.lru_cache(maxsize=128)(Packing)


def _on_devices(domain: AnyDomain, dtypes: tuple[np.dtype, ...], device_ids: list[int]) -> Packing:
    return _packing(domain, dtypes, tuple(map(backend_for, device_ids)))


def as_whole(field: AnyField) -> Any:
    """`field` as one vector, if arithmetic on all its keys then takes a single launch."""
    packing = Packing.of(field)
    fits = packing._is_whole and packing.key == _key_of(field)
    return packing.unpack(packing.pack(field)) if fits and field._whole is None else field


def to_host_vector(field: AnyField) -> np.ndarray:
    """All values in one new ndarray: keys in sorted order, pixels in C order."""
    return np.concatenate([array.asnumpy().ravel() for array in arrays_of(field)] or [np.zeros(0)])


def from_host_vector(domain: AnyDomain, vector: np.ndarray) -> Any:
    """Undo `to_host_vector`. The field is on the host and does not share `vector`."""
    parts = _parts(domain)
    pieces = np.split(np.ravel(vector), np.cumsum([part.size for part in parts], dtype=int)[:-1])
    arrays = (AnyArray(piece.reshape(part.shape).copy()) for piece, part in zip(pieces, parts))
    return from_arrays(domain, arrays)


def cast_like(field: AnyField, model: AnyField) -> Any:
    """`field` in the dtypes of `model`. Real keys drop their imaginary parts."""
    pairs = zip(arrays_of(field), arrays_of(model))
    arrays = ((a if m.dtype.kind == "c" else a.real).astype(m.dtype) for a, m in pairs)
    return from_arrays(field.domain, arrays)


class RealCoordinates:
    """Fields like `model` as float64 vectors on the host, with two entries for a complex pixel."""

    def __init__(self, model: AnyField) -> None:
        self._model, own = floating(model), Packing.of(model).dtypes
        dtypes = tuple(with_precision(dtype, FLOAT64) for dtype in own)
        self._packing = Packing(model.domain, dtypes, (HOST,) * len(own), in_key_order=True)
        self.size = self._packing.size

    def vector(self, field: AnyField) -> np.ndarray:
        """The coordinates of a field."""
        pairs = zip(arrays_of(field), self._packing.dtypes)
        on_host = (AnyArray(a.asnumpy() if d.kind == "c" else a.asnumpy().real) for a, d in pairs)
        return self._packing.pack(from_arrays(field.domain, on_host)).val

    def field(self, vector: np.ndarray) -> Any:
        """The field of some coordinates, with the devices and dtypes of the model."""
        on_host = self._packing.unpack(AnyArray(np.array(vector, float).ravel()))
        return cast_like(on_host, self._model).at(self._model.device_id)
