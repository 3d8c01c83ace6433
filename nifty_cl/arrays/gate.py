"""The one place where data cross devices, and are logged, counted and guarded."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from ..backends.host import HOST
from ..backends.protocol import Backend, Raw, check_device_dtype
from ..base import config
from ..base.log import is_traced, trace
from ..base.origin import is_built_in_file, is_users_file

# A read in these modules is made for their caller. Anywhere else, the library wants the number.
_FOR_THE_CALLER = ("nifty_cl.arrays.", "nifty_cl.fields.", "nifty_cl.compiler.recording")
_INSTEAD_OF_READING = (
    "Keep numbers on the device: use .sum() without float(), and a Field's sum and vdot for s_sum"
    " and s_vdot. Write np.where(condition, a, b) for an `if` or a boolean mask, and compute fixed"
    " indices once. Put a read that you need into `with config.override(fail_on_scalar_read=False)`"
)


class ForbiddenCopy(RuntimeError):
    """A copy between devices while config ``fail_on_device_copy`` is set."""


class ForbiddenRead(ForbiddenCopy):
    """A scalar read by a user's code while config ``fail_on_scalar_read`` is set."""


class Transfer(NamedTuple):
    """One copy between devices. A scalar one reads a few numbers and waits for the device."""

    source: int
    target: int
    shape: tuple[int, ...]
    nbytes: int
    scalar: bool
    operator: str
    line: str

    @property
    def direction(self) -> str:
        """One of "h2d", "d2h" and "d2d"."""
        return "2".join("h" if device < 0 else "d" for device in (self.source, self.target))

    def __str__(self) -> str:
        source, target = ("host" if d < 0 else f"device {d}" for d in (self.source, self.target))
        return (
            f"{'scalar read' if self.scalar else 'copy'} {source} -> {target}: shape {self.shape},"
            f" {self.nbytes} bytes, in {self.operator}, at {self.line}"
        )


_listeners: ContextVar[tuple[list[Transfer], ...]] = ContextVar("nifty_cl.transfers", default=())


@contextmanager
def listening(records: list[Transfer]) -> Iterator[None]:
    """Append the transfers of a block of code, and of its workers, to `records`."""
    token = _listeners.set((*_listeners.get(), records))
    try:
        yield
    finally:
        _listeners.reset(token)


def _culprits() -> tuple[str, str]:
    """The innermost operator on the stack, and the innermost line outside the library."""
    operator = line = None
    frame: Any = sys._getframe(1)
    while frame is not None and not (operator and line):
        code = frame.f_code
        if operator is None and code.co_varnames[:1] == ("self",):
            kind = type(frame.f_locals.get("self"))
            operator = kind.__name__ if hasattr(kind, "recordable") else None
        if line is None and is_users_file(code.co_filename):
            line = f"{code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    return operator or "no operator", line or "a worker thread"


def _user_asked() -> bool:
    """Whether a user's code called the arrays or fields that read, and not a solver or report."""
    frame: Any = sys._getframe(1)
    while frame is not None and not is_users_file(path := frame.f_code.co_filename):
        if is_built_in_file(path) and not frame.f_globals["__name__"].startswith(_FOR_THE_CALLER):
            return False
        frame = frame.f_back
    return frame is not None


def announce(
    shape: tuple[int, ...],
    nbytes: int,
    source: Backend,
    target: Backend,
    scalar: bool,
    guarded: bool = True,
    hidden_in: str = "",
) -> None:
    """Guard, log and count a transfer that is about to happen, perhaps `hidden_in` a function."""
    if scalar:
        fail = guarded and config.get("fail_on_scalar_read") and _user_asked()
    else:
        fail = guarded and config.get("fail_on_device_copy")
    listeners, heard = _listeners.get(), is_traced()
    if fail or listeners or heard:
        record = Transfer(source.device_id, target.device_id, shape, nbytes, scalar, *_culprits())
        if heard:
            trace(str(record))
    if guarded and not scalar and config.get("break_on_device_copy"):
        breakpoint()  # Go up the stack to find what asked for the copy.
    if fail and scalar:
        raise ForbiddenRead(
            f"config 'fail_on_scalar_read' forbids this {record}."
            f" {hidden_in or 'It'} makes the host wait for the device. {_INSTEAD_OF_READING}"
        )
    if fail:
        raise ForbiddenCopy(f"config 'fail_on_device_copy' forbids this {record}")
    for records in listeners:
        records.append(record)


def transfer(
    raw: Raw, source: Backend, target: Backend, *, scalar: bool = False, guarded: bool = True
) -> Raw:
    """Return a copy on `target`. Reading a single element always counts as a scalar read."""
    if source is target:
        return raw
    if source is HOST:
        check_device_dtype(raw.dtype)
    if raw.size == 0:
        return target.empty(raw.shape, raw.dtype)
    if source is HOST and raw.size == 1:  # It travels as a kernel's argument.
        return target.full(raw.shape, raw.reshape(())[()], raw.dtype)
    if source is not HOST and target is not HOST and type(source) is not type(target):
        return transfer(transfer(raw, source, HOST, guarded=guarded), HOST, target, guarded=guarded)
    scalar = target is HOST and (scalar or raw.size == 1)
    announce(raw.shape, raw.nbytes, source, target, scalar, guarded)
    return target.copy_from(raw, source)


def download(raw: Raw, source: Backend, out: Raw) -> Raw:
    """`transfer` from a device into the host array `out`, which is filled on return."""
    announce(raw.shape, raw.nbytes, source, HOST, raw.size == 1)
    return source.download(raw, out)
