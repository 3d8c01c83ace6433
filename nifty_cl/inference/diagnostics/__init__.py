"""Checks on whether a result can be trusted."""

from .minisanity import fit_statistics, minisanity
from .table import formatted

__all__ = ["fit_statistics", "formatted", "minisanity"]
