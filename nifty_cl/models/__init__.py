"""Priors and correlated fields."""

from .correlated import CorrelatedFieldMaker, SimpleCorrelatedField
from .distributions import LognormalTransform, NormalTransform

__all__ = [
    "CorrelatedFieldMaker",
    "LognormalTransform",
    "NormalTransform",
    "SimpleCorrelatedField",
]
