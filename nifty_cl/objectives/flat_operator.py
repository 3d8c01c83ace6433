"""The mean of several linearisations' metrics, as an operator that solvers can bind to vectors."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..algebra.linear_operator import EndomorphicOperator, sample_of
from ..arrays.any_array import AnyArray
from ..backends.host import HOST
from ..base.dtypes import with_precision
from ..base.threads import has_turn, parallel_map
from ..compiler.fused import Work, is_capturable
from ..fields.multi_field import arrays_of, from_arrays
from ..fields.packing import Packing
from .points import Point
from .tally import count

# Below this, handing work to another thread takes longer than the work.
_SMALLEST_THREADED = 20_000
_MOST_PARTS = 8


def worth_threads(packing: Packing) -> bool:
    """Whether work on several such vectors goes to several threads."""
    big = packing.backend is HOST and packing.size >= _SMALLEST_THREADED
    return big and not has_turn()


def tree_sum(terms: Sequence[Any]) -> Any:
    """Add neighbours, then neighbouring sums, and so on. MPI ranks add in the same order."""
    while len(terms) > 1:
        terms = [a + b for a, b in zip(terms[::2], terms[1::2])] + [*terms[len(terms) & ~1 :]]
    return terms[0]


class Product(NamedTuple):
    """After `work`, the operator applied to the bound vector is ``tree_sum(parts) / count``."""

    work: Work
    parts: Sequence[AnyArray]
    count: int  # type: ignore[assignment]
    #: How many metrics of models it applies.
    cost: int = 0

    def result(self) -> AnyArray:
        """Do the work, and return the product. It may be one of the parts."""
        self.work()
        count("metric products", self.cost)
        return tree_sum(self.parts) if self.count == 1 else tree_sum(self.parts) * (1 / self.count)


class _Terms:
    """Applies each term into its own vector, and adds them up if they are many or far away."""

    def __init__(self, works: list[Work], parallel: bool, collect: Work | None) -> None:
        self._works, self._parallel, self._collect = works, parallel, collect
        self.capturable = collect is None and all(map(is_capturable, works))

    def __call__(self) -> None:
        parallel_map(lambda work: work(), self._works, self._parallel)
        if self._collect is not None:
            self._collect()


class FlatOperator(EndomorphicOperator):
    """The mean of linear map `number` of `total` points, of which `points` are on this rank.

    `sum_over_ranks` adds this rank's vectors to those of the others. `plain` makes the same
    operator without the compiler, for its inverse and its samples.
    """

    recordable = False

    def __init__(
        self,
        packing: Packing,
        points: Sequence[Point],
        total: int = 1,
        sum_over_ranks: Callable[[Sequence[AnyArray], AnyArray], AnyArray] | None = None,
        plain: Callable[[], Any] | None = None,
        number: int = 0,
    ) -> None:
        self.packing, self._domain = packing, packing.domain
        self._points, self._total, self._sum_over_ranks = points, total, sum_over_ranks
        self._make_plain, self._number = plain, number
        self._capability = points[0].signatures[number].capability if plain else 3

    def bind(self, source: AnyArray) -> Product:
        """Tie the operator to a vector, whose contents may change between products."""
        parts = [self.packing.empty() for _ in self._points]
        works = [point.bind(self._number, source, part) for point, part in zip(self._points, parts)]
        if self._sum_over_ranks is None and len(parts) <= _MOST_PARTS:
            work = works[0] if len(works) == 1 else _Terms(works, worth_threads(self.packing), None)
            return Product(work, parts, self._total, len(works))
        whole = parts[0] if parts else self.packing.empty()

        def collect() -> None:
            if self._sum_over_ranks is not None:
                whole[...] = self._sum_over_ranks(parts, source)
                return
            for step in (1 << k for k in range((len(parts) - 1).bit_length())):
                for left, right in zip(parts[:: 2 * step], parts[step :: 2 * step]):
                    left += right

        terms = _Terms(works, worth_threads(self.packing), collect)
        return Product(terms, [whole], self._total, len(works))

    @functools.cached_property
    def _plain(self) -> Any:
        if self._make_plain is None:
            raise NotImplementedError("a metric that is averaged over samples cannot be sampled")
        return self._make_plain()

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        if mode > self.ADJOINT_TIMES:
            return self._plain.apply(x, mode)
        if not self.packing.holds(x):
            return self.apply(x.real, mode) + 1j * self.apply((-1j * x).real, mode)
        result = self.packing.unpack(self.bind(self.packing.pack(x)).result())
        pairs = zip(arrays_of(result), arrays_of(x))
        return from_arrays(self._domain, [_like(values, model) for values, model in pairs])

    def draw_sample(self, from_inverse: bool = False, device_id: Any = -1) -> Any:
        return sample_of(self._plain, from_inverse, device_id)

    def __getattr__(self, name: str) -> Any:
        if name in ("special_draw_sample", "bun", "cheese"):
            return getattr(self._plain, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def get_sqrt(self) -> Any:
        return self._plain.get_sqrt()


def _like(values: AnyArray, model: AnyArray) -> AnyArray:
    return values.astype(with_precision(values.dtype, model.dtype), copy=False).at(model.backend)
