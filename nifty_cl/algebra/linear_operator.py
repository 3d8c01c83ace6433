"""Linear operators: their four modes, and those that map a domain to itself."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from ..base.containers import Alias
from ..base.errors import UsageError
from ..base.origin import is_built_in
from ..fields.arithmetic import FieldArithmetic
from ..fields.multi_field import AnyField
from .interception import apply_of, interceptable
from .operator import Derivable, Operator
from .table import make
from .types import DeviceChoice, Input

MODE_NAMES = {1: "times", 2: "adjoint_times", 4: "inverse_times", 8: "adjoint_inverse_times"}

#: Sets of modes: those whose input lies on the domain, that conjugate, and that invert.
FROM_DOMAIN, ADJOINT_MODES, INVERSE_MODES = 1 | 8, 2 | 8, 4 | 8
#: The operator and its adjoint.
BOTH_WAYS = 1 | 2
#: The operators inside another, each with the mode in which it is applied.
Needs = Sequence[tuple["LinearOperator", int]]

_OR_NUMPY = ". Or write the map as an ift.NumpyOperator, which derives the adjoint by itself"


def reverses_order(flips: int) -> bool:
    """Whether flips turn a product around, as the adjoint or the inverse alone does."""
    return flips in (LinearOperator.ADJOINT_BIT, LinearOperator.INVERSE_BIT)


def flipped_mode(mode: int, flips: int) -> int:
    """The mode of an operator that a mode of its adjoint (1), inverse (2) or both (3) means."""
    return 1 << ((mode.bit_length() - 1) ^ flips)


def flipped_capability(capability: int, flips: int) -> int:
    """`flipped_mode` for a set of modes."""
    return sum(flipped_mode(mode, flips) for mode in MODE_NAMES if capability & mode)


class LinearOperator(Operator):
    """A linear map, with its adjoint and perhaps its inverse.

    A subclass sets ``_domain`` and ``_target``, and defines ``apply(x, mode)``. It also sets
    ``_capability`` to the modes that it offers, such as ``self.TIMES | self.ADJOINT_TIMES``. The
    adjoint refers to the plain dot product `Field.vdot`, in which no pixel volumes enter.
    """

    TIMES = 1
    ADJOINT_TIMES = 2
    INVERSE_TIMES = 4
    ADJOINT_INVERSE_TIMES = INVERSE_ADJOINT_TIMES = 8
    ADJOINT_BIT = 1
    INVERSE_BIT = 2
    _all_ops = 15
    _capability: int
    #: The binary logarithm of the volume by which it multiplies, if it offers `_shifted`.
    _log_volume: float = 0.0

    @property
    def capability(self) -> int:
        """The sum of the modes that `apply` accepts."""
        try:
            return self._capability
        except AttributeError:
            raise AttributeError(
                f"{type(self).__name__} must set _capability to the modes that its apply"
                " implements, as in self._capability = self.TIMES | self.ADJOINT_TIMES"
            ) from None

    def _dom(self, mode: int) -> Any:
        """The domain of the input in a mode."""
        return self.domain if mode & FROM_DOMAIN else self.target

    def _tgt(self, mode: int) -> Any:
        """The domain of the output in a mode."""
        return self.target if mode & FROM_DOMAIN else self.domain

    def _check_mode(self, mode: int) -> None:
        if mode not in MODE_NAMES:
            raise UsageError(f"mode must be one of {list(MODE_NAMES)}, got {mode!r}")
        if not mode & self.capability:
            raise NotImplementedError(_missing_mode(self, mode))

    def _needs(self, mode: int) -> Needs:
        """What a mode asks of the operators inside, so that an error can name the one at fault."""
        return ()

    def _check_input(self, x: Input, mode: int) -> None:  # type: ignore[override]
        """Refuse a mode that the operator lacks, and input on the wrong domain."""
        if mode not in MODE_NAMES or not mode & self.capability:
            self._check_mode(mode)
        if getattr(x, "_domain", None) is not self._dom(mode):
            self._check_operand(x, self._dom(mode))

    @interceptable
    def apply(self, x: AnyField, mode: int) -> Any:
        """Apply the operator, its adjoint, its inverse or its adjoint inverse to a field."""
        raise NotImplementedError(f"{type(self).__name__} must define apply")

    def __call__(self, x: Input | Operator) -> Any:
        if isinstance(x, FieldArithmetic):
            return apply_of(self)(x, self.TIMES)
        if isinstance(x, Derivable):
            return x.pass_through_linear(self)
        return super().__call__(x)

    def times(self, x: AnyField) -> Any:
        """``A x``."""
        return apply_of(self)(x, self.TIMES)

    def adjoint_times(self, x: AnyField) -> Any:
        """``Aᴴ x``."""
        return applied(self, x, self.ADJOINT_TIMES)

    def inverse_times(self, x: AnyField) -> Any:
        """``A⁻¹ x``."""
        return applied(self, x, self.INVERSE_TIMES)

    def adjoint_inverse_times(self, x: AnyField) -> Any:
        """``(Aᴴ)⁻¹ x``."""
        return applied(self, x, self.ADJOINT_INVERSE_TIMES)

    inverse_adjoint_times = adjoint_inverse_times

    def _flip_modes(self, trafo: int) -> Any:
        """The adjoint (1), the inverse (2) or both (3), as an operator."""
        return make.flipped(self, trafo) if trafo else self

    @property
    def adjoint(self) -> Any:
        """The adjoint, as an operator."""
        return self._flip_modes(self.ADJOINT_BIT)

    @property
    def inverse(self) -> Any:
        """The inverse, as an operator."""
        return self._flip_modes(self.INVERSE_BIT)

    def _chained_after(self, inner: Operator) -> Any:
        if isinstance(inner, LinearOperator):
            return make.linear_chain([self, inner])
        return super()._chained_after(inner)

    def _summed_with(self, other: Operator, negative: bool) -> Any:
        if isinstance(other, LinearOperator):
            return make.linear_sum([self, other], [False, negative])
        return super()._summed_with(other, negative)

    def _merged_chain(self, other: "LinearOperator", other_first: bool) -> Any:
        """One operator for this and `other` applied in a row, or None."""
        return None

    def _merged_sum(self, other: "LinearOperator") -> Any:
        """One operator for the sum of this and `other` on the same domain, or None."""
        return None

    def _shifted(self, bits: int) -> "LinearOperator":
        """A new operator, ``2^bits`` times this one, with that factor merged into its volume."""
        raise NotImplementedError(f"{type(self).__name__} has no volume")

    def _metric_factor(self) -> float | None:
        """What multiplies an energy's metric when this operator follows; None drops the metric."""
        return None


