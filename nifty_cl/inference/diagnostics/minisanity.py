"""How well samples fit the data and the prior: reduced χ² and mean of the normalised residuals."""

import math
from typing import Any

import numpy as np

from ...arrays.any_array import AnyArray, wrap
from ...arrays.primitives import read_scalars, total
from ...base import config
from ...base.checks import check_type, describe
from ...base.dtypes import FLOAT64
from ...compiler.fused import fused
from ...domains.domain import UnstructuredDomain
from ...fields.field import Field
from ...fields.multi_field import MultiField
from .. import ranks
from ..samples import SampleListBase
from .table import FitTable

_SECTIONS = ("data_residuals", "latent_variables")


def _sums(values: AnyArray) -> list[AnyArray]:
    """The sum of the squares, that of the entries, how many of them count, and how many are NaN."""
    values = values.astype(np.result_type(values.dtype, np.float64), copy=False)
    values = np.where(is_nan := np.isnan(values), 0, values)
    terms = (
        (values.conjugate() * values).real,
        values,
        (values != 0).astype(float),
        is_nan.astype(float),
    )
    return [np.stack([*map(total, terms)])]


def _measures(field: Field) -> tuple[float, complex, int, int, int]:
    """The reduced χ², the mean, and how many entries count, do not count, and are NaN."""
    values, backend = field.val, field.backend
    if values.dtype.char in "fd":
        sums = wrap(backend.reusable("measures", (4,), FLOAT64), backend)
        fused(_sums, [values.ravel()], [sums], is_rare=True)()
    else:
        with np.errstate(over="ignore"):
            (sums,) = _sums(values)
    squares, whole, counted, nans = read_scalars(sums)
    count = int(counted.real)
    size = max(count, 1)
    return squares.real / size, whole / size, count, field.size - count, int(nans.real)


def _by_key(field: Any, lone_name: str) -> dict[str, tuple[Any, ...]]:
    fields = field.items() if isinstance(field, MultiField) else [(lone_name, field)]
    return {key: _measures(part) for key, part in fields}


def _spread(values: list[Any]) -> dict[str, Any]:
    lifted = config.override(fail_on_nontrivial_anyarray_creation_on_host=False)
    with lifted, np.errstate(over="ignore", invalid="ignore"):
        field, count = Field(UnstructuredDomain(len(values)), np.array(values)), len(values)
        std = field.s_std() * math.sqrt(count / (count - 1)) if count > 1 else None
        return {"mean": field.s_mean(), "std": std}


def fit_statistics(likelihood_energy: Any, samples: SampleListBase) -> dict[str, Any]:
    """Return the values of `minisanity`, without the table, and the count of NaN as "missing"."""
    check_type("samples", samples, SampleListBase)._require_samples()
    if not hasattr(likelihood_energy, "normalized_residual"):
        raise TypeError(
            f"likelihood_energy must be a likelihood, got {describe(likelihood_energy)}."
            " For a Hamiltonian, pass its likelihood_energy"
        )
    name = getattr(likelihood_energy, "name", None) or "<None>"
    with ranks.ensure_all_tasks_succeed(samples.comm):
        own = []
        for sample in samples.local_iterator():
            residual = likelihood_energy.normalized_residual(
                sample.extract(likelihood_energy.domain)
            )
            own.append((_by_key(residual, name), _by_key(sample, "<None>")))
    rows = list(ranks.in_order(own, samples.owners, samples.comm))
    values: dict[str, Any] = {
        measure: {section: {} for section in _SECTIONS}
        for measure in ("redchisq", "scmean", "ndof", "nigndof", "missing")
    }
    for section, per_sample in zip(_SECTIONS, zip(*rows)):
        for key in per_sample[0]:
            chi_squares, means, counts, ignored, nans = zip(*(row[key] for row in per_sample))
            values["redchisq"][section][key] = _spread(list(chi_squares))
            values["scmean"][section][key] = _spread(list(means))
            values["ndof"][section][key] = counts[-1]
            values["nigndof"][section][key] = ignored[-1]
            values["missing"][section][key] = nans[-1]
    return values


def minisanity(
    likelihood_energy: Any,
    samples: SampleListBase,
    terminal_colors: bool = True,
    return_values: bool = False,
) -> Any:
    """Return a table of how well the samples fit the data and the prior.

    The table has a row for each data set, where r are the residuals in units of the noise. It also
    has a row for each latent key, where r are the latent values, whose prior is standard normal.
    Each row shows the reduced χ², ``Σ |r|² / n``, which should be near 1, and the mean,
    ``Σ r / n``, which should be near 0. Both are averaged over the samples, and come with their
    standard deviation. Entries that are NaN or exactly zero, such as flagged data, do not count
    towards n.

    Parameters
    ----------
    likelihood_energy : LikelihoodEnergyOperator
        The likelihood, applied to the model.
    samples : SampleListBase
        The samples of the latent variables.
    terminal_colors : bool
        Whether the text has colour codes. A χ² that is off by more than a factor of 2 is yellow,
        and one that is off by more than a factor of 5 is red.
    return_values : bool
        Whether to return the numbers too.

    Returns
    -------
    table : str
        The text of the table. It is a subclass of ``str`` that a notebook shows as a table; use
        ``str(table)`` where only a plain string will do, as in h5py.
    values : dict
        Only with `return_values`. It is indexed as ``values[measure][section][key]``, where the
        section is "data_residuals" or "latent_variables". The measures "redchisq" and "scmean" are
        the reduced χ² and the mean, each as a dict of "mean" and "std"; "std" is None for a single
        sample. The measures "ndof" and "nigndof" say how many entries of the last sample count,
        and how many are ignored.

    Examples
    --------
    >>> grid = ift.RGSpace(4)
    >>> likelihood = ift.GaussianEnergy(ift.full(grid, 3.0)).ducktape("x")
    >>> samples = ift.SampleList([ift.full({"x": grid}, 1.0)])
    >>> table, values = ift.extra.minisanity(likelihood, samples, return_values=True)
    >>> print(values["redchisq"]["data_residuals"]["<None>"]["mean"])
    4.0
    """
    values = fit_statistics(likelihood_energy, samples)
    del values["missing"]
    table = FitTable.of(values, terminal_colors)
    return (table, values) if return_values else table
