"""The spherical harmonic transform."""

import math
from typing import Any

import numpy as np

from ...algebra.linear_operator import LinearOperator
from ...backends import host_sphere
from ...spaces import LMSpace
from .host_work import field_from_host, host_values
from .one_space import chosen_space, part_by_part, with_codomain


class SHTOperator(LinearOperator):
    """``Σ a_lm Y_lm / √(4π)``: from the LMSpace number `space` to the pixels of a sphere.

    `target` is a GLSpace or an HPSpace, by default the smallest exact GLSpace. The parts of
    complex input are transformed separately. The work is done on the host, and the result returns
    to the device of the input.
    """

    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES
    recordable, _is_pure_call = False, True

    def __init__(self, domain: Any, target: Any = None, space: int | None = None) -> None:
        self._domain, index = chosen_space(domain, space, (LMSpace,))
        self._target = with_codomain(self._domain, index, target)
        self._axis, modes = self._domain.axes[index][0], self._domain[index]
        self._geometry = self._target[index].rings(), modes.lmax, modes.mmax

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        transform = host_sphere.synthesis if mode == self.TIMES else host_sphere.adjoint_synthesis
        values = np.moveaxis(host_values(x), self._axis, -1)
        rows = values.reshape(-1, values.shape[-1])
        rows = part_by_part(lambda part: transform(part, *self._geometry), rows)
        rows *= 1 / math.sqrt(4 * math.pi)
        values = np.moveaxis(rows.reshape(*values.shape[:-1], rows.shape[-1]), -1, self._axis)
        return field_from_host(self._tgt(mode), values, x.backend)
