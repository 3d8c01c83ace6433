"""The evidence lower bound of an MGVI or geoVI result."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...base.checks import check_entries, check_integer, check_real, check_type
from ...base.log import logger
from ...domains.domain_tuple import SCALAR
from ...domains.multi_domain import check_same_domain
from ...energies.hamiltonian import StandardHamiltonian
from ...energies.likelihood import is_likelihood_energy
from ...fields.field import Field
from ...fields.packing import RealCoordinates
from ...objectives.compiled_operator import uncompiled
from ...solvers.adapter import EnergyAdapter
from ...solvers.vectors import epsilon_of
from .. import ranks
from ..samples import ResidualSampleList, SampleList
from ..storage.obstacles import check_folder
from .eigensystem import Eigensystem


def _informed_directions(likelihood: Any, mean: Any, size: int) -> int:
    """A bound on the rank of the likelihood's metric: the real numbers that it sees."""
    if not is_likelihood_energy(likelihood):
        return size
    return min(size, RealCoordinates(likelihood.get_transformation()[1].force(mean)).size)


def _checked_resume(vectors: Any, values: Any, size: int) -> tuple[np.ndarray, np.ndarray | None]:
    if vectors is None:
        if values is not None:
            raise ValueError("resume_eigenvectors must be given with resume_eigenvalues, got None")
        return np.empty((size, 0)), np.empty(0)
    vectors = np.asarray(vectors, float)
    if vectors.ndim != 2 or len(vectors) != size:
        raise ValueError(f"resume_eigenvectors must have shape ({size}, n), got {vectors.shape}")
    check_entries("resume_eigenvectors", vectors, np.isfinite(vectors), "finite")
    if values is not None:
        values = np.asarray(values, float)
        if values.shape != vectors.shape[1:]:
            raise ValueError(
                f"resume_eigenvalues must have shape {vectors.shape[1:]}, got {values.shape}"
            )
        check_entries("resume_eigenvalues", values, np.isfinite(values) & (values > 0), "positive")
    return vectors, values


def _bound(
    hamiltonian: Any, samples: Any, eigenvalues: np.ndarray, size: int, relevant: int
) -> tuple[SampleList, Mapping[str, Field]]:
    logs = np.log(eigenvalues)
    entropy = float(size - logs.sum()) / 2
    values = [
        Field.scalar(entropy - float(hamiltonian(s).s_sum())) for s in samples.local_iterator()
    ]
    bounds = SampleList(values, samples.comm, SCALAR)
    mean, variance = bounds.sample_stat()
    error = Field.scalar(float((relevant - len(logs)) * logs[-1:].sum()) / 2)
    return bounds, {
        "lower_error": error,
        "elbo_mean": mean,
        "elbo_up": mean + variance.sqrt(),
        "elbo_lw": mean - variance.sqrt() - error,
    }


