"""Gaussian variational inference, the evidence bound, and other one-call inference."""
