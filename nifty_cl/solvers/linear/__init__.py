"""Quadratic energies and the conjugate gradient method."""
