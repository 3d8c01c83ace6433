"""Users' operators that work only on the host, applied to input on a device."""

import contextvars
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

from ..arrays.any_array import AnyArray
from ..arrays.gate import ForbiddenCopy
from ..backends.host import HOST
from ..backends.protocol import Backend
from ..base import config
from ..base.log import logger
from ..base.notes import Notes
from ..base.origin import is_built_in
from ..fields.multi_field import AnyField, arrays_of
from .naming import failing_line, name_and_line

if TYPE_CHECKING:
    from .operator import Operator

Policy = Literal["warn", "quiet", "refuse"]
# If the host fails too, its error says more than one of these.
_UNPORTED = (TypeError, AttributeError, NotImplementedError)

_policy = contextvars.ContextVar[Policy]("nifty_cl.host_calls", default="warn")
#: For each way of calling an operator that fails on a device: the warning.
_failures: Notes[str] = Notes()
_warned: set[str] = set()


@contextmanager
def host_calls(policy: Policy) -> Iterator[None]:
    """Whether such operators move to the host with a warning, without one, or not at all."""
    token = _policy.set("refuse" if _policy.get() == "refuse" else policy)
    try:
        yield
    finally:
        _policy.reset(token)


@contextmanager
def own_copies() -> Iterator[None]:
    """Lift the guards and warnings for copies that any run needs, such as for a checkpoint."""
    lifted = config.override(
        fail_on_device_copy=False,
        break_on_device_copy=False,
        fail_on_nontrivial_anyarray_creation_on_host=False,
    )
    with lifted, host_calls("quiet"):
        yield


def warn_again() -> None:
    """Forget which classes have had their warning."""
    _warned.clear()


def _arrays(x: object) -> list[AnyArray]:
    field = x if isinstance(x, AnyField) else getattr(x, "_val", None)
    return arrays_of(field) if isinstance(field, AnyField) else []


def _device_of(x: object) -> Backend:
    """The host also stands for arrays that are being recorded, which cannot move."""
    found = (a.backend for a in _arrays(x) if a.backend is not HOST and type(a) is AnyArray)
    return next(found, HOST)


def _message(op: "Operator", cause: str, x: object, result: object) -> str:
    nbytes = sum(array.nbytes for array in (*_arrays(x), *_arrays(result)))
    return (
        f"{name_and_line(op)} works only on the host: {cause}. Each call copies {nbytes} bytes"
        " between the host and the device. Write it with NumPy's functions on x.val, or as a"
        " NumpyOperator."
    )


def warn_of_host_calls(op: "Operator") -> None:
    """Warn if `op` has needed the host, once for each class."""
    for message in [*_failures.on(op).values()][:1]:
        if _policy.get() == "warn" and (name := message.partition(" works")[0]) not in _warned:
            _warned.add(name)
            logger.warning(message)


def _cause(op: "Operator", error: Exception, device: Backend) -> str:
    line, text = failing_line(op, error), str(error).partition("\n")[0]
    return f"on {device}, {line or 'it'} raises {type(error).__name__} ({text})"


def with_host_fallback(apply: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an `apply` that runs a user's code, so that it moves to the host if it must."""

    @functools.wraps(apply)
    def on_either(op: "Operator", *args: object, **kwargs: object) -> Any:
        x: Any = args[0] if args else None
        if (device := _device_of(x)) is HOST or _policy.get() == "refuse":
            return apply(op, *args, **kwargs)
        failures, way = _failures.on(op), (type(x), *map(repr, (*args[1:], *kwargs.values())))
        if way in failures:
            result = None
        else:
            try:
                return apply(op, *args, **kwargs)
            except (ForbiddenCopy, MemoryError):
                raise
            except Exception as error:
                if is_built_in(type(op)) and op._is_stateless:
                    raise
                try:
                    with config.override(fail_on_device_copy=False):
                        result = apply(op, x.at(HOST), *args[1:], **kwargs)
                except Exception:
                    if isinstance(error, _UNPORTED):
                        raise
                    raise error from None
                failures[way] = _message(op, _cause(op, error, device), x, result)
        if config.get("fail_on_device_copy"):
            raise ForbiddenCopy(f"config 'fail_on_device_copy' forbids this call. {failures[way]}")
        warn_of_host_calls(op)
        if result is None:
            result = apply(op, x.at(HOST), *args[1:], **kwargs)
        return result.at(device) if _arrays(result) else result

    return on_either


def returned_to_device(op: "Operator", x: object, result: Any) -> Any:
    """The `result` of a user's operator, on the device of `x` if the operator left that."""
    device, arrays = _device_of(x), _arrays(result)
    if device is HOST or not arrays or any(array.backend is not HOST for array in arrays):
        return result
    if any(array.backend is not device for array in _arrays(x)):
        return result
    if sum(array.size for array in arrays) > 1:
        if "result" not in (failures := _failures.on(op)):
            failures["result"] = _message(op, "it leaves its result there", x, result)
        warn_of_host_calls(op)
    return result.at(device)
