"""The operators behind ``op[index]``."""

from numbers import Integral
from typing import Any

import numpy as np

from ..algebra.linear_operator import BOTH_WAYS, LinearOperator
from ..base.checks import describe
from ..domains.domain import Domain, UnstructuredDomain
from ..domains.domain_tuple import DomainTuple
from ..fields.field import Field
from ..spaces.rg_space import RGSpace
from .selection import Picker
from .slicing import Cutter, axis_choice

Index = slice | int


def _spaces_left(space: Domain, indices: list[Index]) -> list[Domain]:
    """What the indices of its axes leave of a space."""
    runs = {a: range(space.shape[a])[i] for a, i in enumerate(indices) if isinstance(i, slice)}
    if list(runs.values()) == [range(n) for n in space.shape]:
        return [space]
    shape = [len(run) for run in runs.values()]
    if not shape:
        return []
    if isinstance(space, RGSpace) and not space.harmonic:
        return [RGSpace(shape, [space.distances[a] * abs(run.step) for a, run in runs.items()])]
    return [UnstructuredDomain(shape)]


class _Slice(LinearOperator):
    """Takes a slice or an integer for each axis."""

    _capability = BOTH_WAYS

    def __init__(self, domain: DomainTuple, indices: list[Index]) -> None:
        parts = (
            _spaces_left(s, [indices[a] for a in axes]) for s, axes in zip(domain, domain.axes)
        )
        self._domain, self._target = domain, DomainTuple.make([s for own in parts for s in own])
        choices = {a: axis_choice("index", i, domain.shape[a]) for a, i in enumerate(indices)}
        cuts = {a: own for a, own in choices.items() if own != range(domain.shape[a])}
        self._cutter = Cutter(domain.shape, cuts)

    def apply(self, x: Field, mode: int) -> Field:
        self._check_input(x, mode)
        move, target = (
            self._cutter.take if mode == self.TIMES else self._cutter.put_back,
            self._tgt(mode),
        )
        return Field._wrap(target, move(x.val).reshape(target.shape))


def indexer(domain: DomainTuple, index: Any) -> LinearOperator:
    """The operator that indexes a field as NumPy does its array.

    Slices and integers keep grids. With arrays as indices, the result has no geometry.
    """
    given = index if isinstance(index, tuple) else (index,)
    parts = tuple(own.asnumpy() if hasattr(own, "asnumpy") else own for own in given)
    shape = np.broadcast_to(False, domain.shape)[parts].shape  # NumPy says what is wrong with it.
    if 0 in shape:
        raise IndexError(
            f"the index must select a pixel of the shape {domain.shape}, got {describe(index)}"
        )
    if not all(
        i is ... or (isinstance(i, slice | Integral) and type(i) is not bool) for i in parts
    ):
        positions = np.arange(domain.size).reshape(domain.shape)[parts]
        return Picker(domain, UnstructuredDomain(shape) if shape else (), slice(None), positions)
    indices = [own for own in parts if own is not ...]
    gap = parts.index(...) if len(indices) < len(parts) else len(parts)
    indices[gap:gap] = [slice(None)] * (len(domain.shape) - len(indices))
    return _Slice(domain, indices)