def estimate_evidence_lower_bound(
    hamiltonian: Any,
    samples: Any,
    n_eigenvalues: int,
    *,
    compute_all: bool = False,
    min_lh_eval: float = 1e-3,
    n_batches: int = 10,
    tol: float = 0.0,
    verbose: bool = True,
    dtype: Any = np.float64,
    output_directory: Any = None,
    save_eigensystem_prefix: str = "metric",
    resume_eigenvectors: Any = None,
    resume_eigenvalues: Any = None,
    orthonormalize_eigenvectors: bool = True,
    orthonormalize_every_n_batches: int = 8,
    orthonormalize_threshold: float | None = 1e-6,
    orthonormalize_n_probes: int = 2,
) -> tuple[SampleList, Mapping[str, Field]]:
    """Estimate a lower bound of ``ln p(data)``, the ELBO, from the samples of MGVI or geoVI.

    The bound is ``−⟨H⟩ + n/2 − ½ Σ ln λ``. Here ``⟨H⟩`` is the average of the StandardHamiltonian
    `hamiltonian` over the ResidualSampleList `samples`, ``n`` is the number of real parameters, and
    ``λ`` are the eigenvalues of the Hamiltonian's metric at the samples' mean. Constants that the
    likelihood omits are missing here too: for Gaussian noise, add ``−½ ln det(2π N)``.

    Only the largest `n_eigenvalues` eigenvalues are computed, in `n_batches` batches and to the
    relative accuracy `tol`. The rest count as 1. The search ends early once a batch finds one below
    ``1 + min_lh_eval``. It does not end early if you ask for all eigenvalues that the data can
    raise above 1, which is what `compute_all` does.

    With an `output_directory`, each batch saves ``PREFIX_eigenvalues.npy`` and
    ``PREFIX_eigenvectors.npy`` in `dtype`, where ``PREFIX`` is `save_eigensystem_prefix`. To go on
    from there, pass their contents as `resume_eigenvalues` and `resume_eigenvectors`. With
    `orthonormalize_eigenvectors`, the vectors are made orthonormal every
    `orthonormalize_every_n_batches` batches, and whenever `orthonormalize_n_probes` random probes
    show an error above `orthonormalize_threshold`.

    It returns the bound for each sample, and a dict of scalar Fields:

    - "elbo_mean" is the mean of the bounds.
    - "lower_error" is the most by which the missing eigenvalues could lower that mean.
    - "elbo_up" is the mean plus one standard deviation of the bounds.
    - "elbo_lw" is the mean minus that standard deviation and minus "lower_error".
    """
    hamiltonian = check_type("hamiltonian", uncompiled(hamiltonian), StandardHamiltonian)
    check_type("samples", samples, ResidualSampleList)
    check_same_domain("samples", samples.domain, hamiltonian.domain)
    if not samples.n_samples:
        raise ValueError("samples must hold at least one sample, got none")
    if np.dtype(dtype).kind != "f":
        raise TypeError(f"dtype must be a real floating type, got {np.dtype(dtype)}")
    floor = 1 + check_real("min_lh_eval", min_lh_eval, signed=False)
    n_batches = check_integer("n_batches", n_batches, 1)
    period = check_integer("orthonormalize_every_n_batches", orthonormalize_every_n_batches, 1)
    n_probes = check_integer("orthonormalize_n_probes", orthonormalize_n_probes, 1)
    if (threshold := orthonormalize_threshold) is not None:
        check_real("orthonormalize_threshold", threshold, signed=False)
    mean, coordinates = samples.mean, RealCoordinates(samples.mean)
    tol = max(check_real("tol", tol, signed=False), epsilon_of(mean))
    relevant = _informed_directions(hamiltonian.likelihood_energy, mean, coordinates.size)
    wanted = relevant if compute_all else check_integer("n_eigenvalues", n_eigenvalues, 1)
    if wanted > relevant:
        raise ValueError(
            f"n_eigenvalues must be at most {relevant}, the number of directions that the data can"
            f" inform, got {wanted}"
        )
    known = _checked_resume(resume_eigenvectors, resume_eigenvalues, coordinates.size)
    master = ranks.is_master(samples.comm)
    with ranks.ensure_all_tasks_succeed(samples.comm):
        if output_directory is not None and master:
            Path(output_directory).mkdir(parents=True, exist_ok=True)
            check_folder(Path(output_directory))

    metric = EnergyAdapter(mean, hamiltonian, want_metric=True).metric

    def times(vector: np.ndarray) -> np.ndarray:
        return coordinates.vector(metric(coordinates.field(vector)))

    def small_enough() -> bool:
        return wanted < relevant and bool(np.any(system.values < floor))

    system = Eigensystem(times, coordinates.size, wanted, tol, epsilon_of(mean))
    system.adopt(*known)
    system.truncate(wanted)
    if orthonormalize_eigenvectors and len(system.values):
        system.orthonormalize()
    batches = np.array_split(np.arange(wanted - len(system.values)), n_batches)
    for number, count in enumerate(filter(None, map(len, batches)), 1):
        if small_enough():
            break
        system.extend(count)
        if orthonormalize_eigenvectors and (
            number % period == 0
            or (threshold is not None and system.skewness(n_probes) > threshold)
        ):
            system.orthonormalize()
        if small_enough() or len(system.values) == wanted:
            system.fill_gaps()
        with ranks.ensure_all_tasks_succeed(samples.comm):
            if output_directory is not None and master:
                system.save(output_directory, save_eigensystem_prefix, dtype)
        if verbose and master:
            logger.info(f"Eigenvalue {len(system.values)} of {wanted}: {system.values[-1]:.6g}")

    bounds, stats = _bound(hamiltonian, samples, system.values, coordinates.size, relevant)
    if verbose and master:
        low, middle, high = (stats[f"elbo_{key}"].s_sum() for key in ("lw", "mean", "up"))
        logger.info(
            f"ELBO {middle:.6g} (from {low:.6g} to {high:.6g}),"
            f" with {len(system.values)} of {relevant} relevant eigenvalues"
        )
    return bounds, stats
