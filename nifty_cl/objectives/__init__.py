"""Models as solvers see them: functions of flat vectors, compiled where that pays."""

from .compiled_operator import compile

__all__ = ["compile"]
