"""Taking users' operators as the parts of a larger model."""

import numpy as np

from ..base.checks import describe
from ..domains.domain_tuple import DomainTuple
from ..domains.multi_domain import MultiDomain
from .operator import Operator, is_operator


def check_single_output(name: str, op: object) -> DomainTuple:
    """The target of `op`, which must be an operator whose output has no keys."""
    if not is_operator(op):
        is_spread_out = isinstance(op, np.ma.MaskedArray) and op.dtype == object
        hint = "; a masked array must stand to the right of an operator, as in op * array"
        raise TypeError(f"{name} must be an operator, got {describe(op)}" + hint * is_spread_out)
    if not isinstance(op.target, DomainTuple):
        raise TypeError(
            f"{name} must give a single field, got the keys {op.target.keys()};"
            f" pick one with {name}[key]"
        )
    return op.target


def under_keys(names: str, **ops: Operator) -> Operator:
    """One operator with the output of each under its key. Errors call the operators `names`."""
    first, *others = domains = [op.domain for op in ops.values()]
    has_keys = all(isinstance(domain, MultiDomain) for domain in domains)
    if not has_keys and any(domain is not first for domain in others):
        unnamed = next(domain for domain in domains if not isinstance(domain, MultiDomain))
        raise TypeError(
            f"{names} must both take named input, got an operator on {unnamed};"
            ' name its input with .ducktape("key")'
        )
    return sum(op.ducktape_left(key) for key, op in ops.items())  # type: ignore[return-value]
