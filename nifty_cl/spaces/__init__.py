"""Concrete domains: grids, the sphere and power bins."""
