"""The table of hyperparameters."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...algebra.keys import Variable
from ...algebra.operator import Operator, is_operator
from ...base.checks import describe
from ...domains.multi_domain import MultiDomain
from .. import ranks
from . import quantiles, tables
from .moments import as_inexact
from .outputs import as_function, stacked
from .priors import Prior, priors_in

MOST_VALUES = 16


class Estimate(NamedTuple):
    """One number's mean, standard deviation (with n − 1), median and credible interval."""

    mean: float
    std: float
    median: float
    lower: float
    upper: float


class Summary(tables.Table[Estimate]):
    """Estimates by name, with the fields mean, std, median, lower and upper; it prints as a table.

    ``pandas.DataFrame(summary.values(), summary.keys())`` turns it into a data frame.
    """

    def __init__(self, rows: Mapping[str, Estimate], level: float, n_samples: int) -> None:
        super().__init__(rows)
        self.level, self.n_samples = level, n_samples

    def _cells(self) -> list[list[str]]:
        tails = [f"{100 * q:.4g}%" for q in quantiles.central(self.level)]
        title = f"{self.n_samples} sample{'s' * (self.n_samples != 1)}"
        cells = [[title, "mean", "std", "median", *tails]]
        for name, row in self._rows.items():
            digits = tables.digits_for(row.mean, row.std)
            values = [f"{x:.{3 if i == 1 else digits}g}" for i, x in enumerate(row)]
            cells.append([name, *values])
        return cells


def hyperparameters(model: Operator) -> dict[str, Prior]:
    """The priors in `model` that have few values."""
    return {name: p for name, p in priors_in(model).items() if p.op.target.size <= MOST_VALUES}


def _operators(domain: Any, model: Any) -> Mapping[str, Any]:
    if isinstance(model, Mapping):
        return model
    small: dict[str, Any]
    if model is None:
        if isinstance(domain, MultiDomain):
            small = {k: Variable(d, k) for k, d in domain.items() if d.size <= MOST_VALUES}
        else:
            small = {"value": None} if domain.size <= MOST_VALUES else {}
    elif is_operator(model):
        small = hyperparameters(model)
    else:
        raise TypeError(f"model must be an operator, a dict of them or None, got {describe(model)}")
    if not small:
        raise ValueError(
            f"found no {'latent key' if model is None else 'prior in model'} of at most"
            f" {MOST_VALUES} values; pass a dict of names and operators to choose the rows"
        )
    return small


def _mean_and_std(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the first axis, in a unit in which no square overflows or underflows."""
    exponent = np.frexp(np.abs(values).max(0, initial=0, where=np.isfinite(values)))[1]
    scaled = np.ldexp(values, -exponent)
    with np.errstate(invalid="ignore"):  # Infinite samples have no spread, but they have quantiles.
        mean, std = scaled.mean(0), scaled.std(0, ddof=min(1, len(values) - 1))
    return np.ldexp(mean, exponent), np.ldexp(std, exponent)


def summarise(samples: Any, model: Any, level: float) -> Summary:
    """See `SampleListBase.summary`."""
    levels = (0.5, *quantiles.central(level))
    functions = {name: as_function(op) for name, op in _operators(samples.domain, model).items()}
    stacks = stacked(samples, lambda sample: {name: f(sample) for name, f in functions.items()})
    rows = {}
    for name, (_, values) in ranks.broadcast(stacks, samples.comm).items():
        sides = {".real": values.real, ".imag": values.imag} if values.dtype.kind == "c" else None
        for side, real in (sides or {"": values}).items():
            real = as_inexact(real).astype(np.float64)
            mean, std = _mean_and_std(real)
            columns = [mean, std, *quantiles.of_stack(real, levels)]
            for index in np.ndindex(mean.shape):
                label = name + side + (str(list(index)) if mean.size > 1 else "")
                rows[label] = Estimate(*(float(column[index]) for column in columns))
    return Summary(rows, level, samples.n_samples)
