"""Likelihoods and the Hamiltonian."""

from .counts import BernoulliEnergy, CategoricalEnergy, PoissonianEnergy
from .from_arrays import gaussian_likelihood, poisson_likelihood
from .gaussian import GaussianEnergy
from .hamiltonian import AveragedEnergy, StandardHamiltonian
from .heavy_tails import InverseGammaEnergy, StudentTEnergy
from .jax_likelihood import JaxLikelihoodEnergyOperator
from .likelihood import EnergyOperator, LikelihoodEnergyOperator, is_likelihood_energy
from .quadratic import QuadraticFormOperator, Squared2NormOperator
from .variable_covariance import VariableCovarianceGaussianEnergy

__all__ = [
    "AveragedEnergy",
    "BernoulliEnergy",
    "CategoricalEnergy",
    "EnergyOperator",
    "GaussianEnergy",
    "InverseGammaEnergy",
    "JaxLikelihoodEnergyOperator",
    "LikelihoodEnergyOperator",
    "PoissonianEnergy",
    "QuadraticFormOperator",
    "Squared2NormOperator",
    "StandardHamiltonian",
    "StudentTEnergy",
    "VariableCovarianceGaussianEnergy",
    "gaussian_likelihood",
    "is_likelihood_energy",
    "poisson_likelihood",
]
