"""Operators that copy each entry of a short vector to many pixels."""

import weakref
from typing import Any

import numpy as np

from ...algebra.linear_operator import LinearOperator
from ...arrays.indexing import IndexMap, gather, scatter_add
from ...arrays.primitives import ready_to_add
from ...base.checks import check_entries, check_type
from ...domains.domain import Domain
from ...domains.domain_tuple import DomainTuple
from ...fields.field import Field
from ...spaces import DOFSpace, PowerSpace
from .one_space import chosen_space, flattened, harmonic_space, replaced

# A table is as large as the grid, so all distributors of a PowerSpace share one.
_bin_tables: "weakref.WeakValueDictionary[PowerSpace, IndexMap]" = weakref.WeakValueDictionary()


class DOFDistributor(LinearOperator):
    """Copies each of a few values to its group of pixels: ``out[i] = x[dofdex[i]]``.

    `dofdex` is an integer Field on one space that gives the group of each pixel. Every number from
    0 to the largest must occur. That space is ``target[space]``, and `target` is by default the
    domain of `dofdex`. In the operator's domain, a `DOFSpace` with one entry per group takes its
    place. The adjoint sums over each group of pixels.
    """

    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(self, dofdex: Field, target: Any = None, space: int | None = None) -> None:
        if len(check_type("dofdex", dofdex, Field).domain) != 1:
            raise ValueError(f"dofdex must live on exactly one space, got {dofdex.domain}")
        if dofdex.dtype.kind not in "iu":
            raise TypeError(f"dofdex must hold integers, got dtype {dofdex.dtype}")
        target = dofdex.domain if target is None else target
        target, index = chosen_space(target, space, (Domain,), "target")
        pixels, groups = target[index], dofdex.asnumpy()
        if pixels != dofdex.domain[0]:
            raise ValueError(f"dofdex must live on the space {pixels}, got {dofdex.domain[0]}")
        inside = (groups >= 0) & (groups < groups.size)
        check_entries("dofdex", groups, inside, f"from 0 to {groups.size - 1} at most")
        groups = groups.astype(np.intp).ravel()
        counts = np.bincount(groups)
        if not counts.all():
            raise ValueError(
                f"dofdex must leave no bin empty up to {len(counts) - 1},"
                f" but {np.argmin(counts)} does not occur"
            )
        volumes: Any = getattr(pixels, "dvol", 1.0)
        weights = counts * volumes if np.isscalar(volumes) else np.bincount(groups, volumes.ravel())
        self._connect(DOFSpace(weights), IndexMap(groups, len(counts)), target, index)

    def _connect(self, source: Domain, table: IndexMap, target: DomainTuple, index: int) -> None:
        self._domain, self._target = replaced(target, index, source), target
        self._table, self._space = table, index

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        values = x.val if mode == self.TIMES else ready_to_add(x.val)
        values, axis = flattened(values, x.domain, self._space)
        move, target = gather if mode == self.TIMES else scatter_add, self._tgt(mode)
        return Field._wrap(target, move(values, self._table, axis).reshape(target.shape))


class PowerDistributor(DOFDistributor):
    """Gives each harmonic mode the value that a spectrum has in the mode's bin of ``|k|``.

    The modes are those of ``target[space]``. The spectrum lives on `power_space`, which by default
    has one bin for each distinct ``|k|``.
    """

    def __init__(
        self, target: Any, power_space: PowerSpace | None = None, space: int | None = None
    ) -> None:
        target, index = harmonic_space(target, space, "target")
        modes = target[index]
        bins = PowerSpace(modes) if power_space is None else power_space
        if check_type("power_space", bins, PowerSpace).harmonic_partner != modes:
            raise ValueError(f"power_space must have the harmonic partner {modes}, got {bins}")
        table = _bin_tables.get(bins)
        if table is None:
            table = _bin_tables[bins] = IndexMap(bins.compact_pindex(), bins.size)
        self._connect(bins, table, target, index)
