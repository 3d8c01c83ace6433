"""Operators that cut boxes and slices out of a field."""

import functools
import operator
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from ..algebra.linear_operator import LinearOperator
from ..arrays.any_array import AnyArray
from ..arrays.indexing import IndexMap, gather, scatter_add
from ..arrays.primitives import ready_to_add
from ..base.checks import check_shape, check_type, describe
from ..domains.domain import Domain, UnstructuredDomain
from ..domains.domain_tuple import DomainTuple
from ..domains.multi_domain import MultiDomain
from ..fields.field import Field
from ..fields.multi_field import arrays_of, from_arrays
from ..spaces.rg_space import RGSpace
from .padding import cut, joined
from .selection import checked_indices

_BOTH_WAYS = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES


class Cutter:
    """Takes a run or a table of entries along some axes of an array, and puts them back."""

    def __init__(self, shape: tuple[int, ...], choices: dict[int, range | IndexMap]) -> None:
        self._shape, self._choices = shape, choices
        lengths = {a: len(c) if isinstance(c, range) else c.count for a, c in choices.items()}
        self._part_shape = tuple(lengths.get(axis, n) for axis, n in enumerate(shape))

    def take(self, values: AnyArray) -> AnyArray:
        for axis, choice in self._choices.items():
            if isinstance(choice, range):
                values = cut(values, axis, choice.start, choice.stop)
            else:
                values = gather(values, choice, axis)
        return values

    def put_back(self, values: AnyArray) -> AnyArray:
        values = values.reshape(self._part_shape)
        for axis, choice in self._choices.items():
            if isinstance(choice, range):
                values = joined(values, axis, choice.start, values, self._shape[axis] - choice.stop)
            else:
                values = scatter_add(values, choice, axis)
        return values


def _shrunk(name: str, space: Domain, wanted: Any, preserve_dist: bool) -> Domain:
    shape = space.shape if wanted is None else check_shape(name, wanted)
    if len(shape) != len(space.shape) or any(new > old for new, old in zip(shape, space.shape)):
        raise ValueError(f"{name} must be at most {space.shape}, axis by axis, got {wanted}")
    if shape == space.shape:
        return space
    if isinstance(space, RGSpace):
        return RGSpace(shape, space.distances if preserve_dist else None, space.harmonic)
    if isinstance(space, UnstructuredDomain):
        return UnstructuredDomain(shape)
    raise ValueError(f"{name} must be None, because {space} cannot be cut, got {wanted}")


class SliceOperator(LinearOperator):
    """Cuts a box out of a Field: at the start of each axis, or with `center` from its middle.

    `new_shape` has an entry for each space: a shape, a length, or None to keep the space. Regular
    grids keep their distances, or get the default ones if `preserve_dist` is false.
    """

    _capability = _BOTH_WAYS

    def __init__(
        self, domain: Any, new_shape: Any, center: bool = False, preserve_dist: bool = True
    ) -> None:
        self._domain = DomainTuple.make(domain)
        if not np.iterable(new_shape) or len(new_shape) != len(self._domain):
            raise ValueError(
                f"new_shape must have an entry for each of the {len(self._domain)} spaces,"
                f" got {describe(new_shape)}"
            )
        self._target = DomainTuple.make(
            _shrunk(f"new_shape[{i}]", space, new_shape[i], preserve_dist)
            for i, space in enumerate(self._domain)
        )
        runs: dict[int, range | IndexMap] = {}
        for axis, (old, new) in enumerate(zip(self._domain.shape, self._target.shape)):
            if new != old:
                start = (old - new) // 2 if center else 0
                runs[axis] = range(start, start + new)
        self._cutter = Cutter(self._domain.shape, runs)

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        move = self._cutter.take if mode == self.TIMES else self._cutter.put_back
        return Field._wrap(self._tgt(mode), move(x.val))


def axis_choice(name: str, index: Any, length: int) -> range | IndexMap:
    """What `Cutter` takes for a slice, an integer, or a sequence of integers or bools."""
    if isinstance(index, slice):
        run = range(length)[index]
        return run if run.step == 1 and run else IndexMap(np.array(run, np.intp), length)
    values = np.asarray(index.asnumpy() if hasattr(index, "asnumpy") else index)
    if values.ndim > 1 or (values.dtype == bool and values.shape != (length,)):
        raise ValueError(
            f"{name} must be None, a slice, an integer, a sequence of integers or {length} bools,"
            f" got {describe(index)}"
        )
    if values.dtype == bool:
        return IndexMap(np.flatnonzero(values), length)
    positions = checked_indices(name, index, length)
    return IndexMap(positions, length) if positions.ndim else range(positions, positions + 1)


def _part(name: str, domain: DomainTuple, indices: Any) -> tuple[DomainTuple, Cutter]:
    if not isinstance(indices, tuple | list) or len(indices) > len(domain):
        raise ValueError(
            f"{name} must be a tuple with at most one entry for each of the {len(domain)} spaces,"
            f" got {describe(indices)}"
        )
    spaces, choices = [], {}
    for i, (space, index) in enumerate(zip(domain, indices)):
        if index is None or (isinstance(index, slice) and index == slice(None)):
            spaces.append(space)
            continue
        if len(space.shape) != 1:
            raise ValueError(
                f"{name}[{i}] must be None, because {space} has not just one axis,"
                f" got {describe(index)}; use a SliceOperator or ExtractAtIndices"
            )
        choice = choices[domain.axes[i][0]] = axis_choice(f"{name}[{i}]", index, space.size)
        if not isinstance(index, Integral):
            count = len(choice) if isinstance(choice, range) else choice.count
            spaces.append(UnstructuredDomain(count))
    return DomainTuple.make([*spaces, *domain[len(indices) :]]), Cutter(domain.shape, choices)


class SplitOperator(LinearOperator):
    """Maps a Field to a MultiField of its slices.

    ``slices_by_key[key]`` is a tuple with an entry for each of the first spaces. None keeps the
    space, and an integer drops it. A slice, a sequence of integers or a boolean mask turns the
    space into an UnstructuredDomain. For a single slice, ``op[index]`` is shorter.

    The adjoint always adds up where slices overlap, so `intersecting_slices` changes nothing.
    """

    _capability = _BOTH_WAYS

    def __init__(
        self, domain: Any, slices_by_key: Mapping[str, Any], intersecting_slices: bool = True
    ) -> None:
        self._domain = DomainTuple.make(domain)
        if not check_type("slices_by_key", slices_by_key, Mapping):
            raise ValueError("slices_by_key must have at least one key, got none")
        parts = {
            key: _part(f"slices_by_key[{key!r}]", self._domain, indices)
            for key, indices in slices_by_key.items()
        }
        self._target = MultiDomain({key: domain for key, (domain, _) in parts.items()})
        self._cutters = [parts[key][1] for key in self._target]

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        if mode == self.TIMES:
            pairs = zip(self._cutters, self._target.values())
            return from_arrays(self._target, (c.take(x.val).reshape(d.shape) for c, d in pairs))
        terms = map(Cutter.put_back, self._cutters, map(ready_to_add, arrays_of(x)))
        return Field._wrap(self._domain, functools.reduce(operator.add, terms))
