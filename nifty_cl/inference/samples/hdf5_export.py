"""Samples and their statistics as plain HDF5, in the layout that users' scripts read."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...algebra.operator import is_operator
from ...base import mpi
from .. import ranks
from ..storage import hdf5
from ..storage.errors import as_path, refuse_existing
from . import moments
from .outputs import Part, Transform, as_function, parts_of, parts_on_master


def _put(writer: hdf5.Writer, name: str, arrays: dict[Any, Any]) -> None:
    for key, values in arrays.items():
        writer.put(name if key is None else f"{name}/{key}", values)


def _merged(left: dict[Any, Any], right: dict[Any, Any]) -> dict[Any, Any]:
    return {key: moments.merged(left[key], right[key]) for key in left}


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
    return {key: moments.mean_and_variance(total) for key, total in totals.items()}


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
    path, function = as_path("file_name", file_name), as_function(op)
    samples._require_samples()
    with ranks.ensure_all_tasks_succeed(samples.comm):
        refuse_existing(path, overwrite or not samples.MPI_master)
    both = None if each else samples.sample_stat(op)
    with ranks.ensure_all_tasks_succeed(samples.comm):
        outputs = parts_on_master(samples, function) if each else iter(())
        if not samples.MPI_master:
            deque(outputs, 0)
            return
        with hdf5.writing(path, sealed=False) as writer:
            writer.file.attrs.update(_attributes(samples, op))
            if both is None:
                statistics = _streamed(writer, outputs, samples.n_samples, mean or std)
            else:
                means, variances = map(parts_of, both)
                statistics = {key: (means[key].values, variances[key].values) for key in means}
            if mean:
                _put(writer, "stats/mean", {key: pair[0] for key, pair in statistics.items()})
            if std:
                spreads = {key: np.sqrt(pair[1]) for key, pair in statistics.items()}
                _put(writer, "stats/standard deviation", spreads)
