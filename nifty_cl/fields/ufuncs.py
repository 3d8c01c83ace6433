"""What NumPy's ufuncs do with a field, a Linearization or an operator."""

from typing import Any

import numpy as np

from ..arrays.any_array import AnyArray
from ..arrays.pointwise import ptw_dict

_ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv"}
_ARITHMETIC |= {"floor_divide": "floordiv", "power": "pow"}
# For each ufunc, the method of the left operand and its mirror image for the right one.
_BINARY = {ufunc: (f"__{name}__", f"__r{name}__") for ufunc, name in _ARITHMETIC.items()} | {
    "less": ("__lt__", "__gt__"),
    "greater": ("__gt__", "__lt__"),
    "less_equal": ("__le__", "__ge__"),
    "greater_equal": ("__ge__", "__le__"),
    "equal": ("__eq__", "__eq__"),
    "not_equal": ("__ne__", "__ne__"),
}
_UNARY = {"negative": "__neg__", "conjugate": "conjugate"}


def _plain(value: Any) -> Any:
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value


def apply_ufunc(operand: Any, name: str, inputs: tuple[Any, ...]) -> Any:
    """Do the ufunc `name` with the methods of `operand`, which is among the `inputs`."""
    if len(inputs) == 1:
        if name in _UNARY:
            return getattr(operand, _UNARY[name])()
        if name == "square":
            return operand**2
        return operand.ptw(name) if name in ptw_dict else NotImplemented
    if name not in _BINARY:
        return NotImplemented
    on_right = inputs[0] is not operand
    method = getattr(operand, _BINARY[name][on_right], None)
    other = _plain(inputs[not on_right])
    result = NotImplemented if method is None else method(other)
    if result is not NotImplemented:
        return result
    if name in ("equal", "not_equal"):
        return (other is operand) == (name == "equal")
    if isinstance(other, np.ndarray | AnyArray):
        raise TypeError(
            f"{type(operand).__name__} combines with fields and numbers, got an array of shape"
            f" {other.shape}; turn it into a field with makeField(domain, array)"
        )
    return NotImplemented
