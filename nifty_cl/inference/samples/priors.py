"""Finds the priors inside a model: the operators that give one key its own units.

They are the distributions of `models` that act on a key, and what an operator lists in its
attribute `priors`, a dict of names and operators.
"""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...algebra.keys import FieldAdapter
from ...algebra.nonlinear import Composition
from ...algebra.operator import is_operator
from ...base.origin import is_built_in
from ...domains.multi_domain import MultiDomain
from ...energies.likelihood import LikelihoodChain


class Prior(NamedTuple):
    """An operator in a model, and the operators that make its input from a sample, in order."""

    op: Any
    feeders: tuple[Any, ...]

    def __call__(self, sample: Any) -> Any:
        return functools.reduce(lambda x, op: op.force(x), (*self.feeders, self.op), sample)


def _links(op: Any) -> tuple[Any, ...]:
    """The parts of a chain, in the order in which they act."""
    if isinstance(op, LikelihoodChain):
        return op._model, op._likelihood
    return op._ops[::-1] if isinstance(op, Composition) else ()


def _operators_in(model: Any) -> Iterator[Prior]:
    """Every operator that can be reached through attributes, those of users' classes too."""
    pending: list[tuple[Any, tuple[Any, ...]]] = [(model, ())]
    seen = set()
    while pending:
        item, feeders = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if is_operator(item):
            yield Prior(item, feeders)
            if links := _links(item):
                pending += [(link, feeders + links[:i]) for i, link in enumerate(links)]
                continue
            item = getattr(item, "__dict__", {})
        entries = item.values() if isinstance(item, dict) else item
        nested = (e for e in entries if is_operator(e) or isinstance(e, list | tuple | dict))
        pending += [(entry, feeders) for entry in nested]


def _is_distribution(op: Any) -> bool:
    return any(is_built_in(kind, "models.distributions") for kind in type(op).__mro__)


def _candidates(op: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(declared := getattr(op, "priors", None), Mapping):
        yield from ((name, prior) for name, prior in declared.items() if is_operator(prior))
    if _is_distribution(op) and isinstance(op.domain, MultiDomain) and len(op.domain) == 1:
        yield op.domain.keys()[0], op


def _after_keys(op: Any, feeders: tuple[Any, ...]) -> Iterator[tuple[str, Prior]]:
    links = _links(op)
    for i, (inner, outer) in enumerate(zip(links, links[1:])):
        takes_key = isinstance(inner, FieldAdapter) and isinstance(inner.domain, MultiDomain)
        if takes_key and _is_distribution(outer):
            yield inner.domain.keys()[0], Prior(outer @ inner, feeders + links[:i])


def priors_in(model: Any) -> dict[str, Prior]:
    """The priors of `model` by their keys, sorted."""
    found: dict[str, Prior] = {}
    for op, feeders in _operators_in(model):
        own = [(name, Prior(prior, feeders)) for name, prior in _candidates(op)]
        for name, prior in (*own, *_after_keys(op, feeders)):
            source = prior.feeders[-1].target if prior.feeders else model.domain
            keyed = isinstance(source, MultiDomain) and isinstance(prior.op.domain, MultiDomain)
            if keyed and all(key in source for key in prior.op.domain):
                found.setdefault(name, prior)
    return dict(sorted(found.items()))
