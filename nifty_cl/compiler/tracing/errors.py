"""The error for code that cannot be traced, which says what was called and where."""

import dis
import itertools
import linecache
import sys
from types import FrameType

from ...base.origin import is_built_in_file

_LIBRARIES = ("numpy", "scipy", "functools", "contextlib", "copy")


class Untraceable(TypeError):
    """A function did something that its graph cannot hold."""


class NeedsComplexInput(Untraceable):
    """It wrote complex values into a real array, which other input might make complex."""


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _public_name(frame: FrameType) -> str | None:
    name, parts = frame.f_code.co_qualname, _module_of(frame).split(".")
    if name.startswith("AxisConcatenator."):
        return "numpy.r_ or numpy.c_"
    if "<" in name or frame.f_code.co_name[0] == "_" or parts[0] not in ("numpy", "scipy"):
        return None
    return ".".join([*itertools.takewhile(lambda part: part[0] != "_", parts), name])


def _source(frame: FrameType) -> str:
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno, frame.f_globals).strip()


def _instructions(frame: FrameType) -> list[dis.Instruction]:
    """Those of a frame's code up to the one that is running."""
    return [own for own in dis.get_instructions(frame.f_code) if own.offset <= frame.f_lasti]


def _callee(frame: FrameType) -> str | None:
    """The dotted name that a frame is calling. Compiled functions have no frame of their own."""
    *earlier, call = _instructions(frame)

    def start(own: dis.Instruction) -> object:
        return own.positions and (own.positions.lineno, own.positions.col_offset)

    loads = (own for own in earlier if own.opname.startswith("LOAD_") and start(own) == start(call))
    return ".".join(own.argval for own in loads if isinstance(own.argval, str)) or None


class Site:
    """The user's line that is running now, inside the traced function that `entry` has called."""

    def __init__(self, entry: FrameType | None) -> None:
        #: The outermost function of NumPy or SciPy that is written in Python and is running.
        self.library: str | None = None
        self._frames: list[FrameType] = []
        frame: FrameType | None = sys._getframe(1)
        is_inside = True
        while frame is not None and (is_inside or not self._frames):
            is_inside &= frame is not entry
            if _module_of(frame).partition(".")[0] in _LIBRARIES:
                if not self._frames:
                    self.library = _public_name(frame) or self.library
            elif not is_built_in_file(frame.f_code.co_filename):
                self._frames.append(frame)
            frame = frame.f_back

    @property
    def instruction(self) -> str:
        """The name of the bytecode that the line is at, with the operator if it has one."""
        last = _instructions(self._frames[0])[-1] if self._frames else None
        return f"{last.opname} {last.argrepr}" if last else ""

    @property
    def callee(self) -> str | None:
        """The function that the line is calling."""
        if self.library or "CALL" not in self.instruction:
            return self.library
        return _callee(self._frames[0])

    def __str__(self) -> str:
        frames = dict.fromkeys(self._frames[:1] + self._frames[-1:])
        places = (
            f'\n  File "{f.f_code.co_filename}", line {f.f_lineno}, in {f.f_code.co_name}'
            + (f"\n    {source}" if (source := _source(f)) else "")
            for f in reversed(frames)
        )
        return "".join(places)
