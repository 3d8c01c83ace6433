"""The spherical harmonic transform."""

import math
import weakref
from typing import Any

import numpy as np

from ...algebra.linear_operator import LinearOperator
from ...backends.sphere import Geometry
from ...base.dtypes import inexact
from ...compiler.primitives.spherical import SPHERICAL, Synthesis
from ...fields.field import Field
from ...spaces import GLSpace, HPSpace, LMSpace
from .one_space import chosen_space, part_by_part, with_codomain

_in_use = weakref.WeakValueDictionary[tuple[LMSpace, GLSpace | HPSpace], Geometry]()


def _geometry(modes: LMSpace, grid: GLSpace | HPSpace) -> Geometry:
    """One object for equal transforms, so that they share their tables on a GPU."""
    known = _in_use.get((modes, grid))
    return known or _in_use.setdefault(
        (modes, grid), Geometry(grid.rings(), modes.lmax, modes.mmax)
    )


class SHTOperator(LinearOperator):
    """The spherical harmonic transform ``Σ a_lm Y_lm / √(4π)``, from coefficients to a map.

    The coefficients live on the LMSpace ``domain[space]``. `target` is a GLSpace or an HPSpace, by
    default the smallest GLSpace that holds the modes exactly. The real and the imaginary part of
    complex input are transformed separately. A ring with too few pixels for an order ``m`` aliases
    that order. The adjoint sums over the pixels without their volumes, so it is not the inverse.
    """

    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES

    def __init__(self, domain: Any, target: Any = None, space: int | None = None) -> None:
        self._domain, index = chosen_space(domain, space, (LMSpace,))
        self._target = with_codomain(self._domain, index, target)
        self._axis = self._domain.axes[index][0]
        self._geometry = _geometry(self._domain[index], self._target[index])

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        synthesis = Synthesis(self._geometry, adjoint=mode != self.TIMES)
        values = np.moveaxis(x.val.astype(inexact(x.dtype), copy=False), self._axis, -1)
        values = part_by_part(lambda part: SPHERICAL(part, params=synthesis), values)
        values = np.moveaxis(values, -1, self._axis) * (1 / math.sqrt(4 * math.pi))
        return Field._wrap(self._tgt(mode), values)
