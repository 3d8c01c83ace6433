"""Library-wide settings, which can also be changed for one block of code.

================================================  ==============================================
Key                                               Meaning
================================================  ==============================================
``hartley_convention``                            "non_canonical_hartley" (Re + Im, the default)
                                                  or "canonical_hartley" (Re - Im)
``fail_on_device_copy``                           Raise when an array crosses devices
``break_on_device_copy``                          Call ``breakpoint()`` instead
``fail_on_scalar_read``                           Raise when your code waits for a number from
                                                  a device
``fail_on_nontrivial_anyarray_creation_on_host``  Raise for host arrays of over one element
``matmul_precision``                              "highest", or "high" to allow TF32 on a GPU
``simulated_devices``                             Number of pretend GPUs; 0 uses the real ones
``compile``                                       Whether solvers compile their models. "strict"
                                                  raises if a program fails its check
``compile_min_size``                              Unknowns from which they do so on the host.
                                                  Until it is set, `optimize_kl` also compiles
                                                  smaller models that repay it
``replace_operators``                             Whether users' operators are recorded or
                                                  measured, and their Jacobians fused
``linearization_budget``                          Bytes for cached linearisations; None takes
                                                  up to half of the device's free memory
``accelerate``                                    What `optimize_kl` takes if its own argument
                                                  is None: True, False, or None to accelerate
                                                  where no solver is passed. It starts as 1 or 0
                                                  in the variable ``NIFTY_CL_ACCELERATE`` says
``mpi_is_cuda_aware``                             Whether MPI may read and write a GPU's memory
``tune_allocator``                                Whether the first compilation makes glibc keep
                                                  freed arrays for reuse
================================================  ==============================================
"""

import difflib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any, NamedTuple

__all__ = ["get", "override", "update"]


class _Setting(NamedTuple):
    default: Any
    requirement: str
    has_type: Callable[[Any], bool]
    in_range: Callable[[Any], bool] = lambda value: True


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _flag(default: bool) -> _Setting:
    return _Setting(default, "a bool", lambda value: isinstance(value, bool))


def _choice(*options: str) -> _Setting:
    return _Setting(
        options[0], f"one of {options}", lambda value: isinstance(value, str), options.__contains__
    )


def _count(default: int) -> _Setting:
    return _Setting(default, "a non-negative integer", _is_integer, lambda value: value >= 0)


def _simulated_devices_from_environment() -> int:
    text = os.environ.get("NIFTY_CL_SIMULATED_DEVICES", "").strip() or "0"
    if not text.isdecimal():
        raise ValueError(f"NIFTY_CL_SIMULATED_DEVICES must be a non-negative integer, got {text!r}")
    return int(text)


def _accelerate_from_environment() -> bool | None:
    text = os.environ.get("NIFTY_CL_ACCELERATE", "").strip()
    if text not in ("", "0", "1"):
        raise ValueError(f"NIFTY_CL_ACCELERATE must be 1, 0 or empty, got {text!r}")
    return text == "1" if text else None


_SETTINGS = {
    "hartley_convention": _choice("non_canonical_hartley", "canonical_hartley"),
    "fail_on_device_copy": _flag(False),
    "break_on_device_copy": _flag(False),
    "fail_on_scalar_read": _flag(False),
    "fail_on_nontrivial_anyarray_creation_on_host": _flag(False),
    "matmul_precision": _choice("highest", "high"),
    "simulated_devices": _count(_simulated_devices_from_environment()),
    "compile": _Setting(
        True,
        'True, False or "strict"',
        lambda value: isinstance(value, bool | str),
        lambda value: value in (True, False, "strict"),
    ),
    "compile_min_size": _count(512),
    "replace_operators": _flag(True),
    "linearization_budget": _Setting(
        None,
        "None or a non-negative integer number of bytes",
        lambda value: value is None or _is_integer(value),
        lambda value: value is None or value >= 0,
    ),
    "accelerate": _Setting(
        _accelerate_from_environment(),
        "None, True or False",
        lambda value: value is None or isinstance(value, bool),
    ),
    "mpi_is_cuda_aware": _flag(False),
    "tune_allocator": _flag(True),
}
_values = {key: setting.default for key, setting in _SETTINGS.items()}
_updated: set[str] = set()
_overrides: ContextVar[dict[str, Any] | None] = ContextVar("nifty_cl.config", default=None)


def _unknown(key: Any) -> ValueError:
    close = difflib.get_close_matches(str(key), _SETTINGS, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"the keys are {sorted(_SETTINGS)}"
    return ValueError(f"unknown config key {key!r}; {hint}")


def _validate(key: str, value: Any) -> None:
    if not isinstance(key, str) or key not in _SETTINGS:
        raise _unknown(key)
    setting = _SETTINGS[key]
    message = f"config {key!r} must be {setting.requirement}, got {value!r}"
    if not setting.has_type(value):
        raise TypeError(message)
    if not setting.in_range(value):
        raise ValueError(message)


def get(key: str) -> Any:
    """Return the current value of the setting `key`, with any `override` taken into account."""
    scoped = _overrides.get()
    if scoped is not None and key in scoped:
        return scoped[key]
    try:
        return _values[key]
    except KeyError:
        raise _unknown(key) from None


def update(key: str, value: Any) -> None:
    """Set `key` to `value` for the whole process.

    Inside an `override` block for the same key, the change lasts only until that block ends.
    """
    _validate(key, value)
    scoped = _overrides.get()
    if scoped is not None and key in scoped:
        scoped[key] = value
    else:
        _values[key] = value
        _updated.add(key)


def is_chosen(key: str) -> bool:
    """Whether `update` or `override` has set `key` for the calling code, even to its default."""
    return key in _updated or key in (_overrides.get() or ())


@contextmanager
def override(*key_and_value: Any, **settings: Any) -> Iterator[None]:
    """Change settings inside a ``with`` block, for this thread and the workers that it starts.

    Write ``override(compile=False)``, ``override("compile", False)`` or pass a dict.
    """
    if len(key_and_value) == 2:
        settings = {key_and_value[0]: key_and_value[1], **settings}
    elif len(key_and_value) == 1 and isinstance(key_and_value[0], dict):
        settings = {**key_and_value[0], **settings}
    elif key_and_value:
        raise TypeError(f"override takes keywords, a dict, or a key and a value: {key_and_value!r}")
    for key, value in settings.items():
        _validate(key, value)
    token = _overrides.set({**(_overrides.get() or {}), **settings})
    try:
        yield
    finally:
        _overrides.reset(token)
