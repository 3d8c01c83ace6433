"""Lists of samples, their statistics and their exports."""

from .residual_list import ResidualSampleList
from .sample_list import SampleList, SampleListBase

__all__ = ["ResidualSampleList", "SampleList", "SampleListBase"]
