"""Padding of regular grids with zeros."""

from typing import Any

import numpy as np

from ..algebra.linear_operator import LinearOperator
from ..arrays.any_array import AnyArray
from ..arrays.indexing import with_length
from ..arrays.primitives import filled, ready_to_add
from ..base.checks import check_shape, check_type
from ..domains.domain_tuple import DomainTuple, infer_space
from ..fields.field import Field
from ..spaces.rg_space import RGSpace


def cut(values: AnyArray, axis: int, start: int, stop: int) -> AnyArray:
    """The entries from `start` up to `stop` along one axis."""
    return values[(*[slice(None)] * axis, slice(start, stop))]


def joined(model: AnyArray, axis: int, *pieces: AnyArray | int) -> AnyArray:
    """Concatenate along one axis. An integer stands for that many zeros, otherwise like `model`."""
    arrays = [
        filled(with_length(model.shape, axis, piece), 0, model.dtype, model.backend)
        if isinstance(piece, int)
        else piece
        for piece in pieces
    ]
    arrays = [array for array in arrays if array.shape[axis]] or arrays[:1]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=axis)


def _padded_in_the_middle(values: AnyArray, axis: int, length: int) -> AnyArray:
    old = values.shape[axis]
    half = old // 2
    head, tail = cut(values, axis, 0, half + 1), cut(values, axis, old - half, old)
    return joined(values, axis, head, length - 2 * half - 1, tail)


def _without_the_middle(values: AnyArray, axis: int, length: int) -> AnyArray:
    old, half = values.shape[axis], length // 2
    head, tail = cut(values, axis, 0, half + 1), cut(values, axis, old - half, old)
    if length % 2:
        return joined(values, axis, head, tail)
    low, high = joined(values, axis, head, half - 1), joined(values, axis, half, tail)
    return ready_to_add(low) + ready_to_add(high)


class FieldZeroPadder(LinearOperator):
    """Enlarges a regular grid by adding pixels that are zero. The pixel size stays the same.

    The adjoint cuts the added pixels off again, so it can crop a field from a larger grid.

    Parameters
    ----------
    domain : domain
        The domain of the input: an RGSpace, or a product of spaces that contains one.
    new_shape : int or tuple of int
        The shape of the enlarged grid. No axis may get shorter.
    space : int, default 0
        The index of the RGSpace in `domain`.
    central : bool, default False
        If false, the zeros go to the end of each axis. If true, they go into its middle, as suits
        Fourier modes in FFT order. The middle entry of an axis of even length then appears on both
        sides of the zeros, and the adjoint adds the two.

    Examples
    --------
    >>> x = ift.makeField(ift.RGSpace(3), np.array([1.0, 2.0, 3.0]))
    >>> print(ift.FieldZeroPadder(x.domain, (5,))(x).asnumpy())
    [1. 2. 3. 0. 0.]
    >>> print(ift.FieldZeroPadder(x.domain, (5,), central=True)(x).asnumpy())
    [1. 2. 0. 0. 3.]
    """

    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(
        self, domain: Any, new_shape: Any, space: int | None = 0, central: bool = False
    ) -> None:
        self._domain, self._central = DomainTuple.make(domain), bool(central)
        space = infer_space(self._domain, space)
        grid = check_type(f"domain[{space}]", self._domain[space], RGSpace)
        shape = check_shape("new_shape", new_shape)
        if len(shape) != len(grid.shape) or any(new < old for new, old in zip(shape, grid.shape)):
            raise ValueError(
                f"new_shape must be at least {grid.shape}, axis by axis, got {new_shape}"
            )
        spaces = list(self._domain)
        spaces[space] = RGSpace(shape, grid.distances, grid.harmonic)
        self._target = DomainTuple.make(spaces)
        self._axes = [a for a, n in enumerate(self._domain.shape) if n != self._target.shape[a]]

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        values, target = x.val, self._tgt(mode)
        for axis in self._axes:
            length = target.shape[axis]
            if self._central:
                resize = _padded_in_the_middle if mode == self.TIMES else _without_the_middle
                values = resize(values, axis, length)
            elif mode == self.TIMES:
                values = joined(values, axis, values, length - values.shape[axis])
            else:
                values = cut(values, axis, 0, length)
        return Field._wrap(target, values)
