"""The entry point of a whole inference."""

import inspect
from typing import Any

from ...fields.multi_field import MultiField
from . import seeds
from .position import Placement
from .schedule import Schedule
from .step import State, iterate


def optimize_kl(
    likelihood_energy: Any,
    total_iterations: int,
    n_samples: Any,
    kl_minimizer: Any = None,
    sampling_iteration_controller: Any = None,
    nonlinear_sampling_minimizer: Any = None,
    *,
    constants: Any = (),
    point_estimates: Any = (),
    initial_position: Any = None,
    comm: Any = None,
    inspect_callback: Any = None,
    return_final_position: bool = False,
    fresh_stochasticity: Any = True,
    device_id: Any = -1,
    dtype: Any = None,
) -> Any:
    """Approximate the posterior of a likelihood whose input has a standard normal prior."""
    schedule = Schedule(
        likelihood_energy=likelihood_energy,
        n_samples=n_samples,
        kl_minimizer=kl_minimizer,
        sampling_iteration_controller=sampling_iteration_controller,
        nonlinear_sampling_minimizer=nonlinear_sampling_minimizer,
        constants=constants,
        point_estimates=point_estimates,
        transitions=None,
        comm=comm,
        fresh_stochasticity=fresh_stochasticity,
    )
    placement, origin = Placement(device_id, dtype), seeds.current_origin()
    seeds.reserve(origin, total_iterations)
    streams = seeds.Seeds(origin, schedule.is_fresh)
    start = MultiField.from_dict({}) if initial_position is None else initial_position
    state = State.at_point(start, None)
    for index in range(total_iterations):
        with streams.stream(index):
            settings = schedule.at(index)
            position = placement.completed(state.position, settings.likelihood.domain)
            state, _ = iterate(index, settings, position, lambda phase: None)
            if inspect_callback is not None:
                count = len(inspect.signature(inspect_callback).parameters)
                inspect_callback(*(state.samples, index)[:count])
    return (state.samples, state.position) if return_final_position else state.samples
