"""The mean of several linearisations' metrics, as an operator that solvers can bind to vectors."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..algebra.linear_operator import EndomorphicOperator, LinearOperator, sample_of
from ..algebra.types import DeviceChoice
from ..arrays.any_array import AnyArray
from ..backends.host import HOST
from ..base.dtypes import with_precision
from ..base.mpi import tree_sum
from ..base.threads import has_turn, parallel_map
from ..compiler.fused import InRow, Work, fused
from ..compiler.program import rows_of
from ..fields.multi_field import AnyField, arrays_of, from_arrays
from ..fields.packing import Packing
from .evaluation import new_operand
from .model import Point, follow_changes
from .tally import count

# Below this, handing work to another thread takes longer than the work.
_SMALLEST_THREADED = 20_000
# A solver's own kernel adds up this many parts.
_MOST_PARTS = 8
# A kernel's arguments are limited. Sums over groups of a power of two keep the order of the tree.
_TERMS_PER_KERNEL = 64

#: Adds this rank's vectors to those of the others. The second argument shows the device.
SumOverRanks = Callable[[Sequence[AnyArray], AnyArray], AnyArray]


def worth_threads(packing: Packing) -> bool:
    """Whether work on several such vectors goes to several threads."""
    big = packing.backend is HOST and packing.size >= _SMALLEST_THREADED
    return big and not has_turn()


def _sum(*terms: AnyArray) -> list[AnyArray]:
    return [tree_sum(terms)]


def summing(terms: Sequence[AnyArray]) -> list[Work]:
    """The works that, one after the other, leave ``tree_sum(terms)`` in the first term."""
    works = []
    while len(terms) > 1:
        groups = [terms[k : k + _TERMS_PER_KERNEL] for k in range(0, len(terms), _TERMS_PER_KERNEL)]
        works += [fused(_sum, group, group[:1]) for group in groups if len(group) > 1]
        terms = terms[::_TERMS_PER_KERNEL]
    return works


def mean_of(parts: Sequence[AnyArray], terms: int) -> AnyArray:
    """The mean of `terms` terms that add up to the sum of `parts`. It may be one of the parts."""
    return tree_sum(parts) if terms == 1 else tree_sum(parts) * (1 / terms)


class Product(NamedTuple):
    """After `work`, the operator applied to the bound vector is ``mean_of(parts, terms)``."""

    work: Work
    parts: Sequence[AnyArray]
    terms: int = 1
    #: How many metrics of models it applies.
    cost: int = 0

    def result(self) -> AnyArray:
        """Do the work, and return the product. It may be one of the parts."""
        self.work()
        count("metric products", self.cost)
        return mean_of(self.parts, self.terms)


def _on_threads(works: Sequence[Work]) -> None:
    parallel_map(lambda work: work(), works)


class VectorOperator(EndomorphicOperator):
    """An operator that works on packed vectors, so that a solver's step needs no fields."""

    recordable = False
    packing: Packing

    def bind(self, source: AnyArray) -> Product:
        """Tie the operator to a vector, whose contents may change between products."""
        raise NotImplementedError(f"{type(self).__name__} must define bind")

    def applied(self, x: AnyField) -> Any:
        """The product with a field that its packing holds."""
        return self.packing.unpack(self.bind(self.packing.pack(x, "factor")).result())


class FlatOperator(VectorOperator):
    """The mean of the metrics of `total` samples, of which `points` hold those of this rank.

    `plain` makes the same operator without the compiler, for its inverse and its samples.
    """

    def __init__(
        self,
        packing: Packing,
        points: Sequence[Point],
        total: int = 1,
        sum_over_ranks: SumOverRanks | None = None,
        plain: Callable[[], LinearOperator] | None = None,
    ) -> None:
        self.packing, self._domain = packing, packing.domain
        self._points, self._total, self._sum_over_ranks = points, total, sum_over_ranks
        self._make_plain, self._capability = plain, self.TIMES | self.ADJOINT_TIMES
        if plain is not None:
            self._capability = points[0].layout.signatures["metric"].capability

    def bind(self, source: AnyArray) -> Product:
        follow_changes(self._points)
        targets = [new_operand(self.packing, point.samples, "product") for point in self._points]
        works = [point.bind("metric", source, own) for point, own in zip(self._points, targets)]
        parts = terms = [row for target in targets for row in rows_of(target)]
        afterwards: list[Work] = []
        if (sum_over_ranks := self._sum_over_ranks) is not None:
            parts = terms[:1] or [self.packing.empty("product")]
            afterwards = [lambda: parts[0].__setitem__(..., sum_over_ranks(terms, source))]
        elif len(terms) > _MOST_PARTS:
            parts, afterwards = terms[:1], summing(terms)
        if len(works) > 1 and worth_threads(self.packing):
            works = [functools.partial(_on_threads, works)]
        return Product(InRow(works + afterwards), parts, self._total, len(terms))

    @functools.cached_property
    def _plain(self) -> Any:
        if self._make_plain is None:
            raise NotImplementedError("a metric that is averaged over samples cannot be sampled")
        return self._make_plain()

    def apply(self, x: AnyField, mode: int) -> Any:
        self._check_input(x, mode)
        if mode > self.ADJOINT_TIMES:
            return self._plain.apply(x, mode)
        if not self.packing.holds(x):
            return self.apply(x.real, mode) + 1j * self.apply((-1j * x).real, mode)
        result = self.applied(x)
        if self.packing is Packing.of(x):
            return result
        pairs = zip(arrays_of(result), arrays_of(x))
        return from_arrays(self._domain, [_like(values, model) for values, model in pairs])

    def draw_sample(self, from_inverse: bool = False, device_id: DeviceChoice = -1) -> Any:
        return sample_of(self._plain, from_inverse, device_id)

    def __getattr__(self, name: str) -> Any:
        """Users' code reaches into the metrics of their energies for these."""
        if name in ("special_draw_sample", "bun", "cheese"):
            return getattr(self._plain, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def get_sqrt(self) -> Any:
        return self._plain.get_sqrt()


def _like(values: AnyArray, model: AnyArray) -> AnyArray:
    return values.astype(with_precision(values.dtype, model.dtype), copy=False).at(model.backend)
