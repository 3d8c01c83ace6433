"""Likelihoods and the Hamiltonian."""
