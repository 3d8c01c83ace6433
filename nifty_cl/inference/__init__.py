"""Posterior samples, variational inference and checkpoints."""
