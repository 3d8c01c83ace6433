"""Joining blocks of pixels into larger ones."""

import math
from collections.abc import Sequence

import numpy as np

from ..algebra.linear_operator import BOTH_WAYS, LinearOperator
from ..algebra.types import SpacesLike
from ..arrays.primitives import total
from ..base.checks import check_shape
from ..fields.arithmetic import floating
from ..fields.field import Field
from ..spaces.rg_space import RGSpace
from .harmonic.one_space import position_space, replaced


class BinningOperator(LinearOperator):
    """Adds up blocks of pixels, as a detector does whose pixels are larger than the model's.

    The result is on a grid of the same extent. The adjoint copies each value to its whole block.

    Parameters
    ----------
    domain : RGSpace or DomainTuple
        The fine grid, alone or in a product with other spaces.
    factor : int or sequence of int
        The length of a block in pixels, for all axes of the grid or for each. It must divide the
        length of the axis.
    space : int, optional
        The position of the grid in `domain`. It is needed only if there are several spaces.
    average : bool, default False
        Whether to take the mean of each block, as suits a surface brightness. The default is the
        sum, which keeps the total flux.

    Examples
    --------
    >>> grid = ift.RGSpace(6, distances=0.5)
    >>> binned = ift.BinningOperator(grid, 3)(ift.makeField(grid, np.arange(6.0)))
    >>> binned.asnumpy(), binned.domain[0].distances
    (array([ 3., 12.]), (1.5,))
    """

    _capability = BOTH_WAYS

    def __init__(
        self,
        domain: SpacesLike,
        factor: int | Sequence[int],
        space: int | None = None,
        average: bool = False,
    ) -> None:
        self._domain, index = position_space(domain, space, (RGSpace,))
        grid, factors = self._domain[index], check_shape("factor", factor)
        factors *= 1 if np.iterable(factor) else len(grid.shape)
        if len(factors) != len(grid.shape) or any(n % f for n, f in zip(grid.shape, factors)):
            raise ValueError(
                f"factor must divide each axis of the shape {grid.shape}, got {factor}"
            )
        shape = [n // f for n, f in zip(grid.shape, factors)]
        coarse = RGSpace(shape, [d * f for d, f in zip(grid.distances, factors)])
        self._target = replaced(self._domain, index, coarse)
        pairs = list(zip(self._target.shape, self._domain.shape))
        # Each axis is split in two: the block, and the pixel within it.
        self._split = tuple(length for m, n in pairs for length in (m, n // m))
        self._blocks = tuple(length for m, _ in pairs for length in (m, 1))
        self._weight = 1 / math.prod(factors) if average else 1

    def apply(self, x: Field, mode: int) -> Field:
        self._check_input(x, mode)
        values, target = floating(x).scale(self._weight).val, self._tgt(mode)
        if mode == self.TIMES:
            values = total(values.reshape(self._split), tuple(range(1, len(self._split), 2)))
        else:
            values = np.broadcast_to(values.reshape(self._blocks), self._split)
        return Field._wrap(target, values.reshape(target.shape))