def _missing_mode(op: LinearOperator, mode: int) -> str:
    """Say which operator, however deep inside `op`, lacks a mode, and what helps."""
    while lacking := [need for need in op._needs(mode) if not need[0].capability & need[1]]:
        op, mode = lacking[0]
    name, offered = type(op).__name__, [n for bit, n in MODE_NAMES.items() if bit & op.capability]
    text = f"{name} offers {offered}, not {MODE_NAMES[mode]}"
    if mode & INVERSE_MODES:
        text += "; an InversionEnabler adds the inverse"
    if not is_built_in(type(op)):
        text += (
            f". To offer this mode, add self.{MODE_NAMES[mode].upper()} to the _capability of"
            f" {name}, and implement it in {name}.apply"
        )
    elif name == "FunctionOperator":
        text += ". To offer this mode, pass a function for it to FunctionOperator"
    return text + _OR_NUMPY * (mode == op.ADJOINT_TIMES)


def unimplemented(op: LinearOperator, mode: int, symptom: str) -> NotImplementedError:
    """The error for an `apply` that is asked for a mode and does not deliver it."""
    return NotImplementedError(
        f"{type(op).__name__}.apply {symptom} for the mode {MODE_NAMES[mode].upper()}. Implement"
        " this mode there, so that it returns a field, and list it in _capability"
        + _OR_NUMPY
        * (mode == op.ADJOINT_TIMES)
    )


def applied(op: LinearOperator, x: AnyField, mode: int) -> Any:
    """``op.apply(x, mode)``, with a clear error if `apply` has no branch for this mode."""
    if (result := apply_of(op)(x, mode)) is None:
        raise unimplemented(op, mode, "returned None")
    return result


def _taking_device(draw_sample: Callable[..., Any]) -> Callable[..., Any]:
    """NIFTy 8's `draw_sample` had no `device_id`, so move the sample afterwards."""

    @functools.wraps(draw_sample)
    def drawn_and_moved(
        self: "EndomorphicOperator", from_inverse: bool = False, device_id: DeviceChoice = -1
    ) -> Any:
        return draw_sample(self, from_inverse).at(device_id)

    return drawn_and_moved


