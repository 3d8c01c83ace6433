"""Comparisons of fields, for tests."""

from typing import Any

import numpy as np

from ..base import config
from ..base.checks import check_type
from ..fields.field import Field
from ..fields.multi_field import MultiField


def assert_allclose(f1: Any, f2: Any, atol: float = 0, rtol: float = 1e-7) -> None:
    """Raise an AssertionError unless ``|f1 − f2| ≤ atol + rtol·|f2|`` in every pixel.

    The fields must have the same domain. They may live on different devices.
    """
    for name, field in (("f1", f1), ("f2", f2)):
        check_type(name, field, (Field, MultiField))
    if f1.domain is not f2.domain:
        raise AssertionError(f"the domains must be equal, got {f1.domain} and {f2.domain}")
    with config.override(fail_on_device_copy=False, break_on_device_copy=False):
        left, right = f1.asnumpy(), f2.asnumpy()
    if isinstance(f1, Field):
        np.testing.assert_allclose(left, right, rtol, atol)
        return
    for key in left:
        np.testing.assert_allclose(left[key], right[key], rtol, atol, err_msg=f"in key {key!r}")


def assert_equal(f1: Any, f2: Any, *, atol: float = 0.0, rtol: float = 0.0) -> None:
    """`assert_allclose` with no tolerance by default."""
    assert_allclose(f1, f2, atol, rtol)
