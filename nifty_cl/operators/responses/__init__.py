"""What instruments measure of a grid: line integrals, samples and Fourier components."""

from .fixed_nufft import Gridder, Nufft
from .interpolation import GridInterpolator, LinearInterpolator, RegriddingOperator
from .lines_of_sight import LOSResponse
from .moving_nufft import ShiftedPositionFFT, VariablePositionNufft

__all__ = [
    "GridInterpolator",
    "Gridder",
    "LOSResponse",
    "LinearInterpolator",
    "Nufft",
    "RegriddingOperator",
    "ShiftedPositionFFT",
    "VariablePositionNufft",
]
