"""Operators that pick pixels by flags or by indices."""

import math
from typing import Any

import numpy as np

from ..algebra.linear_operator import LinearOperator
from ..arrays.indexing import IndexMap, gather, scatter_add
from ..arrays.primitives import ready_to_add
from ..base.checks import check_entries, check_type, describe
from ..domains.domain import UnstructuredDomain
from ..domains.domain_tuple import SCALAR, DomainTuple, infer_space
from ..fields.field import Field


def checked_indices(name: str, indices: Any, length: int) -> np.ndarray:
    """Return integers that index an axis of `length`, with negative ones counted from its end."""
    values = np.asarray(indices.asnumpy() if hasattr(indices, "asnumpy") else indices)
    if values.size and values.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, got {describe(indices)}")
    values = values.astype(np.intp)
    inside = (values >= -length) & (values < length)
    check_entries(name, values, inside, f"from {-length} to {length - 1}")
    return np.where(values < 0, values + length, values)


def _flat_positions(name: str, indices: Any, shape: tuple[int, ...], ndim: int) -> np.ndarray:
    """Positions in C order, from one integer (`ndim` 0) or one sequence (1) for each axis."""
    if not np.iterable(indices) or len(indices) != len(shape):
        raise ValueError(
            f"{name} must have an entry for each axis of shape {shape}, got {describe(indices)}"
        )
    axes = [checked_indices(f"{name}[{a}]", indices[a], n) for a, n in enumerate(shape)]
    if any(values.ndim != ndim or values.shape != axes[0].shape for values in axes):
        wanted = ("an integer", "a sequence of the same length")[ndim]
        raise ValueError(f"each entry of {name} must be {wanted}, got {describe(indices)}")
    return np.ravel_multi_index(axes, shape) if shape else np.zeros((), np.intp)


class Picker(LinearOperator):
    """Gathers `positions` from the neighbouring `spaces` of `whole`, read as one flat axis."""

    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES
    _gathering_mode = LinearOperator.TIMES

    def __init__(self, whole: DomainTuple, part: Any, spaces: slice, positions: Any) -> None:
        self._domain, self._target = whole, DomainTuple.make(part)
        if self._gathering_mode != self.TIMES:
            self._domain, self._target = self._target, self._domain
        start, stop, _ = spaces.indices(len(whole))
        self._before = DomainTuple.make(whole[:start]).shape
        self._after = DomainTuple.make(whole[stop:]).shape
        self._table = IndexMap(positions, math.prod(space.size for space in whole[spaces]))

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        table, target = self._table, self._tgt(mode)
        gathering = mode == self._gathering_mode
        move, length = (gather, table.size) if gathering else (scatter_add, table.count)
        values = x.val if gathering or table.injective else ready_to_add(x.val)
        values = values.reshape((*self._before, length, *self._after))
        return Field._wrap(target, move(values, table, len(self._before)).reshape(target.shape))


class MaskOperator(Picker):
    """Drops the flagged pixels of a field, and lists the others.

    The output lives on a one-dimensional `UnstructuredDomain`, and has the remaining pixels in C
    order. The adjoint puts them back in their places, with zeros in the flagged pixels.

    Parameters
    ----------
    flags : Field
        True or non-zero for the pixels to *drop*. Its domain is that of the operator.

    Examples
    --------
    >>> grid = ift.RGSpace(4)
    >>> mask = ift.MaskOperator(ift.makeField(grid, np.array([False, True, False, False])))
    >>> seen = mask(ift.makeField(grid, np.array([1.0, 2.0, 3.0, 4.0])))
    >>> print(seen.asnumpy(), mask.adjoint(seen).asnumpy())
    [1. 3. 4.] [1. 0. 3. 4.]
    """

    def __init__(self, flags: Field) -> None:
        domain = check_type("flags", flags, Field).domain
        kept = np.flatnonzero(flags.asnumpy() == 0)
        super().__init__(domain, UnstructuredDomain(len(kept)), slice(None), kept)


class ExtractAtIndices(Picker):
    """Picks the pixels of ``domain[space]`` that `indices` names, and returns them as a list.

    `indices` has a sequence for each axis of that space: ``((0, 2), (5, 1))`` takes the pixels (0,
    5) and (2, 1). A pixel may appear several times. The adjoint adds each value to its pixel.
    """

    def __init__(self, domain: Any, indices: Any, space: int | None = 0) -> None:
        domain = DomainTuple.make(domain)
        space = infer_space(domain, space)
        positions = _flat_positions("indices", indices, domain[space].shape, 1)
        target = [*domain[:space], UnstructuredDomain(positions.size), *domain[space + 1 :]]
        super().__init__(domain, target, slice(space, space + 1), positions)


class ValueInserter(Picker):
    """Writes a scalar into the pixel `index` of a Field on `target` that is otherwise zero."""

    _gathering_mode = LinearOperator.ADJOINT_TIMES

    def __init__(self, target: Any, index: Any) -> None:
        target = DomainTuple.make(target)
        position = _flat_positions("index", index, target.shape, 0)
        super().__init__(target, SCALAR, slice(None), position)


class DomainTupleFieldInserter(Picker):
    """Writes its input into one slice of a Field on `target` that is otherwise zero.

    The slice is that at the pixel `index` of ``target[space]``. The input lives on the other spaces
    of `target`.
    """

    _gathering_mode = LinearOperator.ADJOINT_TIMES

    def __init__(self, target: Any, space: int, index: Any) -> None:
        target = DomainTuple.make(target)
        space = infer_space(target, space)
        position = _flat_positions("index", index, target[space].shape, 0)
        super().__init__(target, target.without(space), slice(space, space + 1), position)
