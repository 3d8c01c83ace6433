"""Harmonic transforms, convolutions and power spectra."""

from .convolution import FuncConvolutionOperator, HarmonicSmoothingOperator
from .distributors import DOFDistributor, PowerDistributor
from .psf import ConvolutionOperator
from .spectra import (
    PS_field,
    create_harmonic_smoothing_operator,
    create_power_operator,
    get_default_codomain,
    get_signal_variance,
    power_analyze,
)
from .spherical import SHTOperator
from .transforms import FFTOperator, FFTShiftOperator, HarmonicTransformOperator, HartleyOperator

__all__ = [
    "ConvolutionOperator",
    "DOFDistributor",
    "FFTOperator",
    "FFTShiftOperator",
    "FuncConvolutionOperator",
    "HarmonicSmoothingOperator",
    "HarmonicTransformOperator",
    "HartleyOperator",
    "PS_field",
    "PowerDistributor",
    "SHTOperator",
    "create_harmonic_smoothing_operator",
    "create_power_operator",
    "get_default_codomain",
    "get_signal_variance",
    "power_analyze",
]
