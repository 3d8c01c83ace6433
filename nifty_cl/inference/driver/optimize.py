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
    """Approximate a posterior by variational inference (MGVI or geoVI), and return samples of it.

    The latent variables ``x`` have a standard normal prior, so the posterior is proportional to
    ``exp(−H)``, with ``H(x) = likelihood_energy(x) + ½ xᴴx``. Each iteration draws random offsets
    ``r_i`` ("residuals") from the current mean ``m``, and then moves ``m`` to minimise the average
    of ``H(m + r_i)``. Only the first argument is required.

    Arguments marked (i) may also be functions that take the index of the iteration and return the
    value for it.

    Parameters
    ----------
    likelihood_energy : Operator
        (i) The negative log-likelihood as a function of named latent variables, such as
        ``GaussianEnergy(...) @ model``. Later iterations may add keys.
    total_iterations : int, optional
        The run ends before the iteration with this index. By default it goes on until the posterior
        has settled, for at most 30 iterations.
    n_samples : int, optional
        (i) The number of pairs of samples. Each residual is used with both signs, so you get twice
        as many samples. Zero finds the posterior's maximum (MAP). By default 3 pairs are drawn at
        first, and 8 in at least the last two iterations.
    kl_minimizer : Minimizer, optional
        (i) The minimiser that moves the mean. Without acceleration, the default is up to 20 steps
        of `NewtonCG`.
    sampling_iteration_controller : IterationController, optional
        (i) Decides when to stop the conjugate gradient solver that draws a residual. Without
        acceleration, the default allows up to 500 steps.
    nonlinear_sampling_minimizer : Minimizer, optional
        (i) The minimiser with which geoVI adapts each residual to a non-Gaussian posterior. Without
        acceleration, the default is up to 10 steps of `NewtonCG` if `method` is "geovi".
    constants : sequence of str, default ()
        (i) Latent keys whose mean is not moved. They are still sampled.
    point_estimates : sequence of str, default ()
        (i) Latent keys that are optimised but not sampled, so all samples have the same value.
    transitions : callable, optional
        For models that change during the run. It takes the index of an iteration and returns None,
        or a function that turns the last samples into the MultiField at which that iteration
        starts.
    export_operator_outputs : dict of Operator, optional
        Operators by name. Each iteration that has all of an operator's keys writes its output for
        all samples to a file such as ``NAME/latest.hdf5`` in the output directory.
    output_directory : str or Path, optional
        The folder for checkpoints, exports, tables and plots. By default nothing is written.
    initial_position : MultiField, optional
        The latent mean to start from. Keys that it lacks, by default all, are drawn with a standard
        deviation of 0.1.
    initial_index : int, default 0
        The index of the first iteration.
    comm : MPI communicator, optional
        (i) The processes over which to spread the samples. By default MPI is not used.
    inspect_callback : callable, optional
        It is called after each iteration has been saved, with the samples. If it takes two
        arguments, it also gets the index of the iteration.
    terminate_callback : callable, optional
        It is called after that with the index, and ends the run by returning True.
    plot_energy_history : bool, default True
        Whether to plot the energy of each iteration in the output directory.
    plot_minisanity_history : bool, default True
        Whether to plot the reduced χ² of each iteration in the output directory.
    save_strategy : {"latest", "all"}, default "latest"
        Whether to keep only the newest checkpoint, or one for each iteration.
    return_final_position : bool, default False
        Whether to return the pair of the samples and their latent mean.
    resume : bool, default False
        Whether to go on from the checkpoint in the output directory, if there is one. The
        checkpoint then overrides `initial_position`, `initial_index` and the seed.
    sanity_checks : bool, default True
        Whether to check the arguments of all iterations before the run, and the adjoints of your
        own operators.
    dry_run : bool, default False
        If true, only check the arguments and apply the transitions. No file is read or written.
    fresh_stochasticity : bool, default True
        (i) If false, an iteration reuses the random numbers of the one before.
    device_id : int, str or dict, default -1
        The device on which each iteration starts: -1 or "cpu" for the host, a GPU's index, "cuda",
        "cuda:N" or "auto". It may be a dict of them by key that names at most one GPU.
    dtype : dtype, optional
        The precision, float32 or float64. The default is that of the start, or else float64.
    method : {"mgvi", "geovi", "auto"}, optional
        (i) "mgvi" draws samples from a Gaussian in the latent variables. "geovi" then bends them to
        follow a non-Gaussian posterior. "auto" bends them as far as needed, and works only with
        acceleration. The default is "geovi" if there is a `nonlinear_sampling_minimizer`, "auto" in
        an accelerated iteration that is given no solver, and otherwise "mgvi".
    accelerate : bool, optional
        Whether to use the structure of the model to start, precondition and stop the solvers. The
        default is the config key of that name. If that is None too, an iteration is accelerated
        unless it is given `kl_minimizer`, `sampling_iteration_controller` or
        `nonlinear_sampling_minimizer`. MAP is never accelerated.

    Returns
    -------
    SampleListBase
        Samples of the latent variables. ``samples.sample_stat(model)`` gives the mean and the
        variance of a model's output, and ``samples.verdict`` says how the run went.

    Examples
    --------
    Two parameters with the prior 0 ± 1 are measured as 2 and −4, with errors of 1. The posterior
    mean lies halfway:

    >>> model = ift.NormalTransform(0.0, 1.0, "x", N_copies=2)
    >>> data = ift.makeField(model.target, np.array([2.0, -4.0]))
    >>> with ift.random.Context(1):
    ...     samples = ift.optimize_kl(ift.GaussianEnergy(data) @ model, 3, n_samples=4)
    >>> print(samples.n_samples, samples.average(model).asnumpy().round(1))
    8 [ 1. -2.]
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
