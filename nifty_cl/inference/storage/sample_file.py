"""The sample file, format version 1, as one process writes and reads it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays.any_array import AnyArray
from ...base.memory import require_memory
from ...base.text import percent_encoded
from ...domains.domain_tuple import DomainTuple
from ...domains.multi_domain import MultiDomain
from ...fields.multi_field import arrays_of, from_arrays
from . import domain_codec, hdf5
from .contents import Contents
from .errors import MOST_MANIFEST_BYTES, MOST_NESTING, MOST_SAMPLES, blamed_on, require


def check_json(name: str, value: Any, depth: int = 0) -> None:
    """Refuse a value that would not come back from JSON as it is, but for tuples as lists."""
    if depth > MOST_NESTING:
        raise ValueError(f"{name[:60]} must not refer to itself or exceed {MOST_NESTING} levels")
    if isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                raise TypeError(f"each key of {name} must be text, got {key!r}")
            check_json(f"{name}[{key!r}]", item, depth + 1)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            check_json(f"{name}[{index}]", item, depth + 1)
    elif not isinstance(value, str | int | float | np.integer | np.floating | np.bool_ | None):
        raise TypeError(f"{name} must be a JSON value, got a {type(value).__name__}")


def dataset_name(key: str) -> str:
    """A name without meaning to HDF5, which no other key has."""
    return {"": "%", ".": "%2E"}.get(key) or percent_encoded(key, " ")


def _put_field(writer: hdf5.Writer, name: str, field: Any) -> None:
    if isinstance(field.domain, DomainTuple):
        writer.put(name, field.asnumpy())
        return
    writer.file.create_group(name)
    for key, part in field.items():
        writer.put(f"{name}/{dataset_name(key)}", part.asnumpy())


def same_bits(a: Any, b: Any) -> bool:
    """Whether two fields on the host have the same domain, dtypes and bytes."""

    def raw(array: AnyArray) -> np.ndarray:
        return np.ascontiguousarray(array.asnumpy()).reshape(-1).view(np.uint8)

    pairs = zip(arrays_of(a), arrays_of(b))
    return a.domain is b.domain and all(
        x is y or (x.dtype == y.dtype and np.array_equal(raw(x), raw(y))) for x, y in pairs
    )


def write(path: Path, contents: Contents) -> None:
    """Replace the file `path`. The items must be on the host."""
    check_json("state", contents.state)
    if contents.n_samples > MOST_SAMPLES:
        raise ValueError(f"a file holds at most {MOST_SAMPLES} samples, got {contents.n_samples}")
    entries: list[dict[str, Any]] = []
    manifest = {
        "domain": domain_codec.encode(contents.domain),
        "has_mean": contents.mean is not None,
        "samples": entries,
        "state": contents.state,
    }
    if contents.n_chains != 1:
        manifest["n_chains"] = contents.n_chains
    with hdf5.writing(path, sealed=True) as writer:
        if contents.mean is not None:
            _put_field(writer, "mean", contents.mean)
        previous, stored = None, -1
        for field, negative in contents.items:
            if previous is None or not same_bits(field, previous):  # Mirrored pairs share theirs.
                previous, stored = field, stored + 1
                _put_field(writer, f"fields/{stored}", field)
            entries.append({"field": stored, "neg": negative})
            if field.domain is not contents.domain:
                entries[-1]["keys"] = field.keys()
        text = json.dumps(manifest, default=np.generic.item).encode()
        if len(text) > MOST_MANIFEST_BYTES:
            raise ValueError(
                f"domain and state must fit in {MOST_MANIFEST_BYTES} bytes, got {len(text)}"
            )
        writer.put("manifest", np.frombuffer(text, np.uint8))


class _Reader:
    """Reads only what `write` produces: no links, filters, or data in other files."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._unread = file.id.get_filesize()

    def _dataset(self, name: str) -> Any:
        import h5py

        node = self._file
        for step in name.split("/"):
            plain = isinstance(node.get(step, getlink=True), h5py.HardLink)
            require(plain, f"{name!r} is missing, or is a link")
            node = node[step]
        require(isinstance(node, h5py.Dataset), f"{name!r} is not a dataset")
        plain = node.chunks is None and node.external is None and not node.is_virtual
        require(plain and node.dtype.kind in "biufc", f"{name!r} is not a plain array of numbers")
        self._unread -= node.nbytes
        require(self._unread >= 0, f"{name!r} claims more data than the file holds")
        return node

    def manifest(self) -> Any:
        dataset = self._dataset("manifest")
        require(dataset.nbytes <= MOST_MANIFEST_BYTES, "its manifest exceeds the size limit")
        manifest = json.loads(dataset[()].tobytes())
        check_json("state", manifest["state"])
        return manifest

    def _array(self, name: str, domain: DomainTuple) -> AnyArray:
        dataset = self._dataset(name)
        require(dataset.shape == domain.shape, f"{name!r} lacks the shape {domain.shape}")
        require_memory(repr(name), dataset.nbytes)
        return AnyArray(dataset[...])

    def field(self, name: str, domain: Any) -> Any:
        if isinstance(domain, DomainTuple):
            return from_arrays(domain, [self._array(name, domain)])
        parts = [self._array(f"{name}/{dataset_name(k)}", part) for k, part in domain.items()]
        return from_arrays(domain, parts)


def _items(path: Path, reader: _Reader, manifest: Any, domain: Any) -> Iterator[tuple[Any, bool]]:
    field, stored = None, None
    for entry in manifest["samples"]:
        with blamed_on(path):
            index, negative = entry["field"], entry["neg"]
            require(type(index) is int and type(negative) is bool, "a sample's entry is malformed")
            require(manifest["has_mean"] or not (negative or "keys" in entry), "it lacks a mean")
            if index != stored:
                part = domain.subset(entry["keys"]) if "keys" in entry else domain
                field, stored = reader.field(f"fields/{index}", part), index
        yield field, negative


@contextmanager
def opened(path: Path) -> Iterator[Contents]:
    """Yield the contents of a file; its items are read one by one, inside the block."""
    with hdf5.reading(path) as file:
        with blamed_on(path):
            reader = _Reader(file)
            manifest = reader.manifest()
            domain, entries = domain_codec.decode(manifest["domain"]), manifest["samples"]
            require(isinstance(domain, DomainTuple | MultiDomain), "it has no domain")
            require(isinstance(entries, list), "it has no list of samples")
            require(len(entries) <= MOST_SAMPLES, f"it has more than {MOST_SAMPLES} samples")
            chains = manifest.get("n_chains", 1)
            require(type(chains) is int and chains > 0, "its number of chains is malformed")
            mean = reader.field("mean", domain) if manifest["has_mean"] else None
        items = _items(path, reader, manifest, domain)
        yield Contents(domain, mean, len(entries), items, manifest["state"], chains)
