"""Operators that keep all values and change their domain or their keys."""

from typing import Any

from ..algebra.linear_operator import LinearOperator
from ..domains.domain import UnstructuredDomain
from ..domains.domain_tuple import DomainTuple, parse_spaces
from ..fields.field import Field

_BOTH_WAYS = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES


class GeometryRemover(LinearOperator):
    """Turns ``domain[space]``, or all spaces, into UnstructuredDomains. No volumes enter."""

    _capability = _BOTH_WAYS

    def __init__(self, domain: Any, space: int | None = None) -> None:
        self._domain = DomainTuple.make(domain)
        chosen = parse_spaces(space, len(self._domain))
        self._target = DomainTuple.make(
            [UnstructuredDomain(s.shape) if i in chosen else s for i, s in enumerate(self._domain)]
        )

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        return Field._wrap(self._tgt(mode), x.val)
