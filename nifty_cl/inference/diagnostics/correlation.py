"""Whether neighbouring residuals are alike, which noise that is independent would not make them.

An inferred noise level brings the χ² to 1 even where it has swallowed the signal. This shows it.
"""

import math
from typing import NamedTuple

import numpy as np

from ...algebra.operator import Operator
from ...arrays.any_array import AnyArray
from ...fields.multi_field import AnyField, MultiField
from .. import ranks
from ..samples import SampleListBase

_MODEL_TOLERANCE = 0.3
_STANDARD_DEVIATIONS = 3


class Correlation(NamedTuple):
    """The correlation of residuals along one axis of the data, from `n_pairs` neighbours."""

    value: float
    n_pairs: int

    @property
    def excess(self) -> float:
        """Above zero, neither chance nor a small flaw of the model explains it."""
        chance = _STANDARD_DEVIATIONS / math.sqrt(max(self.n_pairs, 1))
        return self.value - _MODEL_TOLERANCE - chance


def _along_axes(residuals: AnyArray) -> list[Correlation]:
    residuals = residuals.astype(np.result_type(residuals.dtype, np.float64), copy=False)
    residuals, found = np.where(np.isnan(residuals), 0, residuals), []
    for axis in range(residuals.ndim):
        line = np.moveaxis(residuals, axis, 0)
        products = (line[:-1].conjugate() * line[1:]).real
        counts = products != 0  # Not so beside flagged data.
        squares = np.where(counts, abs(line[:-1]) ** 2 + abs(line[1:]) ** 2, 0)
        n_pairs = int(counts.sum().item())
        # Residuals far below the noise may be smooth, as those of pixels without a photon are.
        power = max(squares.sum().item() / 2, n_pairs, 1)
        found.append(Correlation(products.sum().item() / power, n_pairs))
    return found


def _of_data_sets(likelihood: Operator, x: AnyField) -> dict[str, list[Correlation]]:
    residual = likelihood.normalized_residual(x.extract(likelihood.domain))  # type: ignore[attr-defined]
    lone_name = getattr(likelihood, "name", None) or "data"
    fields = residual.items() if isinstance(residual, MultiField) else [(lone_name, residual)]
    with np.errstate(all="ignore"):
        return {name: _along_axes(field.val) for name, field in fields}


def has_correlated_residuals(likelihood: Operator, x: AnyField) -> bool:
    """Whether some data set's residuals at the position `x` are correlated along some axis."""
    return any(own.excess > 0 for axes in _of_data_sets(likelihood, x).values() for own in axes)


def worst_correlations(likelihood: Operator, samples: SampleListBase) -> dict[str, Correlation]:
    """For each data set, the samples' mean along its worst axis. All ranks must call it."""
    with ranks.ensure_all_tasks_succeed(samples.comm):
        own = [_of_data_sets(likelihood, sample) for sample in samples.local_iterator()]
    rows, worst = list(ranks.in_order(own, samples.owners, samples.comm)), {}
    for name in rows[0]:
        axes = [
            Correlation(sum(each.value for each in axis) / len(rows), axis[0].n_pairs)
            for axis in zip(*(row[name] for row in rows))
        ]
        worst[name] = max(axes, key=lambda axis: axis.excess, default=Correlation(0.0, 0))
    return worst
