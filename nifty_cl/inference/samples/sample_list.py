"""Lists of samples that may be spread over MPI ranks."""

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ...algebra.operator import is_operator
from ...base import mpi
from ...base.checks import check_integer, check_type, describe
from ...domains.multi_domain import check_same_domain, makeDomain
from ...fields.field import Field
from ...fields.multi_field import MultiField
from .. import ranks
from . import moments

Transform = Callable[[Any], Any] | None


def as_function(op: Transform) -> Callable[[Any], Any]:
    """The function that applies `op` to a sample; an operator takes just the keys it needs."""
    if op is None:
        return lambda sample: sample
    if is_operator(op):
        return op.force  # type: ignore[attr-defined]
    if not callable(op):
        raise TypeError(f"op must be an operator, a function or None, got {describe(op)}")
    return op


def checked_fields(name: str, fields: Iterable[Any]) -> list[Any]:
    """Return `fields` as a list, which may only hold Fields and MultiFields."""
    if isinstance(fields, Field | MultiField) or not isinstance(fields, Iterable):
        raise TypeError(f"{name} must be a list of fields, got {describe(fields)}")
    return [check_type(f"{name}[{i}]", f, (Field, MultiField)) for i, f in enumerate(fields)]


class SampleListBase:
    """Samples on one domain, and their statistics.

    With a communicator `comm`, each rank holds `n_local_samples` of them, rank 0 the first ones.
    Then all ranks must call the constructor and every method without "local" in its name, and all
    get the same result, with the same bits as a serial run. A subclass defines `local_item`.

    Wherever a method takes `op`, it works on ``op(sample)``. That is an operator, which may need
    only some keys of the samples, or any function.
    """

    def __init__(self, comm: Any, domain: Any, n_local_samples: int) -> None:
        self._comm, self._domain = comm, makeDomain(domain)
        self._n_local_samples = check_integer("n_local_samples", n_local_samples, 0)
        self._owners = tuple(mpi.gather_integers(self._n_local_samples, comm))

    @property
    def comm(self) -> Any:
        """The MPI communicator, or None."""
        return self._comm

    @property
    def MPI_master(self) -> bool:
        """Whether this is rank 0, or a serial run."""
        return ranks.is_master(self._comm)

    @property
    def domain(self) -> Any:
        """The domain of the samples."""
        return self._domain

    @property
    def n_local_samples(self) -> int:
        """The number of samples on this rank."""
        return self._n_local_samples

    @property
    def n_samples(self) -> int:
        """The number of samples on all ranks together."""
        return sum(self._owners)

    @property
    def owners(self) -> tuple[int, ...]:
        """The number of samples on each rank."""
        return self._owners

    def local_item(self, i: int) -> Any:
        """Return sample `i` of this rank."""
        raise NotImplementedError(f"{type(self).__name__} must define local_item")

    def local_iterator(self) -> Iterator[Any]:
        """Yield the samples of this rank."""
        return map(self.local_item, range(self.n_local_samples))

    def _model(self) -> Any:
        """A field on the device to which other ranks' data should come."""
        return self.local_item(0) if self.n_local_samples else None

    def iterator(self, op: Transform = None) -> Iterator[Any]:
        """Yield ``op(sample)`` for the samples of all ranks, on every rank."""
        like = self._model() if len(self._owners) > 1 else None
        samples = ranks.in_order(self.local_iterator(), self._owners, self._comm, like)
        return map(as_function(op), samples)

    def _reduce(self, combine: Callable[[Any, Any], Any], function: Callable[[Any], Any]) -> Any:
        if not self.n_samples:
            raise ValueError("statistics need at least one sample, but the list is empty")
        like = None if self.n_local_samples else self._model()
        with ranks.ensure_all_tasks_succeed(self._comm):
            items = map(function, self.local_iterator())
            return ranks.ordered_reduce(combine, items, self._owners, self._comm, like)

    def average(self, op: Transform = None) -> Any:
        """Return the mean of ``op(sample)``."""
        function = as_function(op)
        total = self._reduce(operator.add, lambda sample: moments.as_inexact(function(sample)))
        return total / self.n_samples

    def sample_stat(self, op: Transform = None) -> tuple[Any, Any]:
        """Return the mean m of ``x = op(sample)`` and its variance ``Σ |x − m|² / (n − 1)``.

        The variance of a single sample is zero.
        """
        function = as_function(op)
        total = self._reduce(moments.merged, lambda sample: moments.moments_of(function(sample)))
        return moments.mean_and_variance(total)

    def deep_eq(self, other: Any) -> Any:
        """Whether another list has the same samples in the same order."""
        if not isinstance(other, SampleListBase):
            return NotImplemented
        if other.domain is not self._domain or other.n_samples != self.n_samples:
            return False
        return all((a == b).s_all() for a, b in zip(self.iterator(), other.iterator()))


class SampleList(SampleListBase):
    """Samples, stored as they are. `domain` is needed only if no rank has a sample."""

    def __init__(self, samples: Iterable[Any], comm: Any = None, domain: Any = None) -> None:
        with ranks.ensure_all_tasks_succeed(comm):
            self._samples = checked_fields("samples", samples)
        if domain is None and self._samples:
            domain = self._samples[0].domain
        knows = mpi.gather_integers(domain is not None, comm)
        if not any(knows):
            raise ValueError("domain must be given for a list without samples, got None")
        with ranks.ensure_all_tasks_succeed(comm):
            shared = domain if all(knows) else mpi.broadcast(domain, comm, knows.index(1))
            domain = makeDomain(shared if domain is None else domain)
            for i, sample in enumerate(self._samples):
                check_same_domain(f"samples[{i}]", sample.domain, domain)
        super().__init__(comm, domain, len(self._samples))

    def local_item(self, i: int) -> Any:
        return self._samples[i]
