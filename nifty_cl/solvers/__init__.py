"""Controllers, line search, conjugate gradient and descent methods."""

from ..objectives.statistics import StatCalculator, approximation2endo
from .adapter import EnergyAdapter
from .advi import ADVIOptimizer
from .controllers import (
    AbsDeltaEnergyController,
    DeltaEnergyController,
    EnergyHistory,
    GradientNormController,
    GradInfNormController,
    IterationController,
    StochasticAbsDeltaEnergyController,
)
from .descent.bfgs import L_BFGS, VL_BFGS
from .descent.line_search import LineSearch
from .descent.loop import DescentMinimizer, SteepestDescent
from .descent.newton import NewtonCG, RelaxedNewton
from .descent.nonlinear_cg import NonlinearCG
from .enablers import InversionEnabler, SamplingEnabler
from .energy import Energy
from .linear.conjugate_gradient import ConjugateGradient
from .linear.quadratic import QuadraticEnergy
from .minimizer import Minimizer
from .probing import probe_diagonal, probe_with_posterior_samples
from .scipy_minimizer import L_BFGS_B
from .spectrum import operator_spectrum
from .wiener_curvature import WienerFilterCurvature

__all__ = [
    "L_BFGS",
    "L_BFGS_B",
    "VL_BFGS",
    "ADVIOptimizer",
    "AbsDeltaEnergyController",
    "ConjugateGradient",
    "DeltaEnergyController",
    "DescentMinimizer",
    "Energy",
    "EnergyAdapter",
    "EnergyHistory",
    "GradInfNormController",
    "GradientNormController",
    "InversionEnabler",
    "IterationController",
    "LineSearch",
    "Minimizer",
    "NewtonCG",
    "NonlinearCG",
    "QuadraticEnergy",
    "RelaxedNewton",
    "SamplingEnabler",
    "StatCalculator",
    "SteepestDescent",
    "StochasticAbsDeltaEnergyController",
    "WienerFilterCurvature",
    "approximation2endo",
    "operator_spectrum",
    "probe_diagonal",
    "probe_with_posterior_samples",
]
