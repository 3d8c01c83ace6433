"""Gaussian fields whose power spectrum is inferred with them."""

from .maker import CorrelatedFieldMaker, SimpleCorrelatedField

__all__ = ["CorrelatedFieldMaker", "SimpleCorrelatedField"]
