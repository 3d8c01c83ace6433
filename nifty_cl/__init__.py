"""Bayesian inference on fields."""
