"""Gaussian fields whose power spectrum is inferred with them."""

from .maker import CorrelatedFieldMaker
from .simple import SimpleCorrelatedField

__all__ = ["CorrelatedFieldMaker", "SimpleCorrelatedField"]
