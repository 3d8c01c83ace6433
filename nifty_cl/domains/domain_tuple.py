"""Products of domains."""

import itertools
import math
import threading
import weakref
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from ..base.checks import describe
from ..base.errors import GeometryError
from .domain import Domain, StructuredDomain

Spaces = int | tuple[int, ...] | list[int] | None

_known: "weakref.WeakValueDictionary[tuple[Domain, ...], DomainTuple]" = (
    weakref.WeakValueDictionary()
)
_registering = threading.RLock()


def parse_spaces(spaces: Any, nspc: int) -> tuple[int, ...]:
    """Return `spaces` as a tuple of distinct indices, for a domain of `nspc` spaces.

    `spaces` is one index, a sequence of them, or None for all.
    """
    if spaces is None:
        return tuple(range(nspc))
    indices = tuple(spaces) if np.iterable(spaces) else (spaces,)
    if not all(isinstance(index, Integral) for index in indices):
        raise TypeError(f"spaces must be None, an integer or integers, got {describe(spaces)}")
    if any(not 0 <= index < nspc for index in indices) or len(set(indices)) < len(indices):
        raise ValueError(f"spaces must be distinct indices from 0 to {nspc - 1}, got {spaces}")
    return tuple(map(int, indices))


def infer_space(domain: Any, space: int | None) -> int:
    """Return the index `space` after checking it. None is allowed if `domain` has one space."""
    if space is None:
        if len(domain) != 1:
            raise ValueError(f"space must be given for a domain of {len(domain)} spaces, got None")
        return 0
    if not isinstance(space, Integral) or not 0 <= space < len(domain):
        raise ValueError(f"space must be an index from 0 to {len(domain) - 1}, got {space!r}")
    return int(space)


def _spaces_of(domain: Any) -> tuple[Domain, ...]:
    if domain is None:
        return ()
    if isinstance(domain, Domain):
        return (domain,)
    listed = isinstance(domain, DomainTuple | tuple | list | Iterator)
    spaces = tuple(domain if listed else [domain])
    if not all(isinstance(space, Domain) for space in spaces):
        raise TypeError(f"domain must be a Domain or a sequence of them, got {describe(domain)}")
    return spaces


class DomainTuple:
    """The domain of a Field: an ordered product of spaces, such as sky times frequency.

    Equal DomainTuples are the same object, so they can be compared with ``is``.
    """

    _spaces: tuple[Domain, ...]
    _shape: tuple[int, ...]
    _axes: tuple[tuple[int, ...], ...]

    def __new__(cls, domain: Any) -> "DomainTuple":
        spaces = _spaces_of(domain)
        with _registering:
            self = _known.get(spaces)
            if self is None:
                self = _known[spaces] = super().__new__(cls)
                counter = itertools.count()
                self._spaces = spaces
                self._shape = tuple(int(n) for space in spaces for n in space.shape)
                self._axes = tuple(tuple(next(counter) for _ in space.shape) for space in spaces)
        return self

    @staticmethod
    def make(domain: Any) -> "DomainTuple":
        """Return the DomainTuple of one Domain, or of a sequence of them, which may be empty."""
        return domain if type(domain) is DomainTuple else DomainTuple(domain)

    @staticmethod
    def scalar_domain() -> "DomainTuple":
        """Return the DomainTuple without spaces, on which a field is a single number."""
        return SCALAR

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a field's array: the shapes of all spaces, one after the other."""
        return self._shape

    @property
    def size(self) -> int:
        """The number of pixels."""
        return math.prod(self._shape)

    @property
    def axes(self) -> tuple[tuple[int, ...], ...]:
        """For each space, the array axes that it covers."""
        return self._axes

    def axes_of(self, spaces: Spaces) -> tuple[int, ...]:
        """Return the array axes that belong to the spaces with the indices `spaces`."""
        return tuple(a for i in sorted(parse_spaces(spaces, len(self))) for a in self._axes[i])

    def without(self, spaces: Spaces) -> "DomainTuple":
        """Return the DomainTuple that is left when the given `spaces` are removed."""
        dropped = parse_spaces(spaces, len(self))
        return DomainTuple([space for i, space in enumerate(self) if i not in dropped])

    def shape_along(self, spaces: Spaces) -> tuple[int, ...]:
        """Return the shape of the domain, with 1 for each axis that is not in `spaces`.

        An array on those spaces broadcasts against the whole domain in this shape.
        """
        axes = self.axes_of(spaces)
        return tuple(n if axis in axes else 1 for axis, n in enumerate(self._shape))

    def structured(self, spaces: Spaces) -> list[StructuredDomain]:
        """Return the spaces with the indices `spaces`. It is an error if one has no volumes."""
        chosen: list[Any] = [self._spaces[i] for i in parse_spaces(spaces, len(self))]
        for space in chosen:
            if not hasattr(space, "scalar_dvol"):
                raise GeometryError(f"spaces must have pixel volumes, got the domain {space}")
        return chosen

    def scalar_weight(self, spaces: Spaces = None) -> float | None:
        """Return the volume of a pixel in the given `spaces`, or None if the volumes differ."""
        volumes: list[Any] = [space.scalar_dvol for space in self.structured(spaces)]
        return None if None in volumes else float(math.prod(volumes))

    def total_volume(self, spaces: Spaces = None) -> float:
        """Return the product of the total volumes of the given `spaces`."""
        return float(math.prod(space.total_volume for space in self.structured(spaces)))

    def __getitem__(self, i: Any) -> Any:
        return self._spaces[i]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._spaces)

    def __len__(self) -> int:
        return len(self._spaces)

    def __hash__(self) -> int:
        return hash(self._spaces)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Domain | tuple | list):
            return self._spaces == ((other,) if isinstance(other, Domain) else tuple(other))
        return self is other

    def __reduce__(self) -> tuple[Any, ...]:
        return DomainTuple, (self._spaces,)

    def __repr__(self) -> str:
        return f"DomainTuple.make({self._spaces!r})"


SCALAR = DomainTuple(())
