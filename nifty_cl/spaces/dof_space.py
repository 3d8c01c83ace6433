"""Degrees of freedom that stand for groups of pixels."""

from typing import Any

import numpy as np

from ..base.checks import check_entries
from ..domains.domain import StructuredDomain
from .tables import real_table


class DOFSpace(StructuredDomain):
    """A space with one pixel for each degree of freedom, such as a group of pixels.

    `dof_weights` holds the volume that each of them stands for.
    """

    _needed_for_hash = ("_weight_bytes",)

    def __init__(self, dof_weights: Any) -> None:
        weights = real_table("dof_weights", dof_weights, ndim=1)
        check_entries("dof_weights", weights, weights >= 0, "non-negative")
        self._weight_bytes = weights.tobytes()  # Immutable, and quick to hash and compare.

    def __repr__(self) -> str:
        return f"DOFSpace(dof_weights={np.array2string(self.dvol, separator=', ', threshold=8)})"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.dvol.shape

    @property
    def harmonic(self) -> bool:
        return False

    @property
    def scalar_dvol(self) -> None:
        return None

    @property
    def dvol(self) -> np.ndarray:
        return np.frombuffer(self._weight_bytes, np.float64)
