"""Passes over a graph: rewriting, differentiating, checking and evaluating it."""
