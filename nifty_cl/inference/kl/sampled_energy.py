"""A Hamiltonian averaged over samples that move with their mean."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from ...algebra.keys import padded
from ...arrays.any_array import AnyArray
from ...base import mpi
from ...base.checks import check_type
from ...base.threads import parallel_map
from ...domains.multi_domain import check_same_domain
from ...fields.multi_field import MultiField, arrays_of, zeros_like
from ...fields.packing import Packing
from ...objectives.energy import complex_where, energy_model, finite_or_infinite, split_keys
from ...objectives.flat_operator import FlatOperator, worth_threads
from ...objectives.points import Point
from ...objectives.tally import count
from ...solvers.adapter import EvaluatedEnergy
from .. import ranks
from ..samples.residual_list import ResidualSampleList


def _part_of(residual: Any, part: Any) -> Any:
    """The residual on the keys of `part`, with zeros where it has none."""
    if residual.domain is part.domain:
        return residual
    own = residual.extract_part(part.domain)
    return padded(own, part.domain) if own.keys() else zeros_like(part.domain, part.real)


class SampledKLEnergyClass(EvaluatedEnergy):
    """``mean_i H(m + r_i)`` as a function of the mean ``m``. `SampledKLEnergy` makes one.

    The keys in `constants` keep their values and are left out of `position`. `invariants` holds
    keys that `hamiltonian` no longer takes, and that `samples` adds again.
    """

    def __init__(
        self,
        sample_list: ResidualSampleList,
        hamiltonian: Any,
        constants: Iterable[str],
        invariants: Any,
        nanisinf: bool,
    ) -> None:
        self._samples = check_type("sample_list", sample_list, ResidualSampleList)
        check_same_domain("the samples", sample_list.domain, hamiltonian.domain)
        self._hamiltonian, self._invariants, self._nanisinf = hamiltonian, invariants, nanisinf
        free, *self._fixed = split_keys(sample_list.mean, constants, "constants")
        self._packed_residuals: dict[Any, list[list[AnyArray]]] = {}
        self._evaluate(free)

    def _residual_vectors(self, parts: Sequence[Any], packings: Sequence[Packing]) -> Any:
        """Packed once for all positions. A mirrored pair shares its vectors."""
        if packings[0] not in self._packed_residuals:
            distinct = {id(residual): residual for residual in self._samples.residuals}
            vectors = {
                key: [p.pack(_part_of(residual, part)) for p, part in zip(packings, parts)]
                for key, residual in distinct.items()
            }
            self._packed_residuals[packings[0]] = [vectors[id(r)] for r in self._samples.residuals]
        return self._packed_residuals[packings[0]]

    def _evaluate(self, free: Any) -> None:
        self._position, parts, samples = free, (free, *self._fixed), self._samples
        # A complex response without a Realizer gives complex residuals around a real mean.
        for residual in samples.residuals[:1]:
            if any(array.dtype.kind == "c" for array in arrays_of(residual)):
                parts = tuple(complex_where(part, _part_of(residual, part)) for part in parts)
        op, prior = getattr(self._hamiltonian, "terms_for_compiler", (self._hamiltonian, None))
        model = energy_model(op, parts, True, prior)
        means = [packing.pack(part) for packing, part in zip(model.packings, parts)]

        def linearised(sample: tuple[list[AnyArray], bool]) -> Point:
            residuals, negative = sample
            return model.at(*(m - r if negative else m + r for m, r in zip(means, residuals)))

        with ranks.ensure_all_tasks_succeed(samples.comm):
            own = zip(self._residual_vectors(parts, model.packings), samples.neg)
            self._points = parallel_map(linearised, own, worth_threads(model.packings[0]))
        count("linearisations", len(self._points))
        self._packing = self._points[0].packings[1] if self._points else model.packings[0]
        value, gradient = (
            _summed(samples, [point.vectors[k] for point in self._points], means[0])
            * (1 / samples.n_samples)
            for k in range(2)
        )
        for point in self._points:
            point.vectors = ()  # Only the sum is needed, and the points live on in the metric.
        self._value = finite_or_infinite(value, self._nanisinf)
        self._gradient = self._packing.unpack(gradient)

    @property
    def metric(self) -> Any:
        samples = self._samples
        distributed = mpi.is_distributed(samples.comm)
        adding = functools.partial(_summed, samples) if distributed else None
        return FlatOperator(self._packing, self._points, samples.n_samples, adding)

    @property
    def samples(self) -> ResidualSampleList:
        """The samples around the current position."""
        if self._invariants is None:
            return self._samples.at(self._position)
        return self._samples.at(MultiField.union([self._position, self._invariants]))


def _summed(samples: ResidualSampleList, vectors: Sequence[AnyArray], like: AnyArray) -> AnyArray:
    return ranks.ordered_sum(vectors, samples.n_samples, samples.comm, like, samples.owners)
