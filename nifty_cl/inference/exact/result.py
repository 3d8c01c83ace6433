"""The list of samples that `sample_posterior` returns."""

from collections.abc import Mapping

import numpy as np

from ...base.checks import check_integer
from ...fields.multi_field import AnyField, MultiField
from ..samples.sample_list import SampleList
from .chains import CHANCE, DIVERGED, TRACED_ENERGY, Chains
from .verdict import judge


class ChainSampleList(SampleList):
    """Samples of `n_chains` equally long Markov chains, one chain after the other."""

    #: For each name in `statistics`: the mean and the variance over all transitions.
    statistics: Mapping[str, tuple[AnyField, AnyField]] = {}
    #: The variational mean around which the chains were set up.
    anchor: MultiField | None = None
    _transitions: Mapping[str, np.ndarray] = {}

    @classmethod
    def _of(cls, chains: Chains) -> "ChainSampleList":
        anchor, thin = chains.geometry.target.anchor, chains.settings.thin
        samples = cls(
            [x for chain in chains.own for x in chain.samples], chains.comm, anchor.domain
        )
        samples.n_chains, samples.anchor = chains.settings.n_chains, anchor
        samples.verdict, samples.statistics = judge(chains), chains.streamed()
        trace = np.array([own[:, : TRACED_ENERGY + 1] for own in chains.trace]).T
        trace = trace.reshape(*trace.shape[:2], -1, thin)
        samples._transitions = {
            "acceptance_rate": trace[CHANCE].mean(-1),
            "diverging": trace[DIVERGED].any(-1),
            "lp": -trace[TRACED_ENERGY, ..., -1],
        }
        return samples

    def _sample_stats(self) -> dict[str, np.ndarray]:
        return dict(self._transitions)

    def chain(self, index: int) -> SampleList:
        """Return the samples of one chain."""
        if check_integer("index", index, 0) >= self.n_chains:
            raise ValueError(f"index must be below {self.n_chains}, the chains, got {index}")
        length = self.n_samples // self.n_chains
        pairs = zip(self.local_indices, self.local_iterator())
        return SampleList([x for k, x in pairs if k // length == index], self.comm, self.domain)
