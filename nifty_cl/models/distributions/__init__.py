"""Operators that turn standard normal variables into those of other distributions."""

from .gamma import BetaOperator, GammaOperator, InverseGammaOperator, LogInverseGammaOperator
from .normal import LognormalTransform, NormalTransform, lognormal_moments, value_reshaper
from .symmetric import LaplaceOperator, UniformOperator

__all__ = [
    "BetaOperator",
    "GammaOperator",
    "InverseGammaOperator",
    "LaplaceOperator",
    "LogInverseGammaOperator",
    "LognormalTransform",
    "NormalTransform",
    "UniformOperator",
    "lognormal_moments",
    "value_reshaper",
]
