"""Concrete operators, grouped by subject."""

from ..algebra.table import make
from .binning import BinningOperator
from .conversion import SciPyOperator, to_dense, to_scipy_operator
from .counting import CountingOperator
from .einsum import LinearEinsum, MultiLinearEinsum
from .functions import FunctionOperator
from .harmonic import (
    ConvolutionOperator,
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
from .indexing import indexer
from .jax_wrappers import JaxLinearOperator, JaxOperator
from .matrices import MatrixProductOperator
from .numpy_operator import NumpyOperator
from .padding import FieldZeroPadder
from .pixelwise import PartialConjugate, WeightApplier
from .relabelling import GeometryRemover, Multifield2Vector, PrependKey
from .responses import (
    Gridder,
    GridInterpolator,
    LinearInterpolator,
    LOSResponse,
    Nufft,
    RegriddingOperator,
    ShiftedPositionFFT,
    VariablePositionNufft,
)
from .selection import DomainTupleFieldInserter, ExtractAtIndices, MaskOperator, ValueInserter
from .slicing import SliceOperator, SplitOperator

make.index = indexer

__all__ = [
    "BinningOperator",
    "ConvolutionOperator",
    "CountingOperator",
    "DOFDistributor",
    "DomainTupleFieldInserter",
    "ExtractAtIndices",
    "FFTOperator",
    "FFTShiftOperator",
    "FieldZeroPadder",
    "FuncConvolutionOperator",
    "FunctionOperator",
    "GeometryRemover",
    "GridInterpolator",
    "Gridder",
    "HarmonicSmoothingOperator",
    "HarmonicTransformOperator",
    "HartleyOperator",
    "JaxLinearOperator",
    "JaxOperator",
    "LOSResponse",
    "LinearEinsum",
    "LinearInterpolator",
    "MaskOperator",
    "MatrixProductOperator",
    "MultiLinearEinsum",
    "Multifield2Vector",
    "Nufft",
    "NumpyOperator",
    "PS_field",
    "PartialConjugate",
    "PowerDistributor",
    "PrependKey",
    "RegriddingOperator",
    "SHTOperator",
    "SciPyOperator",
    "ShiftedPositionFFT",
    "SliceOperator",
    "SplitOperator",
    "ValueInserter",
    "VariablePositionNufft",
    "WeightApplier",
    "create_harmonic_smoothing_operator",
    "create_power_operator",
    "get_default_codomain",
    "get_signal_variance",
    "power_analyze",
    "to_dense",
    "to_scipy_operator",
]
