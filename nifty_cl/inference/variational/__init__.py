"""Gaussian variational inference, the evidence bound, and other one-call inference."""

from .adjust_variances import do_adjust_variances, make_adjust_variances_hamiltonian
from .cholesky import DiagonalSelector, GaussianEntropy, LowerTriangularInserter
from .evidence import estimate_evidence_lower_bound
from .gaussian import FullCovarianceVI, MeanFieldVI
from .preimage import calculate_position
from .stochastic import StochasticEnergyAdapter
from .wiener import wiener_filter

__all__ = [
    "DiagonalSelector",
    "FullCovarianceVI",
    "GaussianEntropy",
    "LowerTriangularInserter",
    "MeanFieldVI",
    "StochasticEnergyAdapter",
    "calculate_position",
    "do_adjust_variances",
    "estimate_evidence_lower_bound",
    "make_adjust_variances_hamiltonian",
    "wiener_filter",
]
