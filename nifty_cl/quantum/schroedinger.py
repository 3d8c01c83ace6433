"""The Schrödinger equation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..fields import Field
from .adams import AdamsStepper
from .driven_taylor import DrivenTaylorStepper
from .field_system import FieldSystem
from .inputs import check_times
from .matrices import Array, two_norm
from .matrix_system import MatrixSystem
from .options import ADAPTIVE, Options, parse_options
from .result import Recorder, Result
from .runge_kutta import RungeKuttaStepper
from .stepping import Stepper, Stops, minding_pulses
from .taylor import TaylorStepper


def _mean_energy(system: MatrixSystem | FieldSystem) -> float:
    """The initial expectation value of the constant part of the Hamiltonian, or 0 without one."""
    unit = system.state / (two_norm(system.state) or 1.0)
    image = system.constant_part(unit)
    return 0.0 if image is None else float(np.vdot(unit, image).real)


def _solve(
    system: MatrixSystem | FieldSystem, times: np.ndarray, settings: Options, stops: Stops
) -> Result:
    recorder = Recorder(times, system.state, system.observables, settings.save_states)
    # The steps then follow the spread of the energies, and their mean becomes an exact phase.
    energy = _mean_energy(system)

    def save(states: Array) -> None:
        recorder.add(states, system.expects(states))

    stepper: Stepper
    if system.is_constant:
        stepper = TaylorStepper(
            lambda unit: system.shifted(-1j * unit, energy), system.state, times, settings
        )
    elif isinstance(system, MatrixSystem) and system.hamiltonian.driven:
        stacked = system.stacked_terms(energy)
        stepper = DrivenTaylorStepper(system.hamiltonian, stacked, system.state, times, settings)
    elif isinstance(system, FieldSystem) or stops:  # Adams steps would look back past a switch.
        stepper = RungeKuttaStepper(system.slope, system.state, times, settings)
    else:
        stepper = AdamsStepper(system.slope, system.state, times, settings)
    save(system.state[None])
    stepper.run("sesolve", save, stops, copies=1 + system.observables)
    if energy:
        recorder.scale_states(np.exp(-1j * energy * (times - times[0])))
    return Result(**recorder.fields(), nsteps=stepper.nsteps, nevals=stepper.nevals)


def sesolve(
    H: Any,
    psi0: Any,
    tsave: Any,
    *,
    exp_ops: Any = None,
    options: Mapping[str, Any] | None = None,
) -> Result:
    r"""Solve the Schrödinger equation :math:`\dot\psi = -i H(t) \psi`, with :math:`\hbar = 1`.

    Parameters
    ----------
    H
        An ndarray, AnyArray or Qobj of shape (n, n), or a function of time that returns one, or
        a list ``[H0, (H1, f1), ...]`` for :math:`H_0 + f_1(t) H_1 + \cdots`. If `psi0` is a Field:
        a LinearOperator on its domain, or a function of time that returns one.
    psi0
        The state at ``tsave[0]``: a ket of shape (n,) or (n, 1), or a Field. Any norm will do.
    tsave
        The increasing times at which to save.
    exp_ops
        A list of operators :math:`O` like `H`, for which to save :math:`\psi^\dagger O \psi`.
        For a Field that is a plain sum over pixels, like ``Field.vdot``.
    options
        A dict with any of ``device``, ``dtype``, ``rtol``, ``atol``, ``max_step``, ``max_steps``,
        ``save_states`` and ``progress``.
    """
    settings, times = parse_options(options, ADAPTIVE), check_times(tsave)
    kind = FieldSystem if isinstance(psi0, Field) else MatrixSystem
    system = kind(H, psi0, exp_ops, float(times[0]), settings)
    return minding_pulses(
        lambda stops: _solve(system, times, settings, stops), system.signal(), times, settings
    )
