"""Harmonic transforms, convolutions and power spectra."""

from .convolution import HarmonicSmoothingOperator
from .distributors import DOFDistributor, PowerDistributor
from .transforms import FFTOperator, HarmonicTransformOperator, HartleyOperator

__all__ = [
    "DOFDistributor",
    "FFTOperator",
    "HarmonicSmoothingOperator",
    "HarmonicTransformOperator",
    "HartleyOperator",
    "PowerDistributor",
]
