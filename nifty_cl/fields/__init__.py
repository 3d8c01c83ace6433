"""Immutable values on domains."""
