"""Noticing that an operator no longer does what replaced it, and giving up on restless ones."""

import contextvars
import enum
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from ...algebra.operator import Operator
from ...backends.host import HOST
from ...backends.protocol import Backend
from ...base import config
from ...base.notes import Same
from ...base.threads import in_turn

#: What a program holds of an operator: its own work, or only that of its derivatives.
Share = Literal["operator", "derivatives"]
#: Under this key in the objects of an evaluation, its real input is checked too.
CHECKS_VALUES = object()

# An operator stays as it is once its changes add up to this. Each costs a compilation.
_PATIENCE = 8
# A program that served this many evaluations has repaid its compilation.
_REPAID = 5
# Operators that are made anew for each recording cannot be recognised, so this ends the search.
_MOST_RETRIES = 24
_COPY_GUARDS = "fail_on_device_copy", "break_on_device_copy"

_confirmed: contextvars.ContextVar[set["Guard"] | None] = contextvars.ContextVar(
    "nifty_cl.confirmed", default=None
)


class Change(enum.IntEnum):
    """When an operator was found to differ. The value is how much that counts against it."""

    BETWEEN_ITERATIONS = 0
    BETWEEN_EVALUATIONS = 1
    WITHIN_EVALUATION = _PATIENCE // 2
    AT_ONCE = _PATIENCE


class Outdated(Exception):
    """A program holds something of `op` that is not true, or no longer."""

    def __init__(self, op: Operator, share: Share, change: Change, reason: str) -> None:
        super().__init__(reason)
        self.op, self.share, self.change = op, share, change


@dataclass(frozen=True, eq=False)
class Guard:
    """`holds` says whether `op` is still what replaced it. A `probe` takes a real call for that."""

    op: Operator
    holds: Callable[[], bool]
    is_probe: bool
    #: Whether a metric that exists already calls the operator, and so follows its changes.
    is_linear: bool

    def require(self, change: Change, reason: str = "it keeps changing what it does") -> None:
        """Raise `Outdated` unless it holds."""
        if not in_turn(self.holds):
            raise Outdated(self.op, "operator", change, reason)
        if (confirmed := _confirmed.get()) is not None:
            confirmed.add(self)


def checks_values(backend: Backend) -> bool:
    """Whether the real input of measured operators can be checked. On a device that is a copy."""
    return backend is HOST or not any(map(config.get, _COPY_GUARDS))


@contextmanager
def undisturbed() -> Iterator[None]:
    """A block in which none of a user's code runs but the model, so that one check will do."""
    token = _confirmed.set(set())
    try:
        yield
    finally:
        _confirmed.reset(token)


def require_current(guards: Iterable[Guard]) -> None:
    """Raise `Outdated` if a user has changed an operator."""
    confirmed = _confirmed.get()
    for guard in guards:
        if confirmed is None:
            guard.require(Change.BETWEEN_EVALUATIONS)
        elif guard not in confirmed:
            # This never counts, so a resumed run replaces the same operators.
            guard.require(Change.BETWEEN_ITERATIONS)


def require_repeatable(guards: Iterable[Guard]) -> None:
    """Check the guards of a new program. Its probes have only just been made."""
    for guard in guards:
        if not guard.is_probe:
            guard.require(Change.AT_ONCE, "it does not take the same steps in each call")
        elif (confirmed := _confirmed.get()) is not None:
            confirmed.add(guard)


class Mistrust:
    """What one function's programs have taught about its operators."""

    def __init__(self) -> None:
        self._counts: dict[tuple[Same, Share], tuple[int, str]] = {}
        self._evaluations = self._retries = 0

    def note_evaluation(self) -> None:
        """Count an evaluation that was confirmed."""
        self._evaluations, self._retries = self._evaluations + 1, 0

    def note(self, outdated: Outdated) -> None:
        """Count a change."""
        key = Same(outdated.op._known_as()), outdated.share
        is_forgiven = outdated.change <= Change.BETWEEN_EVALUATIONS and self._evaluations >= _REPAID
        before = 0 if is_forgiven else self._counts.get(key, (0, ""))[0]
        self._counts[key] = before + outdated.change, str(outdated)
        self._evaluations, self._retries = 0, self._retries + 1

    def objection(self, op: Operator, share: Share) -> str | None:
        """Why this share of `op` is not to be replaced any more."""
        if self._retries > _MOST_RETRIES:
            return "the model keeps changing"
        count, reason = self._counts.get((Same(op._known_as()), share), (0, ""))
        return reason if count >= _PATIENCE else None
