"""The posterior that chains explore, in the partly centred coordinates of a frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...algebra.operator import Operator
from ...arrays.any_array import AnyArray
from ...fields.multi_field import AnyField, MultiField
from ...fields.packing import Packing
from ...objectives.energy import in_precision_of
from ...objectives.function import Outputs
from ...objectives.model import Model
from ..accelerated.coordinates import latent
from ..accelerated.functions import FrameEnergy
from ..accelerated.structure import Structure
from .noise_levels import moved_anchors


@dataclass(frozen=True)
class _Energy(FrameEnergy):
    def latent(self, frame: MultiField, given: Any) -> tuple[Any, list[Any]]:
        return latent(self.structure, frame, given, moved_anchors(self.structure, frame, given))


@dataclass(frozen=True)
class _Latent(_Energy):
    def __call__(self, y: AnyField, /, *constants: AnyField) -> Outputs:
        return Outputs({"value": in_precision_of(self._latent(self._split(constants)[0], y)[0], y)})


@dataclass(frozen=True)
class _Slope(_Energy):
    """The gradient alone, which needs none of the value's logarithms."""

    def __call__(self, y: AnyField, /, *constants: AnyField) -> Outputs:
        return Outputs({"gradient": super().__call__(y, *constants).fields["gradient"]})


class Target:
    """The `energy` of coordinates, its `slope`, and the `latent` position that they stand for.

    `frame` holds the arrays of a `Frame` with this `structure` and `anchor`.
    """

    def __init__(
        self, likelihood: Operator, structure: Structure, anchor: MultiField, frame: MultiField
    ) -> None:
        self.likelihood, self.anchor, self.frame = likelihood, anchor, frame
        self.packing = Packing.of(anchor)
        self.constants = [Packing.of(frame).pack(frame)] if structure else []
        packings = [self.packing, *([Packing.of(frame)] if structure else [])]
        self.energy, self.slope, self.latent = (
            Model(kind(likelihood, structure, False), packings)
            for kind in (_Energy, _Slope, _Latent)
        )

    def upload(self, values: np.ndarray, dtype: np.dtype | None = None) -> AnyArray:
        """Host values on its device, by default in its precision."""
        values = np.ascontiguousarray(values, dtype or self.packing.dtype)
        return AnyArray(values).at(self.packing.backend, check_fail=False)

    def entries(self) -> dict[str, range]:
        """Where each key lies in a vector."""
        return {key: range(*self.packing.spans_of([key])[0]) for key in self.anchor.domain}


def download(array: AnyArray) -> np.ndarray:
    """A copy on the host, in float64."""
    return np.array(array.at(-1, check_fail=False).val, float)
