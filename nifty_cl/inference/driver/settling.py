"""Whether the energy still falls, or only jitters with each new set of samples."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .history import Record, alike

ITERATIONS_COMPARED = 3
_STANDARD_DEVIATIONS = 3
# In tolerances. Rough runs rise by some tens.
_EXPLOSION = 1000


class Settling(NamedTuple):
    """The first three entries are those of `Verdict`."""

    settled: bool | None
    change: float
    tolerance: float
    #: Whether iterations end alike, so that the minimiser only regains what new samples undo.
    only_jitters: bool


def settling(history: Sequence[Record]) -> Settling:
    """Compare the last energy with that of its start, and of the iterations before."""
    *compared, last = recent = alike(history[-ITERATIONS_COMPARED:])
    # A mirrored pair's energy is a constant plus half a χ² with one degree per unknown.
    variances = [r.sampled_unknowns / (2 * r.pairs) if r.pairs else 0 for r in recent]
    noise = math.sqrt(variances[-1] + max(variances))
    tolerance = max(_STANDARD_DEVIATIONS * noise, 1.0, 1e-6 * abs(last.energy))
    between = max(abs(record.energy - last.energy) for record in recent)
    change = max(between, abs(last.start_energy - last.energy))
    settled = True if change <= tolerance else False if compared else None
    ends_alike = len(recent) == ITERATIONS_COMPARED and between <= tolerance
    return Settling(settled, change, tolerance, last.pairs > 0 and ends_alike)


def explosion(history: Sequence[Record]) -> Record | None:
    """The first iteration whose energy rose out of all bounds, unless it has come back since."""
    records = alike(history)
    for count, record in enumerate(records[1:], 1):
        limit = records[count - 1].energy + _EXPLOSION * settling(records[:count]).tolerance
        if record.energy > limit and records[-1].energy > limit:
            return record
    return None
