"""Refusing a likelihood that single precision cannot hold."""

import math
from typing import Any

import numpy as np

from ...algebra.blocks import NullOperator
from ...algebra.constants import value_of
from ...algebra.energy_sum import wide_energies
from ...algebra.interception import intercepting
from ...algebra.linearization import Linearization
from ...arrays.magnitudes import widened
from ...base.dtypes import issingleprec
from ...base.errors import UsageError
from ...energies.units import REMEDY
from ...fields.multi_field import arrays_of
from ...objectives.compiled_operator import without_compiler
from .diagnosis import first_non_finite

_ORDINARY = 1e-14, 1e14
_ENERGY_TOLERANCE = 0.01


def _peaks(field: Any) -> list[float]:
    return [float(abs(values).max()) for values in arrays_of(value_of(field)) if values.size]


class RangeWatch:
    """Notices results of operators that come near the ends of the range of float32."""

    def __init__(self, position: Any) -> None:
        self._is_single = any(issingleprec(values.dtype) for values in arrays_of(position))
        self.alarmed = False

    def passed(self, op: Any, x: Any, result: Any) -> Any:
        """Look at one result, and return it."""
        if self._is_single and not self.alarmed and type(op) is not NullOperator:
            peaks = [peak for peak in _peaks(result) if peak != 0]
            vanished = not peaks and any(_peaks(x))
            self.alarmed = vanished or not all(_ORDINARY[0] < p < _ORDINARY[1] for p in peaks)
        return result


def _sizes(energy: Linearization, gradient: Any) -> tuple[float, float]:
    return float(energy.val.real.val.item()), float(gradient.norm())


def require_range(likelihood: Any, position: Any, energy: Linearization, gradient: Any) -> None:
    """Refuse an energy and a gradient in single precision that are far from those in double."""
    with intercepting(without_compiler), wide_energies():
        wide = likelihood(Linearization.make_var(position._each_array(widened)))
        wanted, found = _sizes(wide, wide.gradient), _sizes(energy, gradient)
    if not np.isfinite(wanted).all():
        return
    # Rounding can make a gradient longer, but only a loss of terms makes it much shorter.
    agrees = abs(found[0] - wanted[0]) <= 1 + _ENERGY_TOLERANCE * abs(wanted[0])
    if not (agrees and wanted[1] / 2 - 1e-3 <= found[1] < math.inf):
        finding = first_non_finite(likelihood, [position])
        raise UsageError(
            f"likelihood_energy must stay within the range of float32, got the energy"
            f" {found[0]:.6g} and a gradient of length {found[1]:.3g}, for {wanted[0]:.6g} and"
            f" {wanted[1]:.3g} in float64{f': {finding}' if finding else ''}; {REMEDY}"
        )
