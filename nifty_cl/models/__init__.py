"""Priors and correlated fields."""
