"""Operators that pick pixels by flags or by indices."""

from typing import Any

import numpy as np

from ..algebra.linear_operator import LinearOperator
from ..arrays.indexing import IndexMap, gather, scatter_add
from ..base.checks import check_type
from ..domains.domain import UnstructuredDomain
from ..domains.domain_tuple import DomainTuple
from ..fields.field import Field


class _Picker(LinearOperator):
    """Gathers along the run of axes `axes`, read as one flat axis."""

    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(self, domain: DomainTuple, target: Any, axes: slice, positions: Any) -> None:
        self._domain, self._target = domain, DomainTuple.make(target)
        self._before, self._after = domain.shape[: axes.start], domain.shape[axes.stop :]
        self._table = IndexMap(positions, int(np.prod(domain.shape[axes])))

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        table, target = self._table, self._tgt(mode)
        move, length = (gather, table.size) if mode == self.TIMES else (scatter_add, table.count)
        values = x.val.reshape((*self._before, length, *self._after))
        return Field._wrap(target, move(values, table, len(self._before)).reshape(target.shape))


class MaskOperator(_Picker):
    """Drops the pixels where the Field `flags` is true, and lists the others in C order.

    The adjoint puts them back, with zeros in between.
    """

    def __init__(self, flags: Field) -> None:
        domain = check_type("flags", flags, Field).domain
        kept = np.flatnonzero(flags.asnumpy() == 0)
        super().__init__(domain, UnstructuredDomain(len(kept)), slice(0, len(domain.shape)), kept)
