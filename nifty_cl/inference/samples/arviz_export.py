"""Samples, data and pointwise log-likelihoods as the groups of ArviZ."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...base.checks import describe
from ...base.log import logger
from ...base.text import claim
from ...energies.densities import Density, densities_of
from ...fields.field import Field
from ...fields.multi_field import AnyField
from .. import ranks
from .labelled import dataset_of, to_xarray
from .outputs import Part, extra, parts_of


def _names_for_arviz(dataset: Any, as_tree: bool) -> dict[str, str]:
    """New names for what has that of one of ArviZ's axes, or would be a path in a DataTree."""
    names = sorted({*dataset.variables, *dataset.dims}, key=str)
    taken = {"chain", "draw", *names}
    return {
        name: claim(name.replace("/", "%2F"), taken)
        for name in names
        if name in ("chain", "draw") or (as_tree and "/" in str(name))
    }


def _sample_axis(dataset: Any) -> str:
    return next(iter(dataset.data_vars.values())).dims[0] if dataset.data_vars else "sample"


def _in_chains(dataset: Any, n_chains: int) -> Any:
    sample = _sample_axis(dataset)
    if n_chains == 1:
        return dataset.rename({sample: "draw"}).expand_dims(chain=[0])
    n_draws = dataset.sizes[sample] // n_chains
    folded = dataset.drop_vars(sample).coarsen({sample: n_draws})
    chains = folded.construct({sample: ("chain", "draw")})
    return chains.assign_coords(chain=np.arange(n_chains), draw=np.arange(n_draws))


def _by_data_key(densities: list[Density], fields: Iterable[AnyField | None]) -> dict[str, Field]:
    """One field of each term, under the names that `posterior_predictive` has for its data."""
    named = {}
    for density, field in zip(densities, fields):
        if isinstance(field, Field):
            named[": ".join(density.term.path) or "data"] = field
        elif field is not None:
            named |= {": ".join((*density.term.path, key)): part for key, part in field.items()}
    return dict(sorted(named.items()))


def _log_likelihood(samples: Any, densities: list[Density]) -> Any:
    def pointwise(sample: AnyField) -> dict[str, Field]:
        return _by_data_key(densities, (density.pointwise(sample) for density in densities))

    dataset = to_xarray(samples, pointwise, None, None)
    for name, variable in list(dataset.data_vars.items()):
        # ArviZ would count a datum that says nothing, and call its constant weights unreliable.
        values = variable.values.reshape(samples.n_samples, -1)
        kept = np.flatnonzero(values.any(0))
        if len(kept) == 0:
            dataset = dataset.drop_vars(name)
        elif len(kept) < values.shape[1]:
            axis = claim(f"{name}_datum", {*dataset.variables, *dataset.dims})
            dataset = dataset.assign({name: ((variable.dims[0], axis), values[:, kept])})
            dataset = dataset.assign_coords({axis: kept})
    used = {axis for variable in dataset.data_vars.values() for axis in variable.dims}
    return dataset.drop_dims(set(dataset.dims) - used)


def _observed_data(densities: list[Density]) -> Any:
    parts = parts_of(_by_data_key(densities, (density.observed() for density in densities)))
    dataset = dataset_of({name: Part(p.domain, p.values[None]) for name, p in parts.items()}, 1)
    return dataset.isel({_sample_axis(dataset): 0}, drop=True)


def _data_groups(samples: Any, likelihood: Any) -> dict[str, Any]:
    """The groups that a likelihood can give. It is an error if there are none."""

    def warn(groups: str, reason: Exception) -> None:
        if samples.MPI_master:
            logger.warning(f"to_arviz leaves out {groups}: {reason}")

    def predictive() -> dict[str, Any]:
        draws = samples.posterior_predictive(likelihood)
        return {"posterior_predictive": to_xarray(draws, None, None, None, "data")}

    position = next(samples.iterator())
    try:
        with ranks.ensure_all_tasks_succeed(samples.comm):
            densities = densities_of(likelihood, position)
    except (ValueError, TypeError) as reason:
        warn("log_likelihood and observed_data", reason)
        return predictive()
    groups = {
        "log_likelihood": _log_likelihood(samples, densities),
        "observed_data": _observed_data(densities),
    }
    try:
        groups |= predictive()
    except (ValueError, RuntimeError) as reason:
        warn("posterior_predictive, because draw_data fails", reason)
    return {name: dataset for name, dataset in groups.items() if dataset.data_vars}


def to_arviz(samples: Any, op: Any, likelihood: Any, dims: Any, coords: Any) -> Any:
    """See `SampleListBase.to_arviz`."""
    arviz = extra("arviz", "arviz")
    as_tree = not arviz.__version__.startswith("0.")
    if likelihood is not None and not hasattr(likelihood, "draw_data"):
        raise TypeError(f"likelihood must be a likelihood energy, got {describe(likelihood)}")
    count, n_chains = samples.n_samples, samples.n_chains
    if n_chains < 1 or count % n_chains:
        raise ValueError(f"n_chains must divide the {count} samples, got {n_chains}")
    groups = {"posterior": to_xarray(samples, op, dims, coords)}
    if likelihood is not None:
        groups |= _data_groups(samples, likelihood)
    if stats := samples._sample_stats():
        stacks = {name: Part(None, np.reshape(values, count)) for name, values in stats.items()}
        groups["sample_stats"] = dataset_of(stacks, count)
    for name, dataset in groups.items():
        dataset = dataset.rename(_names_for_arviz(dataset, as_tree))
        dataset = dataset if name == "observed_data" else _in_chains(dataset, n_chains)
        groups[name] = dataset.assign_attrs(inference_library="nifty_cl")
    if not as_tree:
        return arviz.InferenceData(**groups)
    return extra("xarray", "arviz").DataTree.from_dict(groups)
