"""Lists of samples, their statistics and their exports."""

from .residual_list import ResidualSampleList, load_with_state
from .sample_list import SampleList, SampleListBase
from .summary import Summary

__all__ = ["ResidualSampleList", "SampleList", "SampleListBase", "Summary", "load_with_state"]
