"""Checks that users run on their own operators."""

from .linear import check_linear_operator
from .nonlinear import check_operator
from .profiling import (
    exec_time,
    full_recursive_operator_tree_profile,
    recursive_operator_tree_profile,
)

__all__ = [
    "check_linear_operator",
    "check_operator",
    "exec_time",
    "full_recursive_operator_tree_profile",
    "recursive_operator_tree_profile",
]
