"""Drawing samples and building the energy that averages over them, in one call."""

from collections.abc import Iterable
from typing import Any, cast

from ...base.checks import check_integer, check_type
from ...base.errors import UsageError
from ...domains.multi_domain import check_same_domain
from ...energies.hamiltonian import StandardHamiltonian
from ...fields.arithmetic import floating
from ...fields.field import Field
from ...fields.multi_field import AnyField, MultiField, arrays_of
from ...objectives.compiled_operator import uncompiled
from ...objectives.energy import split_keys
from ...objectives.model import repeatable_bits
from ...solvers.minimizer import Minimizer
from ..samples.residual_list import ResidualSampleList
from .sampled_energy import SampledKLEnergyClass
from .sampling import draw_residuals


def SampledKLEnergy(
    position: AnyField,
    hamiltonian: StandardHamiltonian,
    n_samples: int,
    minimizer_sampling: Minimizer | None,
    mirror_samples: bool = True,
    constants: Iterable[str] = (),
    point_estimates: Iterable[str] = (),
    napprox: int = 0,
    comm: Any = None,
    nanisinf: bool = True,
    device_id: Any = -1,
) -> SampledKLEnergyClass:
    """Draw samples around `position`, and return the Hamiltonian's average over them as an Energy.

    Up to a constant, this is the Kullback-Leibler divergence that MGVI and geoVI minimise.

    Parameters
    ----------
    position
        The latent mean.
    hamiltonian
        A `StandardHamiltonian`.
    n_samples
        The number of samples to draw.
    minimizer_sampling
        None for MGVI, or the minimiser with which geoVI refines each sample.
    mirror_samples
        Whether to add the opposite of each sample, which doubles their number.
    constants
        Keys that are sampled, but whose mean is not moved.
    point_estimates
        Keys that are moved, but not sampled.
    napprox
        If it is above 1, this many random probes estimate a preconditioner for the sampling.
    comm
        An MPI communicator over which to spread the samples.
    nanisinf
        Whether an energy of NaN counts as infinite.
    device_id
        The device to work on. By default `position` stays where it is.
    """
    hamiltonian = check_type("hamiltonian", uncompiled(hamiltonian), StandardHamiltonian)
    check_type("position", position, (Field, MultiField))
    check_same_domain("position", position.domain, hamiltonian.domain)
    n_samples, napprox = (
        check_integer("n_samples", n_samples, 1),
        check_integer("napprox", napprox, 0),
    )
    if minimizer_sampling is not None:
        check_type("minimizer_sampling", minimizer_sampling, Minimizer)
    if not isinstance(mirror_samples, bool):
        raise TypeError(f"mirror_samples must be True or False, got {mirror_samples!r}")
    if hamiltonian.iteration_controller is None:
        raise ValueError("hamiltonian must have a controller for sampling, got ic_samp=None")
    if isinstance(device_id, dict) or device_id != -1:
        position = position.at(device_id)
    constants = [constants] if isinstance(constants, str) else list(constants)
    split_keys(position, constants, "constants")
    sampled, fixed = split_keys(position, point_estimates, "point_estimates")
    if not arrays_of(sampled):
        raise UsageError(
            "point_estimates must leave a key to sample, got all; minimise an EnergyAdapter instead"
        )
    sampled = floating(sampled)
    mean = sampled if fixed is None else MultiField.union([cast(MultiField, sampled), fixed])
    with repeatable_bits():
        residuals, signs = draw_residuals(
            sampled,
            fixed,
            hamiltonian,
            minimizer_sampling,
            n_samples,
            mirror_samples,
            napprox,
            comm,
        )
        samples = ResidualSampleList(mean, residuals, signs, comm)
        return SampledKLEnergyClass(samples, hamiltonian, constants, None, nanisinf)
