"""Checks of operators, fields and fits, under the name that scripts know: ``ift.extra``."""

from .inference.diagnostics.minisanity import minisanity
from .testing import check_linear_operator, check_operator
from .testing.assertions import assert_allclose, assert_equal

__all__ = [
    "assert_allclose",
    "assert_equal",
    "check_linear_operator",
    "check_operator",
    "minisanity",
]
