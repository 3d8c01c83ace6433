"""The steps of `smesolve`, which are equal between two saved times or switches of H."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from .matrices import Array, one_norm
from .open_system import OpenSystem
from .options import Options
from .survey import GOLDEN, Survey

# The default step, as fractions of the fastest decay time, of a radian, and of the whole run.
_DECAY_PER_STEP, _PHASE_PER_STEP, _RUN_PER_STEP = 0.02, 0.2, 0.01
# The phase by which holding H at its value in the middle of each step may err over the run.
_PHASE_ERROR = 0.02
_FEWEST_PROBES = 64
# The share of its range by which a drive may change in one step.
_CHANGE_PER_STEP = 0.25
# Multiples of this and of GOLDEN never fall into step with a periodic drive, or with each other.
_SILVER = math.sqrt(2) - 1


class Piece(NamedTuple):
    """Equal steps from `start`."""

    start: float
    dt: float
    steps: int


def _finite(norm: Array) -> float:
    if not math.isfinite(value := float(norm)):
        raise ValueError(f"H(t) must be finite throughout tsave, got a norm of {value}")
    return value


def _trial_steps(edges: np.ndarray, rates: np.ndarray) -> list[tuple[float, float, float]]:
    """Irregular steps in every piece: middle, half the length, and the time they stand for."""
    each = math.ceil(_FEWEST_PROBES / len(rates))
    starts, widths = np.repeat(edges[:-1], each), np.repeat(np.diff(edges), each)
    index = np.arange(1, len(starts) + 1)
    halves = np.minimum(widths, 1 / np.repeat(rates, each)) * (1 - 0.4 * (index * _SILVER % 1)) / 2
    middles = starts + halves + (widths - 2 * halves) * (index * GOLDEN % 1)
    return list(zip(middles.tolist(), halves.tolist(), (widths / each).tolist()))


def _phase_error(system: OpenSystem, edges: np.ndarray, rates: np.ndarray) -> float:
    """The difference between Simpson's rule and the midpoint rule for the integral of H."""
    H, total = system.centred_hamiltonian, 0
    for middle, half, share in _trial_steps(edges, rates):
        total = total + one_norm(H(middle - half) + H(middle + half) - 2 * H(middle)) * (share / 6)
    return _finite(total)


def _frequency(system: OpenSystem, probes: np.ndarray) -> float:
    norms = [one_norm(system.centred_hamiltonian(time)) for time in probes.tolist()]
    return _finite(np.stack(norms).max())


def _default_rates(
    system: OpenSystem, edges: np.ndarray, survey: Survey | None, max_steps: int
) -> np.ndarray:
    """The steps per unit of time in each piece."""
    widths = np.diff(edges)
    least = max(float(one_norm(system.decay)) / _DECAY_PER_STEP, 1 / (_RUN_PER_STEP * widths.sum()))
    rates = np.full(len(widths), least)
    if survey is None:
        return np.maximum(rates, _frequency(system, edges[:1]) / _PHASE_PER_STEP)
    probes = np.union1d([middle for middle, _, _ in _trial_steps(edges, rates)], survey.turns)
    if len(survey.switches):  # A strong pulse needs short steps only while it lasts.
        parts = np.split(probes, probes.searchsorted(edges[1:-1]))
        frequencies = np.array([_frequency(system, part) if len(part) else 0 for part in parts])
    else:
        frequencies = np.array(_frequency(system, np.r_[edges, probes]))
    rates = np.maximum(rates, frequencies / _PHASE_PER_STEP)
    rates = np.maximum(rates, survey.paces(edges) / _CHANGE_PER_STEP)
    while rates @ widths <= max_steps:
        excess = _phase_error(system, edges, rates) / _PHASE_ERROR
        if excess <= 1:
            break
        rates *= min(1.2 * math.sqrt(excess), 4)
    return rates


def _with_switches(times: np.ndarray, switches: np.ndarray) -> np.ndarray:
    """The saved times, and the switches that more than rounding sets apart from those."""
    after = times.searchsorted(switches).clip(1, len(times) - 1)
    distances = np.minimum(switches - times[after - 1], times[after] - switches)
    return np.union1d(times, switches[distances > 1e-12 * np.diff(times)[after - 1]])


def pieces_by_interval(
    system: OpenSystem, times: np.ndarray, options: Options
) -> list[list[Piece]]:
    """The fewest steps that pass no switch and are no longer than ``options.dt`` or its default."""
    if len(times) == 1:
        return []
    signal = system.signal()
    survey = None if signal is None else Survey(signal, times, warn=not options.dt)
    edges = times if survey is None else _with_switches(times, survey.switches[:, 1])
    rates = (
        1 / options.dt if options.dt else _default_rates(system, edges, survey, options.max_steps)
    )
    # The slack keeps rounding from adding a step to an interval that dt divides.
    counts = np.ceil(np.diff(edges) * rates * (1 - 1e-9))
    if counts.sum() > options.max_steps:
        raise ValueError(
            f"options['max_steps'] must allow the {counts.sum():.0f} steps that a dt of"
            f" {1 / np.max(rates):.3g} needs, got {options.max_steps}"
        )
    columns = edges[:-1], np.diff(edges) / counts, counts.astype(int)
    pieces = [Piece(*row) for row in zip(*(column.tolist() for column in columns))]
    return [pieces[first:last] for first, last in itertools.pairwise(edges.searchsorted(times))]
