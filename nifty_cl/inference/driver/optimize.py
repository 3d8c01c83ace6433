"""The entry point of a whole inference."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from ...base import mpi
from ...base.checks import check_integer
from ...fields.multi_field import MultiField
from .. import ranks
from . import seeds
from .callbacks import Callbacks
from .directory import RunDirectory, check_directory, check_strategy
from .plan import Plan
from .position import Placement, check_position
from .reports import check_exports
from .run import Run
from .schedule import Schedule, check_flag
from .step import State


def optimize_kl(
    likelihood_energy: Any,
    total_iterations: int | None = None,
    n_samples: Any = None,
    kl_minimizer: Any = None,
    sampling_iteration_controller: Any = None,
    nonlinear_sampling_minimizer: Any = None,
    *,
    constants: Any = (),
    point_estimates: Any = (),
    transitions: Any = None,
    export_operator_outputs: Any = None,
    output_directory: Any = None,
    initial_position: Any = None,
    initial_index: int = 0,
    comm: Any = None,
    inspect_callback: Any = None,
    terminate_callback: Any = None,
    plot_energy_history: bool = True,
    plot_minisanity_history: bool = True,
    save_strategy: str = "latest",
    return_final_position: bool = False,
    resume: bool = False,
    sanity_checks: bool = True,
    dry_run: bool = False,
    fresh_stochasticity: Any = True,
    device_id: Any = -1,
    dtype: Any = None,
    method: str | Callable[[int], str | None] | None = None,
    accelerate: bool | None = None,
) -> Any:
    """Return samples of the posterior ``∝ exp(−H)``, with ``H(x) = likelihood(x) + ½ xᴴx``.

    Each iteration draws residuals ``r_i`` at the current mean ``m``, and then moves ``m`` to
    minimise ``mean_i H(m + r_i)``. The samples' `verdict` says how the run went. Arguments marked
    (i) may also be functions of the iteration's index.

    :param likelihood_energy: (i) An energy on a MultiDomain. Later iterations may add keys.
    :param total_iterations: The index at which the run ends. None goes on until the posterior has
        settled, for at most 30 iterations.
    :param n_samples: (i) The number of mirrored pairs. Zero finds the posterior's maximum (MAP).
        None draws 3 pairs at first, and 8 in the last two iterations or more.
    :param kl_minimizer: (i) Moves the mean. Without acceleration, None takes up to 20 steps of
        `NewtonCG`.
    :param sampling_iteration_controller: (i) Stops the CG that draws a residual. Without
        acceleration, None allows up to 500 steps.
    :param nonlinear_sampling_minimizer: (i) Refines each residual (geoVI). Without acceleration,
        None takes up to 10 steps of `NewtonCG` if `method` is "geovi".
    :param constants: (i) Keys whose mean stays where it is.
    :param point_estimates: (i) Keys that are not sampled.
    :param transitions: A function of the index. It returns None, or a function that turns the last
        samples into the MultiField at which that iteration starts.
    :param export_operator_outputs: Operators by name. Each iteration that has their keys writes
        their output for all samples to ``NAME/TAG.hdf5``.
    :param output_directory: Where checkpoints, exports, tables and plots go. None writes nothing.
    :param initial_position: The first mean. Keys that it lacks are drawn with a spread of 0.1.
    :param initial_index: The index of the first iteration.
    :param comm: (i) An MPI communicator over which to spread the samples.
    :param inspect_callback: Gets the samples, and the index if it takes two arguments, after each
        iteration is saved.
    :param terminate_callback: Gets the index after that, and ends the run by returning True.
    :param plot_energy_history: Whether to plot the energy in the output directory.
    :param plot_minisanity_history: Whether to plot the reduced χ² there.
    :param save_strategy: "latest" keeps one checkpoint, and "all" one for each iteration.
    :param return_final_position: Whether to return the samples and their mean as a pair.
    :param resume: Whether to go on from the directory's checkpoint, if it has one. That overrides
        `initial_position`, `initial_index` and the seed.
    :param sanity_checks: Whether to check the arguments of all iterations first, and the adjoints
        of your own operators.
    :param dry_run: Only check the arguments and apply the transitions. No file is read or written.
    :param fresh_stochasticity: (i) False repeats the random numbers of the iteration before.
    :param device_id: -1, a GPU's index, "cpu", "cuda", "cuda:N", "auto", or a dict of them by key
        that names at most one GPU. Each iteration starts there.
    :param dtype: float32 or float64. None keeps that of the start, and otherwise takes float64.
    :param method: (i) "mgvi" leaves the samples straight, "geovi" bends them, and "auto", which
        needs acceleration, bends them as far as needed. None is "geovi" with a
        `nonlinear_sampling_minimizer`, "auto" if accelerated with no solver given, and else "mgvi".
    :param accelerate: Whether to start, precondition and stop the solvers by the model's structure.
        None takes the config key of that name. If that is None too, an iteration is accelerated if
        it is given none of the three solvers. MAP is never accelerated.
    """
    first = check_integer("initial_index", initial_index, 0)
    schedule = Schedule(
        accelerate,
        method=method,
        likelihood_energy=likelihood_energy,
        n_samples=n_samples,
        kl_minimizer=kl_minimizer,
        sampling_iteration_controller=sampling_iteration_controller,
        nonlinear_sampling_minimizer=nonlinear_sampling_minimizer,
        constants=constants,
        point_estimates=point_estimates,
        transitions=transitions,
        comm=comm,
        fresh_stochasticity=fresh_stochasticity,
    )
    plan = Plan(schedule, total_iterations, first)
    callbacks = Callbacks(inspect_callback, terminate_callback)
    exports, strategy = check_exports(export_operator_outputs), check_strategy(save_strategy)
    plots = (
        check_flag("plot_energy_history", plot_energy_history),
        check_flag("plot_minisanity_history", plot_minisanity_history),
    )
    as_pair = check_flag("return_final_position", return_final_position)
    resume, dry_run = check_flag("resume", resume), check_flag("dry_run", dry_run)
    sanity_checks = check_flag("sanity_checks", sanity_checks)
    if resume and output_directory is None:
        raise ValueError("resume=True needs an output_directory to resume from, got None")
    comm = schedule.widest_comm(range(first, plan.limit))
    ranks.join(comm)
    with ranks.ensure_all_tasks_succeed(comm), ExitStack() as until_the_end:
        with ranks.ensure_all_tasks_succeed(comm):
            root = None if output_directory is None else check_directory(output_directory)
            placement, origin = Placement(device_id, dtype), seeds.current_origin()
            start = MultiField.from_dict({}) if initial_position is None else initial_position
            check_position("initial_position", start)
        mpi.require_agreement("the random seed", origin, comm)
        state = State.at_point(start, comm)
        run = Run(schedule, plan, placement, callbacks, comm, sanity_checks, first, state, origin)
        del start, state
        if root is not None and not dry_run:
            directory = RunDirectory(root, strategy, exports, plots, comm)
            directory.open(until_the_end)
            run.use(directory, resume)
        if sanity_checks:
            run.check_all_iterations(exports if root is not None else {})
        run.take_seeds()
        if dry_run:
            run.dry_run()
        else:
            run.go()
    return (run.state.samples, run.state.position) if as_pair else run.state.samples
