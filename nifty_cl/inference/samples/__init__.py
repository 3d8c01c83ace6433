"""Lists of samples, their statistics and their exports."""

from .comparison import Comparison, compare_posteriors
from .fits_export import write_fits
from .fits_image import FitsImage
from .fits_reading import read_fits
from .residual_list import ResidualSampleList, load_with_state
from .sample_list import SampleList, SampleListBase
from .summary import Summary

__all__ = [
    "Comparison",
    "FitsImage",
    "ResidualSampleList",
    "SampleList",
    "SampleListBase",
    "Summary",
    "compare_posteriors",
    "load_with_state",
    "read_fits",
    "write_fits",
]
