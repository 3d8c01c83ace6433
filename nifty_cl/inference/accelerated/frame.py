"""The coordinates of one iteration, from the data's weights at its mean."""

import copy
from collections.abc import Collection
from typing import Any

import numpy as np

from ...algebra.operator import Operator
from ...arrays.any_array import AnyArray
from ...base import random
from ...energies.likelihood import LikelihoodEnergyOperator
from ...fields.field import Field
from ...fields.multi_field import MultiField
from ...fields.packing import Packing
from ...objectives.energy import in_precision_of, on_keys_of, split_keys, variable
from ...objectives.user_code import guarded
from ..kl.sampling import noise_of
from . import weights
from .coordinates import Anchor, latent
from .structure import Structure

_PROBES, _PROBES_WITHOUT_SHELLS = 4, 8


def on_keys(field: MultiField, keys: Collection[str]) -> tuple[Any, MultiField | None]:
    """The part of `field` on `keys`, and the rest if there is any."""
    return split_keys(field, [key for key in field.domain if key not in keys], "keys")


class Frame:
    """Coordinates for the `varying` keys of `likelihood`, anchored at `mean`.

    The data's weights come from the random stream `seed`, which all ranks share.
    """

    def __init__(
        self,
        likelihood: Operator,
        structure: Structure,
        mean: MultiField,
        varying: Collection[str],
        seed: np.random.SeedSequence,
    ) -> None:
        self.likelihood, self.structure, self.mean = likelihood, structure, mean
        self._varying, self._data_metrics = frozenset(varying), dict[frozenset[str], Any]()
        scaled = {own.key: own for own in structure}
        self.scaling_keys = {key for own in structure for key in own.amplitude.domain}
        pooled = {key for key, own in scaled.items() if own.shells} | self.scaling_keys
        count = _PROBES if self._varying <= pooled else _PROBES_WITHOUT_SHELLS
        data = likelihood.data_domain if isinstance(likelihood, LikelihoodEnergyOperator) else None
        n_data = None if data is None else data.size
        with random.PrivateContext(seed), np.errstate(all="ignore"):
            probes = [self.data_noise(self._varying) for _ in range(count)]
            #: For each key: the diagonal of the data's metric, in float64.
            self.weights: dict[str, AnyArray] = {}
            entries: dict[str, Field] = {}
            for key in sorted(self._varying - self.scaling_keys):
                own = [probe[key].val for probe in probes]
                if key in scaled:
                    amplitude = guarded(scaled[key].amplitude.force, mean).val
                    found = weights.scaled_weights(own, amplitude, scaled[key].shells)
                else:
                    found = weights.plain_weights(own, mean.domain[key])
                found = weights.within_reach(np.where(np.isfinite(found), found, 0), n_data)
                self.weights[key] = found
                if key in scaled:
                    entries |= self._anchor(key, amplitude, found).entries(key)
        self.arrays = MultiField.from_dict(entries)

    def _anchor(self, key: str, amplitude: AnyArray, weight: AnyArray) -> Anchor:
        mean = self.mean[key]
        is_used = abs(amplitude) > np.finfo(mean.dtype).tiny
        reciprocal = np.where(is_used, 1 / np.where(is_used, amplitude, 1), 0)
        arrays = (own.astype(mean.dtype).at(mean.backend) for own in (1 / (1 + weight), reciprocal))
        left, inverse = (Field._wrap(mean.domain, own) for own in arrays)
        return Anchor(mean, left, inverse, (1 - left) * mean * mean)

    @property
    def constants(self) -> list[MultiField]:
        """What its functions take before the fixed keys."""
        return [self.arrays] if self.structure else []

    def latent(self, y: MultiField) -> MultiField:
        """The latent position that has the coordinates `y`."""
        return in_precision_of(guarded(latent, self.structure, self.arrays, y)[0], y)

    def variable(self, keys: Collection[str]) -> Any:
        """The identity at the anchor, of which only `keys` vary."""
        free, fixed = on_keys(self.mean, keys)
        return variable(free, *([] if fixed is None else [fixed]), want_metric=True)

    def data_noise(self, keys: frozenset[str]) -> MultiField:
        """A sample of the data's metric on `keys`."""
        if keys not in self._data_metrics:
            self._data_metrics[keys] = guarded(self.likelihood, self.variable(keys)).metric
        if (metric := self._data_metrics[keys]) is None:
            raise ValueError(f"sampling needs a likelihood with a metric, got {self.likelihood}")
        free = on_keys(self.mean, keys)[0]
        noise = on_keys_of(guarded(noise_of, metric, Packing.of(free)), free)
        return in_precision_of(noise, free).at(free.device_id)

    def without_information(self) -> "Frame":
        """A frame whose metric is only the usual one, in these coordinates."""
        plain, entries = copy.copy(self), dict[str, Field]()
        for own in self.structure:
            anchor = Anchor.of(self.arrays, own.key)
            entries |= anchor._replace(information=0 * anchor.information).entries(own.key)
        plain.arrays = MultiField.from_dict(entries)
        return plain
