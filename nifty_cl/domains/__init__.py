"""Domains and their products."""
