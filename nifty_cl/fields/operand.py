"""What fields, linearizations and operators have in common."""

from collections.abc import Callable
from typing import Any

from .ufuncs import apply_ufunc


def _pointwise(name: str, formula: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def after(self: "Operand", *args: Any, **kwargs: Any) -> Any:
        return self.ptw(name, *args, **kwargs)

    def before(self: Any, *args: Any, **kwargs: Any) -> Any:
        return self.ptw_pre(name, *args, **kwargs)

    after.__name__, after.__doc__ = name, f"Apply ``{formula}`` to each pixel."
    before.__name__ = f"{name}_pre"
    before.__doc__ = f"Apply ``{formula}`` to each pixel of an operator's input."
    return after, before


class Operand:
    """The pointwise functions, written once over `ptw`."""

    __slots__ = ()
    # Tells AnyArray to leave `array * operand` to the operand.
    _outranks_arrays = True

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method != "__call__" or kwargs:
            return NotImplemented
        return apply_ufunc(self, ufunc.__name__, inputs)

    def ptw(self, op: str, *args: Any, **kwargs: Any) -> Any:
        """Apply the pointwise function that `pointwise.ptw_dict` lists as `op`."""
        raise NotImplementedError(f"{type(self).__name__} must define ptw")

    @property
    def jac(self) -> Any:
        """The Jacobian of a Linearization, else None."""
        return None

    @property
    def metric(self) -> Any:
        """The metric of a Linearization that has one, else None."""
        return None

    @property
    def want_metric(self) -> bool:
        """Whether this is a Linearization that asks energies for their metric."""
        return False

    sqrt, sqrt_pre = _pointwise("sqrt", "√x")
    exp, exp_pre = _pointwise("exp", "eˣ")
    expm1, expm1_pre = _pointwise("expm1", "eˣ − 1")
    log, log_pre = _pointwise("log", "ln x")
    log10, log10_pre = _pointwise("log10", "ln x / ln 10")
    log1p, log1p_pre = _pointwise("log1p", "ln(1 + x)")
    sin, sin_pre = _pointwise("sin", "sin x")
    cos, cos_pre = _pointwise("cos", "cos x")
    tan, tan_pre = _pointwise("tan", "tan x")
    sinc, sinc_pre = _pointwise("sinc", "sin(πx) / (πx)")
    arctan, arctan_pre = _pointwise("arctan", "arctan x")
    sinh, sinh_pre = _pointwise("sinh", "sinh x")
    cosh, cosh_pre = _pointwise("cosh", "cosh x")
    tanh, tanh_pre = _pointwise("tanh", "tanh x")
    sigmoid, sigmoid_pre = _pointwise("sigmoid", "(1 + tanh x) / 2")
    softplus, softplus_pre = _pointwise("softplus", "ln(1 + eˣ)")
    reciprocal, reciprocal_pre = _pointwise("reciprocal", "1 / x")
    abs, abs_pre = _pointwise("abs", "|x|")
    absolute, absolute_pre = _pointwise("absolute", "|x|")
    sign, sign_pre = _pointwise("sign", "sign x")
    unitstep, unitstep_pre = _pointwise("unitstep", "1 if x ≥ 0 else 0")
    power, power_pre = _pointwise("power", "x ** expo")
    exponentiate, exponentiate_pre = _pointwise("exponentiate", "base ** x")
    clip, clip_pre = _pointwise("clip", "min(max(x, a_min), a_max)")
