"""Domains with named parts."""

import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..base.checks import describe
from ..base.containers import frozendict
from ..base.errors import ArgumentError
from .domain_tuple import DomainTuple

_known: "weakref.WeakValueDictionary[tuple[Any, ...], MultiDomain]" = weakref.WeakValueDictionary()
_registering = threading.RLock()


class MultiDomain:
    """The domain of a MultiField: a DomainTuple for each name ("key").

    The keys are kept sorted. Equal MultiDomains are the same object.
    """

    _keys: tuple[str, ...]
    _domains: tuple[DomainTuple, ...]
    _positions: dict[str, int]

    def __new__(cls, dct: Mapping[str, Any]) -> "MultiDomain":
        if not isinstance(dct, Mapping | MultiDomain):
            raise TypeError(f"a MultiDomain needs a dict of domains, got {describe(dct)}")
        for key in dct:
            if not isinstance(key, str):
                raise TypeError(f"each key of a MultiDomain must be text, got {describe(key)}")
        keys = tuple(sorted(dct))
        domains = tuple(DomainTuple.make(dct[key]) for key in keys)
        # The parts are unique objects, which the entry keeps alive.
        identity = (keys, *map(id, domains))
        with _registering:
            self = _known.get(identity)
            if self is None:
                self = _known[identity] = super().__new__(cls)
                self._keys, self._domains = keys, domains
                self._positions = {key: i for i, key in enumerate(keys)}
        return self

    @staticmethod
    def make(inp: Any) -> "MultiDomain":
        """Return the MultiDomain of a dict of domains."""
        return inp if type(inp) is MultiDomain else MultiDomain(inp)

    @staticmethod
    def union(inp: Iterable["MultiDomain"]) -> "MultiDomain":
        """Join MultiDomains, which must agree on the keys that they share."""
        parts: dict[str, DomainTuple] = {}
        for domain in inp:
            for key, part in MultiDomain.make(domain).items():
                check_same_domain(f"key {key!r}", part, parts.setdefault(key, part))
        return MultiDomain(parts)

    def keys(self) -> tuple[str, ...]:
        """The names, sorted."""
        return self._keys

    def values(self) -> tuple[DomainTuple, ...]:
        """The DomainTuples, in the order of the keys."""
        return self._domains

    domains = values

    def items(self) -> Iterator[tuple[str, DomainTuple]]:
        """The pairs of a key and its DomainTuple."""
        return zip(self._keys, self._domains)

    @property
    def idx(self) -> frozendict:
        """A dict with the index of each key among the sorted keys."""
        return frozendict(self._positions)

    @property
    def size(self) -> int:
        """The number of pixels of all keys together."""
        return sum(domain.size for domain in self._domains)

    def position(self, key: str) -> int:
        """Return the index of `key` among the sorted keys."""
        try:
            return self._positions[key]
        except KeyError:
            raise KeyError(f"key must be one of {list(self._keys)}, got {key!r}") from None

    def subset(self, keys: Iterable[str]) -> "MultiDomain":
        """Return the MultiDomain that has only the given `keys`."""
        return MultiDomain({key: self[key] for key in keys})

    def __getitem__(self, key: str) -> DomainTuple:
        return self._domains[self.position(key)]

    def __contains__(self, key: object) -> bool:
        return key in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return MultiDomain, (dict(self.items()),)

    def __repr__(self) -> str:
        return f"MultiDomain.make({dict(self.items())!r})"


AnyDomain = DomainTuple | MultiDomain


def makeDomain(domain: Any) -> Any:
    """Turn one or more spaces into the domain of a field.

    Parameters
    ----------
    domain : Domain, sequence of Domain, or dict
        One space, a sequence of spaces whose product is taken, or a dict of either by name. An
        empty sequence gives the domain of a single number.

    Returns
    -------
    DomainTuple or MultiDomain
        A MultiDomain if `domain` is a dict or a MultiDomain, and otherwise a DomainTuple.

    Examples
    --------
    >>> image, channels = ift.RGSpace((4, 4)), ift.UnstructuredDomain(3)
    >>> ift.makeDomain([image, channels]).shape
    (4, 4, 3)
    >>> ift.makeDomain({"sky": image, "gains": channels}).keys()
    ('gains', 'sky')
    """
    if isinstance(domain, Mapping | MultiDomain):
        return MultiDomain.make(domain)
    return DomainTuple.make(domain)


def domain_union(domains: Iterable[Any]) -> Any:
    """Return the MultiDomain that has all keys of the MultiDomains in `domains`.

    If `domains` holds DomainTuples, they must all be the same, and that one is returned.
    """
    first, *others = map(makeDomain, domains)
    if all(other is first for other in others):
        return first
    for other in others:
        if not (isinstance(first, MultiDomain) and isinstance(other, MultiDomain)):
            check_same_domain("each part of a union", other, first)
    return MultiDomain.union([first, *others])


def check_same_domain(what: str, found: Any, wanted: Any) -> None:
    """Refuse a domain that is not the wanted one, and say how they differ."""
    if found is wanted:
        return
    if isinstance(found, MultiDomain) and isinstance(wanted, MultiDomain):
        missing, extra = sorted({*wanted} - {*found}), sorted({*found} - {*wanted})
        if missing or extra:
            raise ArgumentError(
                f"domain mismatch: {what} must have the keys {list(wanted)}, got {list(found)}"
                f" (missing: {missing}, unexpected: {extra})"
            )
        for key in wanted:
            check_same_domain(f"key {key!r} of {what}", found[key], wanted[key])
    raise ArgumentError(f"domain mismatch: {what} must be on the domain {wanted}, got {found}")
