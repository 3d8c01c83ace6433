"""Bookkeeping for operators that act on one space of a product."""

import math
from collections.abc import Callable
from typing import Any

from ...arrays.any_array import AnyArray
from ...domains.domain import Domain, StructuredDomain
from ...domains.domain_tuple import DomainTuple, infer_space


def chosen_space(
    domain: Any, space: int | None, kinds: tuple[type, ...], name: str = "domain"
) -> tuple[DomainTuple, int]:
    """The domain, and the index of the space to act on, which must be of one of `kinds`."""
    domain = DomainTuple.make(domain)
    index = infer_space(domain, space)
    if not isinstance(domain[index], kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"space {index} of {name} must be of type {wanted}, got {domain[index]}")
    return domain, index


def harmonic_space(domain: Any, space: int | None, name: str = "domain") -> tuple[DomainTuple, int]:
    """`chosen_space` for a space that must be harmonic."""
    domain, index = chosen_space(domain, space, (StructuredDomain,), name)
    if not domain[index].harmonic:
        raise ValueError(f"space {index} of {name} must be harmonic, got {domain[index]}")
    return domain, index


def position_space(
    domain: Any, space: int | None, kinds: tuple[type, ...]
) -> tuple[DomainTuple, int]:
    """`chosen_space` for a space that must not be harmonic."""
    domain, index = chosen_space(domain, space, kinds)
    if domain[index].harmonic:
        raise TypeError(f"space {index} of domain must not be harmonic, got {domain[index]}")
    return domain, index


def replaced(domain: DomainTuple, index: int, space: Domain) -> DomainTuple:
    """The domain with another space at position `index`."""
    return DomainTuple.make([*domain[:index], space, *domain[index + 1 :]])


def with_codomain(domain: DomainTuple, index: int, target: Any) -> DomainTuple:
    """The domain with `target`, or the default partner, in the place of a space."""
    if target is None:
        target = domain[index].get_default_codomain()
    elif isinstance(target, DomainTuple) and len(target) == 1:
        target = target[0]
    domain[index].check_codomain(target)
    return replaced(domain, index, target)


def flattened(values: AnyArray, domain: DomainTuple, index: int) -> tuple[AnyArray, int]:
    """The values with the axes of one space merged, and the position of the merged axis."""
    first, last = domain.axes[index][0], domain.axes[index][-1] + 1
    shape = domain.shape
    return values.reshape((*shape[:first], math.prod(shape[first:last]), *shape[last:])), first


def part_by_part(function: Callable[[Any], Any], values: Any) -> Any:
    """Extend a linear function of real arrays to complex ones."""
    if values.dtype.kind == "c":
        return function(values.real) + 1j * function(values.imag)
    return function(values)
