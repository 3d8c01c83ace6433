"""Finds the priors inside a model: the operators that give one latent key its own units."""

from collections.abc import Iterator, Mapping
from typing import Any

from ... import models
from ...algebra.keys import FieldAdapter
from ...algebra.linear_combinations import ChainOperator
from ...algebra.nonlinear import Composition
from ...algebra.operator import is_operator
from ...domains.multi_domain import MultiDomain

_DISTRIBUTIONS = f"{models.__name__}.distributions"


def _operators_in(model: Any) -> Iterator[Any]:
    """Every operator that can be reached through attributes, those of users' classes too."""
    pending, seen = [model], set()
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if is_operator(item):
            yield item
            pending += reversed(getattr(item, "__dict__", {}).values())
        elif isinstance(item, list | tuple | dict):
            entries = item.values() if isinstance(item, dict) else item
            pending += [e for e in entries if is_operator(e) or isinstance(e, list | tuple | dict)]


def _is_distribution(op: Any) -> bool:
    return any(kind.__module__.startswith(_DISTRIBUTIONS) for kind in type(op).__mro__)


def _single_key(op: Any) -> str | None:
    return (
        op.domain.keys()[0] if isinstance(op.domain, MultiDomain) and len(op.domain) == 1 else None
    )


def _candidates(op: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(declared := getattr(op, "priors", None), Mapping):
        yield from ((name, prior) for name, prior in declared.items() if is_operator(prior))
    if _is_distribution(op) and (key := _single_key(op)) is not None:
        yield key, op
    if isinstance(op, Composition):
        for outer, inner in zip(op._ops, op._ops[1:]):
            links = inner._ops if isinstance(inner, ChainOperator) else (inner,)
            takes_key = isinstance(links[0], FieldAdapter) and len(links) == 1
            if _is_distribution(outer) and takes_key and (key := _single_key(inner)) is not None:
                yield key, outer @ inner


def priors_in(model: Any) -> dict[str, Any]:
    """The priors of `model` by their latent keys, sorted."""
    found: dict[str, Any] = {}
    latent = model.domain if isinstance(model.domain, MultiDomain) else ()
    for op in _operators_in(model):
        for name, prior in _candidates(op):
            if isinstance(prior.domain, MultiDomain) and all(key in latent for key in prior.domain):
                found.setdefault(name, prior)
    return dict(sorted(found.items()))
