"""Concrete operators, grouped by subject."""

from .counting import CountingOperator
from .harmonic import (
    DOFDistributor,
    FFTOperator,
    HarmonicSmoothingOperator,
    HarmonicTransformOperator,
    HartleyOperator,
    PowerDistributor,
)
from .padding import FieldZeroPadder
from .relabelling import GeometryRemover
from .selection import MaskOperator

__all__ = [
    "CountingOperator",
    "DOFDistributor",
    "FFTOperator",
    "FieldZeroPadder",
    "GeometryRemover",
    "HarmonicSmoothingOperator",
    "HarmonicTransformOperator",
    "HartleyOperator",
    "MaskOperator",
    "PowerDistributor",
]
