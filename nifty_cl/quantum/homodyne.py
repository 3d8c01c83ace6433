"""The stochastic master equation of homodyne detection."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..arrays import AnyArray
from ..base.checks import check_entries, check_integer
from ..base.random import spawn_sseq
from .fixed_steps import pieces_by_interval
from .inputs import check_times, host_vector
from .matrices import Array, adjoint, exponential, identity, working, zeros
from .open_system import OpenSystem, trace_rows
from .options import STOCHASTIC, parse_options
from .progress import Progress
from .result import Recorder, TrajectoryResult

_NOISE_BLOCK = 1 << 20
_STATE_SLACK = 1e-4


class _RouchonMap:
    """One step for a batch of states, as a sum of terms ``K rho K†``, which keeps them positive.

    With ``S = sum(sqrt(eta) L dy)``, the detected part has the Kraus operator
    ``1 + S + (S**2 - sum(eta L**2) dt) / 2``, and each loss has ``sqrt((1 - eta) dt) L``. All are
    put between two exact half steps of the drift, so a fast Hamiltonian cannot make them unstable.

    Without losses the map acts on a root B of ``rho = B B†``, because the measurement would
    amplify any negative eigenvalue that rounding leaves. The root of a pure state is its ket.
    """

    def __init__(self, system: OpenSystem, etas: list[float], ntrajs: int) -> None:
        self._system, self._dt = system, math.nan
        root = _root_of_state(system.state)
        self._roots = zeros((ntrajs, *root.shape), root) + root
        #: The density matrices, by trajectory.
        self.states = _normalised(self._roots @ adjoint(self._roots))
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
        drift = -1j * self._system.centred_hamiltonian(time + dt / 2) - 0.5 * self._system.decay
        half = exponential(drift * (dt / 2))
        self._dt = dt
        self._basis = (half @ self._terms @ half).reshape(len(self._terms), -1)
        self._losses = [math.sqrt(dt) * (half @ jump @ half) for jump in self._lost]

    def step(self, time: float, dt: float, noise: Array) -> Array:
        """Advance the states and return the increments dy, given standard normal `noise`."""
        self._prepare(time, dt)
        states = self.states
        dy = (states.reshape(len(states), -1) @ self._signals).real * dt + noise * math.sqrt(dt)
        weights = [np.ones_like(dy[:, 0]), *(dy[:, index] for index in self._detected)]
        weights += [dy[:, r] * dy[:, s] - dt * (r == s) for r, s in self._pairs]
        kraus = (np.stack(weights, axis=1).astype(states.dtype) @ self._basis).reshape(states.shape)
        if self._losses:
            updated = kraus @ states @ adjoint(kraus)
            for loss in self._losses:
                updated += loss @ states @ adjoint(loss)
        else:
            roots = kraus @ self._roots
            updated = roots @ adjoint(roots)
            self._roots = roots / np.sqrt(_traces(updated))
        self.states = _normalised(updated)
        return dy


def _traces(states: Array) -> Array:
    return np.trace(states, axis1=1, axis2=2).real[:, None, None]


def _normalised(states: Array) -> Array:
    hermitian = states + adjoint(states)
    return hermitian / _traces(hermitian)


def _check_efficiencies(etas: Any, jumps: int) -> list[float]:
    values = host_vector("etas", etas)
    if jumps == 0:
        raise ValueError("jump_ops must hold an operator to measure, got none; use mesolve")
    if len(values) != jumps:
        raise ValueError(f"etas must have one entry per jump operator ({jumps}), got {len(values)}")
    check_entries("etas", values, (values >= 0) & (values <= 1), "in [0, 1]")
    return values.tolist()


def _root_of_state(state: Array) -> Array:
    """The B in ``state = B B†``, less rounding errors. Refuses a state without probabilities."""
    trace, skew = complex(state.trace()), float(abs(state - adjoint(state)).max())
    if skew > _STATE_SLACK:
        raise ValueError(f"rho0 must be Hermitian, got a difference of {skew:.3g} to its adjoint")
    if abs(trace - 1) > _STATE_SLACK:
        raise ValueError(f"rho0 must have trace 1, got {trace.real:.6g}")
    weights, kets = np.linalg.eigh((state + adjoint(state)) / 2)
    if (lowest := float(weights[0])) < -_STATE_SLACK:
        raise ValueError(f"rho0 must be positive, got an eigenvalue of {lowest:.3g}")
    rank = int((weights > 4 * float(np.finfo(state.dtype).eps) * weights[-1]).sum())
    return kets[:, -rank:] * np.sqrt(weights[-rank:])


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
    scheme = _RouchonMap(system, _check_efficiencies(etas, len(system.jumps)), ntrajs)
    state = system.state
    plan, channels = pieces_by_interval(system, times, settings), (ntrajs, len(system.jumps))
    taken, total = itertools.count(1), sum(piece.steps for pieces in plan for piece in pieces)
    longest = max((piece.dt for pieces in plan for piece in pieces), default=0.0)
    noise = _noise(seed, total, channels, AnyArray(state))
    recorder = Recorder(times, state, system.observables, settings.save_states, (ntrajs,))
    currents = zeros((*channels, len(plan)), state, np.finfo(state.dtype).dtype)

    def save(states: Array) -> None:
        expects = system.expects(states)
        recorder.add(states[:, None], None if expects is None else expects.T[..., None])

    save(scheme.states)
    with Progress("smesolve", settings.progress) as progress:
        for interval, length in enumerate(np.diff(times).tolist()):
            record = zeros(channels, state, np.float64)
            for start, dt, steps in plan[interval]:
                for index in range(steps):
                    record += scheme.step(start + index * dt, dt, next(noise))
                    progress.show(next(taken) / total)
            currents[..., interval] = record / length
            save(scheme.states)
    if not np.isfinite(scheme.states).all():
        raise RuntimeError(
            f"smesolve: a state vanished or overflowed in steps of {longest:.3g};"
            " lower options['dt']"
        )
    return TrajectoryResult(
        **recorder.fields(),
        nsteps=total,
        nevals=total,
        measurements=AnyArray(currents),
        dt=longest,
    )
