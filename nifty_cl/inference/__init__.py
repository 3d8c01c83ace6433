"""Posterior samples, variational inference and checkpoints."""

from .samples import ResidualSampleList, SampleList, SampleListBase

__all__ = ["ResidualSampleList", "SampleList", "SampleListBase"]
