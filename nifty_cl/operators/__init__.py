"""Concrete operators, grouped by subject."""

from .counting import CountingOperator
from .harmonic import (
    DOFDistributor,
    FFTOperator,
    FFTShiftOperator,
    FuncConvolutionOperator,
    HarmonicSmoothingOperator,
    HarmonicTransformOperator,
    HartleyOperator,
    PowerDistributor,
    PS_field,
    SHTOperator,
    create_harmonic_smoothing_operator,
    create_power_operator,
    get_default_codomain,
    get_signal_variance,
    power_analyze,
)
from .padding import FieldZeroPadder
from .relabelling import GeometryRemover
from .responses import (
    Gridder,
    LinearInterpolator,
    LOSResponse,
    Nufft,
    RegriddingOperator,
    ShiftedPositionFFT,
    VariablePositionNufft,
)
from .selection import MaskOperator

__all__ = [
    "CountingOperator",
    "DOFDistributor",
    "FFTOperator",
    "FFTShiftOperator",
    "FieldZeroPadder",
    "FuncConvolutionOperator",
    "GeometryRemover",
    "Gridder",
    "HarmonicSmoothingOperator",
    "HarmonicTransformOperator",
    "HartleyOperator",
    "LOSResponse",
    "LinearInterpolator",
    "MaskOperator",
    "Nufft",
    "PS_field",
    "PowerDistributor",
    "RegriddingOperator",
    "SHTOperator",
    "ShiftedPositionFFT",
    "VariablePositionNufft",
    "create_harmonic_smoothing_operator",
    "create_power_operator",
    "get_default_codomain",
    "get_signal_variance",
    "power_analyze",
]
