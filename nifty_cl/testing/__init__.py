"""Checks that users run on their own operators."""

from .linear import check_linear_operator
from .nonlinear import check_operator

__all__ = ["check_linear_operator", "check_operator"]
