"""Likelihoods and the Hamiltonian."""

from .counts import BernoulliEnergy, CategoricalEnergy, PoissonianEnergy
from .gaussian import GaussianEnergy
from .heavy_tails import InverseGammaEnergy, StudentTEnergy
from .likelihood import EnergyOperator, LikelihoodEnergyOperator, is_likelihood_energy
from .quadratic import QuadraticFormOperator, Squared2NormOperator

__all__ = [
    "BernoulliEnergy",
    "CategoricalEnergy",
    "EnergyOperator",
    "GaussianEnergy",
    "InverseGammaEnergy",
    "LikelihoodEnergyOperator",
    "PoissonianEnergy",
    "QuadraticFormOperator",
    "Squared2NormOperator",
    "StudentTEnergy",
    "is_likelihood_energy",
]
