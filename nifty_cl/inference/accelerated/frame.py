"""The coordinates of one iteration, and the linear systems in them."""

import functools
from collections.abc import Collection
from typing import Any

import numpy as np

from ...algebra.linear_operator import LinearOperator
from ...algebra.operator import Operator
from ...arrays.any_array import AnyArray
from ...base import random
from ...energies.likelihood import LikelihoodEnergyOperator
from ...fields.field import Field
from ...fields.multi_field import MultiField, from_arrays
from ...fields.packing import Packing
from ...objectives.energy import in_precision_of, on_keys_of, split_keys, variable
from ...objectives.flat_operator import FlatOperator
from ...objectives.function import ModelFunction
from ...objectives.objective import Objective
from ...objectives.user_code import guarded
from ..kl.sampling import noise_of
from . import weights
from .coordinates import Anchor, FrameMetric, Information, latent, relative_changes, shear
from .preconditioner import LowRank, Preconditioner, leading_eigenpairs
from .structure import Structure

_PROBES, _PROBES_WITHOUT_SHELLS = 4, 8
#: Keys up to this size count as single parameters.
FEW_ENTRIES = 16
_RANK_PER_FIELD, _HIGHEST_RANK = 32, 96
# The full weights overcorrect in gaps. With this power of them, no problem that was tried took
# more than 1.5 times the steps of the best power, or of no preconditioner.
_TRUST = 0.75
# In last places of one: a smaller eigenvalue of the preconditioner would be lost in rounding.
_LEAST_EIGENVALUE = 1000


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
        return Anchor(mean, *(Field._wrap(mean.domain, own) for own in arrays))

    @property
    def constants(self) -> list[MultiField]:
        """What its functions take before the fixed keys."""
        return [self.arrays] if self.structure else []

    def latent(self, y: MultiField) -> MultiField:
        """The latent position that has the coordinates `y`."""
        return in_precision_of(guarded(latent, self.structure, self.arrays, y)[0], y)

    def _variable(self, keys: Collection[str]) -> Any:
        free, fixed = on_keys(self.mean, keys)
        return variable(free, *([] if fixed is None else [fixed]), want_metric=True)

    def data_noise(self, keys: frozenset[str]) -> MultiField:
        """A sample of the data's metric on `keys`."""
        if keys not in self._data_metrics:
            self._data_metrics[keys] = guarded(self.likelihood, self._variable(keys)).metric
        if (metric := self._data_metrics[keys]) is None:
            raise ValueError(f"sampling needs a likelihood with a metric, got {self.likelihood}")
        free = on_keys(self.mean, keys)[0]
        noise = on_keys_of(guarded(noise_of, metric, Packing.of(free)), free)
        return in_precision_of(noise, free).at(free.device_id)

    def objective(self, function: ModelFunction, keys: Collection[str], *more: Any) -> Objective:
        """A function of the coordinates, in which only `keys` vary."""
        return Objective(function, on_keys(self.mean, keys)[1], [*self.constants, *more])


class System:
    """The metric of a frame on some of its keys, with a preconditioner."""

    def __init__(self, frame: Frame, keys: Collection[str]) -> None:
        self.frame, self.keys = frame, frozenset(keys)
        self.mean = on_keys(frame.mean, keys)[0]
        function = FrameMetric(frame.likelihood, frame.structure)
        self.metric: FlatOperator = frame.objective(function, keys).metric_at(self.mean)
        self.packing = self.metric.packing

    @functools.cached_property
    def _maps(self) -> tuple[LinearOperator, list[LinearOperator]]:
        frame = self.frame
        arguments = frame.structure, frame.arrays, frame._variable(self.keys)
        return guarded(shear, *arguments), guarded(relative_changes, *arguments)

    def prepare_sampling(self) -> None:
        """Build now what threads will share."""
        if self.frame.structure:
            _ = self._maps

    def source(self) -> MultiField:
        """A sample of the metric. It draws the prior's noise first, and then the data's."""
        frame, mean = self.frame, self.mean

        def white(like: Any) -> Any:
            noise = Field.from_random(like.domain, dtype=like.dtype)
            return noise.at(like.backend)

        source = MultiField(mean.domain, [*map(white, mean.values())]) + frame.data_noise(self.keys)
        if not frame.structure:
            return source
        sheared, changes = self._maps
        source = guarded(sheared.adjoint_times, source)
        for own, change in zip(frame.structure, changes):
            anchor = Anchor.of(frame.arrays, own.key)
            noise = anchor.information.sqrt() * white(anchor.mean)
            source = source + guarded(change.adjoint_times, noise)
        return in_precision_of(source, mean)

    def _diagonal(self, active: Collection[str]) -> AnyArray:
        arrays = []
        for (key, part), dtype in zip(self.mean.items(), self.packing.dtypes):
            weight = self.frame.weights.get(key)
            own = np.ones_like(part.val.real) if weight is None else (1 + weight) ** -_TRUST
            own = np.maximum(own, np.finfo(dtype).tiny) * float(key in active)
            arrays.append((own * (1 + 1j) if dtype.kind == "c" else own).astype(dtype))
        return self.packing.pack(from_arrays(self.mean.domain, arrays))

    def _low_rank(self) -> LowRank | None:
        frame, packing = self.frame, self.packing
        keys = [
            key
            for key, dtype in zip(self.mean.domain, packing.dtypes)
            if key in frame.scaling_keys and dtype.kind == "f"
        ]
        position = self.mean.extract_by_keys(keys)
        if not position.size:
            return None
        function = Information(frame.likelihood, frame.structure)
        rest = frame.mean.extract_by_keys(frame.scaling_keys - {*keys})
        objective = Objective(function, rest if rest.keys() else None, frame.constants)
        rank = min(position.size, _RANK_PER_FIELD * len(frame.structure), _HIGHEST_RANK)
        values, vectors = leading_eigenpairs(objective.metric_at(position), rank)
        least = _LEAST_EIGENVALUE * np.finfo(packing.dtype).eps
        shares = AnyArray(1 - np.maximum(1 / (1 + 2 * values), least))
        arrays = (own.astype(packing.dtype).at(packing.backend, False) for own in (vectors, shares))
        return LowRank(packing.spans_of(keys), *arrays)

    @functools.cached_property
    def preconditioner(self) -> Preconditioner:
        """The approximate inverse."""
        return Preconditioner(self.packing, self._diagonal(self.keys), self._low_rank())

    def preconditioner_for(self, keys: Collection[str]) -> Preconditioner:
        """One that keeps a solve within `keys`, which must be excitations."""
        return Preconditioner(self.packing, self._diagonal(keys), None)
