"""Checks of linear operators."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..algebra.host_calls import host_calls
from ..algebra.linear_operator import FROM_DOMAIN, MODE_NAMES, LinearOperator
from ..backends.protocol import Backend
from ..base.checks import check_real, check_type
from ..fields.constructors import from_random
from .devices import Rules, chosen_devices
from .vectors import field_like, inner, noise_like, norm, require_small, undisturbed, vector

_ADJOINT_PAIRS = ((1, 2), (4, 8))
_INVERSE_PAIRS = ((1, 4), (4, 1), (2, 8), (8, 2))


class LinearCheck:
    """Applies each mode of a linear operator to noise, and tests the identities between them.

    ``op_on(device)`` gives the operator for a device. The fields `x` and `y` lie on its domain and
    its target, and give the dtypes.
    """

    def __init__(
        self,
        name: str,
        op_on: Callable[[Backend], Any],
        x: Any,
        y: Any,
        rules: Rules,
        only_r_linear: bool,
        wanted_modes: int = 15,
    ) -> None:
        self._name, self._op_on, self._rules = name, op_on, rules
        self._op, self._only_real = op_on(rules.devices[0]), only_r_linear
        modes = [mode for mode in MODE_NAMES if mode & wanted_modes & self._op.capability]
        self.inputs = {mode: noise_like(x if mode & FROM_DOMAIN else y) for mode in modes}
        self.outputs = {
            mode: rules.run_everywhere(
                self._label(mode), functools.partial(self._mode_on, mode), v, self._op._tgt(mode)
            )
            for mode, v in self.inputs.items()
        }
        self._tolerance = rules.tolerance(x, y, *self.outputs.values())

    def _label(self, mode: int) -> str:
        return f"{MODE_NAMES[mode]} of {self._name}"

    def _mode_on(self, mode: int, device: Backend) -> Callable[[Any], Any]:
        op = self._op_on(device)
        return lambda x: op.apply(x, mode)

    def _apply(self, x: Any, mode: int) -> np.ndarray:
        return vector(self._op.apply(x.at(self._rules.devices[0]), mode))

    def _require(self, prop: str, claim: str, error: Any, scale: float, rtol: float) -> None:
        allowed = rtol * scale + self._rules.atol * math.sqrt(np.size(error))
        require_small(prop, claim, norm(error), scale, allowed)

    def linearity(self) -> None:
        """``A(αx + y) = αAx + Ay``."""
        for mode, x in self.inputs.items():
            y = noise_like(x)
            dtypes = x.dtype.values() if isinstance(x.dtype, dict) else [x.dtype]
            rotate = not self._only_real and all(dtype.kind == "c" for dtype in dtypes)
            factor = -1.3 + 0.6j if rotate else -1.3
            first, second = factor * vector(self.outputs[mode]), self._apply(y, mode)
            both = self._apply(field_like(x, factor * vector(x) + vector(y)), mode)
            claim = f"{self._label(mode)} must give the same for A(αx + y) and αAx + Ay"
            if rotate:
                claim += " with a complex α, unless it is declared linear over the reals only"
            scale = max(norm(first) + norm(second), self._typical_size(mode))
            self._require("linearity", claim, both - first - second, scale, self._tolerance)

    def _typical_size(self, mode: int) -> float:
        """The size of a mode's output, from more draws where few numbers may be small by chance."""
        x, size = self.inputs[mode], self.outputs[mode].size
        draws = 2 if min(size, x.size) < 4 else 0
        return max((norm(self._apply(noise_like(x), mode)) for _ in range(draws)), default=0.0)

    def adjointness(self, forward: int, backward: int) -> None:
        """``⟨y, Ax⟩ = ⟨Aᴴy, x⟩``."""
        x, y = vector(self.inputs[forward]), vector(self.inputs[backward])
        image, preimage = vector(self.outputs[forward]), vector(self.outputs[backward])
        left, right = inner(y, image), inner(preimage, x)
        # Products of noise, and their rounding errors, grow as the root of the number of terms.
        pairs = (y, image), (preimage, x)
        scale = sum(norm(a) * norm(b) / math.sqrt(a.size or 1) for a, b in pairs)
        scale = max(scale, abs(left), abs(right))
        claim = f"{self._label(backward)} must match {MODE_NAMES[forward]} in ⟨y, Ax⟩ = ⟨Aᴴy, x⟩"
        if self._only_real:
            left, right = left.real, right.real
        elif np.iscomplexobj(left + right):
            claim += " (with only_r_linear=True, just in the real part)"
        self._require("adjointness", claim, left - right, scale, self._tolerance)

    def inversion(self, first: int, second: int) -> None:
        """``A⁻¹Ax = x``."""
        x = vector(self.inputs[first])
        gains = (
            norm(vector(self.outputs[mode])) / (norm(vector(self.inputs[mode])) or 1)
            for mode in (first, second)
        )
        # Rounding errors grow with the condition number, but a gross error must never pass.
        condition = min(max(1.0, math.prod(gains)), max(self._tolerance, 1e-16) ** -0.5)
        claim = f"{self._label(second)} must undo {MODE_NAMES[first]} and give back the input"
        error = self._apply(self.outputs[first], second) - x
        self._require("inverse", claim, error, norm(x), self._tolerance * max(condition, 1.0))

    def everything(self) -> None:
        """All identities that the operator's modes allow."""
        self.linearity()
        for pairs, check in [(_ADJOINT_PAIRS, self.adjointness), (_INVERSE_PAIRS, self.inversion)]:
            for first, second in pairs:
                if first in self.inputs and second in self.inputs:
                    check(first, second)


