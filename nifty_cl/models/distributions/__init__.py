"""Operators that turn standard normal variables into those of other distributions."""

from .normal import LognormalTransform, NormalTransform, lognormal_moments, value_reshaper

__all__ = ["LognormalTransform", "NormalTransform", "lognormal_moments", "value_reshaper"]
