"""The work on the full grid: weighting the excitations, and transforming them to the field."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...algebra import Excitations, LinearOperator, Operator
from ...arrays import AnyArray
from ...arrays.fourier import hartley
from ...arrays.indexing import IndexMap, gather, with_length
from ...arrays.primitives import filled
from ...base.checks import check_real, describe
from ...domains import DomainTuple
from ...fields.field import Field
from ...spaces import PowerSpace, RGSpace
from ...spaces.shells import shells_of
from ..formula import Arrays, Formula

# Smaller grids stay in the cache, and do not repay the longer kernels.
_SMALLEST_MIRRORED = 1 << 16


class _BinLookup:
    """Spreads one value per power bin over the modes of the harmonic space.

    An image's bins are mirror symmetric along both axes. Only one quadrant is looked up, which
    saves three quarters of the scattered reads and writes. A cube has so few bins that they stay in
    the cache, and there the reflections cost more than they save.
    """

    def __init__(self, bins: PowerSpace) -> None:
        space = bins.harmonic_partner
        self._shape = self._quadrant = space.shape
        if (
            isinstance(space, RGSpace)
            and len(space.shape) == 2
            and space.size >= _SMALLEST_MIRRORED
        ):
            self._quadrant = tuple(length // 2 + 1 for length in space.shape)
        index = np.reshape(bins.compact_pindex(), space.shape)[tuple(map(slice, self._quadrant))]
        self._table = IndexMap(index, bins.size)

    def __call__(self, values: AnyArray) -> AnyArray:
        """The bins are the last axis of `values`."""
        *copies, _ = values.shape
        values = gather(values, self._table, len(copies)).reshape((*copies, *self._quadrant))
        for axis, (length, kept) in enumerate(zip(self._shape, self._quadrant), len(copies)):
            if kept < length:
                mirror = values[(*[slice(None)] * axis, slice(length - kept, 0, -1))]
                values = np.concatenate([values, mirror], axis)
        return values


class _AmplitudeOfModes(Formula):
    """``Π amplitude[bin of k]``, with one amplitude for each harmonic space."""

    _has_real_inner = True

    def __init__(self, amplitudes: Sequence[Operator]) -> None:
        *copies, _ = amplitudes[0].target
        self._bins = [amplitude.target[-1] for amplitude in amplitudes]
        target = DomainTuple.make([*copies, *(space.harmonic_partner for space in self._bins)])
        super().__init__({}, amplitudes, target)
        self._lookups = [*map(_BinLookup, self._bins)]
        spaces = range(len(copies), len(target))
        self._shapes = [target.shape_along((*range(len(copies)), space)) for space in spaces]

    def _evaluate(self, arguments: Arrays) -> AnyArray:
        factors = [
            lookup(amplitude).reshape(shape)
            for amplitude, lookup, shape in zip(arguments, self._lookups, self._shapes)
        ]
        return functools.reduce(operator.mul, factors)

    def shells(self) -> np.ndarray:
        """One label for each copy and each combination of the spaces' shells."""
        target, first = self._target, len(self._target) - len(self._bins)
        labels = np.arange(target[0].size if first else 1).reshape(target.shape_along(range(first)))
        for space, bins in enumerate(self._bins, first):
            own = shells_of(bins.k_lengths)[bins.compact_pindex()]
            labels = labels * (own.max() + 1) + own.reshape(target.shape_along([space]))
        return labels


class WeightedExcitations(Formula):
    """``xi · Π amplitude[bin of k]``, with one amplitude for each harmonic space."""

    _has_real_inner = True

    def __init__(self, key: str, amplitudes: Sequence[Operator]) -> None:
        self._amplitude = _AmplitudeOfModes(amplitudes)
        super().__init__({key: self._amplitude.target}, amplitudes, self._amplitude.target)

    def _evaluate(self, arguments: Arrays) -> AnyArray:
        xi, *amplitudes = arguments
        return self._amplitude._evaluate(amplitudes) * xi

    def excitations(self) -> list[Excitations]:
        """The structure that the solvers can use."""
        return [Excitations(self._keys[0], self._amplitude, self._amplitude.shells())]


class CroppedHartley(LinearOperator):
    """The Hartley transform of one space, without a volume factor, cut to the grid `visible`."""

    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(self, domain: DomainTuple, space: int, visible: RGSpace) -> None:
        self._domain, self._axes = domain, domain.axes[space]
        self._target = DomainTuple.make([*domain[:space], visible, *domain[space + 1 :]])
        self._cut_axes = [a for a in self._axes if self._target.shape[a] < domain.shape[a]]
        self._window = tuple(slice(length) for length in self._target.shape)

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        values = x.val
        if mode == self.TIMES:
            values = hartley(values, self._axes)
            return Field._wrap(self._target, values[self._window] if self._cut_axes else values)
        for axis in self._cut_axes:
            margin = with_length(values.shape, axis, self._domain.shape[axis] - values.shape[axis])
            zeros = filled(margin, 0, values.dtype, values.backend)
            values = np.concatenate([values, zeros], axis=axis)
        return Field._wrap(self._domain, hartley(values, self._axes))


def _fast_length(least: int) -> int:
    """The next length with no prime factor above 5.

    It sets the shape of saved latent fields, so it must not follow an FFT library's changing taste.
    """
    while pow(30, least.bit_length(), least):
        least += 1
    return least


def padded_grid(grid: Any, padding: Any) -> Any:
    """The grid with each axis longer by at least the fraction `padding`."""
    given = list(padding) if np.iterable(padding) else [padding]
    fractions = [check_real("padding", fraction, signed=False) for fraction in given]
    if not any(fractions):
        return grid
    if not isinstance(grid, RGSpace):
        raise ValueError(f"padding must be 0 unless the space is an RGSpace, got {padding}, {grid}")
    if len(fractions) not in (1, len(grid.shape)):
        raise ValueError(
            f"padding must be one fraction or one per axis of {grid.shape}, got {describe(padding)}"
        )
    fractions *= len(grid.shape) // len(fractions)
    shape = [
        _fast_length(n + math.ceil(round(n * fraction, 9))) if fraction else n
        for n, fraction in zip(grid.shape, fractions)
    ]
    return RGSpace(shape, grid.distances)
