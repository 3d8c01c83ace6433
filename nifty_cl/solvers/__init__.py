"""Controllers, line search, conjugate gradient and descent methods."""

from .controllers import (
    AbsDeltaEnergyController,
    DeltaEnergyController,
    EnergyHistory,
    GradientNormController,
    GradInfNormController,
    IterationController,
    StochasticAbsDeltaEnergyController,
)
from .descent.line_search import LineSearch
from .probing import (
    StatCalculator,
    approximation2endo,
    probe_diagonal,
    probe_with_posterior_samples,
)
from .spectrum import operator_spectrum

__all__ = [
    "AbsDeltaEnergyController",
    "DeltaEnergyController",
    "EnergyHistory",
    "GradInfNormController",
    "GradientNormController",
    "IterationController",
    "LineSearch",
    "StatCalculator",
    "StochasticAbsDeltaEnergyController",
    "approximation2endo",
    "operator_spectrum",
    "probe_diagonal",
    "probe_with_posterior_samples",
]
