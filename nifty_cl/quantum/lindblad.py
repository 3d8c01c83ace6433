"""The Lindblad master equation."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .inputs import check_times
from .matrices import Array, adjoint, is_hermitian, multiply_into, zeros
from .open_system import OpenSystem
from .options import ADAPTIVE, parse_options
from .result import Recorder, Result
from .runge_kutta import RungeKuttaStepper
from .stepping import Stepper
from .taylor import TaylorStepper


class _Lindbladian:
    """The right-hand side as ``X + X†``, with ``X = G rho + sum(L rho L†) / 2`` and the drift G.

    For a Hermitian `rho` that takes three products, however many jump operators there are: those
    are stacked, and only ever multiply from the left, where real ones cost half.
    """

    def __init__(self, system: OpenSystem, hermitian: bool) -> None:
        self._system, self._hermitian = system, hermitian
        state, count = system.state, len(system.jumps)
        self._half, self._term = zeros(state.shape, state), zeros(state.shape, state)
        self._wide = None
        if count:
            jumps = system.jumps
            if not np.stack(jumps).imag.any():
                jumps = [jump.real for jump in jumps]
            self._tall = np.concatenate(jumps, axis=0).copy()
            self._wide = 0.5 * np.concatenate(jumps, axis=1)
            self._once, self._flipped = (zeros(self._tall.shape, state) for _ in range(2))
            blocks = (count, *state.shape)
            self._once_transposed = self._once.reshape(blocks).swapaxes(1, 2)
            self._flipped_blocks = self._flipped.reshape(blocks)

    def _write_half(self, drift: Array, wide: Array, rho: Array, dagger: Array, out: Array) -> None:
        np.matmul(drift, rho, out=out)
        if wide is not None:
            multiply_into(self._tall, dagger, self._once)
            np.conjugate(self._once_transposed, out=self._flipped_blocks)
            multiply_into(wide, self._flipped, self._term)
            out += self._term

    def _apply(self, drift: Array, wide: Array, rho: Array, out: Array) -> None:
        dagger = rho if self._hermitian else adjoint(rho).copy()
        self._write_half(drift, wide, dagger, rho, self._half)
        np.conjugate(self._half.T, out=out)
        if not self._hermitian:
            self._write_half(drift, wide, rho, dagger, self._half)
        out += self._half

    def slope(self, time: float, rho: Array, out: Array) -> None:
        self._apply(self._system.drift(time), self._wide, rho, out)

    def scaled(self, unit: float) -> Callable[[Array, Array], None]:
        wide = None if self._wide is None else unit * self._wide
        return functools.partial(self._apply, unit * self._system.drift(0.0), wide)


def mesolve(
    H: Any,
    jump_ops: Any,
    rho0: Any,
    tsave: Any,
    *,
    exp_ops: Any = None,
    options: Mapping[str, Any] | None = None,
) -> Result:
    r"""Solve the Lindblad equation, with :math:`\hbar = 1`.

    .. math::

        \dot\rho = -i [H(t), \rho] + \sum_k L_k \rho L_k^\dagger
                   - \tfrac12 \{L_k^\dagger L_k, \rho\}

    Parameters
    ----------
    H
        An ndarray, AnyArray or Qobj of shape (n, n), or a function of time that returns one, or
        a list ``[H0, (H1, f1), ...]`` for :math:`H_0 + f_1(t) H_1 + \cdots`.
    jump_ops
        A list of the matrices :math:`L_k`, each with the root of its rate included.
    rho0
        The state at ``tsave[0]``: a ket or a matrix. One that is not Hermitian takes twice as long.
    tsave
        The increasing times at which to save.
    exp_ops
        A list of matrices :math:`O` for which to save :math:`\operatorname{tr}(O \rho)`.
    options
        A dict with any of ``device``, ``dtype``, ``rtol``, ``atol``, ``max_step``, ``max_steps``,
        ``save_states`` and ``progress``.
    """
    settings, times = parse_options(options, ADAPTIVE), check_times(tsave)
    system = OpenSystem(H, jump_ops, rho0, exp_ops, float(times[0]), settings)
    equation = _Lindbladian(system, is_hermitian(system.state))
    recorder = Recorder(times, system.state, system.observables, settings.save_states)
    stepper: Stepper
    if system.is_constant:
        stepper = TaylorStepper(equation.scaled, system.state, times, settings)
    else:
        stepper = RungeKuttaStepper(equation.slope, system.state, times, settings)
    stepper.run("mesolve", lambda _, states: recorder.add(states, system.expects(states)))
    return Result(**recorder.fields(), nsteps=stepper.nsteps, nevals=stepper.nevals)