@host_calls("refuse")
def check_linear_operator(
    op: LinearOperator,
    domain_dtype: Any = np.float64,
    target_dtype: Any = np.float64,
    atol: float = 0.0,
    rtol: float | None = None,
    only_r_linear: bool = False,
    force_device_ids: Iterable[Any] = (-1,),
    assert_fixed_device: bool = True,
    no_device_copies: bool = True,
    _device_ids: Iterable[Any] | None = None,
    *,
    assert_fixed_precision: bool = False,
) -> None:
    """Test a linear operator on random fields, and raise an AssertionError that names what fails.

    The operator, and whichever of its adjoint and its inverses it offers, must be linear, finite
    and repeatable, and leave the input untouched. The adjoint must satisfy ``⟨y, Ax⟩ = ⟨Aᴴy, x⟩``,
    and the inverse ``A⁻¹Ax = x``. The check does not advance the random stream.

    Repeated calls may differ only by rounding, as sums in a varying order do. Results that drift
    from call to call fail at any tolerance.

    Parameters
    ----------
    op : LinearOperator
        The operator to test.
    domain_dtype : dtype, default float64
        The dtype of the random fields on the operator's domain, or a dict of dtypes by key.
    target_dtype : dtype, default float64
        The same for the operator's target.
    atol : float, default 0
        An absolute error per pixel that is allowed on top of `rtol`.
    rtol : float, optional
        The allowed relative error. The default is 1e-11, and 1e-4 in single precision. The rounding
        of the check itself is always allowed.
    only_r_linear : bool, default False
        Set it for an operator that is linear for real factors only, such as the real part.
    force_device_ids : sequence of int, default (-1,)
        Further devices to test on. The host, and device 0 if there is one, are always tested. All
        must give the same results.
    assert_fixed_device : bool, default True
        Whether to require that results are on the device of their input.
    no_device_copies : bool, default True
        Whether to require that a second call copies no array between devices.
    _device_ids : sequence of int, optional
        If it is given, only these devices are tested.
    assert_fixed_precision : bool, default False
        Whether to require that results have the precision of their input.

    Examples
    --------
    The adjoint of a shift to the right is a shift to the left. A correct operator passes in
    silence:

    >>> grid = ift.RGSpace(5)
    >>> right, left = lambda x: np.roll(x, 1), lambda x: np.roll(x, -1)
    >>> ift.extra.check_linear_operator(ift.FunctionOperator(grid, grid, right, left))
    >>> wrong = ift.FunctionOperator(grid, grid, right, right)
    >>> ift.extra.check_linear_operator(wrong)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: ...adjointness...
    """
    check_type("op", op, LinearOperator)
    rules = Rules(
        chosen_devices(force_device_ids, _device_ids),
        None if rtol is None else check_real("rtol", rtol, signed=False),
        check_real("atol", atol, signed=False),
        assert_fixed_device,
        no_device_copies,
        assert_fixed_precision,
    )
    with undisturbed():
        x = from_random(op.domain, dtype=domain_dtype)
        y = from_random(op.target, dtype=target_dtype)
        LinearCheck(type(op).__name__, lambda device: op, x, y, rules, only_r_linear).everything()
        rules.repeat_all()
