"""Runs scripts that import ``nifty.cl`` or ``nifty8`` on this library, without editing them."""

from .aliases import install

__all__ = ["install"]