class EndomorphicOperator(LinearOperator):
    """A linear operator whose target is its domain, so that it may be a covariance."""

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if inspect.isfunction(own := vars(cls).get("draw_sample")):
            parameters = inspect.signature(own).parameters
            if list(parameters)[1:] == ["from_inverse"]:
                cls.draw_sample = _taking_device(own)  # type: ignore[method-assign]

    @property
    def target(self) -> Any:
        return self.domain

    @property
    def sampling_dtype(self) -> Any:
        """The dtype of samples, or None if it is not known."""
        return vars(self).get("_sampling_dtype", vars(self).get("_dtype"))

    def draw_sample(self, from_inverse: bool = False, device_id: DeviceChoice = -1) -> Any:
        """Draw a Gaussian field of mean zero whose covariance is the operator, or its inverse."""
        raise NotImplementedError(f"{type(self).__name__} does not define draw_sample")

    def get_sqrt(self) -> Any:
        """An operator ``B`` for which this one is ``Bᴴ B``."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_sqrt")


class OperatorAdapter(LinearOperator):
    """The adjoint (`op_transform` 1), the inverse (2) or the adjoint inverse (3) of `op`."""

    # The names by which existing code reads these.
    _op, _trafo = Alias("_inner"), Alias("_flips")

    def __init__(self, op: LinearOperator, op_transform: int) -> None:
        if op_transform not in (1, 2, 3):
            raise ValueError(f"op_transform must be 1, 2 or 3, got {op_transform!r}")
        self._inner, self._flips = op, op_transform
        self._domain, self._target = op._dom(1 << op_transform), op._tgt(1 << op_transform)
        self._capability = flipped_capability(op.capability, op_transform)
        self._sign = -1 if op_transform & self.INVERSE_BIT else 1
        self._log_volume = self._sign * op._log_volume

    def _shifted(self, bits: int) -> LinearOperator:
        return OperatorAdapter(self._inner._shifted(self._sign * bits), self._flips)

    def _flip_modes(self, trafo: int) -> Any:
        flips = trafo ^ self._flips
        return OperatorAdapter(self._inner, flips) if flips else self._inner

    def apply(self, x: AnyField, mode: int) -> Any:
        self._check_mode(mode)
        return applied(self._inner, x, flipped_mode(mode, self._flips))

    def _needs(self, mode: int) -> Needs:
        return [(self._inner, flipped_mode(mode, self._flips))]

    @property
    def sampling_dtype(self) -> Any:
        """That of the operator inside."""
        return getattr(self._inner, "sampling_dtype", None)

    def draw_sample(self, from_inverse: bool = False, device_id: DeviceChoice = -1) -> Any:
        """Draw a Gaussian field whose covariance is the operator, or its inverse."""
        inverted = bool(self._flips & self.INVERSE_BIT)
        return sample_of(self._inner, from_inverse != inverted, device_id)

    def get_sqrt(self) -> Any:
        """An operator ``B`` for which this one is ``Bᴴ B``, from that of the operator inside."""
        root = root_of(self._inner)
        if self._sign == 1:
            return root
        if root.capability & INVERSE_MODES != INVERSE_MODES:
            raise NotImplementedError(
                f"the square root of {type(self._inner).__name__} has no inverse"
            )
        return make.followed(root, self.ADJOINT_BIT | self.INVERSE_BIT)

    def __repr__(self) -> str:
        return f"{self._inner!r}{('', '.adjoint', '.inverse', '.adjoint.inverse')[self._flips]}"


def root_of(op: Operator) -> Any:
    """``op.get_sqrt()``, with a clear error for operators that have none."""
    if not hasattr(op, "get_sqrt"):
        raise NotImplementedError(f"{type(op).__name__} has no get_sqrt")
    return op.get_sqrt()


def sample_of(op: Operator, from_inverse: bool, device_id: DeviceChoice) -> Any:
    """``op.draw_sample``, with a clear error for operators that have none."""
    if not hasattr(op, "draw_sample"):
        raise NotImplementedError(f"{type(op).__name__} is no covariance: it has no draw_sample")
    if "device_id" in inspect.signature(op.draw_sample, follow_wrapped=False).parameters:
        return op.draw_sample(from_inverse, device_id=device_id)
    return op.draw_sample(from_inverse).at(device_id)
