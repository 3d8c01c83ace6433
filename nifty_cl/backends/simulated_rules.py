"""Which NumPy calls CuPy accepts."""

from collections.abc import Callable
from typing import Any

import numpy as np

_MISSING = frozenset({"insert", "block", "vecdot"})


def is_allowed(name: str) -> bool:
    return name not in _MISSING


def check_call(name: str, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
    refused = {"where", "order"} if isinstance(function, np.ufunc) else {"initial"}
    for keyword in refused & kwargs.keys():
        raise TypeError(f"{name} takes no {keyword}= on a device")
