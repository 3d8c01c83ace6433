"""Concrete operators, grouped by subject."""

from .counting import CountingOperator
from .padding import FieldZeroPadder
from .relabelling import GeometryRemover
from .selection import MaskOperator

__all__ = [
    "CountingOperator",
    "FieldZeroPadder",
    "GeometryRemover",
    "MaskOperator",
]
