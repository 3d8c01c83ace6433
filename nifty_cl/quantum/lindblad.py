"""The Lindblad master equation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .inputs import check_times
from .lindbladian import Lindbladian, packed, unpacked
from .matrices import Array
from .open_system import OpenSystem
from .options import ADAPTIVE, Options, parse_options
from .result import Recorder, Result
from .runge_kutta import RungeKuttaStepper
from .stepping import Stepper, Stops, minding_pulses
from .taylor import TaylorStepper


def _solve(system: OpenSystem, times: np.ndarray, settings: Options, stops: Stops) -> Result:
    equation, state = Lindbladian(system), packed(system.state)
    recorder = Recorder(times, system.state, system.observables, settings.save_states)

    def save(states: Array) -> None:
        recorder.add(states, system.expects(states))

    stepper: Stepper
    if system.is_constant:
        stepper = TaylorStepper(equation.scaled, state, times, settings)
    else:
        rtol, _ = settings.tolerances(state.dtype)
        fit = system.hamiltonian.fit(rtol) if system.hamiltonian.driven else None
        stepper = RungeKuttaStepper(equation.slope, state, times, settings, fit)
    save(system.state[None])
    stepper.run("mesolve", lambda states: save(unpacked(states)), stops, copies=6)
    return Result(**recorder.fields(), nsteps=stepper.nsteps, nevals=stepper.nevals)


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
        a list ``[H0, (H1, f1), ...]`` for :math:`H_0 + f_1(t) H_1 + \cdots`. If it is not
        Hermitian, :math:`H \rho - \rho H^\dagger` takes the place of the commutator.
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
    return minding_pulses(
        lambda stops: _solve(system, times, settings, stops), system.signal(), times, settings
    )
