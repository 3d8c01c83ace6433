"""How much of the samples' misfit comes from the curvature of the model.

The likelihood's transformation ``t`` measures predictions in units of the noise. In a linear model
the two samples of a pair lie on opposite sides of ``t(mean)``. Whatever their midpoint is off by
adds its square to the χ² of both, unless an inferred noise level grows to cover it.
"""

from typing import NamedTuple

import numpy as np

from ...algebra.operator import Operator
from ...base.log import logger
from ...energies.likelihood import current_transformation, is_likelihood_energy
from ...fields.multi_field import AnyField, arrays_of
from .. import ranks
from ..samples import ResidualSampleList

_HARMLESS_PER_DATUM = 0.1
_HARMLESS_IN_ALL = 1.0  # A few pairs say little about a few data.


class Excess(NamedTuple):
    """What non-linearity adds to the reduced χ² of `n_data` real values."""

    per_datum: float
    n_data: int

    @property
    def severity(self) -> float:
        """Above 1, it does harm."""
        return self.per_datum / (_HARMLESS_PER_DATUM + _HARMLESS_IN_ALL / self.n_data)


def _squares_and_counts(offset: AnyField) -> list[tuple[float, int]]:
    found = []
    for array in arrays_of(offset):
        squares = abs(array).astype(np.float64) ** 2
        counts = squares > 0  # Not so for flagged data, which are zero or NaN.
        parts = 2 if array.dtype.kind == "c" else 1
        found.append((np.where(counts, squares, 0).sum().item(), parts * int(counts.sum().item())))
    return found


def worst_excess(likelihood: Operator, samples: ResidualSampleList) -> Excess | None:
    """That of the worst data set, or None without a transformation. All ranks must call it."""
    if not is_likelihood_energy(likelihood):
        return None
    with np.errstate(all="ignore"), ranks.ensure_all_tasks_succeed(samples.comm):
        try:
            transformation = current_transformation(likelihood)[1]
            centre = transformation.force(samples.mean)
        except Exception as error:  # MGVI needs only the metric, and its result must not be lost.
            if samples.MPI_master:
                logger.info(f"The verdict cannot measure non-linearity: {error!r}")
            return None
        own = (transformation.force(sample) - centre for sample in samples.local_iterator())
        moves = ranks.in_order(own, samples.owners, samples.comm, centre)
        rows = [_squares_and_counts(0.5 * (one + other)) for one, other in zip(moves, moves)]
    found = [Excess(0.0, 1)]
    for data_set in zip(*rows):
        squares, counts = zip(*data_set)
        if count := max(counts):
            found.append(Excess(sum(squares) / (len(rows) * count), count))
    return max(found, key=lambda excess: excess.severity)
