"""The coordinates of one iteration, from the data's weights at its mean."""

import copy
import functools
from collections.abc import Collection, Sequence
from typing import Any, cast

import numpy as np

from ...algebra.keys import PartialExtractor
from ...algebra.operator import Operator
from ...arrays.any_array import AnyArray
from ...base import random
from ...energies.likelihood import LikelihoodEnergyOperator
from ...fields.field import Field
from ...fields.multi_field import MultiField
from ...fields.packing import Packing
from ...objectives.energy import in_precision_of, on_keys_of, split_keys, variable
from ...objectives.objective import Objective
from ...objectives.user_code import guarded
from ...solvers.vectors import epsilon_of
from ..kl.sampling import noise_of
from . import weights
from .coordinates import Anchor
from .functions import Latent
from .structure import Scaled, Structure

_PROBES, _MORE_PROBES_WITHOUT_SHELLS = 4, 4
_SIGMAS = 4


def on_keys(field: MultiField, keys: Collection[str]) -> tuple[Any, MultiField | None]:
    """The part of `field` on `keys`, and the rest if there is any."""
    return split_keys(field, [key for key in field.domain if key not in keys], "keys")


def _reciprocal(amplitude: AnyArray) -> AnyArray:
    is_used = abs(amplitude) > np.finfo(amplitude.dtype).tiny
    return np.where(is_used, 1 / np.where(is_used, amplitude, 1), 0)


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
        self.likelihood, self.mean = likelihood, mean
        self._data_metrics: dict[frozenset[str], Any] = {}
        keys = frozenset(varying)
        with random.PrivateContext(seed), np.errstate(all="ignore"):
            probes = [self.data_noise(keys) for _ in range(_PROBES)]
            self.structure = self._confirmed(structure, probes[0])
            self.scaling_keys = {key for own in self.structure for key in own.amplitude.domain}
            if keys - self.scaling_keys - {own.key for own in self.structure if own.shells}:
                probes += [self.data_noise(keys) for _ in range(_MORE_PROBES_WITHOUT_SHELLS)]
            #: For each key: the diagonal of the data's metric, in float64.
            self.weights: dict[str, AnyArray] = {}
            self.arrays = self._weighed(sorted(keys - self.scaling_keys), probes)

    def _confirmed(self, structure: Structure, gradient: MultiField) -> Structure:
        """The claims that hold for a `gradient` of the model.

        If keys act only through amplitudes, their gradient follows from that of the excitations.
        """
        if not structure:
            return ()
        at, expected = self.variable(gradient.keys()), 0 * gradient
        for own in structure:
            amplitude = guarded(
                own.amplitude, PartialExtractor(at.target, own.amplitude.domain)(at)
            )
            if amplitude.val.dtype.kind != "f":
                raise TypeError(
                    f"the amplitude of the excitations {own.key!r} must be real,"
                    f" got {amplitude.val.dtype}"
                )
            inverse = amplitude.val._each_array(_reciprocal)
            by_amplitude = gradient[own.key] * self.mean[own.key] * inverse
            expected = expected + guarded(amplitude.jac.adjoint_times, by_amplitude)

        def holds(own: Scaled) -> bool:
            found, wanted = (
                part.extract_part(own.amplitude.domain) for part in (gradient, expected)
            )
            # A complex response without a Realizer makes the residuals complex.
            is_real = gradient[own.key].dtype.kind == "f"
            margin = epsilon_of(gradient) ** (1 / 3)
            return is_real and (found - wanted).norm() <= margin * wanted.norm()

        return tuple(filter(holds, structure))

    def _weighed(self, keys: Sequence[str], probes: Sequence[MultiField]) -> MultiField:
        """Fill `weights`, and return the arrays of the coordinates."""
        scaled, entries = {own.key: own for own in self.structure}, dict[str, Field]()
        is_known = isinstance(self.likelihood, LikelihoodEnergyOperator)
        data = self.likelihood.data_domain if is_known else None  # type: ignore[attr-defined]
        for key in keys:
            own = [probe[key].val for probe in probes]
            if key in scaled:
                amplitude = guarded(scaled[key].amplitude.force, self.mean).val
                found = weights.scaled_weights(own, amplitude, scaled[key].shells)
            else:
                found = weights.plain_weights(own, self.mean.domain[key])
            found = np.where(np.isfinite(found), found, 0)
            self.weights[key] = found if data is None else weights.within_reach(found, data.size)
            if key in scaled:
                entries |= self._anchor(key, amplitude, found).entries(key)
        return MultiField.from_dict(entries)

    def _anchor(self, key: str, amplitude: AnyArray, weight: AnyArray) -> Anchor:
        mean = self.mean[key]
        shares = weight / (1 + weight), 1 / (1 + weight)
        fixed, left, inverse, most = (
            own.astype(mean.dtype).at(mean.backend)
            for own in (*shares, _reciprocal(amplitude), _SIGMAS * np.sqrt(weight))
        )
        # What the data cannot explain is sampling noise. Scaled along, it would lower the spectrum.
        carried = np.maximum(np.minimum(mean.val, most), -most)
        arrays = carried, fixed, left, inverse, fixed * carried * carried
        return Anchor(*(Field._wrap(mean.domain, own) for own in arrays))

    @property
    def constants(self) -> list[MultiField]:
        """What its functions take before the fixed keys."""
        return [self.arrays] if self.structure else []

    @property
    def scaled_keys(self) -> set[str]:
        """The keys of the excitations."""
        return {own.key for own in self.structure}

    def latent(self, y: MultiField) -> MultiField:
        """The latent position that has the coordinates `y`."""
        if not self.structure:
            return y
        own = y.extract_by_keys(self.scaled_keys | self.scaling_keys)
        found = cast(MultiField, self._latent.output_at("value", own))
        return found if found.domain is y.domain else MultiField.union([y, found])

    @functools.cached_property
    def _latent(self) -> Objective:
        return Objective(Latent(self.likelihood, self.structure), None, self.constants)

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
