"""Posterior samples, variational inference and checkpoints."""

from .driver.config_files.run_config import OptimizeKLConfig
from .driver.optimize import optimize_kl
from .driver.verdict import Verdict
from .exact.evidence import Evidence, log_evidence
from .exact.result import ChainSampleList
from .exact.sampler import sample_posterior
from .exact.verdict import ChainVerdict
from .kl.factory import SampledKLEnergy
from .kl.sampled_energy import SampledKLEnergyClass
from .samples import (
    FitsImage,
    ResidualSampleList,
    SampleList,
    SampleListBase,
    compare_posteriors,
    read_fits,
    write_fits,
)
from .variational import (
    DiagonalSelector,
    FullCovarianceVI,
    GaussianEntropy,
    LowerTriangularInserter,
    MeanFieldVI,
    StochasticEnergyAdapter,
    calculate_position,
    do_adjust_variances,
    estimate_evidence_lower_bound,
    make_adjust_variances_hamiltonian,
    wiener_filter,
)

__all__ = [
    "ChainSampleList",
    "ChainVerdict",
    "DiagonalSelector",
    "Evidence",
    "FitsImage",
    "FullCovarianceVI",
    "GaussianEntropy",
    "LowerTriangularInserter",
    "MeanFieldVI",
    "OptimizeKLConfig",
    "ResidualSampleList",
    "SampleList",
    "SampleListBase",
    "SampledKLEnergy",
    "SampledKLEnergyClass",
    "StochasticEnergyAdapter",
    "Verdict",
    "calculate_position",
    "compare_posteriors",
    "do_adjust_variances",
    "estimate_evidence_lower_bound",
    "log_evidence",
    "make_adjust_variances_hamiltonian",
    "optimize_kl",
    "read_fits",
    "sample_posterior",
    "wiener_filter",
    "write_fits",
]
