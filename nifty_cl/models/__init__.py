"""Priors and correlated fields."""

from .convolution import convolve
from .correlated import CorrelatedFieldMaker, SimpleCorrelatedField
from .density import density_estimator
from .distributions import (
    BetaOperator,
    GammaOperator,
    InverseGammaOperator,
    LaplaceOperator,
    LogInverseGammaOperator,
    LognormalTransform,
    NormalTransform,
    UniformOperator,
)
from .dynamics import dynamic_lightcone_operator, dynamic_operator
from .light_cone import LightConeOperator
from .tree_optimiser import optimise_operator

__all__ = [
    "BetaOperator",
    "CorrelatedFieldMaker",
    "GammaOperator",
    "InverseGammaOperator",
    "LaplaceOperator",
    "LightConeOperator",
    "LogInverseGammaOperator",
    "LognormalTransform",
    "NormalTransform",
    "SimpleCorrelatedField",
    "UniformOperator",
    "convolve",
    "density_estimator",
    "dynamic_lightcone_operator",
    "dynamic_operator",
    "optimise_operator",
]
