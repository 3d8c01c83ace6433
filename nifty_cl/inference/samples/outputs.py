"""What `op` makes of the samples, as named arrays on the host."""

import importlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...algebra.operator import is_operator
from ...arrays.any_array import AnyArray
from ...base.checks import describe
from ...base.masks import with_nan_for_masked
from ...base.memory import require_memory
from ...fields.field import Field
from ...fields.multi_field import MultiField
from .. import ranks
from ..storage.errors import as_path, refuse_existing
from ..storage.obstacles import check_writable

Transform = Callable[[Any], Any] | None


def as_function(op: Any) -> Callable[[Any], Any]:
    """The function that applies `op` to a sample; an operator takes just the keys it needs."""
    if op is None:
        return lambda sample: sample
    if is_operator(op):
        return op.force
    if not callable(op):
        raise TypeError(f"op must be an operator, a function or None, got {describe(op)}")
    return op


def as_named_function(op: Any) -> Callable[[Any], Any]:
    """`as_function`, also for a dict of names and operators."""
    if not isinstance(op, Mapping):
        return as_function(op)
    functions = {name: as_function(each) for name, each in op.items()}
    return lambda sample: {name: function(sample) for name, function in functions.items()}


class Part(NamedTuple):
    """Values on the host, and the DomainTuple of their last axes if they come from a field."""

    domain: Any
    values: np.ndarray


def named_values(value: Any, name: str | None = None) -> dict[Any, Field | AnyArray | np.ndarray]:
    """Split a field, an array, a number or a dict of them by name. A lone one has the name None."""
    if isinstance(value, MultiField | Mapping):
        parts: dict[Any, Field | AnyArray | np.ndarray] = {}
        for key, item in value.items():
            more = named_values(item, str(key) if name is None else f"{name}.{key}")
            if twice := sorted(more.keys() & parts.keys()):
                raise ValueError(
                    "the outputs of op must have distinct names when nested keys are joined by"
                    f" dots, got {twice[0]!r} twice"
                )
            parts |= more
        return parts
    values = value if isinstance(value, Field | AnyArray) else with_nan_for_masked(value)
    if values.dtype.kind not in "biufc":
        raise TypeError(f"op must return a field, an array or a number, got {describe(value)}")
    return {name: values}


def parts_of(value: Any) -> dict[Any, Part]:
    """`named_values` on the host."""
    return {
        name: Part(getattr(x, "domain", None), x if isinstance(x, np.ndarray) else x.asnumpy())
        for name, x in named_values(value).items()
    }


def parts_on_master(samples: Any, function: Callable[[Any], Any]) -> Iterator[Any]:
    """Yield `parts_of` each sample's output on rank 0, and None on the others."""
    outputs = (parts_of(function(sample)) for sample in samples.local_iterator())
    return ranks.on_master(outputs, samples.owners, samples.comm)


def _layout(parts: dict[Any, Part]) -> dict[Any, tuple[int, ...]]:
    return {name: part.values.shape for name, part in parts.items()}


def stacked(samples: Any, function: Callable[[Any], Any]) -> dict[Any, Part]:
    """On rank 0, all samples' outputs along a new first axis. Other ranks get an empty dict."""
    samples._require_samples()
    stacks: dict[Any, Part] = {}
    with ranks.ensure_all_tasks_succeed(samples.comm):
        for index, parts in enumerate(parts_on_master(samples, function)):
            if parts is None:
                continue
            if index == 0:
                layout, count = _layout(parts), samples.n_samples
                nbytes = count * sum(part.values.nbytes for part in parts.values())
                require_memory(f"the output of op for {count} samples", nbytes)
                for name, (domain, values) in parts.items():
                    stacks[name] = Part(domain, np.empty((count, *values.shape), values.dtype))
            elif _layout(parts) != layout:
                raise ValueError(
                    f"op must give the shapes {layout} for every sample, got {_layout(parts)} for"
                    f" sample {index}"
                )
            for name, (domain, values) in parts.items():
                dtype = np.result_type(stacks[name].values, values)
                stacks[name] = Part(domain, stacks[name].values.astype(dtype, copy=False))
                stacks[name].values[index] = values
    return stacks


def destination(samples: Any, file_name: Any, overwrite: bool) -> Path:
    """The path of an export, which rank 0 is able and allowed to write."""
    path = as_path("file_name", file_name)
    with ranks.ensure_all_tasks_succeed(samples.comm):
        if samples.MPI_master:
            refuse_existing(path, overwrite)
            check_writable([path])
    return path


def extra(module: str, name: str) -> Any:
    """Import an optional package, or say which extra has it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as absent:
        raise ModuleNotFoundError(
            f"this function needs {absent.name}; install it with: pip install 'nifty_cl[{name}]'",
            name=absent.name,
        ) from None
