"""Domains, their products, and domains with named parts."""

from .domain import Domain, StructuredDomain, UnstructuredDomain
from .domain_tuple import DomainTuple
from .multi_domain import MultiDomain, domain_union, makeDomain

__all__ = [
    "Domain",
    "DomainTuple",
    "MultiDomain",
    "StructuredDomain",
    "UnstructuredDomain",
    "domain_union",
    "makeDomain",
]
