"""Concrete operators, grouped by subject."""
