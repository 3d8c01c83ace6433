"""Reads a pickle as plain data: what it would call is only noted down."""

import io
import pickletools
from typing import Any, NamedTuple

from .errors import MOST_PICKLE_STEPS, require

_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "NONE"),
    *("SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"),
    *("SHORT_BINBYTES", "BINBYTES", "BINBYTES8", "BYTEARRAY8"),
}
_WITHOUT_EFFECT = {"PROTO", "FRAME", "READONLY_BUFFER", "STOP"}
_FRESH = {
    "EMPTY_LIST": list,
    "EMPTY_DICT": dict,
    "EMPTY_TUPLE": tuple,
    "NEWTRUE": lambda: True,
    "NEWFALSE": bool,
}


class Name(NamedTuple):
    """A class or function that the pickle refers to."""

    module: str
    name: str


class Call:
    """An object that the pickle would make by a call, and then give a state."""

    __slots__ = ("arguments", "callee", "state")

    def __init__(self, callee: Name, arguments: tuple[Any, ...]) -> None:
        require(type(callee) is Name and type(arguments) is tuple, "a call is malformed")
        self.callee, self.arguments = callee, arguments
        self.state: Any = None


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def _take(self, count: int | None) -> list[Any]:
        """Remove the top `count` entries, or all since the last mark."""
        start = self._marks.pop() if count is None else len(self.stack) - count
        require(start >= 0, "an instruction lacks its operands")
        taken = self.stack[start:]
        del self.stack[start:]
        return taken

    def step(self, code: str, argument: Any) -> None:
        stack = self.stack
        if code in _LITERALS:
            stack.append(argument)
        elif code in _FRESH:
            stack.append(_FRESH[code]())  # type: ignore[operator]
        elif code == "MARK":
            self._marks.append(len(stack))
        elif code in ("MEMOIZE", "BINPUT", "LONG_BINPUT"):
            self._memo[len(self._memo) if argument is None else argument] = stack[-1]
        elif code in ("BINGET", "LONG_BINGET"):
            stack.append(self._memo[argument])
        elif code.startswith("TUPLE"):
            stack.append(tuple(self._take(int(code[5:]) if code[5:] else None)))
        elif code in ("APPEND", "APPENDS"):
            items = self._take(1 if code == "APPEND" else None)
            list.extend(stack[-1], items)
        elif code in ("SETITEM", "SETITEMS"):
            items = self._take(2 if code == "SETITEM" else None)
            require(all(type(key) in (str, int) for key in items[::2]), "a dict has an odd key")
            dict.update(stack[-1], zip(items[::2], items[1::2], strict=True))
        elif code in ("GLOBAL", "STACK_GLOBAL"):
            parts = argument.split(" ") if code == "GLOBAL" else self._take(2)
            require(all(type(part) is str for part in parts), "a name is not text")
            stack.append(Name(*parts))
        elif code in ("REDUCE", "NEWOBJ"):
            stack.append(Call(*self._take(2)))
        elif code == "BUILD":
            state = stack.pop()
            stack[-1].state = state
        else:
            require(code in _WITHOUT_EFFECT, f"stored samples never use the instruction {code}")


def parse(data: bytes) -> Any:
    """Return the value of a binary pickle, with a `Call` or a `Name` for each object in it."""
    machine = _Machine()
    for count, (instruction, argument, _) in enumerate(pickletools.genops(io.BytesIO(data))):
        if count == MOST_PICKLE_STEPS:
            raise ValueError(f"it has more than {MOST_PICKLE_STEPS} instructions")
        machine.step(instruction.name, argument)
    require(len(machine.stack) == 1, "it does not hold exactly one object")
    return machine.stack[0]
