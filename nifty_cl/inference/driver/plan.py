"""How many samples an iteration draws and when the run ends, where the user leaves that open.

Only the arguments and the stored history decide. So threads, ranks and resumes change no bit.
"""

from collections.abc import Sequence

from ...base.checks import check_integer
from . import seeds
from .drift import drifts
from .history import Record, alike
from .schedule import Schedule
from .settling import ITERATIONS_COMPARED, settling

MOST_ITERATIONS = 30
FEW_PAIRS, MANY_PAIRS = 3, 8
_FEWEST_WITH_MANY = 2


def _is_calm(history: Sequence[Record]) -> bool:
    """Whether all that still moves may be due to the noise of the samples."""
    if not history or len(alike(history)) < ITERATIONS_COMPARED:
        return False
    energy, found = settling(history), drifts(history)
    if found is None or any(drift.travelling for drift in found.values()):
        return False
    return bool(energy.settled) or energy.only_jitters


class Plan:
    """`limit` is `total_iterations`, or else the index at which the run ends at the latest."""

    def __init__(self, schedule: Schedule, total_iterations: int | None, first: int) -> None:
        self.is_open = total_iterations is None
        self._chooses_pairs = schedule.leaves_pairs_open
        if self.is_open:
            self.limit = first + MOST_ITERATIONS
            with seeds.aside():
                last_change = schedule.last_change(range(first, self.limit))
            self._first_judged = last_change + ITERATIONS_COMPARED
            return
        self.limit = check_integer("total_iterations", total_iterations, 1)
        if first >= self.limit:
            raise ValueError(
                f"initial_index must be less than total_iterations={self.limit}, got {first}"
            )

    def pairs(self, index: int, history: Sequence[Record]) -> int:
        """What stands in for ``n_samples=None`` in the iteration that follows `history`."""
        with_many = _FEWEST_WITH_MANY if self.is_open else max(_FEWEST_WITH_MANY, self.limit // 4)
        if not self._chooses_pairs or index >= self.limit - with_many:
            return MANY_PAIRS
        if not self.is_open or index < self._first_judged or not history:
            return FEW_PAIRS
        return MANY_PAIRS if history[-1].pairs >= MANY_PAIRS or _is_calm(history) else FEW_PAIRS

    def may_be_last(self, index: int, history: Sequence[Record]) -> bool:
        """Whether the run can end with the iteration that follows `history`."""
        if index >= self.limit - 1:
            return True
        if not self.is_open or index < self._first_judged or not _is_calm(history):
            return False
        return not self._chooses_pairs or history[-1].pairs >= MANY_PAIRS

    def has_settled(self, history: Sequence[Record]) -> bool:
        """Whether an open run ends after `history`: it has been calm twice in a row."""
        if not self.is_open or not _is_calm(history) or not settling(history).settled:
            return False
        last = history[-1]
        has_enough = not self._chooses_pairs or last.pairs >= MANY_PAIRS
        return has_enough and self.may_be_last(last.index, history[:-1])
