"""Operators that keep all values and change their domain or their keys."""

import itertools
from typing import Any

import numpy as np

from ..algebra.keys import PrependKey as PrependKey
from ..algebra.linear_operator import LinearOperator
from ..domains.domain import UnstructuredDomain
from ..domains.domain_tuple import DomainTuple, parse_spaces
from ..domains.multi_domain import MultiDomain
from ..fields.field import Field
from ..fields.multi_field import arrays_of, from_arrays

_BOTH_WAYS = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES


class GeometryRemover(LinearOperator):
    """Moves a field to an `UnstructuredDomain` of the same shape, and keeps its values.

    It is the response of an instrument that measures each pixel directly. No pixel volumes enter.
    The adjoint moves the values back to `domain`.

    Parameters
    ----------
    domain : domain
        The domain of the input.
    space : int, optional
        The index of the one space of `domain` to replace. By default all are replaced.

    Examples
    --------
    >>> R = ift.GeometryRemover(ift.RGSpace(3, distances=0.1))
    >>> data = R(ift.full(R.domain, 2.0))
    >>> print(data.domain[0], data.asnumpy())
    UnstructuredDomain(shape=(3,)) [2. 2. 2.]
    """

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


class Multifield2Vector(LinearOperator):
    """Flattens a MultiField into one Field, key after key and in C order.

    If any key is complex, the whole result is complex.
    """

    _capability = _BOTH_WAYS

    def __init__(self, domain: Any) -> None:
        self._domain = MultiDomain.make(domain)
        if not len(self._domain):
            raise ValueError("domain must have at least one key, got none")
        self._target = DomainTuple.make(UnstructuredDomain(self._domain.size))
        ends = itertools.accumulate((part.size for part in self._domain.values()), initial=0)
        self._ranges = [slice(start, stop) for start, stop in itertools.pairwise(ends)]

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        if mode == self.TIMES:
            flat = [values.reshape((values.size,)) for values in arrays_of(x)]
            return Field._wrap(self._target, np.concatenate(flat))
        parts = zip(self._ranges, self._domain.values())
        return from_arrays(self._domain, (x.val[run].reshape(part.shape) for run, part in parts))
