"""Lists of samples, their statistics and their exports."""

from .comparison import Comparison, compare_posteriors
from .residual_list import ResidualSampleList, load_with_state
from .sample_list import SampleList, SampleListBase
from .summary import Summary

__all__ = [
    "Comparison",
    "ResidualSampleList",
    "SampleList",
    "SampleListBase",
    "Summary",
    "compare_posteriors",
    "load_with_state",
]
