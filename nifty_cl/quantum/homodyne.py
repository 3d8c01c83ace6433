"""The stochastic master equation of homodyne detection."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..arrays import AnyArray
from ..base.checks import check_entries, check_integer
from ..base.random import spawn_sseq
from .inputs import check_times, host_vector
from .matrices import Array, adjoint, exponential, identity, one_norm, working, zeros
from .open_system import OpenSystem, trace_rows
from .options import STOCHASTIC, Options, parse_options
from .progress import progress_bar
from .result import Recorder, TrajectoryResult

_NOISE_BLOCK = 1 << 20
_STATE_SLACK = 1e-4
# The default step, as fractions of the fastest decay time, of a radian, and of the whole run.
_DECAY_PER_STEP, _PHASE_PER_STEP, _RUN_PER_STEP = 0.02, 0.2, 0.01


class _RouchonMap:
    """One step for a batch of states, as a sum of terms ``K rho K†``, which keeps them positive.

    With ``S = sum(sqrt(eta) L dy)``, the detected part has the Kraus operator
    ``1 + S + (S**2 - sum(eta L**2) dt) / 2``, and each loss has ``sqrt((1 - eta) dt) L``. All are
    put between two exact half steps of the drift, so a fast Hamiltonian cannot make them unstable.
    """

    def __init__(self, system: OpenSystem, etas: list[float]) -> None:
        self._system, self._dt = system, math.nan
        channels = list(zip(system.jumps, etas))
        seen = [math.sqrt(eta) * jump for jump, eta in channels]
        self._lost = [math.sqrt(1 - eta) * jump for jump, eta in channels if eta < 1]
        self._signals = trace_rows([jump + adjoint(jump) for jump in seen]).T
        self._detected = [index for index, eta in enumerate(etas) if eta > 0]
        self._pairs = list(itertools.combinations_with_replacement(self._detected, 2))
        second = [
            (seen[r] @ seen[s] + seen[s] @ seen[r]) * (0.25 if r == s else 0.5)
            for r, s in self._pairs
        ]
        unit = identity(len(system.state), system.state)
        self._terms = np.stack([unit, *(seen[index] for index in self._detected), *second])

    def _prepare(self, time: float, dt: float) -> None:
        if self._system.is_constant and math.isclose(dt, self._dt, rel_tol=1e-11):
            return
        half = exponential(self._system.drift(time + dt / 2) * (dt / 2))
        self._dt = dt
        self._basis = (half @ self._terms @ half).reshape(len(self._terms), -1)
        self._losses = [math.sqrt(dt) * (half @ jump @ half) for jump in self._lost]

    def step(self, time: float, dt: float, states: Array, noise: Array) -> tuple[Array, Array]:
        """Return the next states and the increments dy, given standard normal `noise`."""
        self._prepare(time, dt)
        dy = (states.reshape(len(states), -1) @ self._signals).real * dt + noise * math.sqrt(dt)
        weights = [np.ones_like(dy[:, 0]), *(dy[:, index] for index in self._detected)]
        weights += [dy[:, r] * dy[:, s] - dt * (r == s) for r, s in self._pairs]
        kraus = (np.stack(weights, axis=1).astype(states.dtype) @ self._basis).reshape(states.shape)
        updated = kraus @ states @ adjoint(kraus)
        for loss in self._losses:
            updated += loss @ states @ adjoint(loss)
        updated += adjoint(updated)
        return updated / np.trace(updated, axis1=1, axis2=2).real[:, None, None], dy


def _check_efficiencies(etas: Any, jumps: int) -> list[float]:
    values = host_vector("etas", etas)
    if jumps == 0:
        raise ValueError("jump_ops must hold an operator to measure, got none; use mesolve")
    if len(values) != jumps:
        raise ValueError(f"etas must have one entry per jump operator ({jumps}), got {len(values)}")
    check_entries("etas", values, (values >= 0) & (values <= 1), "in [0, 1]")
    return values.tolist()


def _density_matrix(state: Array) -> Array:
    """Remove rounding errors from a state, and refuse one that gives no probabilities."""
    trace, skew = complex(state.trace()), float(abs(state - adjoint(state)).max())
    if skew > _STATE_SLACK:
        raise ValueError(f"rho0 must be Hermitian, got a difference of {skew:.3g} to its adjoint")
    if abs(trace - 1) > _STATE_SLACK:
        raise ValueError(f"rho0 must have trace 1, got {trace.real:.6g}")
    state = (state + adjoint(state)) / (2 * trace.real)
    if (lowest := float(np.linalg.eigvalsh(state)[0])) < -_STATE_SLACK:
        raise ValueError(f"rho0 must be positive, got an eigenvalue of {lowest:.3g}")
    return state


def _steps_per_interval(system: OpenSystem, times: np.ndarray, options: Options) -> list[int]:
    if options.dt is not None:
        rate = 1 / options.dt
    else:
        probes = times[: 1 if system.is_constant else None].tolist()
        frequency = float(np.max([one_norm(system.hamiltonian.matrix(time)) for time in probes]))
        if not math.isfinite(frequency):
            raise ValueError(f"H(t) must be finite at each time in tsave, got norm {frequency}")
        rate = max(one_norm(system.decay) / _DECAY_PER_STEP, frequency / _PHASE_PER_STEP)
        if len(times) > 1:
            rate = max(rate, 1 / (_RUN_PER_STEP * (times[-1] - times[0])))
    # The slack keeps rounding from adding a step to an interval that dt divides.
    counts = np.ceil(np.diff(times) * rate * (1 - 1e-9))
    if counts.sum() > options.max_steps:
        raise ValueError(
            f"options['max_steps'] must allow the {counts.sum():.0f} steps that a dt of"
            f" {1 / rate:.3g} needs, got {options.max_steps}"
        )
    return counts.astype(int).tolist()


def _noise(seed: Any, steps: int, shape: tuple[int, int], like: AnyArray) -> Iterator[Array]:
    """Normal draws for each step. They are made on the host, so that every device gets the same."""
    rng = np.random.default_rng(spawn_sseq(1)[0] if seed is None else seed)
    block = max(1, _NOISE_BLOCK // math.prod(shape))
    for first in range(0, steps, block):
        draws = rng.standard_normal((min(block, steps - first), *shape))
        rounded = AnyArray(draws.astype(np.finfo(like.dtype).dtype, copy=False))
        yield from working(rounded.at(like.backend, check_fail=False))


def smesolve(
    H: Any,
    jump_ops: Any,
    etas: Any,
    rho0: Any,
    tsave: Any,
    *,
    ntrajs: int = 10,
    seed: int | None = None,
    exp_ops: Any = None,
    options: Mapping[str, Any] | None = None,
) -> TrajectoryResult:
    r"""Simulate homodyne detection of each jump operator, for a batch of trajectories.

    With the right-hand side :math:`\mathcal L \rho` of `mesolve` and
    :math:`s_k = \operatorname{tr}((L_k + L_k^\dagger) \rho)`, the state and the records follow

    .. math::

        d\rho = \mathcal L \rho \, dt
            + \sum_k \sqrt{\eta_k} \, (L_k \rho + \rho L_k^\dagger - s_k \rho) \, dW_k,
        \qquad dy_k = \sqrt{\eta_k} \, s_k \, dt + dW_k.

    Rouchon's scheme takes fixed steps and keeps each state positive with trace 1. The error of
    averages is proportional to the step.

    Parameters
    ----------
    H, jump_ops, tsave, exp_ops
        As for `mesolve`.
    etas
        The efficiency in [0, 1] with which each jump operator is detected.
    rho0
        A normalised ket or a density matrix.
    ntrajs
        The number of trajectories.
    seed
        A non-negative integer. None takes a new stream from ``nifty_cl.random``.
    options
        A dict with any of ``device``, ``dtype``, ``dt``, ``max_steps``, ``save_states`` and
        ``progress``.
    """
    settings, times = parse_options(options, STOCHASTIC), check_times(tsave)
    ntrajs = check_integer("ntrajs", ntrajs, 1)
    seed = None if seed is None else check_integer("seed", seed, 0)
    system = OpenSystem(H, jump_ops, rho0, exp_ops, float(times[0]), settings)
    scheme = _RouchonMap(system, _check_efficiencies(etas, len(system.jumps)))
    state = _density_matrix(system.state)
    counts, channels = _steps_per_interval(system, times, settings), (ntrajs, len(system.jumps))
    noise = _noise(seed, sum(counts), channels, AnyArray(state))
    recorder = Recorder(times, state, system.observables, settings.save_states, (ntrajs,))
    currents = zeros((*channels, len(counts)), state, np.finfo(state.dtype).dtype)

    def save(states: Array) -> None:
        expects = system.expects(states)
        recorder.add(states[:, None], None if expects is None else expects.T[..., None])

    states = zeros((ntrajs, *state.shape), state) + state
    save(states)
    with progress_bar("smesolve", sum(counts), settings.progress) as bar:
        for interval, (start, stop) in enumerate(itertools.pairwise(times.tolist())):
            dt, record = (stop - start) / counts[interval], zeros(channels, state, np.float64)
            for index in range(counts[interval]):
                states, dy = scheme.step(start + index * dt, dt, states, next(noise))
                record += dy
                bar.update()
            currents[..., interval] = record / (stop - start)
            save(states)
    if not np.isfinite(states).all():
        raise RuntimeError(
            f"smesolve: a state vanished or overflowed in steps of {dt:.3g}; lower options['dt']"
        )
    return TrajectoryResult(
        **recorder.fields(), nsteps=sum(counts), nevals=sum(counts), measurements=AnyArray(currents)
    )
