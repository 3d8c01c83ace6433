"""Samples and their statistics as plain HDF5, in the layout that users' scripts read."""

import re
from collections import deque
from collections.abc import Collection, Container, Iterator
from typing import Any

from ...algebra.operator import is_operator
from ...base import mpi
from ...base.text import claim, percent_encoded, printable
from .. import ranks
from ..storage import hdf5
from ..storage.sample_file import dataset_name
from . import moments
from .outputs import Part, Transform, as_function, destination, parts_of, parts_on_master

_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


def _is_a_path(key: str, keys: Container[str]) -> bool:
    """Whether HDF5 keeps `key` as it is, with a group for each part before a slash."""
    steps = key.split("/")
    groups = ("/".join(steps[:count]) for count in range(1, len(steps)))
    return not (
        _UNSTORABLE.search(key) or {"", "."} & {*steps} or any(group in keys for group in groups)
    )


def _escaped_names(keys: Collection[str]) -> dict[str, str]:
    """A free name for each key that cannot be its own."""
    awkward = sorted(key for key in keys if not _is_a_path(key, keys))
    taken = {key.partition("/")[0] for key in {*keys} - {*awkward}}
    return {key: claim(dataset_name(key), taken) for key in awkward}


def _put(writer: hdf5.Writer, name: str, arrays: dict[Any, Any]) -> None:
    escaped = _escaped_names(arrays.keys() - {None})
    for key, values in arrays.items():
        writer.put(path := name if key is None else f"{name}/{escaped.get(key, key)}", values)
        if key in escaped:
            writer.file[path].attrs["nifty key"] = percent_encoded(key)


def _merged(left: dict[Any, Any], right: dict[Any, Any]) -> dict[Any, Any]:
    return {key: moments.merged_roots(left[key], right[key]) for key in left}


def _streamed(
    writer: hdf5.Writer, outputs: Iterator[dict[Any, Part]], count: int, with_statistics: bool
) -> dict[Any, Any]:
    """Write each sample, and take the statistics on the way, so that op runs once per sample."""

    def written() -> Iterator[dict[Any, Any]]:
        for index, parts in enumerate(outputs):
            arrays = {key: part.values for key, part in parts.items()}
            _put(writer, f"samples/{index}", arrays)
            yield {k: moments.moments_of(v) for k, v in arrays.items()} if with_statistics else {}

    totals = mpi.tree_reduce(_merged, written(), [count], None)
    return {key: moments.mean_and_std(total) for key, total in totals.items()}


def _attributes(samples: Any, op: Any) -> dict[str, str]:
    if not is_operator(op):
        return {"nifty domain": repr(samples.domain)} if op is None else {}
    return {
        "nifty domain": repr(op.target),
        "nifty operator domain": repr(op.domain),
        "nifty operator target": repr(op.target),
        "nifty operator string representation": repr(op),
    }


def write(
    samples: Any, file_name: Any, op: Transform, each: bool, mean: bool, std: bool, overwrite: bool
) -> None:
    """See `SampleListBase.save_to_hdf5`."""
    if not (each or mean or std):
        raise ValueError("at least one of samples, mean and std must be True, got none")
    function = as_function(op)
    samples._require_samples()
    path = destination(samples, file_name, overwrite)
    both = None if each else samples._mean_and_std(op)
    with ranks.ensure_all_tasks_succeed(samples.comm):
        outputs = parts_on_master(samples, function) if each else iter(())
        if not samples.MPI_master:
            deque(outputs, 0)
            return
        with hdf5.writing(path, sealed=False) as writer:
            for name, text in _attributes(samples, op).items():
                writer.file.attrs[name] = _UNSTORABLE.sub(lambda found: printable(found[0]), text)
            if both is None:
                statistics = _streamed(writer, outputs, samples.n_samples, mean or std)
            else:
                means, spreads = map(parts_of, both)
                statistics = {key: (means[key].values, spreads[key].values) for key in means}
            if mean:
                _put(writer, "stats/mean", {key: pair[0] for key, pair in statistics.items()})
            if std:
                spreads = {key: pair[1] for key, pair in statistics.items()}
                _put(writer, "stats/standard deviation", spreads)
