"""The private steps of ``nifty.cl``'s amplitude model, from which programs build their own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..algebra.diagonal import DiagonalOperator
from ..algebra.linear_operator import BOTH_WAYS, EndomorphicOperator, LinearOperator
from ..algebra.operator import Operator
from ..algebra.structural import ContractionOperator
from ..algebra.types import Input, SpacesLike
from ..arrays.any_array import AnyArray
from ..arrays.constant import DeviceConstant
from ..arrays.indexing import IndexMap, gather, scatter_add
from ..arrays.primitives import running_sum
from ..base.checks import check_type
from ..domains.domain import UnstructuredDomain
from ..domains.domain_tuple import DomainTuple, infer_space
from ..fields.arithmetic import floating
from ..fields.field import Field
from ..models.correlated.amplitudes import IntegratedWienerProcess, bin_sum, sum_from_end
from ..operators.selection import checked_indices
from ..spaces import PowerSpace


def _bins_of(name: str, domain: SpacesLike, space: int | None, least: int) -> PowerSpace:
    spaces = DomainTuple.make(domain)
    bins = check_type(name, spaces[infer_space(spaces, space)], PowerSpace)
    if bins.size < least:
        raise ValueError(f"{name} must have at least {least} bins, got {bins.size}")
    return bins


def _log_k_lengths(pspace: SpacesLike) -> np.ndarray:
    """``ln k`` of all bins but the first."""
    return np.log(_bins_of("pspace", pspace, None, 1).k_lengths[1:])


def _relative_log_k_lengths(power_space: SpacesLike) -> np.ndarray:
    """``ln(k / k₁)`` of each bin, and 0 for the first."""
    logs = _log_k_lengths(_bins_of("power_space", power_space, None, 2))
    return np.concatenate([[0.0], logs - logs[0]])


def _log_vol(power_space: SpacesLike) -> AnyArray:
    """The steps in ``ln k`` that lead to the third bin and to each later one."""
    return AnyArray(np.diff(_relative_log_k_lengths(power_space)[1:]))


class _SlopeRemover(EndomorphicOperator):
    """Subtracts the straight line in ``ln(k / k₁)`` that has the value of the last bin there."""

    _capability = BOTH_WAYS

    def __init__(self, domain: SpacesLike, space: int = 0) -> None:
        self._domain = DomainTuple.make(domain)
        logs = _relative_log_k_lengths(_bins_of("domain[space]", self._domain, space, 3))
        (self._axis,) = self._domain.axes[infer_space(self._domain, space)]
        self._line = DeviceConstant(logs / logs[-1])

    def apply(self, x: Field, mode: int) -> Field:
        self._check_input(x, mode)
        values = np.moveaxis(floating(x).val, self._axis, -1)
        line, last = self._line.like(values), values[..., -1:]
        if mode == self.TIMES:
            values = values - last * line
        else:
            values = np.concatenate([values[..., :-1], last - bin_sum(values * line)], axis=-1)
        return Field._wrap(self._domain, np.moveaxis(values, -1, self._axis))


class _TwoLogIntegrations(LinearOperator):
    """Integrates over ``ln k``: row 0 of the input holds jumps of the curve, row 1 of its slope.

    The input has the shape (2, bins − 2) in place of ``target[space]``. The first two bins are 0.
    """

    _capability = BOTH_WAYS

    def __init__(self, target: SpacesLike, space: int = 0) -> None:
        self._target = DomainTuple.make(target)
        bins = _bins_of("target[space]", self._target, space, 3)
        spaces, space = list(self._target), infer_space(self._target, space)
        spaces[space] = UnstructuredDomain((2, bins.size - 2))
        self._domain = DomainTuple.make(spaces)
        self._axes, (self._axis,) = self._domain.axes[space], self._target.axes[space]
        self._widths = DeviceConstant(_log_vol(bins))

    def apply(self, x: Field, mode: int) -> Field:
        self._check_input(x, mode)
        values = floating(x).val
        widths = self._widths.like(values)
        if mode == self.TIMES:
            values = np.moveaxis(values, self._axes, (-2, -1))
            jumps, kicks = values[..., 0, :], values[..., 1, :]
            rises = jumps + widths * (running_sum(kicks) - 0.5 * kicks)
            curve = IntegratedWienerProcess.curve(rises)
            return Field._wrap(self._target, np.moveaxis(curve, -1, self._axis))
        jumps = sum_from_end(np.moveaxis(values, self._axis, -1)[..., 2:])
        kicks = sum_from_end(widths * jumps) - 0.5 * widths * jumps
        both = np.stack([jumps, kicks], axis=-2)
        return Field._wrap(self._domain, np.moveaxis(both, (-2, -1), self._axes))


class _Normalization(Operator):
    """The amplitude ``√(P / Σ P)`` from ``ln P``. The sum runs over all modes but the zero mode."""

    def __init__(self, domain: SpacesLike, space: int = 0) -> None:
        self._domain = self._target = DomainTuple.make(domain)
        bins = _bins_of("domain[space]", self._domain, space, 2)
        counts = Field(bins, np.concatenate([[0.0], bins.mode_counts[1:]]))
        total = ContractionOperator(self._domain, space)
        self._mode_sum = total.adjoint @ total @ DiagonalOperator(counts, self._domain, space)

    def apply(self, x: Input) -> Any:
        self._check_input(x)
        power = x.exp()
        return (power / self._mode_sum(power)).sqrt()


class _Distributor(LinearOperator):
    """Entry ``i`` along the first axis of the output is entry ``dofdex[i]`` of the input."""

    _capability = BOTH_WAYS

    def __init__(self, dofdex: Sequence[int], domain: SpacesLike, target: SpacesLike) -> None:
        self._domain, self._target = DomainTuple.make(domain), DomainTuple.make(target)
        shape, wanted = self._domain.shape, self._target.shape
        if not shape or (*np.shape(dofdex), *shape[1:]) != wanted or np.ndim(dofdex) != 1:
            raise ValueError(
                f"dofdex must be a list that leads from the domain's shape {shape} to the target's"
                f" {wanted} along the first axis, got shape {np.shape(dofdex)}"
            )
        self._table = IndexMap(checked_indices("dofdex", dofdex, shape[0]), shape[0])

    def apply(self, x: Field, mode: int) -> Field:
        self._check_input(x, mode)
        move = gather if mode == self.TIMES else scatter_add
        return Field._wrap(self._tgt(mode), move(floating(x).val, self._table, 0))
