"""Priors and correlated fields."""

from .distributions import LognormalTransform, NormalTransform

__all__ = [
    "LognormalTransform",
    "NormalTransform",
]
