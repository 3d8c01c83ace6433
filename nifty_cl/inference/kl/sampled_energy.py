"""A Hamiltonian averaged over samples that move with their mean."""

import functools
from collections.abc import Iterable, Sequence

from ...algebra.operator import Operator
from ...arrays.any_array import AnyArray
from ...base import mpi
from ...base.checks import check_type
from ...domains.multi_domain import check_same_domain
from ...fields.arithmetic import floating
from ...fields.multi_field import MultiField
from ...objectives.energy import EnergyFunction, split_keys
from ...objectives.sampled import Residuals, SampledObjective
from ...solvers.adapter import ObjectiveEnergy
from .. import ranks
from ..samples.residual_list import ResidualSampleList


def _summed(samples: ResidualSampleList, vectors: Sequence[AnyArray], like: AnyArray) -> AnyArray:
    return ranks.ordered_sum(vectors, samples.n_samples, samples.comm, like, samples.owners)


def residuals_of(samples: ResidualSampleList) -> Residuals:
    """The residuals of a sample list, for a `SampledObjective`."""
    adding = functools.partial(_summed, samples) if mpi.is_distributed(samples.comm) else None
    together = functools.partial(ranks.ensure_all_tasks_succeed, samples.comm)
    return Residuals(samples.residuals, samples.neg, samples.n_samples, adding, together)


class SampledKLEnergyClass(ObjectiveEnergy):
    """The average of ``H(m + r_i)`` over fixed residuals ``r_i``, as a function of the mean ``m``.

    Build it with `SampledKLEnergy`. The keys in `constants` keep their values and are left out of
    `position`. `invariants` holds the values of keys that `hamiltonian` no longer takes; `samples`
    puts them back into each sample.
    """

    def __init__(
        self,
        sample_list: ResidualSampleList,
        hamiltonian: Operator,
        constants: Iterable[str],
        invariants: MultiField | None,
        nanisinf: bool,
    ) -> None:
        self._samples = check_type("sample_list", sample_list, ResidualSampleList)
        check_same_domain("the samples", sample_list.domain, hamiltonian.domain)
        self._hamiltonian, self._invariants = hamiltonian, invariants
        free, fixed = split_keys(sample_list.mean, constants, "constants")
        if fixed is not None:  # Integers stay integers only where no residual is added to them.
            moved = {key for residual in sample_list.residuals for key in residual.domain}
            fixed = MultiField.from_dict(
                {key: floating(part) if key in moved else part for key, part in fixed.items()}
            )
        function = EnergyFunction.of(hamiltonian, want_metric=True)
        objective = SampledObjective(function, fixed, residuals_of(sample_list))
        super().__init__(objective, free, nanisinf)

    @property
    def samples(self) -> ResidualSampleList:
        """The samples around the current position."""
        if self._invariants is None:
            return self._samples.at(self._position)
        return self._samples.at(MultiField.union([self._position, self._invariants]))
