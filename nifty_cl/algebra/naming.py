"""Pointing users to the code of their own operators."""

import inspect
import traceback
from collections.abc import Iterator
from types import FunctionType
from typing import TYPE_CHECKING

from ..base.notes import Notes
from ..base.origin import is_built_in, is_users_file

if TYPE_CHECKING:
    from .operator import Operator

_lines: Notes[str | None] = Notes()


def users_functions(op: "Operator") -> Iterator[FunctionType]:
    """The functions written by a user through which `op` does its work, `apply` first."""
    members = (m for cls in type(op).__mro__ for m in vars(cls).values())
    for candidate in (op.apply, *op._given_functions(), *members):
        function = inspect.unwrap(candidate) if inspect.isroutine(candidate) else None
        function = getattr(function, "__func__", function)
        if inspect.isfunction(function) and is_users_file(function.__code__.co_filename):
            yield function


def line_of(op: "Operator") -> str | None:
    """The file and the line at which the user's code of `op` starts."""
    if None not in (known := _lines.on(op)):
        code = getattr(next(users_functions(op), None), "__code__", None)
        known[None] = code and f"{code.co_filename}:{code.co_firstlineno}"
    return known[None]


def runs_users_code(op: "Operator") -> bool:
    """Whether `op` is a user's, or one of the library's around a user's functions."""
    known = op._known_as()
    return known.recordable is None or not is_built_in(type(known)) or line_of(known) is not None


def name_and_line(op: "Operator") -> str:
    """The class of the operator that a user knows `op` as, and where its code starts."""
    known = op._known_as()
    return type(known).__name__ + (f" ({line})" if (line := line_of(known)) else "")


def failing_line(op: "Operator", error: BaseException) -> str | None:
    """The last line on the way to `error` in a file that holds code of `op`."""
    files = {function.__code__.co_filename for function in users_functions(op._known_as())}
    steps = traceback.walk_tb(error.__traceback__)
    lines = [f"{f.f_code.co_filename}:{n}" for f, n in steps if f.f_code.co_filename in files]
    return lines[-1] if lines else None
