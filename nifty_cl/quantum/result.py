"""What a solver returns, and how it is collected."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import AnyArray
from .matrices import Array, from_numbers, zeros


@dataclass(frozen=True, eq=False)
class Result:
    """The result of `sesolve` or `mesolve`. Its AnyArrays are on the device that did the work."""

    #: The times, as an ndarray.
    tsave: np.ndarray
    #: The states, time first. None if ``options["save_states"]`` is false.
    states: AnyArray | None
    #: The state at the last time.
    final_state: AnyArray
    #: Complex expectation values by operator, then time. None without `exp_ops`.
    expects: AnyArray | None
    #: The number of steps, rejected ones included.
    nsteps: int
    #: How often the right-hand side of the equation was evaluated.
    nevals: int


@dataclass(frozen=True, eq=False)
class TrajectoryResult(Result):
    """The outcome of `smesolve`. Each AnyArray has the trajectory as its first axis."""

    #: The mean current by trajectory, jump operator and interval between two times.
    measurements: AnyArray
    #: The longest step taken. Pass half of it as ``options["dt"]`` to check the result.
    dt: float


class Recorder:
    """Collects states and expectation values. `batch` is the shape of the trajectory axis."""

    def __init__(
        self,
        times: np.ndarray,
        state: Array,
        observables: int,
        save_states: bool,
        batch: tuple[int, ...] = (),
    ) -> None:
        self._times, self._batch = times, (slice(None),) * len(batch)
        self._states = zeros((*batch, len(times), *state.shape), state) if save_states else None
        self._expects = zeros((*batch, observables, len(times)), state) if observables else None
        self._count = 0

    def add(self, states: Array, expects: Array) -> None:
        """Append the next times, in arrays whose axes are ordered like those of the result."""
        span = slice(self._count, self._count + states.shape[len(self._batch)])
        self._count, self._latest = span.stop, states
        if self._states is not None:
            self._states[(*self._batch, span)] = states
        if self._expects is not None:
            self._expects[..., span] = expects

    def scale_states(self, factors: np.ndarray) -> None:
        """Multiply the state at each time by a number, once all are there. Not for a batch."""
        self._latest = self._latest[-1:] * complex(factors[-1])
        if self._states is not None:
            column = from_numbers(factors.astype(self._states.dtype), self._states)
            self._states *= column.reshape(-1, *[1] * (self._states.ndim - 1))

    def fields(self) -> dict[str, Any]:
        """The arguments of `Result` that describe the solution."""
        return {
            "tsave": self._times,
            "states": None if self._states is None else AnyArray(self._states),
            "final_state": AnyArray(self._latest[(*self._batch, -1)].copy()),
            "expects": None if self._expects is None else AnyArray(self._expects),
        }
