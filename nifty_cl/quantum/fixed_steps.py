"""How many equal steps `smesolve` takes between two saved times."""

import math

import numpy as np

from .matrices import Array, one_norm
from .open_system import OpenSystem
from .options import Options

# The default step, as fractions of the fastest decay time, of a radian, and of the whole run.
_DECAY_PER_STEP, _PHASE_PER_STEP, _RUN_PER_STEP = 0.02, 0.2, 0.01
# The phase by which holding H at its value in the middle of each step may err over the run.
_PHASE_ERROR = 0.02
_FEWEST_PROBES = 64
# Multiples of these never fall into step with a periodic drive, or with each other.
_GOLDEN, _SILVER = (math.sqrt(5) - 1) / 2, math.sqrt(2) - 1


def _finite(norm: Array) -> float:
    if not math.isfinite(value := float(norm)):
        raise ValueError(f"H(t) must be finite throughout tsave, got a norm of {value}")
    return value


def _trial_steps(times: np.ndarray, rate: float) -> list[tuple[float, float, float]]:
    """Irregular steps in every interval: middle, half the length, and the time they stand for."""
    each = math.ceil(_FEWEST_PROBES / (len(times) - 1))
    starts, widths = np.repeat(times[:-1], each), np.repeat(np.diff(times), each)
    index = np.arange(1, len(starts) + 1)
    halves = np.minimum(widths, 1 / rate) * (1 - 0.4 * (index * _SILVER % 1)) / 2
    middles = starts + halves + (widths - 2 * halves) * (index * _GOLDEN % 1)
    return list(zip(middles.tolist(), halves.tolist(), (widths / each).tolist()))


def _phase_error(system: OpenSystem, times: np.ndarray, rate: float) -> float:
    """The difference between Simpson's rule and the midpoint rule for the integral of H."""
    H, total = system.centred_hamiltonian, 0
    for middle, half, share in _trial_steps(times, rate):
        total = total + one_norm(H(middle - half) + H(middle + half) - 2 * H(middle)) * (share / 6)
    return _finite(total)


def _default_rate(system: OpenSystem, times: np.ndarray, max_steps: int) -> float:
    span = float(times[-1] - times[0])
    rate = max(float(one_norm(system.decay)) / _DECAY_PER_STEP, 1 / (_RUN_PER_STEP * span))
    probes = times[:1].tolist()
    if not system.is_constant:
        probes = [*times.tolist(), *(middle for middle, _, _ in _trial_steps(times, rate))]
    frequency = np.stack([one_norm(system.centred_hamiltonian(time)) for time in probes]).max()
    rate = max(rate, _finite(frequency) / _PHASE_PER_STEP)
    while not system.is_constant and rate * span <= max_steps:
        excess = _phase_error(system, times, rate) / _PHASE_ERROR
        if excess <= 1:
            break
        rate *= min(1.2 * math.sqrt(excess), 4)
    return rate


def steps_per_interval(system: OpenSystem, times: np.ndarray, options: Options) -> list[int]:
    """The fewest steps that are no longer than ``options.dt``, or than its default."""
    if len(times) == 1:
        return []
    rate = 1 / options.dt if options.dt else _default_rate(system, times, options.max_steps)
    # The slack keeps rounding from adding a step to an interval that dt divides.
    counts = np.ceil(np.diff(times) * rate * (1 - 1e-9))
    if counts.sum() > options.max_steps:
        raise ValueError(
            f"options['max_steps'] must allow the {counts.sum():.0f} steps that a dt of"
            f" {1 / rate:.3g} needs, got {options.max_steps}"
        )
    return counts.astype(int).tolist()
